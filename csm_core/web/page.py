"""The page: a sidebar of conversations, and a tab for each part of the studio."""

from collections.abc import Callable, Sequence

import gradio as gr

from csm_core.web import internals
from csm_core.web.api.gradio import add_endpoints
from csm_core.web.assets import calling
from csm_core.web.components import Conversation
from csm_core.web.events import in_browser
from csm_core.web.frame import Frame
from csm_core.web.sidebar import sidebar
from csm_core.web.tabs.export import export_tab
from csm_core.web.tabs.script import script_tab
from csm_core.web.tabs.settings import settings_tab
from csm_core.web.tabs.talk import talk_tab
from csm_core.web.tabs.voices import voices_tab

Tab = Callable[[Frame], None]
TABS: tuple[Tab, ...] = (talk_tab, script_tab, voices_tab, export_tab, settings_tab)


def build_page(tabs: Sequence[Tab] = TABS) -> gr.Blocks:
    """With these tabs after the conversation's."""
    with gr.Blocks(
        title="CSM Studio", fill_width=True, analytics_enabled=False, delete_cache=(300, 600)
    ) as page:
        with gr.Tabs(selected="conversation", elem_id="frame") as bar:
            with gr.Tab("Conversation", id="conversation", elem_id="conversation-tab"):
                frame = Frame(page, bar, Conversation(height="100%"))
            for tab in tabs:
                tab(frame)
        sidebar(frame)
        add_endpoints()
        in_browser(page.load, calling("frame.js", "setUp"))
        internals.protect_early_typing(page)
    return page

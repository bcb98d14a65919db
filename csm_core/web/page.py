"""Builds the page: a sidebar of conversations, and a tab for each part of the studio."""

from collections.abc import Callable, Sequence

import gradio as gr

from csm_core.web.api.gradio import add_endpoints
from csm_core.web.assets import js_call
from csm_core.web.components import Conversation
from csm_core.web.events import dismiss_undelivered, in_browser
from csm_core.web.frame import Frame
from csm_core.web.internals import protect_early_typing
from csm_core.web.sidebar import sidebar
from csm_core.web.tabs.export import export_tab
from csm_core.web.tabs.script import script_tab
from csm_core.web.tabs.settings import settings_tab
from csm_core.web.tabs.talk import talk_tab
from csm_core.web.tabs.voices import voices_tab

#: A function that adds one tab to the frame.
Tab = Callable[[Frame], None]
TABS: tuple[Tab, ...] = (talk_tab, script_tab, voices_tab, export_tab, settings_tab)
CACHE_SWEEP_SECONDS = 300
CACHE_AGE_SECONDS = 600  # A sweep deletes the files in Gradio's cache that are older than this.


def build_page(tabs: Sequence[Tab] = TABS) -> gr.Blocks:
    """Build the page, with these tabs after the conversation's."""
    page = gr.Blocks(
        title="CSM Studio",
        fill_width=True,
        analytics_enabled=False,
        delete_cache=(CACHE_SWEEP_SECONDS, CACHE_AGE_SECONDS),
    )
    with page:
        with gr.Tabs(selected="conversation", elem_id="frame") as tab_bar:
            with gr.Tab("Conversation", id="conversation", elem_id="conversation-tab"):
                conversation = Conversation(height="100%")
            frame = Frame(page, tab_bar, conversation)
            for add_tab in tabs:
                add_tab(frame)
        sidebar(frame)
        add_endpoints()
        in_browser(page.load, js_call("frame.js", "ignoreDoubleClicks"))
        dismiss_undelivered(conversation.reconnect, page)
        protect_early_typing(page)
    return page

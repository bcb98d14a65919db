"""What each tab is given: the page, its bar of tabs, and the open conversation."""

from dataclasses import dataclass
from typing import Any

import gradio as gr

from csm_core.web import internals
from csm_core.web.components import Conversation
from csm_core.web.events import in_browser


@dataclass(frozen=True)
class Frame:
    page: gr.Blocks
    tabs: gr.Tabs
    conversation: Conversation

    def tab(self, name: str) -> gr.Tab:
        return gr.Tab(name, id=name.lower(), elem_classes="sheet")

    def refreshes(self, tab: gr.Tab) -> list[Any]:
        """The events on which a tab should look at the store again."""
        return [tab.select, self.conversation.refresh]

    def show(self, triggers: Any, name: str) -> None:
        update = internals.update_as_js(selected=name.lower())
        in_browser(triggers, f"() => ({update})", [], [self.tabs])

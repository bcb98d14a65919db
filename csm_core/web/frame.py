"""What each tab is given: the page, its bar of tabs, and the open conversation."""

from dataclasses import dataclass

import gradio as gr

from csm_core.web.components import Conversation
from csm_core.web.events import Trigger, Triggers, in_browser
from csm_core.web.internals import update_as_js


@dataclass(frozen=True)
class Frame:
    """The parts of the page that all tabs share."""

    page: gr.Blocks
    tabs: gr.Tabs
    conversation: Conversation

    def tab(self, name: str) -> gr.Tab:
        """Make a tab. Its contents are built in its `with` block."""
        return gr.Tab(name, id=name.lower(), elem_classes="sheet")

    def refreshes(self, tab: gr.Tab) -> list[Trigger]:
        """List the events on which a tab should read the store again."""
        return [tab.select, self.conversation.refresh]

    def show(self, triggers: Triggers, name: str) -> None:
        """Switch to the tab of this name whenever one of the triggers fires."""
        selection = update_as_js(selected=name.lower())
        in_browser(triggers, f"() => ({selection})", outputs=[self.tabs])

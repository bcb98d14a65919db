"""The conversation as a Gradio component. Gradio's own lists take seconds to redraw 200 turns."""

import json
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import gradio as gr

from csm_core.studio.conversation.values import new_id
from csm_core.web.assets import js_call, js_import
from csm_core.web.components.recorder.component import SENTENCE
from csm_core.web.events import Caller, in_browser
from csm_core.web.internals import components_in, request_of

#: No text of a person's may go into this template, since Gradio would run any ${...} in it.
MARKUP = Path(__file__).with_name("conversation.html").read_text("utf-8")


class Conversation(gr.HTML):
    """Shows and edits the conversation whose id is its value.

    Its `change` event follows any change in the workspace. A page can have one Conversation, and
    must be served by `csm_core.web.server.launch`.
    """

    EVENTS = (
        "start",  # The page has reached the studio.
        "open",  # A conversation has been opened.
        "refresh",  # What the page's other tabs show may be out of date.
        "reconnect",  # The studio can be reached again.
        "export",  # The turns in the event's data are to be exported.
        "script",  # The script in the event's data has been dropped.
        "project",  # The project file in the event's data has been dropped.
        "voices",  # The person wants to add a voice.
        "sync_forms",  # forms.js wants to read and set the widgets of the page's forms.
        "work",  # There are lines to speak with the visitor's quota.
    )

    def __init__(self, value: str = "", *, height: str = "80vh", **options: Any) -> None:
        self.height = height
        #: The page's instances of `Form`, by name. Their drafts are saved with this component's.
        self.forms: dict[str, Any] = {}
        settings = json.dumps({"height": height, "sentence": SENTENCE})
        mount = f"main.mount({{ element, props, trigger, upload, watch }}, {settings})"
        main = js_import("components/conversation/main.js")
        options["js_on_load"] = f"{main}.then((main) => {mount});"
        options["html_template"] = MARKUP
        options["apply_default_css"] = False
        super().__init__(value, **options)
        if options.get("render", True):
            self._connect_work()

    def _connect_work(self) -> None:
        """Wire the "work" event, which speaks on ZeroGPU.

        Each event does one round, which is one piece of the visitor's queued speech. If there was
        one to do, the browser triggers the event again.
        """
        last_round = gr.Textbox("", visible=False)  # a new id after each round
        working = self.work(
            _speak_with_visitors_quota,
            outputs=last_round,
            api_name="page_work",
            api_visibility="private",
            show_progress="hidden",
            trigger_mode="multiple",
            concurrency_limit=None,  # ZeroGPU has a queue of its own.
        )
        go_on = js_call("components/conversation/quota.js", "continueAfterRound")
        in_browser(working.success, go_on, [last_round])

    @classmethod
    def of(cls, page: gr.Blocks) -> "Conversation":
        """Return the Conversation that is on a page."""
        found = components_in(page, cls)
        if not found:
            raise ValueError(
                "The page has no Conversation. Make that before any Form is connected."
            )
        return found[0]


def _speak_with_visitors_quota(request: gr.Request) -> Iterator[Any]:
    """Do one round of speech inside a Gradio event, since only that carries a ZeroGPU quota.

    If the tab closes, Gradio ends the event at its next yield.
    """
    caller = Caller.of(request_of(request))
    with closing(caller.studio.queue.work(caller.workspace.job_owner)) as heartbeats:
        try:
            while True:
                next(heartbeats)
                yield gr.skip()
        except StopIteration as end:
            has_worked = end.value
    yield new_id() if has_worked else gr.skip()

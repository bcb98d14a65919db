"""The conversation as a Gradio component. Gradio's own lists take seconds to redraw 200 turns."""

import json
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import gradio as gr

from csm_core.web.assets import imported
from csm_core.web.components.recorder.component import SENTENCE
from csm_core.web.events import Caller

# No text of a person's may go into it: Gradio would run any ${...} there.
MARKUP = Path(__file__).with_name("conversation.html").read_text("utf-8")


class Conversation(gr.HTML):
    """Its value is the open conversation's id. `change` follows any change in the workspace.

    A page can have one, and is served by `csm_core.web.server.launch`.
    """

    EVENTS = (
        "start",  # the page has reached the studio
        "open",  # a conversation has been opened
        "refresh",  # what the page's other tabs show may be out of date
        "export",  # these turns are to be exported
        "script",  # this script has been dropped
        "project",  # this project file has been dropped
        "voices",  # the person wants to add a voice
        "work",  # there are lines to speak with the visitor's quota
    )

    def __init__(self, value: str = "", *, height: str = "80vh", **options: Any) -> None:
        self.height = height
        settings = json.dumps({"height": height, "sentence": SENTENCE})
        script = (
            f"{imported('components/conversation/main.js')}.then((main) =>"
            f" main.mount({{ element, props, trigger, upload, watch }}, {settings}));"
        )
        own = {"html_template": MARKUP, "js_on_load": script, "apply_default_css": False}
        super().__init__(value, **options | own)
        if options.get("render", True):
            self.work(
                _work,
                api_name="page_work",
                api_visibility="private",
                show_progress="hidden",
                trigger_mode="multiple",
                concurrency_limit=None,  # ZeroGPU has the queue
            )


def _work(request: gr.Request) -> Iterator[None]:
    """Only a Gradio event carries a ZeroGPU quota. Gradio ends it at a yield if the tab closes."""
    caller = Caller.of(request)
    with closing(caller.studio.queue.work(caller.workspace)) as heartbeats:
        yield from heartbeats
    yield

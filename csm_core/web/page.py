"""The Gradio page: the studio's markup and scripts, and the event that speaks a line.

Edits go to our own routes, which answer in milliseconds. Speaking is a Gradio event, since that
is what carries a visitor's ZeroGPU quota.
"""

import base64
import json
import logging
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import closing

import gradio as gr
from pydantic import ValidationError

from csm_core.audio.encoding import to_pcm16
from csm_core.errors import CsmError
from csm_core.studio.speaking import Order, Progress, Speaking
from csm_core.studio.studio import Studio
from csm_core.web.access import person_of
from csm_core.web.gradio_api import add_endpoints
from csm_core.web.responses import explain
from csm_core.web.routes import STATIC

log = logging.getLogger(__name__)
MESSAGE_SECONDS = 0.06  # chunks that come faster than this share a message


def build_page(studio: Studio, stopped: deque[str]) -> gr.Blocks:
    def speak(event: gr.EventData, request: gr.Request) -> Iterator[str]:
        def message(**fields: object) -> str:
            # Gradio warns of any value that looks like a script.
            return json.dumps({"run": event.run, **fields}).replace("<", "\\u003c")

        try:
            order = Order.model_validate(event.order)
            person = person_of(request.request).holding(str(getattr(event, "token", "")), studio)
            speaking = Speaking(studio, person.workspace, order)
            with closing(iter(speaking)) as steps:
                for fields in _batched(steps, lambda: event.run in stopped):
                    yield message(**fields)
            yield message(stage="done", takes=speaking.stored)
        except (CsmError, ValidationError) as error:
            yield message(stage="failed", error=explain(error)[0])
        except Exception:
            log.exception("Speaking failed")
            yield message(stage="failed", error="Something went wrong. The server's log has more.")

    with gr.Blocks(title="CSM Studio", analytics_enabled=False, delete_cache=(300, 600)) as page:
        _widget("main", (STATIC / "page.html").read_text("utf-8"))
        channel = _widget("channel", "")
        channel.submit(
            speak,
            None,
            channel,
            api_name="page_speak",
            api_visibility="private",
            show_progress="hidden",
            trigger_mode="multiple",
            concurrency_limit=None,  # the engine has the queue, and speaks lines together
        )
        add_endpoints(studio)
    return page.queue(api_open=False, max_size=500)


def _widget(module: str, markup: str) -> gr.HTML:
    """A part of the page that a script runs. No text goes into a template, which would run it."""
    return gr.HTML(
        html_template=markup,
        js_on_load=f"import(new URL('studio/static/{module}.js', location.href))"
        ".then((module) => module.mount({ element, props, watch, trigger }));",
        apply_default_css=False,
    )


def _batched(
    steps: Iterator[Progress], is_stopped: Callable[[], bool]
) -> Iterator[dict[str, object]]:
    """Each message has the place of its samples, so that a lost one would shift nothing."""
    pcm, offset, sent, stage = b"", 0, 0.0, ""
    for step in steps:
        if is_stopped():
            return
        pcm += to_pcm16(step.audio)
        first_sound = bool(pcm) and not offset
        if first_sound or step.stage != stage or time.monotonic() - sent > MESSAGE_SECONDS:
            yield {
                "stage": step.stage,
                "place": step.place,
                "expected": step.expected,
                "offset": offset,
                "pcm": base64.b64encode(pcm).decode(),
            }
            pcm, offset, sent, stage = b"", offset + len(pcm) // 2, time.monotonic(), step.stage

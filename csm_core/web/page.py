"""The Gradio page: the studio's markup and scripts, and the event that carries a ZeroGPU quota."""

import time
from collections.abc import Iterator
from contextlib import closing

import gradio as gr

from csm_core.studio.studio import Studio
from csm_core.web.api.gradio import add_endpoints
from csm_core.web.api.studio.files import STATIC
from csm_core.web.middleware.access import user_of


def build_page(studio: Studio) -> gr.Blocks:
    def work(event: gr.EventData, request: gr.Request) -> Iterator[str]:
        """Speaks the visitor's queued lines. Gradio ends it at a yield when their tab closes."""
        user = user_of(request.request).holding(str(getattr(event, "token", "")), studio)
        with closing(studio.queue.work(user.workspace)) as heartbeats:
            yield from (str(time.time()) for _ in heartbeats)
        yield f"done {time.time()}"

    with gr.Blocks(title="CSM Studio", analytics_enabled=False, delete_cache=(300, 600)) as page:
        _widget("main", (STATIC / "page.html").read_text("utf-8"))
        quota = _widget("quota", "")
        quota.submit(
            work,
            None,
            quota,
            api_name="page_work",
            api_visibility="private",
            show_progress="hidden",
            trigger_mode="multiple",
            concurrency_limit=None,  # ZeroGPU has the queue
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

"""Talk as a Gradio component. Gradio's streaming audio starts a second late."""

from typing import Any

import gradio as gr

from csm_core.web.assets import imported


class Talk(gr.HTML):
    """It talks in the conversation that the page's `Conversation` has open."""

    def __init__(self, value: str = "", **options: Any) -> None:
        script = f"{imported('components/talk/main.js')}.then((main) => main.mount(element));"
        own = {"html_template": "", "js_on_load": script, "apply_default_css": False}
        super().__init__(value, **options | own)

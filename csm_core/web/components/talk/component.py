"""Talk as a Gradio component. Gradio's streaming audio starts a second late."""

from typing import Any

import gradio as gr

from csm_core.web.assets import js_notify


class Talk(gr.HTML):
    """Holds a spoken talk in the conversation that the page's `Conversation` has open."""

    def __init__(self, value: str = "", **options: Any) -> None:
        # The tab may first be opened while the studio is down, so this keeps trying.
        options["js_on_load"] = f"({js_notify('components/talk/main.js', 'mount')})(element);"
        options["html_template"] = ""
        options["apply_default_css"] = False
        super().__init__(value, **options)

"""The recorder as a Gradio component. Gradio's own suppresses noise, which colours a voice."""

import json
from typing import Any

import gradio as gr

from csm_core.web.assets import js_import

#: What the person is invited to read aloud.
SENTENCE = (
    "Good morning! I walked down to the river before breakfast, and watched the little boats "
    "come in. Shall we go there together some time?"
)


class Recorder(gr.HTML):
    """Records from the microphone. At `stop_recording`, its value is the recording's path."""

    data_model = gr.FileData

    def __init__(
        self, value: None = None, *, label: str = "Record", sentence: str = SENTENCE, **options: Any
    ) -> None:
        self.sentence = sentence
        texts = json.dumps([label, sentence])
        mount = f"main.mount({{ element, props, trigger, upload }}, ...{texts})"
        main = js_import("components/recorder/main.js")
        options["js_on_load"] = f"{main}.then((main) => {mount});"
        options["html_template"] = ""
        options["apply_default_css"] = False
        super().__init__(value, label=label, **options)

    def preprocess(self, payload: gr.FileData | None) -> str | None:
        return payload.path if payload else None

    def postprocess(self, value: None) -> None:
        return None

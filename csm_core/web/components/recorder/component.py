"""The recorder as a Gradio component. Gradio's own suppresses noise, which colours a voice."""

import json
from typing import Any

import gradio as gr

from csm_core.web.assets import imported

SENTENCE = (
    "Good morning! I walked down to the river before breakfast, and watched the little boats "
    "come in. Shall we go there together some time?"
)


class Recorder(gr.HTML):
    """Its value is the path of the recording, which `stop_recording` announces."""

    data_model = gr.FileData

    def __init__(
        self, value: None = None, *, label: str = "Record", sentence: str = SENTENCE, **options: Any
    ) -> None:
        self.sentence = sentence
        given = f"{{ element, props, trigger, upload }}, ...{json.dumps([label, sentence])}"
        script = f"{imported('components/recorder/main.js')}.then((main) => main.mount({given}));"
        own = {"html_template": "", "js_on_load": script, "apply_default_css": False}
        super().__init__(value, label=label, **options | own)

    def preprocess(self, payload: gr.FileData | None) -> str | None:
        return payload.path if payload else None

    def postprocess(self, value: None) -> None:
        return None

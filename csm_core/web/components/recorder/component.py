"""The recorder as a Gradio component. Gradio's own suppresses noise, which colours a voice."""

from typing import Any

import gradio as gr

from csm_core.web.assets import js_notify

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
        # Its tab may first be opened while the studio is down, so this keeps trying.
        mount = js_notify("components/recorder/main.js", "mount", label, sentence)
        options["js_on_load"] = f"({mount})({{ element, props, trigger, upload }});"
        options["html_template"] = ""
        options["apply_default_css"] = False
        super().__init__(value, label=label, **options)

    def preprocess(self, payload: gr.FileData | None) -> str | None:
        return payload.path if payload else None

    def postprocess(self, value: None) -> None:
        return None

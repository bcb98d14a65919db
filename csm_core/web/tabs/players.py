"""Short sounds in Gradio's own player."""

from typing import Any

import gradio as gr

from csm_core.audio.encoding import write_audio
from csm_core.audio.samples import Samples
from csm_core.web.events import Caller

PLAYER: dict[str, Any] = {
    "interactive": False,
    "editable": False,
    "buttons": [],
    "waveform_options": gr.WaveformOptions(waveform_progress_color="#14a396"),
}


def playable(caller: Caller, audio: Samples) -> str:
    with (path := caller.files.new_folder(caller.user) / "sample.wav").open("wb") as file:
        write_audio(file, [audio[:]], "wav")
    return str(path)

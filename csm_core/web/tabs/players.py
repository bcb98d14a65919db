"""Plays short sounds in Gradio's own player."""

import gradio as gr

from csm_core.audio.encoding import write_audio
from csm_core.audio.samples import Samples
from csm_core.web.events import Caller


def new_player(label: str, *, autoplay: bool = False, visible: bool = True) -> gr.Audio:
    """Make a player that has no controls for recording, editing or downloading."""
    return gr.Audio(
        label=label,
        autoplay=autoplay,
        visible=visible,
        interactive=False,
        editable=False,
        buttons=[],
        waveform_options=gr.WaveformOptions(waveform_progress_color="#14a396"),
    )


def playable(caller: Caller, audio: Samples) -> str:
    """Write a sound to a file that only the caller can fetch, and return its path."""
    path = caller.files.new_folder(caller.user) / "sample.wav"
    with path.open("wb") as file:
        write_audio(file, [audio[:]], "wav")
    return str(path)

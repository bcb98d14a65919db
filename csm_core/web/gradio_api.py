"""The named endpoints that `gradio_client` can call."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import gradio as gr
from gradio.utils import get_upload_folder
from pydantic import TypeAdapter, ValidationError

from csm_core.audio.encoding import write_audio
from csm_core.errors import CsmError
from csm_core.studio import one_off
from csm_core.studio.records import Seed, Text
from csm_core.studio.studio import Studio
from csm_core.text import spoken
from csm_core.web.access import person_of
from csm_core.web.responses import explain


def add_endpoints(studio: Studio) -> None:
    """To the Blocks that are being built."""

    cache = Path(get_upload_folder())

    def speak(request: gr.Request, text: str, voice: str = "", seed: int | None = None) -> str:
        """Say the text in one of /voices, or in the default one, and return a WAV file."""
        workspace = person_of(request.request).workspace
        # Whoever has the address can fetch the file, so it can't be guessed; Gradio deletes it.
        path = cache / secrets.token_hex(16) / "speech.wav"
        with _as_gradio_errors():
            line, number = TypeAdapter(tuple[Text, Seed | None]).validate_python((text, seed))
            chunks = list(one_off.speak(studio, workspace, line, voice, seed=number))
        for folder in (cache, path.parent):  # the system may have tidied its temporary folder
            folder.mkdir(0o700, exist_ok=True)
        with path.open("wb") as file:
            write_audio(file, chunks, "wav")
        return str(path)

    def voices(request: gr.Request) -> list[str]:
        """The names of the voices that /speak takes."""
        with _as_gradio_errors():
            return studio.library.offered(person_of(request.request).workspace)

    def spoken_form(text: str) -> str:
        """The text as it would be said, with numbers and symbols in words."""
        with _as_gradio_errors():
            return spoken.spoken_form(TypeAdapter(Text).validate_python(text))

    inputs = [
        gr.Textbox(label="text", visible=False),
        gr.Textbox("", label="voice", visible=False),
        gr.Number(None, label="seed", precision=0, visible=False),
    ]
    gr.Button(visible=False).click(
        speak, inputs, gr.File(visible=False), api_name="speak", concurrency_limit=None
    )
    gr.api(voices, api_name="voices")
    gr.api(spoken_form, api_name="spoken_form")


@contextmanager
def _as_gradio_errors() -> Iterator[None]:
    try:
        yield
    except (CsmError, ValidationError) as error:
        raise gr.Error(explain(error)[0], print_exception=False) from None

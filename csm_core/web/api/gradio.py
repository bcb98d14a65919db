"""The named endpoints that `gradio_client` can call."""

import secrets
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import gradio as gr
from gradio.utils import get_upload_folder
from pydantic import TypeAdapter, ValidationError

from csm_core.audio.encoding import write_audio
from csm_core.errors import CsmError
from csm_core.studio.conversation.staleness import spoken_text
from csm_core.studio.conversation.values import Seed, Text
from csm_core.studio.speech.streaming import StreamRequest
from csm_core.web.middleware.access import studio_of, user_of
from csm_core.web.responses import explain

LOOK_SECONDS = 1


def add_endpoints() -> None:
    """To the Blocks that are being built."""

    cache = Path(get_upload_folder())

    def speak(
        request: gr.Request, text: str, voice: str = "", seed: int | None = None
    ) -> Iterator[Any]:
        """Say the text in one of /voices, or in the default one, and return a WAV file."""
        workspace, chunks, looked = user_of(request.request).workspace, [], time.monotonic()
        with _as_gradio_errors():
            line, number = TypeAdapter(tuple[Text, Seed | None]).validate_python((text, seed))
            asked = StreamRequest(line, voice or "", seed=number)
            with closing(studio_of(request.request).streams.speak(workspace, asked)) as stream:
                for chunk in stream:
                    chunks.append(chunk)
                    if time.monotonic() - looked > LOOK_SECONDS:
                        yield gr.skip()  # only here can Gradio end it, if the caller has left
                        looked = time.monotonic()
        # Whoever has the address can fetch the file, so it can't be guessed; Gradio deletes it.
        path = cache / secrets.token_hex(16) / "speech.wav"
        for folder in (cache, path.parent):  # the system may have tidied its temporary folder
            folder.mkdir(0o700, exist_ok=True)
        with path.open("wb") as file:
            write_audio(file, chunks, "wav")
        yield str(path)

    def voices(request: gr.Request) -> list[str]:
        """The names of the voices that /speak takes."""
        with _as_gradio_errors():
            return studio_of(request.request).library.offered(user_of(request.request).workspace)

    def spoken_form(request: gr.Request, text: str) -> str:
        """The text as it would be said, with numbers and symbols in words."""
        with _as_gradio_errors():
            own = user_of(request.request).workspace.settings().pronunciations
            return spoken_text(TypeAdapter(Text).validate_python(text), own)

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

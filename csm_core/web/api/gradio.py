"""The named endpoints that `gradio_client` can call."""

import secrets
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import gradio as gr
from pydantic import TypeAdapter, ValidationError

from csm_core.audio.encoding import write_audio
from csm_core.errors import CsmError
from csm_core.rates import Audio
from csm_core.studio.conversation.staleness import spoken_text
from csm_core.studio.conversation.values import Seed, Text
from csm_core.studio.speech.streaming import StreamRequest
from csm_core.web import internals
from csm_core.web.middleware.access import studio_of, user_of
from csm_core.web.responses import explain

#: How often /speak yields while it works. Gradio can cancel an abandoned call only at a yield.
YIELD_SECONDS = 1


def add_endpoints() -> None:
    """Add /speak, /voices and /spoken_form to the Blocks that are being built."""
    cache = internals.upload_folder()

    # Gradio shows these functions' docstrings and parameters on its API page.
    def speak(
        request: gr.Request, text: str, voice: str = "", seed: int | None = None
    ) -> Iterator[Any]:
        """Say the text in one of /voices, or in the default one, and return a WAV file."""
        workspace = user_of(internals.request_of(request)).workspace
        streams = studio_of(internals.request_of(request)).streams
        chunks = []
        yielded_at = time.monotonic()
        with _as_gradio_errors():
            text, seed = TypeAdapter(tuple[Text, Seed | None]).validate_python((text, seed))
            asked = StreamRequest(text, voice or "", seed=seed)
            with closing(streams.speak(workspace, asked)) as stream:
                for chunk in stream:
                    chunks.append(chunk)
                    if time.monotonic() - yielded_at > YIELD_SECONDS:
                        yield gr.skip()
                        yielded_at = time.monotonic()
        yield str(_write_wav(cache, chunks))

    def voices(request: gr.Request) -> list[str]:
        """The names of the voices that /speak takes."""
        with _as_gradio_errors():
            workspace = user_of(internals.request_of(request)).workspace
            return studio_of(internals.request_of(request)).library.offered(workspace)

    def spoken_form(request: gr.Request, text: str) -> str:
        """The text as it would be said, with numbers and symbols in words."""
        with _as_gradio_errors():
            pronunciations = (
                user_of(internals.request_of(request)).workspace.settings().pronunciations
            )
            return spoken_text(TypeAdapter(Text).validate_python(text), pronunciations)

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


def _write_wav(cache: Path, chunks: list[Audio]) -> Path:
    """Write speech into Gradio's cache, from which Gradio deletes it later."""
    # Whoever has the address can fetch the file, so the address must not be guessable.
    folder = cache / secrets.token_hex(16)
    cache.mkdir(0o700, exist_ok=True)  # the system may have tidied its temporary folder
    folder.mkdir(0o700, exist_ok=True)
    path = folder / "speech.wav"
    with path.open("wb") as file:
        write_audio(file, chunks, "wav")
    return path


@contextmanager
def _as_gradio_errors() -> Iterator[None]:
    """Raise a user's error as Gradio's own kind, whose message reaches the caller."""
    try:
        yield
    except (CsmError, ValidationError) as error:
        message, _ = explain(error)
        raise gr.Error(message, print_exception=False) from None

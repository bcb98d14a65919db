"""OpenAI's speech API, with one more field for the conversation so far."""

import base64
import json
from collections.abc import AsyncIterator, Generator, Iterator
from contextlib import contextmanager
from itertools import chain
from typing import Annotated, Any, Literal

import gradio as gr
from anyio import CapacityLimiter, to_thread
from fastapi import Request
from gradio.context import LocalContext
from pydantic import Base64Bytes, BaseModel, Field, model_validator
from starlette.responses import Response

from csm_core import limits
from csm_core.audio.encoding import FORMATS, stream_audio
from csm_core.audio.files import open_audio
from csm_core.audio.samples import Samples
from csm_core.errors import NotFoundError
from csm_core.rates import Audio
from csm_core.scratch import scratch_folder
from csm_core.studio.conversation.values import Seed, SpeakerNumber, Speed, Temperature, Text, TopK
from csm_core.studio.speech.streaming import GivenTurn, StreamRequest
from csm_core.web.api.routing import TheStudio, TheWorkspace, new_router, stream_threads
from csm_core.web.responses import ClosingStream, body_of, refusal

router = new_router("/v1")
OPENAI_VOICES = {
    **dict.fromkeys(["alloy", "coral", "marin", "nova", "sage"], "Linda"),
    **dict.fromkeys(["ash", "cedar", "echo", "onyx", "verse"], "John"),
    **dict.fromkeys(["ballad", "fable", "shimmer"], "Cori"),
}


class VoiceId(BaseModel):
    id: str


class Fields(BaseModel):
    @model_validator(mode="before")
    @classmethod
    def _null_is_the_default(cls, given: Any) -> Any:
        return (
            {k: v for k, v in given.items() if v is not None} if isinstance(given, dict) else given
        )


class ContextRecording(Fields):
    speaker: SpeakerNumber
    text: Text = ""  # if empty, Whisper's transcript
    audio: Base64Bytes  # any ordinary recording


class SpeechRequest(Fields):
    """`model` and `instructions` are accepted and ignored, like any other field."""

    input: Annotated[str, Field(max_length=limits.LINE_CHARACTERS)]
    voice: str | VoiceId = ""
    response_format: Literal["mp3", "opus", "aac", "flac", "wav", "pcm"] = "mp3"
    speed: Speed = 1.0
    stream_format: Literal["audio", "sse"] = "audio"
    speaker: SpeakerNumber = 0
    context: Annotated[list[ContextRecording], Field(max_length=limits.CONTEXT_TURNS)] = []
    seed: Seed | None = None
    temperature: Temperature | None = None
    top_k: TopK | None = None


@router.get("/models")
async def models(studio: TheStudio) -> dict[str, Any]:
    name = studio.models.spec.model
    model = {"id": name, "object": "model", "created": 0, "owned_by": "csm-studio"}
    return {"object": "list", "data": [model]}


@router.post("/audio/speech")
async def speech(request: Request, studio: TheStudio, workspace: TheWorkspace) -> Response:
    # Read here, since FastAPI would refuse JSON that comes without its content type.
    asked = SpeechRequest.model_validate_json(await body_of(request))

    def speak() -> Generator[Audio, None, None]:
        voice = asked.voice if isinstance(asked.voice, str) else asked.voice.id
        if not studio.library.has(workspace, voice):
            voice = OPENAI_VOICES.get(voice.lower(), voice)
        context = [_given(turn, f"context.{n}.audio") for n, turn in enumerate(asked.context)]
        options = asked.model_dump(include={"speaker", "seed", "speed", "temperature", "top_k"})
        yield from studio.streams.speak(
            workspace, StreamRequest(asked.input, voice, context=context, **options)
        )

    # Where ZeroGPU finds whose quota to spend, and which sockets its fork must close.
    LocalContext.request.set(gr.Request(request))
    LocalContext.blocks.set(request.app.get_blocks())
    # Each line holds a thread while it waits, and the page must not be left without.
    chunks, threads = speak(), stream_threads(request)
    try:
        # Until there is sound, a failure can still have its own status.
        while not len(first := await to_thread.run_sync(next, chunks, limiter=threads)):
            if await request.is_disconnected():
                await to_thread.run_sync(chunks.close, limiter=threads)
                return Response(status_code=499)
    except NotFoundError as error:
        return refusal(400, str(error), "voice")
    blocks = stream_audio(chain([first], chunks), asked.response_format)
    if asked.stream_format == "sse":
        return _speech(_events(blocks), chunks, threads, "text/event-stream")
    return _speech(blocks, chunks, threads, FORMATS[asked.response_format].media_type)


def _given(turn: ContextRecording, name: str) -> GivenTurn:
    @contextmanager
    def decoded() -> Iterator[Samples]:
        with scratch_folder() as scratch:
            (path := scratch / "turn").write_bytes(turn.audio)
            with open_audio(path, name, max_seconds=limits.CONTEXT_TURN_SECONDS) as audio:
                yield audio

    return GivenTurn(turn.speaker, turn.text, name, decoded)


def _speech(
    blocks: Iterator[bytes],
    chunks: Generator[Audio, None, None],
    threads: CapacityLimiter,
    media_type: str,
) -> Response:
    async def body() -> AsyncIterator[bytes]:
        while (block := await to_thread.run_sync(next, blocks, None, limiter=threads)) is not None:
            yield block

    return ClosingStream(
        body(), lambda: to_thread.run_sync(chunks.close, limiter=threads), media_type
    )


def _events(blocks: Iterator[bytes]) -> Iterator[bytes]:
    def event(**fields: object) -> bytes:
        return f"data: {json.dumps(fields)}\n\n".encode()

    for block in blocks:
        yield block and event(type="speech.audio.delta", audio=base64.b64encode(block).decode())
    usage = dict.fromkeys(["input_tokens", "output_tokens", "total_tokens"], 0)
    yield event(type="speech.audio.done", usage=usage)

"""OpenAI's speech API, with one more field for the conversation so far."""

import base64
import json
from collections.abc import AsyncIterator, Generator, Iterator
from contextlib import contextmanager
from itertools import chain
from typing import Annotated, Any, Literal

import numpy as np
from anyio import CapacityLimiter, to_thread
from fastapi import Request
from pydantic import Base64Bytes, BaseModel, Field, model_validator
from starlette.responses import Response

from csm_core import limits
from csm_core.audio.encoding import FORMATS, stream_audio
from csm_core.audio.files import open_audio
from csm_core.audio.samples import Samples
from csm_core.errors import NotFoundError
from csm_core.rates import SAMPLE_RATE, Audio
from csm_core.scratch import scratch_folder
from csm_core.studio.conversation.values import (
    Seed,
    SpeakerNumber,
    Speed,
    Temperature,
    Text,
    TopK,
    new_id,
)
from csm_core.studio.speech.assembly import silence_of
from csm_core.studio.speech.streaming import GivenTurn, StreamRequest
from csm_core.studio.store.workspace import Workspace
from csm_core.studio.studio import Studio
from csm_core.web import internals
from csm_core.web.api.routing import TheStudio, TheWorkspace, new_router, stream_threads
from csm_core.web.responses import ClosingStream, body_of, refusal

router = new_router("/v1")
#: The built-in voice that stands in for each of OpenAI's.
OPENAI_VOICES = {
    **dict.fromkeys(["alloy", "coral", "marin", "nova", "sage"], "Linda"),
    **dict.fromkeys(["ash", "cedar", "echo", "onyx", "verse"], "John"),
    **dict.fromkeys(["ballad", "fable", "shimmer"], "Cori"),
}
CALLER_HAS_LEFT = 499  # nginx's "client closed request"; no client ever receives it
MIN_SILENCE_SECONDS = 0.2  # the answer to an input without words
Chunks = Generator[Audio, None, None]


class VoiceId(BaseModel):
    """A voice in the form in which OpenAI's clients name a custom one."""

    id: str


class NullIsDefault(BaseModel):
    """A body in which a field that is null counts as left out."""

    @model_validator(mode="before")
    @classmethod
    def _drop_nulls(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        return {name: value for name, value in given.items() if value is not None}


class ContextRecording(NullIsDefault):
    """An earlier turn of the conversation, which the model gets as context."""

    speaker: SpeakerNumber
    text: Text = ""  # if empty, Whisper transcribes the audio
    audio: Base64Bytes  # any ordinary recording


class SpeechRequest(NullIsDefault):
    """A line to speak. `model`, `instructions` and any unknown field are accepted and ignored."""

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
    """List the one model that the studio speaks with."""
    name = studio.models.spec.model
    model = {"id": name, "object": "model", "created": 0, "owned_by": "csm-studio"}
    return {"object": "list", "data": [model]}


@router.post("/audio/speech")
async def speech(request: Request, studio: TheStudio, workspace: TheWorkspace) -> Response:
    """Speak a line, and stream its audio as it is made."""
    # The body is read here, since FastAPI would refuse JSON that comes without its content type.
    asked = SpeechRequest.model_validate_json(await body_of(request))

    internals.expose_to_zerogpu(request)

    chunks = _speak(studio, workspace, asked)
    # A line blocks a thread while it waits. A separate pool keeps the page's routes responsive.
    threads = stream_threads(request)
    try:
        # The response waits for the first sound, so that a failure can still have its own status.
        first_chunk = await _first_sound(chunks, request, threads)
    except NotFoundError as error:
        return refusal(400, str(error), param="voice")
    if first_chunk is None:
        return Response(status_code=CALLER_HAS_LEFT)

    blocks = stream_audio(chain([first_chunk], chunks), asked.response_format)
    if asked.stream_format == "sse":
        return _streamed_response(_as_events(blocks), chunks, threads, "text/event-stream")
    return _streamed_response(blocks, chunks, threads, FORMATS[asked.response_format].media_type)


def _speak(studio: Studio, workspace: Workspace, asked: SpeechRequest) -> Chunks:
    """Yield the line's audio. While no audio is ready, yield empty chunks as heartbeats."""
    # A voice agent cuts a reply into inputs by itself, and an error for "..." could end its call.
    pauses = silence_of(asked.input, workspace.settings().pronunciations)
    if asked.input and pauses is not None:
        seconds = max(pauses / asked.speed, MIN_SILENCE_SECONDS)
        yield np.zeros(round(seconds * SAMPLE_RATE), np.float32)
        return

    voice = asked.voice if isinstance(asked.voice, str) else asked.voice.id
    if not studio.library.has(workspace, voice):
        voice = OPENAI_VOICES.get(voice.lower(), voice)
    context = [
        _given_turn(turn, f"context.{index}.audio") for index, turn in enumerate(asked.context)
    ]
    line = StreamRequest(
        text=asked.input,
        voice=voice,
        speaker=asked.speaker,
        context=context,
        seed=asked.seed,
        speed=asked.speed,
        temperature=asked.temperature,
        top_k=asked.top_k,
    )
    yield from studio.streams.speak(workspace, line)


def _given_turn(turn: ContextRecording, name: str) -> GivenTurn:
    """Wrap a turn of the context, so that it is decoded when needed. Errors call it `name`."""

    @contextmanager
    def decoded() -> Iterator[Samples]:
        with scratch_folder() as scratch:
            path = scratch / "turn"
            path.write_bytes(turn.audio)
            with open_audio(path, name, max_seconds=limits.CONTEXT_TURN_SECONDS) as audio:
                yield audio

    return GivenTurn(turn.speaker, turn.text, name, decoded)


async def _first_sound(chunks: Chunks, request: Request, threads: CapacityLimiter) -> Audio | None:
    """Wait for a chunk with sound. If the caller leaves, cancel the line and return None."""
    while True:
        chunk = await to_thread.run_sync(next, chunks, limiter=threads)
        if len(chunk):
            return chunk
        if await request.is_disconnected():
            await to_thread.run_sync(chunks.close, limiter=threads)
            return None


def _streamed_response(
    blocks: Iterator[bytes], chunks: Chunks, threads: CapacityLimiter, media_type: str
) -> Response:
    """Stream the blocks, and at the end close the `chunks` from which they are made."""

    async def body() -> AsyncIterator[bytes]:
        while (block := await to_thread.run_sync(next, blocks, None, limiter=threads)) is not None:
            yield block

    async def close() -> None:
        await to_thread.run_sync(chunks.close, limiter=threads)

    response = ClosingStream(body(), close, media_type)
    response.headers["x-request-id"] = f"req_{new_id()}"  # LiveKit warns of each line without one.
    return response


def _as_events(blocks: Iterator[bytes]) -> Iterator[bytes]:
    """Wrap blocks of audio in OpenAI's server-sent events."""

    def event(**fields: object) -> bytes:
        return f"data: {json.dumps(fields)}\n\n".encode()

    for block in blocks:
        if block:
            yield event(type="speech.audio.delta", audio=base64.b64encode(block).decode())
        else:
            yield b""  # Pass the heartbeat on, so that a disconnect is noticed.
    usage = {"input_tokens": 0, "output_tokens": 0, "total_tokens": 0}
    yield event(type="speech.audio.done", usage=usage)

"""OpenAI's speech API, with one more field for the conversation so far."""

import base64
import json
from collections.abc import AsyncIterator, Generator, Iterator
from itertools import chain
from typing import Annotated, Any, Literal

import gradio as gr
from anyio import CancelScope, CapacityLimiter, to_thread
from gradio.context import LocalContext
from pydantic import Base64Bytes, BaseModel, Field, model_validator
from starlette.requests import Request
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.types import Receive, Scope, Send

from csm_core import limits
from csm_core.audio.encoding import FORMATS, stream_audio
from csm_core.audio.files import open_audio
from csm_core.errors import NotFoundError
from csm_core.rates import Audio
from csm_core.scratch import scratch_folder
from csm_core.studio.one_off import speak
from csm_core.studio.records import Seed, SpeakerId, Temperature, Text, TopK
from csm_core.studio.store.workspace import Workspace
from csm_core.studio.studio import Studio
from csm_core.studio.voices import Sample
from csm_core.web.access import person_of
from csm_core.web.responses import body_of, refusal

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


class ContextTurn(Fields):
    speaker: SpeakerId
    text: Text = ""  # if empty, Whisper's transcript
    audio: Base64Bytes  # any ordinary recording


class SpeechRequest(Fields):
    """`model` and `instructions` are accepted and ignored, like any other field."""

    input: Annotated[str, Field(max_length=limits.LINE_CHARACTERS)]
    voice: str | VoiceId = ""
    response_format: Literal["mp3", "opus", "aac", "flac", "wav", "pcm"] = "mp3"
    speed: Annotated[float, Field(ge=0.25, le=4)] = 1.0
    stream_format: Literal["audio", "sse"] = "audio"
    speaker: SpeakerId = 0
    context: Annotated[list[ContextTurn], Field(max_length=limits.CONTEXT_TURNS)] = []
    seed: Seed | None = None
    temperature: Temperature | None = None
    top_k: TopK | None = None


class SpeechApi:
    def __init__(self, studio: Studio) -> None:
        self._studio = studio
        # Each line holds a thread while it waits, and the page must not be left without.
        self._threads = CapacityLimiter(4 * limits.QUEUE)

    async def models(self, _: Request) -> Response:
        name = self._studio.models.choice.model
        model = {"id": name, "object": "model", "created": 0, "owned_by": "csm-studio"}
        return JSONResponse({"object": "list", "data": [model]})

    async def voices(self, request: Request) -> Response:
        workspace = person_of(request).workspace
        names = await to_thread.run_sync(self._studio.library.offered, workspace)
        return JSONResponse({"voices": [{"id": name, "name": name} for name in names]})

    async def speech(self, request: Request) -> Response:
        asked = SpeechRequest.model_validate_json(await body_of(request))
        # Where ZeroGPU finds whose quota to spend, and which sockets its fork must close.
        LocalContext.request.set(gr.Request(request))
        LocalContext.blocks.set(request.app.get_blocks())
        chunks = self._speak(asked, person_of(request).workspace)
        try:
            # Until there is sound, a failure can still have its own status.
            while not len(first := await to_thread.run_sync(next, chunks, limiter=self._threads)):
                if await request.is_disconnected():
                    await to_thread.run_sync(chunks.close)
                    return Response(status_code=499)
        except NotFoundError as error:
            return refusal(400, str(error), "voice")
        blocks = stream_audio(chain([first], chunks), asked.response_format)
        if asked.stream_format == "sse":
            return _Speech(_events(blocks), chunks, self._threads, "text/event-stream")
        return _Speech(blocks, chunks, self._threads, FORMATS[asked.response_format].media_type)

    def _speak(self, asked: SpeechRequest, workspace: Workspace) -> Generator[Audio, None, None]:
        self._studio.models.chosen_engine()  # raises before any recording is worked on
        voice = asked.voice if isinstance(asked.voice, str) else asked.voice.id
        if not self._studio.library.has(workspace, voice):
            voice = OPENAI_VOICES.get(voice.lower(), voice)
        context = [
            (turn.speaker, self._sample(turn, f"context.{number}.audio", workspace))
            for number, turn in enumerate(asked.context)
        ]
        options = asked.model_dump(include={"speaker", "seed", "speed", "temperature", "top_k"})
        yield from speak(self._studio, workspace, asked.input, voice, context=context, **options)

    def _sample(self, turn: ContextTurn, name: str, workspace: Workspace) -> Sample:
        with scratch_folder() as scratch:
            (path := scratch / "turn").write_bytes(turn.audio)
            with open_audio(path, name, max_seconds=limits.CONTEXT_TURN_SECONDS) as audio:
                return self._studio.library.from_audio(audio, turn.text, name, workspace.settings())


class _Speech(StreamingResponse):
    """However the response ends, the line is cancelled, which frees its slot."""

    def __init__(
        self,
        blocks: Iterator[bytes],
        chunks: Generator[Audio, None, None],
        threads: CapacityLimiter,
        media_type: str,
    ) -> None:
        async def body() -> AsyncIterator[bytes]:
            while (
                block := await to_thread.run_sync(next, blocks, None, limiter=threads)
            ) is not None:
                yield block

        super().__init__(body(), media_type=media_type)
        self._close = lambda: to_thread.run_sync(chunks.close, limiter=threads)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await super().__call__(scope, receive, send)
        finally:
            with CancelScope(shield=True):
                await self._close()


def _events(blocks: Iterator[bytes]) -> Iterator[bytes]:
    def event(**fields: object) -> bytes:
        return f"data: {json.dumps(fields)}\n\n".encode()

    for block in blocks:
        yield block and event(type="speech.audio.delta", audio=base64.b64encode(block).decode())
    usage = dict.fromkeys(["input_tokens", "output_tokens", "total_tokens"], 0)
    yield event(type="speech.audio.done", usage=usage)

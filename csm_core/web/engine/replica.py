"""One model behind the engine's routes: in this process, or as a replica on Ray Serve.

A replica returns its errors as values, since an error that is raised through Ray loses its message.
"""

import hashlib
import logging
import os
import time
from collections.abc import AsyncGenerator, Generator
from contextlib import closing
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

import numpy as np
from anyio import CancelScope, CapacityLimiter, to_thread
from pydantic import ValidationError

from csm_core import __version__, limits
from csm_core.audio.samples import to_pcm16
from csm_core.errors import CsmError, GenerationError, InputError, NotReadyError
from csm_core.jobs import finish
from csm_core.rates import SAMPLE_RATE
from csm_core.synthesis import wire
from csm_core.synthesis.loader import load_here
from csm_core.synthesis.model_spec import ModelSpec
from csm_core.synthesis.request import Chunk, ContextTurn, Event, SynthesisRequest
from csm_core.web.responses import explain

log = logging.getLogger(__name__)
#: The fields of ModelInfo that are passed to clients unchanged.
FACTS = (
    "codebooks",
    "max_rows",
    "span_tokens",
    "context_rows",
    "device",
    "precision",
    "slots",
    "notice",
)
# Sending a message costs more than generating a frame on a GPU. So once the listener has
# LEAD_SECONDS of audio buffered, events are held for up to BATCH_SECONDS, and are sent together.
LEAD_SECONDS = 0.6
BATCH_SECONDS = 0.2
WAITING_THREADS = 4 * limits.QUEUE  # for the lines that have no slot yet
FLOAT_BYTES = 4  # per sample of the audio that a client sends to be encoded
PCM_BYTES = 2  # per sample of a chunk's audio
ECHOED_NAME_CHARACTERS = 200  # An error message quotes at most this much of a client's model name.

#: One or more events as lines of JSON, or the error that ends a stream.
EventBytes = bytes | wire.PackedError


@dataclass(frozen=True)
class EngineCall:
    """A request to encode or to synthesize, as plain data that Ray can pass to a replica."""

    body: bytes
    model: str  # what the client expects: "FINGERPRINT NAME", percent-encoded
    cache_key: str  # Only calls with the same key share cached prompts. Each workspace has its own.
    affinity: str  # Calls with the same affinity go to the same replica.


class Replica:
    """Loads a model, and runs the engine's calls on it without blocking the event loop."""

    def __init__(self, spec: ModelSpec, **options: Any) -> None:
        """Load the model. The `options` are further arguments of `Engine.load`."""
        self._synthesizer = load_here(**vars(spec), shared=True, **options)
        info = self._synthesizer.info
        self._tokenizer = info.tokenizer.to_json().encode()
        self._description = wire.Description(
            version=__version__,
            model=spec.model,
            lora=spec.lora,
            name=info.id.name,
            fingerprint=info.id.fingerprint,
            tokenizer=hashlib.sha256(self._tokenizer).hexdigest(),
            facts={name: getattr(info, name) for name in FACTS},
        )
        self._threads = CapacityLimiter(info.slots + WAITING_THREADS)  # one thread per line
        self._may_be_broken = False  # Set when generation fails, until `check_health` passes.

    async def describe(self) -> wire.Description:
        return self._description

    async def tokenizer(self) -> bytes:
        return self._tokenizer

    async def encode(self, call: EngineCall) -> wire.PackedCodes | wire.PackedError:
        try:
            self._check_model(call)
            if len(call.body) % FLOAT_BYTES:
                raise InputError("Send the audio as 32-bit floats, in one channel at 24 kHz.")
            audio = np.frombuffer(call.body, "<f4").copy()
            codes = await to_thread.run_sync(self._synthesizer.encode, audio, call.cache_key)
            return wire.PackedCodes.of(codes)
        except Exception as error:
            return self._note_failure(error)

    async def synthesize(self, call: EngineCall) -> AsyncGenerator[EventBytes, None]:
        batches = _in_batches(self._events(call))
        try:
            while batch := await to_thread.run_sync(next, batches, None, limiter=self._threads):
                yield batch
        finally:
            # Closing frees the line's slot, so it must happen even if this task is cancelled.
            with CancelScope(shield=True):
                await to_thread.run_sync(batches.close, limiter=self._threads)

    async def check_health(self) -> None:
        """Answer Ray's health check. After a failed line, test the device with a tiny request."""
        if not self._may_be_broken:
            return
        codes = np.ones((1, self._synthesizer.info.codebooks), np.int64)
        turn = ContextTurn(speaker=0, text="a", codes=codes)
        probe = SynthesisRequest(turns=(turn,), temperature=0, top_k=1, cache_key="")
        await to_thread.run_sync(finish, self._synthesizer.synthesize(probe))
        self._may_be_broken = False

    def close(self) -> None:
        self._synthesizer.close()

    def _check_model(self, call: EngineCall) -> None:
        """Refuse a call that expects other weights than those which are loaded."""
        fingerprint, _, name = unquote(call.model).partition(" ")
        if fingerprint != self._description.fingerprint:
            raise NotReadyError(
                f"The engine speaks with {self._description.name}, and not with the weights of "
                f"{name[:ECHOED_NAME_CHARACTERS] or 'the model'} that were asked for."
            )

    def _events(self, call: EngineCall) -> Generator[wire.Event, None, None]:
        """Speak a request, and yield its events in packed form. The last is an end or an error."""
        try:
            self._check_model(call)
            request = wire.PackedRequest.model_validate_json(call.body).plain(call.cache_key)
            with closing(self._synthesizer.synthesize(request)) as events:
                for event in events:
                    yield _packed(event)
            yield wire.End()
        except Exception as error:
            yield self._note_failure(error)

    def _note_failure(self, error: Exception) -> wire.PackedError:
        """Pack an error for the client, and note whether the device may be its cause."""
        if isinstance(error, ValidationError):
            message, _ = explain(error)
            error = InputError(message)
        if not isinstance(error, CsmError):
            log.error("A request failed", exc_info=error)
            error = GenerationError("Something went wrong in the engine. Its log has more.")
        if isinstance(error, GenerationError):
            self._may_be_broken = True
        return wire.PackedError.of(error)


def _packed(event: Event) -> wire.PackedChunk | wire.PackedResult:
    if isinstance(event, Chunk):
        return wire.PackedChunk(
            pcm=to_pcm16(event.audio), place=event.place, frames=wire.PackedFrames.of(event.frames)
        )
    return wire.PackedResult(
        samples=len(event.audio),
        codes=wire.PackedCodes.of(event.codes),
        ending=event.ending,
        prompt_rows=event.prompt_rows,
        cached_rows=event.cached_rows,
        process=os.getpid(),
    )


def _in_batches(events: Generator[wire.Event, None, None]) -> Generator[EventBytes, None, None]:
    """Yield events as lines of JSON: at once while the listener is short of audio, else batched."""
    batch = b""
    sent_at = 0.0
    plays_until = 0.0  # when the listener will have played all the audio so far
    with closing(events):
        for event in events:
            if isinstance(event, wire.PackedError):
                if batch:
                    yield batch
                yield event
                return
            batch += wire.json_line(event)
            now = time.monotonic()
            is_short_of_audio = plays_until < now + LEAD_SECONDS
            has_waited_enough = now > sent_at + BATCH_SECONDS
            if isinstance(event, wire.PackedChunk):
                seconds = len(event.pcm) / PCM_BYTES / SAMPLE_RATE
                plays_until = max(plays_until, now) + seconds
            if is_short_of_audio or has_waited_enough or isinstance(event, wire.End):
                yield batch
                batch = b""
                sent_at = now

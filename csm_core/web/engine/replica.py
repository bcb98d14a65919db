"""One model behind the engine's routes: in this process, or as a replica on Ray Serve.

It gives its errors and raises none, since one that is raised through Ray loses its message.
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
from csm_core.synthesis.request import Chunk, ContextTurn, SynthesisRequest
from csm_core.web.responses import explain

log = logging.getLogger(__name__)
FACTS = ("codebooks", "max_rows", "span_tokens", "context_rows", "device", "precision", "slots")
# A message costs more than a GPU's frame. Once the listener has a lead, chunks go several at once.
LEAD_SECONDS, GATHER_SECONDS = 0.6, 0.2
EventBytes = bytes | wire.PackedError  # of JSON; or the one that ends a stream


@dataclass(frozen=True)
class EngineCall:
    body: bytes
    model: str  # the fingerprint and the name that the client expects
    cache_key: str
    affinity: str


class Replica:
    def __init__(self, spec: ModelSpec, **options: Any) -> None:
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
            facts={name: getattr(info, name) for name in (*FACTS, "notice")},
        )
        self._threads = CapacityLimiter(info.slots + 4 * limits.QUEUE)  # each line holds one
        self._is_in_doubt = False

    async def describe(self) -> wire.Description:
        return self._description

    async def tokenizer(self) -> bytes:
        return self._tokenizer

    async def encode(self, asked: EngineCall) -> wire.PackedCodes | wire.PackedError:
        try:
            self._check(asked)
            if len(asked.body) % 4:
                raise InputError("Send the audio as 32-bit floats, in one channel at 24 kHz.")
            given = np.frombuffer(asked.body, "<f4").copy(), asked.cache_key
            return wire.PackedCodes.of(await to_thread.run_sync(self._synthesizer.encode, *given))
        except Exception as error:
            return self._failure(error)

    async def synthesize(self, asked: EngineCall) -> AsyncGenerator[EventBytes, None]:
        events = _gathered(self._events(asked))
        try:
            while event := await to_thread.run_sync(next, events, None, limiter=self._threads):
                yield event
        finally:
            with CancelScope(shield=True):  # which frees the line's slot
                await to_thread.run_sync(events.close, limiter=self._threads)

    async def check_health(self) -> None:
        """Ray's. After a line has failed, a frame shows whether the device still works."""
        if self._is_in_doubt:
            codes = np.ones((1, self._synthesizer.info.codebooks), np.int64)
            probe = SynthesisRequest((ContextTurn(0, "a", codes),), 0, 1, "")
            await to_thread.run_sync(finish, self._synthesizer.synthesize(probe))
            self._is_in_doubt = False

    def close(self) -> None:
        self._synthesizer.close()

    def _check(self, asked: EngineCall) -> None:
        fingerprint, _, name = unquote(asked.model).partition(" ")
        if fingerprint != self._description.fingerprint:
            raise NotReadyError(
                f"The engine speaks with {self._description.name}, and not with the weights of "
                f"{name[:200] or 'the model'} that were asked for."
            )

    def _events(self, asked: EngineCall) -> Generator[wire.Event, None, None]:
        try:
            self._check(asked)
            request = wire.PackedRequest.model_validate_json(asked.body).plain(asked.cache_key)
            with closing(self._synthesizer.synthesize(request)) as events:
                for event in events:
                    if isinstance(event, Chunk):
                        pcm, made = to_pcm16(event.audio), wire.PackedFrames.of(event.frames)
                        yield wire.PackedChunk(pcm=pcm, place=event.place, frames=made)
                        continue
                    yield wire.PackedResult(
                        samples=len(event.audio),
                        codes=wire.PackedCodes.of(event.codes),
                        ending=event.ending,
                        prompt_rows=event.prompt_rows,
                        cached_rows=event.cached_rows,
                        process=os.getpid(),
                    )
            yield wire.End()
        except Exception as error:
            yield self._failure(error)

    def _failure(self, error: Exception) -> wire.PackedError:
        if isinstance(error, ValidationError):
            error = InputError(explain(error)[0])
        if not isinstance(error, CsmError):
            log.error("A request failed", exc_info=error)
            error = GenerationError("Something went wrong in the engine. Its log has more.")
        self._is_in_doubt |= isinstance(error, GenerationError)
        return wire.PackedError.of(error)


def _gathered(events: Generator[wire.Event, None, None]) -> Generator[EventBytes, None, None]:
    held, sent_at, plays_until = b"", 0.0, 0.0
    with closing(events):
        for event in events:
            if isinstance(event, wire.PackedError):
                yield from filter(None, (held, event))
                return
            held, now = held + wire.json_line(event), time.monotonic()
            is_due = plays_until < now + LEAD_SECONDS or now > sent_at + GATHER_SECONDS
            if isinstance(event, wire.PackedChunk):
                plays_until = max(plays_until, now) + len(event.pcm) / 2 / SAMPLE_RATE
            if is_due or isinstance(event, wire.End):
                yield held
                held, sent_at = b"", now

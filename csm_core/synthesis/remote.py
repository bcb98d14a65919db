"""The Synthesizer on another machine. A line whose stream breaks off is resumed from its codes."""

import hashlib
import secrets
import time
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from typing import Any
from urllib.parse import quote

import httpx
import numpy as np

from csm_core.audio.samples import from_pcm16
from csm_core.engine.code_cache import CodeCache
from csm_core.engine.tokenizer import Tokenizer
from csm_core.errors import BusyError, CsmError, LoadError, NotReadyError
from csm_core.jobs import HEARTBEAT
from csm_core.model.checkpoint.fingerprint import cache_folder
from csm_core.rates import Audio, Codes
from csm_core.scratch import replacing
from csm_core.synthesis import wire
from csm_core.synthesis.connection import Connection
from csm_core.synthesis.request import (
    Chunk,
    Event,
    Frames,
    SpanRequest,
    SpanResult,
    SynthesisRequest,
)
from csm_core.synthesis.synthesizer import ModelId, ModelInfo

RESUME_SECONDS = 60  # for which a line that has broken off looks for an engine to go on with


class RemoteSynthesizer:
    def __init__(self, connection: Connection, described: wire.Description) -> None:
        self._connection, self._cache = connection, CodeCache(at_once=8)
        self._model = quote(f"{described.fingerprint} {described.name}")
        # The engine learns no folder's name, and no other client can guess a key to its cache.
        self._salt = secrets.token_hex(16)
        identity = ModelId(described.name, described.fingerprint)
        facts: dict[str, Any] = described.facts
        self.info = ModelInfo(identity, self._tokenizer(described.tokenizer), **facts)

    def encode(self, audio: Audio, cache_key: str) -> Codes:
        def ask(audio: Audio) -> Codes:
            given = {"content": audio.astype("<f4").tobytes(), "headers": self._headers(cache_key)}
            with self._posting("encode", **given) as response:
                return wire.PackedCodes.model_validate_json(response.read()).array

        return self._cache.codes(np.ascontiguousarray(audio), cache_key, ask)

    def synthesize(self, request: SynthesisRequest) -> Generator[Event, None, None]:
        line, deadline = _Received(request), 0.0
        while True:
            try:
                with closing(self._events(line.rest())) as events:
                    for event in events:
                        passed = line.follow(event)
                        yield passed
                        if not deadline or len(passed.audio):
                            deadline = time.monotonic() + RESUME_SECONDS
                return
            except (NotReadyError, BusyError) as error:
                is_full = isinstance(error, BusyError) and not line.has_sounded
                if is_full or time.monotonic() > deadline:
                    raise
            time.sleep(HEARTBEAT)
            yield Chunk()

    def close(self) -> None:
        self._connection.close()

    def _events(
        self, request: SynthesisRequest
    ) -> Generator[wire.PackedChunk | wire.PackedResult, None, None]:
        headers = self._headers(request.cache_key)
        if request.affinity:
            headers[wire.AFFINITY] = self._digest(f"{request.cache_key} {request.affinity}")
        given = {"content": wire.PackedRequest.of(request).model_dump_json(), "headers": headers}
        with self._posting("synthesize", **given) as response:
            for event in map(
                wire.EVENT.validate_json, lines := _whole_lines(response.iter_bytes())
            ):
                if isinstance(event, wire.Failure):
                    raise event.raised
                if isinstance(event, wire.End):
                    next(lines, None)  # read to its end, the connection serves again
                    return
                yield event
        raise self._connection.away()

    @contextmanager
    def _posting(self, path: str, **given: Any) -> Iterator[httpx.Response]:
        """An engine that has come back with another login or version is as good as away."""
        try:
            with self._connection.asking("POST", path, **given) as response:
                yield response
        except LoadError as error:
            raise NotReadyError(str(error)) from None

    def _headers(self, cache_key: str) -> dict[str, str]:
        return {wire.MODEL: self._model, wire.CACHE_KEY: self._digest(cache_key)}

    def _digest(self, text: str) -> str:
        return hashlib.sha256(f"{self._salt} {text}".encode(errors="replace")).hexdigest()[:32]

    def _tokenizer(self, digest: str) -> Tokenizer:
        """CSM-1B's is 9 MB, so it is kept."""
        path = cache_folder() / f"tokenizer-{digest}.json"
        with suppress(OSError):
            if hashlib.sha256(kept := path.read_bytes()).hexdigest() == digest:
                return Tokenizer.from_json(kept.decode())
        with self._connection.asking("GET", "tokenizer") as response:
            fetched = response.read()
        with suppress(OSError, CsmError):
            path.parent.mkdir(parents=True, exist_ok=True)
            with replacing(path) as file:
                file.write(fetched)
        return Tokenizer.from_json(fetched.decode())


class _Received:
    """What has come of a request, over all of its streams."""

    def __init__(self, request: SynthesisRequest) -> None:
        self.has_sounded = False
        self._request, self._turns = request, [*request.turns]
        self._sounds: list[Audio] = []  # of the span that is under way
        self._frames: list[Frames] = []
        self._repeated = 0  # samples that the present stream has still to give again

    def rest(self) -> SynthesisRequest:
        """Whole spans are context, and the one that broke off is resumed."""
        turns, self._repeated = [*self._turns], sum(map(len, self._sounds))
        if self._frames:
            index, span = self._next_span()
            codes = np.concatenate([frames.codes for frames in self._frames])
            turns[index] = replace(span, resumed=Frames(codes, self._frames[0].attempt))
        return replace(self._request, turns=tuple(turns))

    def follow(self, event: wire.PackedChunk | wire.PackedResult) -> Event:
        if isinstance(event, wire.PackedResult):
            index, span = self._next_span()
            audio = np.concatenate(self._sounds)[span.silences(0)[0] :][: event.samples]
            rows = event.prompt_rows, event.cached_rows
            result = SpanResult(span, audio, event.codes.array, event.ending, *rows)
            self._turns[index] = result.as_context()
            self._sounds, self._frames, self._repeated = [], [], 0
            return result
        audio = from_pcm16(event.pcm)
        audio, self._repeated = audio[self._repeated :], max(self._repeated - len(audio), 0)
        if not len(audio):
            return Chunk(place=event.place)
        self.has_sounded = True
        self._sounds.append(audio)
        self._frames += [event.frames.plain] if event.frames else []
        return Chunk(audio, event.place)

    def _next_span(self) -> tuple[int, SpanRequest]:
        return next((n, t) for n, t in enumerate(self._turns) if isinstance(t, SpanRequest))


def _whole_lines(blocks: Iterator[bytes]) -> Iterator[bytes]:
    """httpx's own would also give the half of one at which a stream broke off."""
    rest = b""
    for block in blocks:
        *lines, rest = (rest + block).split(b"\n")
        yield from lines

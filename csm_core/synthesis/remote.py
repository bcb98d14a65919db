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

RESUME_SECONDS = 60  # how long after its last audio a broken stream is still retried
PARALLEL_ENCODINGS = 8


class RemoteSynthesizer:
    """Implements the Synthesizer protocol by HTTP requests to a `csm-studio engine`."""

    def __init__(self, connection: Connection, described: wire.Description) -> None:
        self._connection = connection
        self._code_cache = CodeCache(at_once=PARALLEL_ENCODINGS)
        self._expected_model = quote(f"{described.fingerprint} {described.name}")
        # Keys are hashed with this, so that the engine learns no folder's name, and no other
        # client can guess a key to its cache.
        self._salt = secrets.token_hex(16)
        facts: dict[str, Any] = described.facts
        self.info = ModelInfo(
            id=ModelId(described.name, described.fingerprint),
            tokenizer=self._load_tokenizer(described.tokenizer),
            **facts,
        )

    def encode(self, audio: Audio, cache_key: str) -> Codes:
        def encode_remotely(samples: Audio) -> Codes:
            body = samples.astype("<f4").tobytes()
            with self._post("encode", body, self._headers(cache_key)) as response:
                return wire.PackedCodes.model_validate_json(response.read()).array

        return self._code_cache.codes(np.ascontiguousarray(audio), cache_key, encode_remotely)

    def synthesize(self, request: SynthesisRequest) -> Generator[Event, None, None]:
        """Yield the request's events, and ask again for the rest whenever the stream breaks off."""
        progress = _RequestProgress(request)
        retry_until = 0.0  # 0 until the first event, so a request that fails at once isn't retried
        while True:
            try:
                with closing(self._events(progress.begin_stream())) as packed_events:
                    for packed in packed_events:
                        event = progress.receive(packed)
                        yield event
                        if not retry_until or len(event.audio):
                            retry_until = time.monotonic() + RESUME_SECONDS
                return
            except (NotReadyError, BusyError) as error:
                # Only a line that has begun to play waits for room in a full engine.
                is_refused = isinstance(error, BusyError) and not progress.has_audio
                if is_refused or time.monotonic() > retry_until:
                    raise
            time.sleep(HEARTBEAT)
            yield Chunk()

    def close(self) -> None:
        self._connection.close()

    def _events(
        self, request: SynthesisRequest
    ) -> Generator[wire.PackedChunk | wire.PackedResult, None, None]:
        """Yield the events of one HTTP stream, and raise if it fails or stops before its end."""
        headers = self._headers(request.cache_key)
        if request.affinity:
            headers[wire.AFFINITY] = self._salted_hash(f"{request.cache_key} {request.affinity}")
        body = wire.PackedRequest.of(request).model_dump_json()
        with self._post("synthesize", body, headers) as response:
            lines = _whole_lines(response.iter_bytes())
            for line in lines:
                event = wire.EVENT_ADAPTER.validate_json(line)
                if isinstance(event, wire.PackedError):
                    raise event.raised
                if isinstance(event, wire.End):
                    next(lines, None)  # a connection is reused only if it was read to its end
                    return
                yield event
        raise self._connection.away()

    @contextmanager
    def _post(
        self, path: str, body: str | bytes, headers: dict[str, str]
    ) -> Iterator[httpx.Response]:
        """Post to the engine. If its login or version has changed, treat it as unreachable."""
        try:
            with self._connection.request("POST", path, content=body, headers=headers) as response:
                yield response
        except LoadError as error:
            raise NotReadyError(str(error)) from None

    def _headers(self, cache_key: str) -> dict[str, str]:
        return {wire.MODEL: self._expected_model, wire.CACHE_KEY: self._salted_hash(cache_key)}

    def _salted_hash(self, text: str) -> str:
        return hashlib.sha256(f"{self._salt} {text}".encode(errors="replace")).hexdigest()[:32]

    def _load_tokenizer(self, digest: str) -> Tokenizer:
        """Return the engine's tokenizer. CSM-1B's is 9 MB, so a copy is kept on the disk."""
        path = cache_folder() / f"tokenizer-{digest}.json"
        with suppress(OSError):
            cached = path.read_bytes()
            if hashlib.sha256(cached).hexdigest() == digest:
                return Tokenizer.from_json(cached.decode())
        with self._connection.request("GET", "tokenizer") as response:
            fetched = response.read()
        with suppress(OSError, CsmError):
            path.parent.mkdir(parents=True, exist_ok=True)
            with replacing(path) as file:
                file.write(fetched)
        return Tokenizer.from_json(fetched.decode())


class _RequestProgress:
    """Remembers what has arrived of a request over all of its streams, so that it can resume."""

    def __init__(self, request: SynthesisRequest) -> None:
        self.has_audio = False
        self._request = request
        self._turns = list(request.turns)  # each finished span is replaced by a ContextTurn
        # These three are about the span that is under way.
        self._audio: list[Audio] = []
        self._frames: list[Frames] = []
        self._samples_to_skip = 0  # samples already received, which a resumed stream sends again

    def begin_stream(self) -> SynthesisRequest:
        """Return the request for what is still missing, and expect its events from now on."""
        self._samples_to_skip = sum(map(len, self._audio))
        turns = list(self._turns)
        if self._frames:
            index, span = self._current_span()
            codes = np.concatenate([frames.codes for frames in self._frames])
            turns[index] = replace(span, resumed=Frames(codes, self._frames[0].attempt))
        return replace(self._request, turns=tuple(turns))

    def receive(self, event: wire.PackedChunk | wire.PackedResult) -> Event:
        """Note an event from the wire, and return the event that the caller is to get."""
        if isinstance(event, wire.PackedResult):
            return self._receive_result(event)
        return self._receive_chunk(event)

    def _receive_chunk(self, chunk: wire.PackedChunk) -> Chunk:
        received = from_pcm16(chunk.pcm)
        audio = received[self._samples_to_skip :]
        self._samples_to_skip = max(self._samples_to_skip - len(received), 0)
        if not len(audio):
            return Chunk(place=chunk.place)
        self.has_audio = True
        self._audio.append(audio)
        frames = chunk.frames.plain if chunk.frames else None
        if frames:
            self._frames.append(frames)
        return Chunk(audio, chunk.place, frames)

    def _receive_result(self, packed: wire.PackedResult) -> SpanResult:
        index, span = self._current_span()
        after_lead = np.concatenate(self._audio)[span.lead_samples :]
        result = SpanResult(
            span=span,
            audio=after_lead[: packed.samples],
            codes=packed.codes.array,
            ending=packed.ending,
            prompt_rows=packed.prompt_rows,
            cached_rows=packed.cached_rows,
        )
        self._turns[index] = result.as_context()
        self._audio = []
        self._frames = []
        self._samples_to_skip = 0
        return result

    def _current_span(self) -> tuple[int, SpanRequest]:
        """Return the index among the turns of the first unfinished span, and that span."""
        return next(
            (index, turn) for index, turn in enumerate(self._turns) if isinstance(turn, SpanRequest)
        )


def _whole_lines(blocks: Iterator[bytes]) -> Iterator[bytes]:
    """Split bytes into lines. Unlike httpx's `iter_lines`, drop a last line that broke off."""
    unfinished = b""
    for block in blocks:
        *lines, unfinished = (unfinished + block).split(b"\n")
        yield from lines

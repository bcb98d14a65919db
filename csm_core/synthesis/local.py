"""The Synthesizer in this process: span after span on an Engine, with no dead air."""

from collections import deque
from collections.abc import Generator, Iterator
from typing import Any, Self

import numpy as np

from csm_core.engine.engine import Engine
from csm_core.engine.prompt import Segment
from csm_core.engine.stream import Stream
from csm_core.errors import GenerationError
from csm_core.jobs import HEARTBEAT
from csm_core.rates import FRAME_SAMPLES, SAMPLE_RATE, Audio, Codes
from csm_core.synthesis.context_window import choose_context, deal_ids
from csm_core.synthesis.request import (
    Chunk,
    ContextTurn,
    Event,
    Frames,
    SpanRequest,
    SpanResult,
    SynthesisRequest,
    reseed,
)
from csm_core.synthesis.synthesizer import ModelId, ModelInfo

SPANS_IN_THE_ROWS = 48  # a span is then about 15 s of CSM-1B, beyond which it loses its place
FALSE_STARTS = 3  # times that a span may end before a word is said
LEAD, TAIL, LONGEST_PAUSE = 1, 4, 15  # frames of silence kept before, after and within speech
FADE = 120  # samples at each end of a span, where a step would click


class LocalSynthesizer:
    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        longest = engine.max_rows // SPANS_IN_THE_ROWS
        self.info = ModelInfo(
            ModelId(engine.name, engine.fingerprint),
            engine.tokenizer,
            engine.config.codebooks,
            engine.max_rows,
            span_tokens=longest,
            context_rows=engine.max_rows - longest - engine.frame_cap("a " * longest) - 16,
            device=str(engine.device),
            precision=engine.precision,
            slots=engine.limits.slots,
            notice=engine.notice,
        )

    @classmethod
    def load(cls, **options: Any) -> Self:
        return cls(Engine.load(**options))

    def encode(self, audio: Audio, cache_key: str) -> Codes:
        codes = self.engine.encoded(Segment(0, "", audio), cache_key=cache_key).codes
        return np.zeros((0, self.info.codebooks), np.int64) if codes is None else codes

    def synthesize(self, request: SynthesisRequest) -> Generator[Event, None, None]:
        heard: list[ContextTurn] = []
        for turn in request.turns:
            if isinstance(turn, SpanRequest):
                yield from _silence(turn.silences(0)[0])
                result = yield from self._say(request, turn, self._fitting(heard, turn.speaker))
                yield from _silence(turn.silences(len(result.audio))[1])
                yield result
                turn = result.as_context()
            heard.append(turn)
        if heard and not request.spans:
            yield from self._read(request, heard)

    def close(self) -> None:
        self.engine.close()

    def _fitting(self, heard: list[ContextTurn], speaker: int) -> list[ContextTurn]:
        """The request's own spans can push its oldest turns out."""

        def rows(index: int) -> int:
            return self.info.rows(heard[index].text, heard[index].frames)

        return [heard[n] for n in choose_context(heard, speaker, rows, self.info.context_rows)]

    def _read(self, request: SynthesisRequest, heard: list[ContextTurn]) -> Iterator[Chunk]:
        """The engine caches rows only on its way to a frame, so one is made and dropped."""
        context = _segments(heard, deal_ids([turn.speaker for turn in heard], request.fixed_ids))
        with self.engine.stream(
            ".", context=context, max_seconds=0.01, watermark=False, cache_key=request.cache_key
        ) as stream:
            yield Chunk()
            while stream.read(HEARTBEAT) is not None:
                yield Chunk()

    def _say(
        self, request: SynthesisRequest, span: SpanRequest, heard: list[ContextTurn]
    ) -> Generator[Chunk, None, SpanResult]:
        ids = deal_ids([*(turn.speaker for turn in heard), span.speaker], request.fixed_ids)
        first = span.resumed.attempt if span.resumed else 0
        for attempt in range(first, FALSE_STARTS + 1):
            sounds: dict[int, Audio] = {}  # by frame
            with self.engine.stream(
                span.text,
                speaker=ids[span.speaker],
                context=_segments(heard, ids),
                temperature=request.temperature,
                top_k=request.top_k,
                seed=reseed(span.seed, attempt and f"start {attempt}"),
                watermark=request.watermark,
                cache_key=request.cache_key,
                opening=span.opening,
                resumed=span.resumed.codes if span.resumed and attempt == first else None,
            ) as stream:
                yield Chunk()  # whoever wants several takes can now ask for the next
                for index, audio in _without_dead_air(stream):
                    frames = None
                    if len(audio):
                        if not sounds:
                            audio[:FADE] *= np.linspace(0, 1, FADE)
                        frames = Frames(
                            stream.codes(max(sounds, default=-1) + 1, index + 1), attempt
                        )
                        sounds[index] = audio
                    yield Chunk(audio, stream.place, frames)
                take = stream.take
            if sounds:
                # Between sentences, take a breath.
                rest = np.zeros(FRAME_SAMPLES * (1 if span.ends_line else 2), np.float32)
                rest[:FADE] = np.linspace(sounds[max(sounds)][-1], 0, FADE)
                yield Chunk(rest)
                sound = np.concatenate([*sounds.values(), rest]), take.codes[[*sounds]]
                return SpanResult(span, *sound, take.stop, stream.prompt_rows, stream.cached_rows)
        raise GenerationError(
            f"The model stayed silent {FALSE_STARTS + 1} times. Reword the line, or check that "
            "each recording's transcript says what the recording does."
        )


def _segments(heard: list[ContextTurn], ids: dict[int, int]) -> list[Segment]:
    return [Segment(ids[turn.speaker], turn.text, codes=turn.codes) for turn in heard]


def _silence(samples: int) -> Iterator[Chunk]:
    for start in range(0, samples, SAMPLE_RATE):
        yield Chunk(np.zeros(min(samples - start, SAMPLE_RATE), np.float32))


def _without_dead_air(stream: Stream) -> Iterator[tuple[int, Audio]]:
    """Frames with their indices. Silence is held back until it proves to be a pause."""
    held: deque[tuple[int, Audio]] = deque(maxlen=LEAD)
    index, begun = 0, False
    while (audio := stream.read(HEARTBEAT)) is not None:
        if not len(audio):
            yield -1, audio
            continue
        if not stream.silent_frames:
            yield from held
            held, begun = deque(maxlen=LONGEST_PAUSE - TAIL), True
        if begun and stream.silent_frames <= TAIL:
            yield index, audio
        else:
            held.append((index, audio))
            yield -1, audio[:0]
        index += 1

"""The Synthesizer in this process: it speaks each span on an Engine, and trims the silence."""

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
from csm_core.synthesis.context_window import assign_ids, choose_context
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

# A row is a position in the model's context: a text token or an audio frame. A span may have at
# most max_rows / ROWS_PER_SPAN_TOKEN text tokens. With CSM-1B that is about 15 s of speech, beyond
# which the model loses its place.
ROWS_PER_SPAN_TOKEN = 48
SPARE_ROWS = 16  # a margin that is left free beside the context and the longest span
MAX_FALSE_STARTS = 3  # times that a span is tried again because it ended before a word was said

# The most frames of silence that are kept before, after and within speech.
LEAD_FRAMES = 1
TAIL_FRAMES = 4
MAX_PAUSE_FRAMES = 15
# The frames of silence that are added to a span. Between a line's spans, the speaker breathes.
LINE_END_FRAMES = 1
BREATH_FRAMES = 2
FADE_SAMPLES = 120  # the fade at each end of a span, since a jump in the waveform would click
NO_FRAME = -1  # the index that goes with empty audio


class LocalSynthesizer:
    """Implements the Synthesizer protocol on an Engine in this process."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        span_tokens = engine.max_rows // ROWS_PER_SPAN_TOKEN
        span_frames = engine.frame_cap("a " * span_tokens)
        self.info = ModelInfo(
            id=ModelId(engine.name, engine.fingerprint),
            tokenizer=engine.tokenizer,
            codebooks=engine.config.codebooks,
            max_rows=engine.max_rows,
            span_tokens=span_tokens,
            context_rows=engine.max_rows - span_tokens - span_frames - SPARE_ROWS,
            device=str(engine.device),
            precision=engine.precision,
            slots=engine.limits.slots,
            notice=engine.notice,
        )

    @classmethod
    def load(cls, **options: Any) -> Self:
        """Load a model, with the arguments of `Engine.load`."""
        return cls(Engine.load(**options))

    def encode(self, audio: Audio, cache_key: str) -> Codes:
        codes = self.engine.encoded(Segment(0, "", audio), cache_key=cache_key).codes
        return np.zeros((0, self.info.codebooks), np.int64) if codes is None else codes

    def synthesize(self, request: SynthesisRequest) -> Generator[Event, None, None]:
        context: list[ContextTurn] = []
        for turn in request.turns:
            if not isinstance(turn, SpanRequest):
                context.append(turn)
                continue
            yield from _silence(turn.lead_samples)
            result = yield from self._speak(request, turn, self._fit(context, turn.speaker))
            _, pause_samples = turn.silences(len(result.audio))
            yield from _silence(pause_samples)
            yield result
            context.append(result.as_context())
        if context and not request.spans:
            yield from self._prefill(request, context)

    def close(self) -> None:
        self.engine.close()

    def _fit(self, context: list[ContextTurn], speaker: int) -> list[ContextTurn]:
        """Return the turns that still fit, since a request's own spans can push old ones out."""

        def rows(index: int) -> int:
            return self.info.rows(context[index].text, context[index].frames)

        kept = choose_context(context, speaker, rows, self.info.context_rows)
        return [context[index] for index in kept]

    def _prefill(self, request: SynthesisRequest, context: list[ContextTurn]) -> Iterator[Chunk]:
        """Read the context into the engine's cache, and yield only empty chunks.

        The engine caches rows only on its way to a frame, so one frame is made and dropped.
        """
        ids = assign_ids([turn.speaker for turn in context], request.fixed_ids)
        with self.engine.stream(
            ".",
            context=_segments(context, ids),
            max_seconds=0.01,
            watermark=False,
            cache_key=request.cache_key,
        ) as stream:
            yield Chunk()
            while stream.read(HEARTBEAT) is not None:
                yield Chunk()

    def _speak(
        self, request: SynthesisRequest, span: SpanRequest, context: list[ContextTurn]
    ) -> Generator[Chunk, None, SpanResult]:
        """Yield a span's chunks and return its result. If it is silent, try another seed."""
        speakers = [turn.speaker for turn in context]
        ids = assign_ids([*speakers, span.speaker], request.fixed_ids)
        first_attempt = span.resumed.attempt if span.resumed else 0
        resumed_codes = span.resumed.codes if span.resumed else None
        for attempt in range(first_attempt, MAX_FALSE_STARTS + 1):
            with self.engine.stream(
                span.text,
                speaker=ids[span.speaker],
                context=_segments(context, ids),
                temperature=request.temperature,
                top_k=request.top_k,
                seed=reseed(span.seed, f"start {attempt}") if attempt else span.seed,
                watermark=request.watermark,
                cache_key=request.cache_key,
                opening=span.opening,
                resumed=resumed_codes if attempt == first_attempt else None,
            ) as stream:
                yield Chunk()  # the span is queued, so a caller can now ask for another take too
                audio_by_frame = yield from _chunks(stream, attempt)
                take = stream.take
            if not audio_by_frame:
                continue

            last_frame = audio_by_frame[max(audio_by_frame)]
            closing_silence = _closing_silence(last_frame, span.ends_line)
            yield Chunk(closing_silence)
            return SpanResult(
                span=span,
                audio=np.concatenate([*audio_by_frame.values(), closing_silence]),
                codes=take.codes[list(audio_by_frame)],
                ending=take.stop,
                prompt_rows=stream.prompt_rows,
                cached_rows=stream.cached_rows,
            )
        raise GenerationError(
            f"The model stayed silent {MAX_FALSE_STARTS + 1} times. Reword the line, or check that "
            "each recording's transcript says what the recording does."
        )


def _segments(context: list[ContextTurn], ids: dict[int, int]) -> list[Segment]:
    return [Segment(ids[turn.speaker], turn.text, codes=turn.codes) for turn in context]


def _silence(samples: int) -> Iterator[Chunk]:
    """Yield this many samples of silence, at most a second at a time."""
    for start in range(0, samples, SAMPLE_RATE):
        yield Chunk(np.zeros(min(samples - start, SAMPLE_RATE), np.float32))


def _closing_silence(last_frame: Audio, ends_line: bool) -> Audio:
    """Return the silence that follows a span. It begins with a fade from the span's last sample."""
    frames = LINE_END_FRAMES if ends_line else BREATH_FRAMES
    silence = np.zeros(frames * FRAME_SAMPLES, np.float32)
    silence[:FADE_SAMPLES] = np.linspace(last_frame[-1], 0, FADE_SAMPLES)
    return silence


def _chunks(stream: Stream, attempt: int) -> Generator[Chunk, None, dict[int, Audio]]:
    """Yield a stream's trimmed audio as chunks, and return the frames that were kept, by index."""
    audio_by_frame: dict[int, Audio] = {}
    first_unsent = 0
    for index, audio in _trim_silence(stream):
        frames = None
        if len(audio):
            if not audio_by_frame:
                audio[:FADE_SAMPLES] *= np.linspace(0, 1, FADE_SAMPLES)
            audio_by_frame[index] = audio
            # The codes of trimmed frames are sent too, since resuming the span needs them all.
            frames = Frames(stream.codes(first_unsent, index + 1), attempt)
            first_unsent = index + 1
        yield Chunk(audio, stream.place, frames)
    return audio_by_frame


def _trim_silence(stream: Stream) -> Iterator[tuple[int, Audio]]:
    """Yield the index and the audio of each frame that is kept, and empty audio while waiting.

    Silence is held back until speech follows it, and then only its last frames are kept.
    """
    held: deque[tuple[int, Audio]] = deque(maxlen=LEAD_FRAMES)
    index = 0
    speech_has_begun = False
    while (audio := stream.read(HEARTBEAT)) is not None:
        if not len(audio):
            yield NO_FRAME, audio
            continue
        if not stream.silent_frames:
            yield from held
            held = deque(maxlen=MAX_PAUSE_FRAMES - TAIL_FRAMES)
            speech_has_begun = True
        if speech_has_begun and stream.silent_frames <= TAIL_FRAMES:
            yield index, audio
        else:
            held.append((index, audio))
            yield NO_FRAME, audio[:0]
        index += 1

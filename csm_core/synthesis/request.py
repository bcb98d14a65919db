"""The requests that a Synthesizer takes, and the events that it yields. All of it is plain data."""

from dataclasses import dataclass, field
from random import Random
from typing import Literal

import numpy as np

from csm_core.rates import SAMPLE_RATE, Audio, Codes
from csm_core.text.asides import NO_PAUSE, Silence

# A turn's rank says how well it would define its speaker's voice. The first of a speaker's turns
# with their highest rank is their reference, which always stays in the context.
UNFINISHED = -1  # generated, but stopped by a limit or by silence
GENERATED = 0
RECORDED = 1
CLEANEST = 2  # the best of the speaker's recorded turns
CHOSEN_VOICE = 3  # the sample of the voice that the speaker was given


@dataclass(frozen=True, eq=False)
class ContextTurn:
    """A turn of the context, with its audio as codes."""

    speaker: int
    text: str  # in spoken form
    codes: Codes = field(repr=False)
    rank: int = GENERATED

    @property
    def frames(self) -> int:
        return len(self.codes)


@dataclass(frozen=True, eq=False)
class Frames:
    """A span's frames as the model made them, silence and all, from which it can be resumed."""

    codes: Codes = field(repr=False)
    attempt: int = 0  # the number of earlier tries that stayed silent; it decides the seed


@dataclass(frozen=True)
class SpanRequest:
    """A span to speak: as much of a line as the model says in one breath."""

    speaker: int
    text: str  # in spoken form
    seed: int
    ends_line: bool = True
    lead: float = 0.0  # seconds of silence before the span
    pause: Silence = NO_PAUSE  # after the span
    #: The codes of the span's beginning, kept from an earlier take. The model continues from them.
    opening: Codes | None = field(default=None, repr=False, compare=False)
    #: The frames that were made before the span broke off. Their audio is yielded again.
    resumed: Frames | None = field(default=None, compare=False)

    @property
    def lead_samples(self) -> int:
        return round(self.lead * SAMPLE_RATE)

    def silences(self, samples: int) -> tuple[int, int]:
        """Return the samples of silence before and after the span, if its speech has `samples`."""
        seconds_after = self.pause.seconds_after(samples / SAMPLE_RATE)
        return self.lead_samples, round(seconds_after * SAMPLE_RATE)


@dataclass(frozen=True)
class SynthesisRequest:
    """Spans to speak, with all of their context."""

    #: In the order of the conversation. A span's context is all that stands before it.
    #: With no span, the context is only read into the cache, for a line that is still to come.
    turns: tuple[ContextTurn | SpanRequest, ...]
    temperature: float
    top_k: int
    cache_key: str  # the workspace's; only requests with the same key share cached rows
    #: The speakers who must have a certain id in the prompt. The others are assigned free ids.
    fixed_ids: dict[int, int] = field(default_factory=dict)
    watermark: bool = True
    #: A routing key, or "" for none. Requests with the same key begin with the same context, so
    #: they do best on the same replica of an engine.
    affinity: str = ""

    @property
    def spans(self) -> list[SpanRequest]:
        return [turn for turn in self.turns if isinstance(turn, SpanRequest)]


@dataclass(frozen=True, eq=False)
class Chunk:
    """Audio as it is made. An empty chunk is a heartbeat."""

    audio: Audio = field(default_factory=lambda: np.zeros(0, np.float32))
    place: int = 0  # in the engine's queue, or 0 once the span has begun
    frames: Frames | None = None  # codes made since the previous chunk, including trimmed silence


@dataclass(frozen=True, eq=False)
class SpanResult:
    """A finished span.

    Its audio is that of the chunks since the previous result, without the span's lead and pause.
    """

    span: SpanRequest
    audio: Audio = field(repr=False)
    codes: Codes = field(repr=False)
    ending: Literal["end", "limit", "silence"]
    prompt_rows: int = 0
    cached_rows: int = 0

    def as_context(self) -> ContextTurn:
        """Return the span, with any opening that it continued, as context for later spans."""
        rank = GENERATED if self.ending == "end" else UNFINISHED
        opening = self.span.opening
        codes = self.codes if opening is None else np.concatenate([opening, self.codes])
        return ContextTurn(self.span.speaker, self.span.text, codes, rank)


Event = Chunk | SpanResult


def reseed(seed: int, change: object) -> int:
    """Derive another seed from a seed and any label. A label of 0 or "" leaves the seed as is."""
    if not change:
        return seed
    return Random(f"{seed} {change}").getrandbits(31)

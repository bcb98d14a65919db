"""What a Synthesizer is asked, and the events that it answers with. All of it is plain data."""

from dataclasses import dataclass, field
from random import Random
from typing import Literal

import numpy as np

from csm_core.rates import SAMPLE_RATE, Audio, Codes
from csm_core.text.asides import NO_PAUSE, Silence

# Ranks. A speaker's reference is their first turn of the highest.
UNENDED, GENERATED, RECORDED, CLEANEST, CHOSEN_VOICE = range(-1, 4)


@dataclass(frozen=True, eq=False)
class ContextTurn:
    speaker: int
    text: str  # as it is said
    codes: Codes = field(repr=False)
    rank: int = GENERATED

    @property
    def frames(self) -> int:
        return len(self.codes)


@dataclass(frozen=True, eq=False)
class Frames:
    """Of a span as the model made them, with its dead air. From these it can be resumed."""

    codes: Codes = field(repr=False)
    attempt: int = 0  # after so many false starts


@dataclass(frozen=True)
class SpanRequest:
    """As much of a line as the model says in one breath."""

    speaker: int
    text: str  # as it is said
    seed: int
    ends_line: bool = True
    lead: float = 0.0  # seconds of silence before it
    pause: Silence = NO_PAUSE  # after it
    opening: Codes | None = field(default=None, repr=False, compare=False)  # which it continues
    resumed: Frames | None = field(default=None, compare=False)  # their sound is given again

    def silences(self, samples: int) -> tuple[int, int]:
        """The samples before and after it, if its speech has so many."""
        after = self.pause.seconds_after(samples / SAMPLE_RATE)
        return round(self.lead * SAMPLE_RATE), round(after * SAMPLE_RATE)


@dataclass(frozen=True)
class SynthesisRequest:
    #: In the order in which they are heard. Each span is spoken after all that stands before it.
    #: With no span, the context is only read into the cache, for a line that is still to come.
    turns: tuple[ContextTurn | SpanRequest, ...]
    temperature: float
    top_k: int
    cache_key: str  # its workspace's
    #: The speakers who must have a certain id in the prompt. The others are dealt theirs.
    fixed_ids: dict[int, int] = field(default_factory=dict)
    watermark: bool = True
    affinity: str = ""  # requests with the same one begin alike, and so do best on one replica

    @property
    def spans(self) -> list[SpanRequest]:
        return [turn for turn in self.turns if isinstance(turn, SpanRequest)]


@dataclass(frozen=True, eq=False)
class Chunk:
    """Audio as it is made. An empty one shows that the work is alive."""

    audio: Audio = field(default_factory=lambda: np.zeros(0, np.float32))
    place: int = 0  # in the engine's queue
    frames: Frames | None = None  # since the chunk before, up to its own


@dataclass(frozen=True, eq=False)
class SpanResult:
    """A finished span. Its audio is that of the chunks since the span before, less its pauses."""

    span: SpanRequest
    audio: Audio = field(repr=False)
    codes: Codes = field(repr=False)
    ending: Literal["end", "limit", "silence"]
    prompt_rows: int = 0
    cached_rows: int = 0

    def as_context(self) -> ContextTurn:
        rank = GENERATED if self.ending == "end" else UNENDED
        opening = self.span.opening
        codes = self.codes if opening is None else np.concatenate([opening, self.codes])
        return ContextTurn(self.span.speaker, self.span.text, codes, rank)


Event = Chunk | SpanResult


def reseed(seed: int, change: object) -> int:
    return Random(f"{seed} {change}").getrandbits(31) if change else seed

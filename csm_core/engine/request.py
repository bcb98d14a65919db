"""What is asked of the worker, as plain data, and the state of a request while it is served."""

import math
from dataclasses import dataclass, field
from numbers import Integral, Real
from queue import SimpleQueue
from random import Random
from typing import Any, Literal

from csm_core.errors import CsmError, InputError
from csm_core.rates import Audio

Row = tuple[int, ...]  # the codes of a frame, then a text token
Stop = Literal["end", "limit", "silence"]

TEMPERATURE = 0.9
TOP_K = 50
QUIETEST, QUIETEST_SHARE = 0.002, 0.03  # of speech: its RMS, and its share of the loudest so far


@dataclass(frozen=True)
class Sampling:
    temperature: float
    top_k: int
    seed: int

    def __post_init__(self) -> None:
        if not isinstance(self.temperature, Real) or not 0 <= self.temperature < math.inf:
            raise InputError(f"temperature must be a number from 0 up, not {self.temperature!r}.")
        if not isinstance(self.top_k, Integral) or self.top_k < 1:
            raise InputError(f"top_k must be a whole number from 1 up, not {self.top_k!r}.")
        if not isinstance(self.seed, Integral) or self.seed < 0:
            raise InputError(f"seed must be a whole number from 0 up, not {self.seed!r}.")


@dataclass(frozen=True)
class Request:
    rows: tuple[Row, ...]  # the whole context, and the line
    sampling: Sampling
    max_frames: int
    watermark: bool = False
    cache_key: str = ""  # only requests with the same one find each other's rows


@dataclass(frozen=True)
class Frame:
    codes: list[int]
    audio: Audio


@dataclass(eq=False)
class Job:
    """A request on its way. The caller only reads `events` and sets `cancelled`."""

    request: Request
    events: SimpleQueue[Frame | Stop | CsmError] = field(default_factory=SimpleQueue)
    cancelled: bool = False
    slot: int = -1
    reused: int = 0  # how many of the prompt's rows were found in the cache
    silences: list[int] = field(default_factory=list)  # for each frame, how many have been silent
    loudest: float = 0.0
    has_begun: bool = False  # to speak, in its seat
    clip: Any = None  # the state of the codec and the watermark after the frames that it resumes
    rows: list[Row] = field(init=False)  # the prompt, then the frames so far
    random: Random = field(init=False)

    def __post_init__(self) -> None:
        self.rows = list(self.request.rows)
        self.random = Random(int(self.request.sampling.seed))

    def note_level(self, level: float) -> None:
        self.loudest = max(self.loudest, level)
        is_silent = level < max(QUIETEST, QUIETEST_SHARE * self.loudest)
        self.silences.append(1 + sum(self.silences[-1:]) if is_silent else 0)

    @property
    def frames(self) -> int:
        return len(self.rows) - len(self.request.rows)

"""What is asked of the worker, as plain data, and the state of a request while it is served."""

import math
from dataclasses import dataclass, field
from numbers import Integral, Real
from queue import SimpleQueue
from random import Random
from typing import Any, Literal

from csm_core.errors import CsmError, InputError
from csm_core.rates import Audio

#: A position in the prompt: either a frame's codes, or a text token in the last place. The places
#: that it doesn't fill hold UNUSED.
Row = tuple[int, ...]
#: Why a line stopped: the model ended it, it reached its `max_frames`, or it fell silent.
Stop = Literal["end", "limit", "silence"]

DEFAULT_TEMPERATURE = 0.9
DEFAULT_TOP_K = 50
# A frame is silent if its RMS level is below either of these.
MIN_SPEECH_LEVEL = 0.002
MIN_SHARE_OF_LOUDEST = 0.03  # of the line's loudest frame so far


@dataclass(frozen=True)
class Sampling:
    """Holds a line's sampling settings, and refuses those that make no sense."""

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
    """Holds all that the worker needs to speak one line."""

    rows: tuple[Row, ...]  # the prompt: the whole context, and the line
    sampling: Sampling
    max_frames: int
    watermark: bool = False
    cache_key: str = ""  # only requests with the same key reuse each other's cached rows


@dataclass(frozen=True)
class SpokenFrame:
    """Carries one frame of a line from the worker to the caller."""

    codes: list[int]
    audio: Audio


@dataclass(eq=False)
class LineState:
    """Tracks a line that waits or is being spoken. The worker changes it; the caller cancels it."""

    request: Request
    #: For the caller: the frames, and then why the line stopped or failed.
    events: SimpleQueue[SpokenFrame | Stop | CsmError] = field(default_factory=SimpleQueue)
    cancelled: bool = False
    slot: int = -1  # of the cache, once the scheduler has admitted the line
    cached_rows: int = 0  # how many of the prompt's rows were found in the cache
    #: For each frame so far, how many frames in a row have been silent up to that one. The whole
    #: history is kept, since the line's reader may be several frames behind.
    silent_frame_counts: list[int] = field(default_factory=list)
    loudest_level: float = 0.0
    has_begun_speaking: bool = False  # and so has set up the codec and the watermark in its slot
    #: For a resumed line, the codec's and the watermark's state after the frames that it had
    #: before the interruption, as SlotStates. The runner moves it to the line's slot.
    resumed_state: Any = None
    rows: list[Row] = field(init=False)  # the prompt, then the frames so far
    random: Random = field(init=False)

    def __post_init__(self) -> None:
        self.rows = list(self.request.rows)
        self.random = Random(int(self.request.sampling.seed))

    @property
    def frames(self) -> int:
        """How many frames have been made."""
        return len(self.rows) - len(self.request.rows)

    @property
    def silent_frames(self) -> int:
        """How many frames in a row have been silent, up to the newest."""
        return self.silent_frame_counts[-1] if self.silent_frame_counts else 0

    def next_noise_key(self) -> int:
        """Draw the key of the next frame's sampling noise. Each frame takes exactly one."""
        return self.random.getrandbits(32)

    def record_level(self, level: float) -> None:
        """Note the RMS level of a new frame, and whether that is silence."""
        self.loudest_level = max(self.loudest_level, level)
        is_silent = level < max(MIN_SPEECH_LEVEL, MIN_SHARE_OF_LOUDEST * self.loudest_level)
        self.silent_frame_counts.append(self.silent_frames + 1 if is_silent else 0)

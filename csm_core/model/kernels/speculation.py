"""Decides how far the depth decoder guesses ahead, from timings taken on this machine.

A pass's *width* is how many positions of each line it feeds: the one whose code is known, and
guesses for the rest. So a width of 1 is plain decoding.
"""

from collections import defaultdict, deque
from functools import partial
from statistics import fmean
from typing import NamedTuple

from csm_core.model.kernels.tile import MOST_ROWS

MAX_WIDTH = 3
MIN_TIMINGS = 2  # frames that are timed at each width before a width is chosen
KEPT_TIMINGS = 6  # only this many of the latest timings are kept for each width
TRIAL_INTERVAL = 16  # one frame in this many runs at another width, to refresh its timings
MIN_SPEEDUP = 1.03  # a smaller speedup can't be told from noise, so plain decoding is used


class _FrameTiming(NamedTuple):
    passes: int
    seconds: float


class Speculation:
    """Times the depth decoder at each width and for each size of batch, and picks the fastest."""

    def __init__(self, codebooks: int) -> None:
        self.enabled = True
        self._plain_passes = codebooks - 1
        self._frame_counts: dict[int, int] = defaultdict(int)  # by the number of lines
        # The most recent frames, by the number of lines and the width.
        self._timings: dict[tuple[int, int], deque[_FrameTiming]] = defaultdict(
            partial(deque, maxlen=KEPT_TIMINGS)
        )

    def width(self, lines: int) -> int:
        """Choose the width for the next frame of a batch of `lines` lines."""
        # A pass has lines * width rows, and guessing must not grow it beyond one tile (tile.py).
        max_width = min(MAX_WIDTH, MOST_ROWS // lines)
        if not self.enabled or max_width <= 1:
            return 1
        widths = range(1, max_width + 1)
        for width in widths:
            if len(self._timings[lines, width]) < MIN_TIMINGS:
                return width

        best = max(widths, key=partial(self._speedup, lines))
        if self._speedup(lines, best) <= MIN_SPEEDUP:
            best = 1
        trial_number, frames_since_trial = divmod(self._frame_counts[lines], TRIAL_INTERVAL)
        if frames_since_trial > 0:
            return best
        other_widths = [width for width in widths if width != best]
        return other_widths[trial_number % len(other_widths)]

    def record(self, lines: int, width: int, passes: int, seconds: float) -> None:
        """Note how many passes and seconds a frame took."""
        self._frame_counts[lines] += 1
        self._timings[lines, width].append(_FrameTiming(passes, seconds))

    def _speedup(self, lines: int, width: int) -> float:
        """Estimate how many times as fast as plain decoding the depth decoder is at this width."""
        mean_passes = fmean(timing.passes for timing in self._timings[lines, width])
        codes_per_pass = self._plain_passes / mean_passes
        relative_pass_speed = self._pass_seconds(lines, 1) / self._pass_seconds(lines, width)
        return codes_per_pass * min(relative_pass_speed, 1)

    def _pass_seconds(self, lines: int, width: int) -> float:
        """Return a pass's time in the quickest frame, since other programs only ever add time."""
        return min(timing.seconds / timing.passes for timing in self._timings[lines, width])

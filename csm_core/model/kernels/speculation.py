"""Decides how far the depth decoder guesses ahead, by what that has saved on this machine."""

from collections import defaultdict, deque
from functools import partial
from statistics import fmean

from csm_core.model.kernels.tile import MOST_ROWS

WIDEST = 3  # positions of a line in one pass
KEPT = 6  # frames that are remembered of each width
TRIAL_EVERY = 16  # frames, at which a width that isn't in use is measured again
LEAST_GAIN = 1.03  # below which it can't be told from noise


class Speculation:
    def __init__(self, codebooks: int) -> None:
        self.enabled = True
        self._plain_passes = codebooks - 1
        self._frames: dict[int, int] = defaultdict(int)  # by the number of lines
        # By lines and width: the passes and the seconds of recent frames.
        self._seen: dict[tuple[int, int], deque[tuple[int, float]]] = defaultdict(
            partial(deque, maxlen=KEPT)
        )

    def width(self, lines: int) -> int:
        """Guesses take only the rows that the lines leave free in a tile."""
        widths = range(1, max(min(WIDEST, MOST_ROWS // lines), 1) + 1)
        if not self.enabled or len(widths) == 1:
            return 1
        if untried := [width for width in widths if len(self._seen[lines, width]) < 2]:
            return untried[0]
        best = max(widths, key=partial(self.gain, lines))
        best = best if self.gain(lines, best) > LEAST_GAIN else 1
        trial, left = divmod(self._frames[lines], TRIAL_EVERY)
        others = [width for width in widths if width != best]
        return best if left else others[trial % len(others)]

    def note(self, lines: int, width: int, passes: int, seconds: float) -> None:
        self._frames[lines] += 1
        self._seen[lines, width].append((passes, seconds))

    def gain(self, lines: int, width: int) -> float:
        """How many times as fast the depth decoder has been at this width."""
        # The quickest pass, since whatever else the machine does only adds time.
        plain, wide = (min(s / passes for passes, s in self._seen[lines, w]) for w in (1, width))
        saved = self._plain_passes / fmean(passes for passes, _ in self._seen[lines, width])
        return saved * min(plain / wide, 1)

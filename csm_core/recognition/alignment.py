"""When words begin, from where in the sound Whisper looks as it reads them."""

from itertools import accumulate

import numpy as np

from csm_core.audio.level import WINDOW, envelope
from csm_core.rates import Audio

BEFORE, AFTER = 3, 7  # moments by which a start may move to a dip. Whisper's are mostly early.
LEAD = 4  # moments of a pause that stay before a word
DIP_DB = 6


def starts_by_focus(focus: np.ndarray, lengths: list[int], clip: Audio) -> list[int]:
    """`focus` is (heads, tokens + 1, moments of 20 ms), and `lengths` are the words' in tokens."""
    levels = envelope(clip)
    focus = focus[..., : len(levels)]
    focus = focus / np.linalg.norm(focus, axis=-1, keepdims=True).clip(1e-9)
    firsts = _best_path(focus.mean(0))[[*accumulate([0, *lengths])][:-1]]
    starts = np.maximum.accumulate([_in_a_dip(levels, first) for first in firsts.tolist()])
    return (starts * WINDOW).tolist()


def _best_path(scores: np.ndarray) -> np.ndarray:
    """Each row's first column, on the way through them all that gathers most."""
    sums = np.pad(scores.cumsum(1), ((0, 0), (1, 0)))
    totals, entries = sums[0], []
    for row in sums[1:]:
        best = np.maximum.accumulate(gains := totals - row)
        entries.append(np.maximum.accumulate(np.where(gains == best, np.arange(len(row)), 0)))
        totals = best + row
    firsts = [scores.shape[1]]
    for entry in reversed(entries):
        firsts.append(entry[firsts[-1]])
    return np.array([0, *firsts[:0:-1]]).clip(max=scores.shape[1] - 1)


def _in_a_dip(levels: Audio, moment: int) -> int:
    """So that a cut there doesn't click. In a pause, it is shortly before the sound goes on."""
    first = max(moment - BEFORE, 0)
    near = np.arange(first, min(moment + AFTER, len(levels)))
    dip = int(near[(levels[near] + abs(near - moment - 1)).argmin()])
    quiet = max(np.percentile(levels, 5) + DIP_DB, levels.max() - 40)
    return max(dip, dip + int((levels[dip:] > quiet).argmax()) - LEAD)

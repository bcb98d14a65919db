"""How many people some voiceprints are of, and each one's average.

Two groups are two people if their windows lie much further from the other group's than from their
own. That is a ratio, so it holds for any release of the encoder.
"""

from itertools import combinations

import numpy as np

from csm_core import limits
from csm_core.recognition.voiceprints import STRIDE, WINDOW, Windows

APART, CLEARLY_APART = 1.3, 1.4  # that ratio
NEARLY = 0.9
RELIABLE = 30  # steps in a window whose print can be trusted
LEAST = 70  # steps of speech for which someone is counted
OWN_SHARE = 0.25  # of a person's time, at least, lies in no one else's windows
OVERLAPPING = WINDOW // STRIDE + 2  # neighbours at most that share a window's sound
REPEAT = 25  # percent of overlapping neighbours are less alike than a window and its repeat
RECALLED = 2400  # windows within which a repeat is noticed: ten minutes


def people_in(windows: Windows, count: int | None = None) -> np.ndarray:
    """(people, 256) unit vectors. With a `count` there are so many, if there are windows enough."""
    if (windows.steps >= RELIABLE).sum() >= 2 * (count or 1):
        windows = windows.where(windows.steps >= RELIABLE)
    prints = (windows := _without_repeats(every := windows)).prints
    groups = min(max(len(prints) // 8, count or 1, 2), limits.PEOPLE, len(prints))
    centres = _settled(prints, _spread_out(prints, groups))
    while len(centres) > (count or 1):
        labels = (prints @ centres.T).argmax(1)
        parts = [windows.where(labels == n) for n in range(len(centres))]
        sizes = [_covered(part) for part in parts]
        if min(sizes) < LEAST / (2 if count else 1):
            centres = np.delete(centres, np.argmin(sizes), axis=0)
        else:
            facts = [(part.prints.mean(0), spread(part)) for part in parts]
            pairs = {
                (a, b): _ratio(facts[a], facts[b]) for a, b in combinations(range(len(parts)), 2)
            }
            a, b = min(pairs, key=pairs.__getitem__)
            # Beside people who differ clearly, a small difference is one person's two moods.
            apart = np.clip(NEARLY * np.median([*pairs.values()]), APART, CLEARLY_APART)
            if pairs[a, b] > APART and (mixed := _mixture(every, centres)):
                every = every.where((every.prints @ centres.T).argmax(1) != mixed[0])
                centres = np.delete(centres, mixed, axis=0)
                if count is None or (labels != mixed[0]).sum() >= count:
                    prints = (windows := windows.where(labels != mixed[0])).prints
            elif count or pairs[a, b] <= apart:
                centres[a] = prints[(labels == a) | (labels == b)].mean(0)
                centres = np.delete(centres, b, axis=0)
            else:
                break
        centres = _settled(prints, _unit(centres))
    return centres


def are_apart(one: Windows, other: Windows) -> bool:
    """Whether two sets of windows are of two people."""
    return (
        _ratio(
            *((part.prints.mean(0), spread(part)) for part in map(_without_repeats, (one, other)))
        )
        > APART
    )


def spread(windows: Windows) -> tuple[float, int]:
    """The mean distance between windows that share no sound, and how many such pairs there are."""
    spans, prints = windows
    total = prints.sum(0, dtype=np.float64)
    likeness, pairs = (total @ total - len(prints)) / 2, len(prints) * (len(prints) - 1) // 2
    for lag in range(1, min(OVERLAPPING, len(prints))):
        shared = spans[lag:, 0] < spans[:-lag, 1]
        likeness -= np.einsum("nd,nd->n", prints[lag:], prints[:-lag])[shared].sum()
        pairs -= int(shared.sum())
    return (float(1 - likeness / pairs) if pairs else 0.0), pairs


def _without_repeats(windows: Windows) -> Windows:
    """Sound that comes twice would make a person seem less varied than they are, and so several."""
    (starts, stops), prints = windows.spans.T, windows.prints
    overlaps = starts[1:] < stops[:-1]
    if not overlaps.any():
        return windows
    same = np.percentile(np.einsum("nd,nd->n", prints[1:], prints[:-1])[overlaps], REPEAT)
    is_new = []
    for first in range(0, len(prints), RECALLED // 10):
        new, old = (
            slice(first, first + RECALLED // 10),
            slice(max(first - RECALLED, 0), first + RECALLED // 10),
        )
        is_earlier = stops[old] <= starts[new, None]
        is_new.append(~((prints[new] @ prints[old].T > same) & is_earlier).any(1))
    return windows.where(np.concatenate(is_new))


def _ratio(
    one: tuple[np.ndarray, tuple[float, int]], other: tuple[np.ndarray, tuple[float, int]]
) -> float:
    spreads, pairs = zip(one[1], other[1], strict=True)
    weights = np.minimum(pairs, 50)
    return (
        float((1 - one[0] @ other[0]) / np.average(spreads, weights=weights)) if any(pairs) else 0.0
    )


def _mixture(windows: Windows, centres: np.ndarray) -> list[int]:
    """The group, if any, that is only of windows in which one person follows another."""
    whole, labels = _covered(windows), (windows.prints @ centres.T).argmax(1)
    shares = [
        (whole - _covered(windows.where(labels != n)))
        / max(_covered(windows.where(labels == n)), 1)
        for n in range(len(centres))
    ]
    return [int(np.argmin(shares))] * (min(shares) < OWN_SHARE)


def _covered(windows: Windows) -> int:
    starts, stops = windows.spans.T
    return int((stops - np.maximum(starts, np.append(0, stops[:-1]))).sum()) if len(starts) else 0


def _spread_out(prints: np.ndarray, count: int) -> np.ndarray:
    """First centres, each the average of a few windows that are far from those before."""
    smooth = _unit(prints + np.roll(prints, 1, axis=0) + np.roll(prints, -1, axis=0))
    centres, nearest = [smooth[len(smooth) // 2]], np.full(len(smooth), -1.0)
    while len(centres) < count:
        nearest = np.maximum(nearest, smooth @ centres[-1])
        centres.append(smooth[nearest.argsort()[len(smooth) // (20 * count)]])
    return np.stack(centres)


def _settled(prints: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """By k-means."""
    for _ in range(8):
        members = np.eye(len(centres), dtype=np.float32)[(prints @ centres.T).argmax(1)]
        centres = _unit(members.T @ prints + 1e-3 * centres)
    return centres


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(1e-9)

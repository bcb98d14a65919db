"""Finds which line of an old script each line of an edited one is."""

from collections import Counter, defaultdict, deque
from collections.abc import Sequence
from itertools import takewhile

import numpy as np
from numpy.typing import NDArray
from rapidfuzz import fuzz, process

from csm_core.text.script.cues import Cue

CORRECTED = 60  # the likeness, of 100, from which a text is a correction of another
MOVED = 80  # from which it is one even in another place
COMPARED = 120  # characters of each text
UNTOUCHED = 10**7  # outweighs the likenesses of all lines together


def likeness(old: str, new: str) -> float:
    return fuzz.ratio(old.lower(), new.lower())


def align(old: Sequence[Cue], new: Sequence[Cue]) -> list[int | None]:
    """For each new cue, the index of the old one that it is.

    An id settles that. Else untouched lines are matched in order, so that repeated ones keep their
    own takes. Between them, a line is the one in its place that it most resembles, however little,
    unless it has moved.
    """
    ids = [_by_id(cues) for cues in (old, new)]
    if named := {n: ids[0][name] for name, n in ids[1].items() if name in ids[0]}:
        olds = sorted(set(range(len(old))).difference(named.values()))
        news = [n for n in range(len(new)) if n not in named]
        rest = _aligned([old[n] for n in olds], [new[n] for n in news])
        named |= {n: olds[o] for n, o in zip(news, rest, strict=True) if o is not None}
        return [named.get(index) for index in range(len(new))]
    return _aligned(old, new)


def _by_id(cues: Sequence[Cue]) -> dict[tuple[str, str], int]:
    """Ids that only number the rows don't tell which line is which, unless the words agree."""
    keys = [(cue.line_id, cue.text * cue.line_id.isdigit()) for cue in cues]
    times = Counter(keys)
    return {k: n for n, k in enumerate(keys) if k[0] and times[k] == 1 and cues[n].kind == "speech"}


def _aligned(old: Sequence[Cue], new: Sequence[Cue]) -> list[int | None]:
    matcher = _Matcher(old, new)
    pairs = matcher.in_order([*range(len(old))], [*range(len(new))])
    untouched = {n: o for n, o in pairs.items() if matcher.is_same(o, n)}
    if moves := matcher.moves(untouched):
        pairs = moves | matcher.in_order(*matcher.left_by(moves))
    pairs |= matcher.corrected_moves(pairs)
    return [pairs.get(index) for index in range(len(new))]


class _Matcher:
    """Pairs are given as {new index: old index}."""

    def __init__(self, old: Sequence[Cue], new: Sequence[Cue]) -> None:
        def numbered(*fields: str) -> tuple[NDArray[np.int64], ...]:
            numbers: dict[object, int] = {}
            keys = ([tuple(getattr(cue, f) for f in fields) for cue in cues] for cues in (old, new))
            return tuple(
                np.array([numbers.setdefault(k, len(numbers)) for k in ks], int) for ks in keys
            )

        self._lines = numbered("kind", "speaker", "text", "seconds")
        self._kinds, self._speakers = numbered("kind"), numbered("speaker")
        self._texts = [[cue.text[:COMPARED].lower() for cue in cues] for cues in (old, new)]

    def is_same(self, old: int, new: int) -> bool:
        return bool(self._lines[0][old] == self._lines[1][new])

    def left_by(self, pairs: dict[int, int]) -> tuple[list[int], list[int]]:
        olds, news = (range(len(lines)) for lines in self._lines)
        return sorted(set(olds).difference(pairs.values())), [n for n in news if n not in pairs]

    def in_order(self, olds: list[int], news: list[int]) -> dict[int, int]:
        """The pairs of the greatest weight, of which no two cross."""
        pairs: dict[int, int] = {}
        # Most edits leave both ends as they were. Where these overlap, the longer one is right.
        for way in sorted((-1, 1), key=lambda way: -self._common(olds[::way], news[::way])):
            olds, news = olds[::way], news[::way]
            same = self._common(olds, news)
            pairs.update(zip(news[:same], olds, strict=False))
            olds, news = olds[same:][::way], news[same:][::way]
        lines, kinds, speakers = (k[1][news] for k in (self._lines, self._kinds, self._speakers))
        alike = self._likenesses(olds, news)
        best = np.zeros(len(news) + 1, np.int64)  # for the old lines so far, and so many new ones
        skips_new, is_pair = np.zeros((2, len(olds), len(news)), bool)
        for row, old in enumerate(olds):
            weights = alike[row].astype(np.int64) ** 2 // 10 + 1
            weights += 100 * (speakers == self._speakers[0][old])
            weights += UNTOUCHED * (lines == self._lines[0][old])
            paired = (best[:-1] + weights) * (kinds == self._kinds[0][old])
            is_pair[row], here = paired > best[1:], np.maximum(paired, best[1:])
            best[1:] = np.maximum.accumulate(here)
            skips_new[row, 1:] = best[1:-1] >= here[1:]
        row, column = len(olds) - 1, len(news) - 1
        while row >= 0 and column >= 0:
            if skips_new[row, column]:
                column -= 1
                continue
            if is_pair[row, column]:
                pairs[news[column]], column = olds[row], column - 1
            row -= 1
        return pairs

    def moves(self, untouched: dict[int, int]) -> dict[int, int]:
        olds, news = self.left_by(untouched)
        places: dict[int, deque[int]] = defaultdict(deque)
        for old in olds:
            places[self._lines[0][old]].append(old)
        return {new: same.popleft() for new in news if (same := places[self._lines[1][new]])}

    def corrected_moves(self, pairs: dict[int, int]) -> dict[int, int]:
        (olds, news), found = self.left_by(pairs), {}
        alike = self._likenesses(olds, news)
        for row, old in enumerate(olds if news else []):
            is_theirs = self._speakers[1][news] == self._speakers[0][old]
            scores = alike[row] * is_theirs * (self._kinds[1][news] == self._kinds[0][old])
            if scores[column := int(scores.argmax())] >= MOVED:
                found[news[column]], alike[:, column] = old, 0
        return found

    def _common(self, olds: list[int], news: list[int]) -> int:
        """How many lines both begin with."""
        return sum(takewhile(bool, map(self.is_same, olds, news)))

    def _likenesses(self, olds: list[int], news: list[int]) -> NDArray[np.uint8]:
        texts = [self._texts[0][old] for old in olds], [self._texts[1][new] for new in news]
        return process.cdist(*texts, scorer=fuzz.ratio, dtype=np.uint8)

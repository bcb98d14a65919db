"""Matches the cues of an edited script with those of the old script that they came from.

A *cue* is one entry of a script, which becomes one turn: speech, a stage direction or a pause.
"""

from collections import Counter, defaultdict, deque
from collections.abc import Sequence
from itertools import takewhile
from operator import attrgetter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from rapidfuzz import fuzz, process

from csm_core.text.script.cues import Cue

# The similarity of two texts goes from 0 to 100.
MIN_CORRECTION_SIMILARITY = 60  # for one text to count as a correction of the other
MIN_MOVED_SIMILARITY = 80  # for it to count as a correction even in another place
COMPARED_CHARACTERS = 120  # from the start of each text

# These are added to the weight that a pair of cues has from the similarity of their texts.
SAME_SPEAKER_WEIGHT = 100
IDENTICAL_WEIGHT = 10**7  # outweighs the similarities of all lines together

Pairs = dict[int, int]  # from the index of a new cue to the index of its old cue


def similarity(old: str, new: str) -> float:
    """Rate how alike two texts are, from 0 to 100, ignoring case."""
    return fuzz.ratio(old.lower(), new.lower())


def align(old: Sequence[Cue], new: Sequence[Cue]) -> list[int | None]:
    """Return, for each new cue, the index of the old cue that it came from, or None.

    Cues with the same line id are matched first. Then untouched lines are matched in order, so that
    repeated lines keep their own takes. Between those, a line is matched with the old line in its
    place that it most resembles, however little, unless it has moved.
    """
    old_by_id = _index_by_line_id(old)
    new_by_id = _index_by_line_id(new)
    pairs = {index: old_by_id[key] for key, index in new_by_id.items() if key in old_by_id}

    old_left, new_left = _unpaired(len(old), len(new), pairs)
    old_cues = [old[index] for index in old_left]
    new_cues = [new[index] for index in new_left]
    for new_index, old_index in _Matcher(old_cues, new_cues).match().items():
        pairs[new_left[new_index]] = old_left[old_index]
    return [pairs.get(index) for index in range(len(new))]


def _index_by_line_id(cues: Sequence[Cue]) -> dict[tuple[str, str], int]:
    """Return the index of each line of speech whose id tells it from all other cues.

    A numeric id may be just a row number, so it identifies a line only together with its text.
    """
    keys = [(cue.line_id, cue.text if cue.line_id.isdigit() else "") for cue in cues]
    occurrences = Counter(keys)
    indices = {}
    for index, (cue, key) in enumerate(zip(cues, keys, strict=True)):
        if cue.kind == "speech" and cue.line_id and occurrences[key] == 1:
            indices[key] = index
    return indices


def _unpaired(old_count: int, new_count: int, pairs: Pairs) -> tuple[list[int], list[int]]:
    """Return the indices of the old cues, and of the new cues, that are in no pair."""
    paired_old = set(pairs.values())
    old_left = [index for index in range(old_count) if index not in paired_old]
    new_left = [index for index in range(new_count) if index not in pairs]
    return old_left, new_left


class _Labels(NamedTuple):
    """A number for each cue of both scripts, by which numpy can compare many cues at once."""

    old: NDArray[np.int64]
    new: NDArray[np.int64]


def _label(old: Sequence[Cue], new: Sequence[Cue], *fields: str) -> _Labels:
    """Number the cues so that two get the same number exactly if they agree in these fields."""
    values_of = attrgetter(*fields)
    numbers: dict[object, int] = {}
    old_labels = [numbers.setdefault(values_of(cue), len(numbers)) for cue in old]
    new_labels = [numbers.setdefault(values_of(cue), len(numbers)) for cue in new]
    return _Labels(np.array(old_labels, int), np.array(new_labels, int))


class _Matcher:
    """Pairs old and new cues by their content and their order, without regard to line ids."""

    def __init__(self, old: Sequence[Cue], new: Sequence[Cue]) -> None:
        self._old_count = len(old)
        self._new_count = len(new)
        self._contents = _label(old, new, "kind", "speaker", "text", "seconds")
        self._kinds = _label(old, new, "kind")
        self._speakers = _label(old, new, "speaker")
        self._old_texts = [cue.text[:COMPARED_CHARACTERS].lower() for cue in old]
        self._new_texts = [cue.text[:COMPARED_CHARACTERS].lower() for cue in new]

    def match(self) -> Pairs:
        """Pair the cues in order, and then find those that have moved."""
        pairs = self._match_in_order(*self._left_by({}))
        untouched = {new: old for new, old in pairs.items() if self._is_identical(old, new)}
        if moves := self._match_identical(*self._left_by(untouched)):
            # The first attempt may have paired the moved cues with others, so it is repeated.
            pairs = moves | self._match_in_order(*self._left_by(moves))
        return pairs | self._match_similar(*self._left_by(pairs))

    def _match_in_order(self, old_indices: list[int], new_indices: list[int]) -> Pairs:
        """Pair these cues so that no two pairs cross."""
        # Most edits leave both ends as they were, so pair the common prefix and suffix directly. If
        # they overlap, keep the longer one whole and shorten the other.
        prefix = self._common_prefix(old_indices, new_indices)
        suffix = self._common_prefix(old_indices[::-1], new_indices[::-1])
        room = min(len(old_indices), len(new_indices))
        if prefix > suffix:
            suffix = min(suffix, room - prefix)
        else:
            prefix = min(prefix, room - suffix)
        old_stop = len(old_indices) - suffix
        new_stop = len(new_indices) - suffix

        pairs = self._heaviest_pairs(old_indices[prefix:old_stop], new_indices[prefix:new_stop])
        pairs.update(zip(new_indices[:prefix], old_indices[:prefix], strict=True))
        pairs.update(zip(new_indices[new_stop:], old_indices[old_stop:], strict=True))
        return pairs

    def _heaviest_pairs(self, old_indices: list[int], new_indices: list[int]) -> Pairs:
        """Find the pairs of the greatest total weight of which no two cross.

        This is a weighted longest common subsequence, by dynamic programming. Its table has a row
        for each old cue and a column for each new cue, and is filled a whole row at a time.
        """
        new_contents = self._contents.new[new_indices]
        new_kinds = self._kinds.new[new_indices]
        new_speakers = self._speakers.new[new_indices]
        similarities = self._similarities(old_indices, new_indices)
        # best[n] is the greatest weight for the rows so far and the first n columns.
        best = np.zeros(len(new_indices) + 1, np.int64)
        # These record the choice made in each cell, for the backtracking below.
        shape = (len(old_indices), len(new_indices))
        skips_column = np.zeros(shape, bool)
        is_pair = np.zeros(shape, bool)
        for row, old in enumerate(old_indices):
            # Even texts with nothing in common weigh 1, so that a pair is better than none.
            weights = similarities[row].astype(np.int64) ** 2 // 10 + 1
            weights += np.where(new_speakers == self._speakers.old[old], SAME_SPEAKER_WEIGHT, 0)
            weights += np.where(new_contents == self._contents.old[old], IDENTICAL_WEIGHT, 0)
            if_paired = np.where(new_kinds == self._kinds.old[old], best[:-1] + weights, 0)
            if_row_skipped = best[1:]
            is_pair[row] = if_paired > if_row_skipped
            if_column_kept = np.maximum(if_paired, if_row_skipped)
            best[1:] = np.maximum.accumulate(if_column_kept)
            skips_column[row, 1:] = best[1:-1] >= if_column_kept[1:]

        pairs: Pairs = {}
        row = len(old_indices) - 1
        column = len(new_indices) - 1
        while row >= 0 and column >= 0:
            if skips_column[row, column]:
                column -= 1
            elif is_pair[row, column]:
                pairs[new_indices[column]] = old_indices[row]
                row -= 1
                column -= 1
            else:
                row -= 1
        return pairs

    def _match_identical(self, old_indices: list[int], new_indices: list[int]) -> Pairs:
        """Pair each new cue with the first free old cue that is identical, wherever that is."""
        old_by_content: dict[int, deque[int]] = defaultdict(deque)
        for old in old_indices:
            old_by_content[self._contents.old[old]].append(old)
        pairs: Pairs = {}
        for new in new_indices:
            if identical := old_by_content[self._contents.new[new]]:
                pairs[new] = identical.popleft()
        return pairs

    def _match_similar(self, old_indices: list[int], new_indices: list[int]) -> Pairs:
        """Pair the cues that have been both moved and corrected, but have kept their speaker."""
        if not new_indices:
            return {}
        new_speakers = self._speakers.new[new_indices]
        new_kinds = self._kinds.new[new_indices]
        similarities = self._similarities(old_indices, new_indices)
        pairs: Pairs = {}
        for row, old in enumerate(old_indices):
            is_same_speaker = new_speakers == self._speakers.old[old]
            is_same_kind = new_kinds == self._kinds.old[old]
            scores = np.where(is_same_speaker & is_same_kind, similarities[row], 0)
            column = int(scores.argmax())
            if scores[column] >= MIN_MOVED_SIMILARITY:
                pairs[new_indices[column]] = old
                similarities[:, column] = 0  # no other old cue may take this one
        return pairs

    def _left_by(self, pairs: Pairs) -> tuple[list[int], list[int]]:
        return _unpaired(self._old_count, self._new_count, pairs)

    def _is_identical(self, old: int, new: int) -> bool:
        return bool(self._contents.old[old] == self._contents.new[new])

    def _common_prefix(self, old_indices: list[int], new_indices: list[int]) -> int:
        """Count the identical cues with which both lists begin."""
        are_identical = map(self._is_identical, old_indices, new_indices)
        return len(list(takewhile(bool, are_identical)))

    def _similarities(self, old_indices: list[int], new_indices: list[int]) -> NDArray[np.uint8]:
        """Return the similarity of each old text to each new text, as [old, new]."""
        old_texts = [self._old_texts[index] for index in old_indices]
        new_texts = [self._new_texts[index] for index in new_indices]
        return process.cdist(old_texts, new_texts, scorer=fuzz.ratio, dtype=np.uint8)

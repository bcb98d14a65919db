"""Chooses which turns a line hears when not all of them fit, and their speakers' ids."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import accumulate, count
from typing import Protocol

from csm_core.errors import InputError

PROMPT_SPEAKERS = 8  # more ids than the model has met in one conversation
STRIDES = 3  # in the room; about one of them goes at a time


class Heard(Protocol):
    @property
    def speaker(self) -> int: ...
    @property
    def text(self) -> str: ...
    @property
    def frames(self) -> int: ...
    @property
    def rank(self) -> int: ...


def references_of(turns: Sequence[Heard]) -> dict[int, int]:
    """For each speaker, the index of the turn that defines their voice."""
    references: dict[int, int] = {}
    for index, turn in enumerate(turns):
        if turn.rank > turns[references.setdefault(turn.speaker, index)].rank:
            references[turn.speaker] = index
    return references


def choose_context(
    turns: Sequence[Heard], speaker: int, rows: Callable[[int], int], room: int
) -> list[int]:
    """The indices of the turns to keep, in `room` rows. `rows` is asked only of those in reach.

    A voice comes from context alone, so each speaker's reference is pinned. Other turns go oldest
    first, several at once: the lines that follow then begin with the same rows, which the engine
    has cached. What has been chosen already is all kept.
    """
    latest = {turn.speaker: index for index, turn in enumerate(turns)}
    others = sorted(latest.keys() - {speaker}, key=latest.__getitem__, reverse=True)
    if len(others) < PROMPT_SPEAKERS and all(
        n <= room for n in accumulate(map(rows, range(len(turns))))
    ):
        return [*range(len(turns))]

    references, others = references_of(turns), others[: PROMPT_SPEAKERS - 1]
    pinned = {references[speaker]} if speaker in references else set()
    if (room_left := room - sum(map(rows, pinned))) < 0:
        raise InputError(
            "The speaker's voice sample and its transcript are more than the model can hold. "
            "Use a shorter one."
        )
    # The others are pinned too, those who spoke last first, but recent turns keep half the room.
    spare = room_left // 2
    for other in others:
        if (needed := rows(references[other])) <= spare:
            pinned.add(references[other])
            spare, room_left = spare - needed, room_left - needed

    first = len(turns)
    while first and turns[first - 1].speaker in (speaker, *others):
        room_left -= 0 if first - 1 in pinned else rows(first - 1)
        if room_left < 0:
            first = _next_stride(turns, first, room // STRIDES)
            break
        first -= 1
    return sorted(pinned.union(range(first, len(turns))))


def _next_stride(turns: Sequence[Heard], first: int, stride: int) -> int:
    """The first turn from there that begins a stride. The latest, which sets the tone, stays.

    Strides are counted from the first of the turns, in rows that are guessed and so cost nothing.
    """
    ends = [*accumulate(turn.frames + len(turn.text) // 4 + 4 for turn in turns)]
    starts = (n for n in range(first, len(turns)) if ends[n] // stride != ends[n - 1] // stride)
    return next(starts, first)


def deal_ids(speakers: Iterable[int], fixed: Mapping[int, int]) -> dict[int, int]:
    """The lowest ids, in the order of the prompt. So a prefix that stays keeps its ids."""
    free = (number for number in count() if number not in fixed.values())
    return {s: fixed[s] if s in fixed else next(free) for s in dict.fromkeys(speakers)}

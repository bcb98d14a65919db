"""Chooses the turns of a line's context when not all fit, and their speakers' ids in the prompt.

Room is counted in rows of the prompt: one for each token of text and each frame of audio.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import accumulate, count
from typing import Protocol

from csm_core.errors import InputError

PROMPT_SPEAKERS = 8  # at most; that is already more than the model has met in one conversation
# Old turns are dropped from the context in groups, called strides. About this many fit in the room.
STRIDES_IN_ROOM = 3
# For estimating a turn's rows without the tokenizer.
CHARACTERS_PER_TOKEN = 4
EXTRA_ROWS_PER_TURN = 4


class TurnLike(Protocol):
    """What must be known of a turn to choose the context. The ranks are in request.py."""

    @property
    def speaker(self) -> int: ...
    @property
    def text(self) -> str: ...
    @property
    def frames(self) -> int: ...
    @property
    def rank(self) -> int: ...


def references_of(turns: Sequence[TurnLike]) -> dict[int, int]:
    """Return the index of each speaker's reference, which is the turn that defines their voice.

    It is the first of their turns that has their highest rank.
    """
    references: dict[int, int] = {}
    for index, turn in enumerate(turns):
        best_so_far = references.setdefault(turn.speaker, index)
        if turn.rank > turns[best_so_far].rank:
            references[turn.speaker] = index
    return references


def choose_context(
    turns: Sequence[TurnLike], speaker: int, rows: Callable[[int], int], room: int
) -> list[int]:
    """Return the indices of the turns to keep as context for `speaker`, within `room` rows.

    `rows` gives a turn's size by its index, and is called only for turns that might be kept.

    A voice comes from the context alone, so each speaker's reference is pinned. Other turns are
    dropped oldest first, several at once: the next lines' prompts then begin with the same rows,
    which the engine has cached. Calling this again on the chosen turns keeps them all.
    """
    others = _others_latest_first(turns, speaker)
    if len(others) < PROMPT_SPEAKERS and _all_fit(len(turns), rows, room):
        return list(range(len(turns)))

    others = others[: PROMPT_SPEAKERS - 1]
    pinned, room_left = _pin_references(turns, speaker, others, rows, room)

    # Go back from the latest turn, until the room is full or there would be a speaker too many.
    allowed_speakers = {speaker, *others}
    first = len(turns)
    while first > 0 and turns[first - 1].speaker in allowed_speakers:
        if first - 1 not in pinned:
            room_left -= rows(first - 1)
        if room_left < 0:
            first = _next_stride_start(turns, first, stride_rows=room // STRIDES_IN_ROOM)
            break
        first -= 1
    return sorted(pinned.union(range(first, len(turns))))


def _others_latest_first(turns: Sequence[TurnLike], speaker: int) -> list[int]:
    """Return the other speakers, beginning with the one who spoke last."""
    latest_turn = {turn.speaker: index for index, turn in enumerate(turns)}
    return sorted(latest_turn.keys() - {speaker}, key=latest_turn.__getitem__, reverse=True)


def _all_fit(turn_count: int, rows: Callable[[int], int], room: int) -> bool:
    """Return whether all turns fit in the room. It stops counting at the first that doesn't."""
    running_totals = accumulate(map(rows, range(turn_count)))
    return all(total <= room for total in running_totals)


def _pin_references(
    turns: Sequence[TurnLike],
    speaker: int,
    others: list[int],
    rows: Callable[[int], int],
    room: int,
) -> tuple[set[int], int]:
    """Return the indices of the references to keep, and the room that they leave.

    The speaker's own must fit. The others' are taken in order, but leave half of the remaining
    room to recent turns.
    """
    references = references_of(turns)
    pinned: set[int] = set()
    room_left = room
    if speaker in references:
        pinned.add(references[speaker])
        room_left -= rows(references[speaker])
    if room_left < 0:
        raise InputError(
            "The speaker's voice sample and its transcript are more than the model can hold. "
            "Use a shorter one."
        )

    room_for_others = room_left // 2
    for other in others:
        needed = rows(references[other])
        if needed <= room_for_others:
            pinned.add(references[other])
            room_for_others -= needed
            room_left -= needed
    return pinned, room_left


def _next_stride_start(turns: Sequence[TurnLike], first: int, stride_rows: int) -> int:
    """Return the earliest turn from `first` on that begins a stride, or else `first`.

    Falling back to `first` keeps the latest turn, which sets the tone. Strides are counted from the
    beginning of the conversation, in estimated rows, so that no turn has to be tokenized.
    """
    ends = list(accumulate(map(_estimated_rows, turns)))
    for index in range(first, len(turns)):
        if ends[index] // stride_rows != ends[index - 1] // stride_rows:
            return index
    return first


def _estimated_rows(turn: TurnLike) -> int:
    return turn.frames + len(turn.text) // CHARACTERS_PER_TOKEN + EXTRA_ROWS_PER_TURN


def assign_ids(speakers: Iterable[int], fixed: Mapping[int, int]) -> dict[int, int]:
    """Assign each speaker an id for the prompt: their `fixed` one, or else the lowest that is free.

    Ids are assigned in the order of the prompt, so a prefix that stays keeps its ids.
    """
    free_ids = (number for number in count() if number not in fixed.values())
    return {
        speaker: fixed[speaker] if speaker in fixed else next(free_ids)
        for speaker in dict.fromkeys(speakers)
    }

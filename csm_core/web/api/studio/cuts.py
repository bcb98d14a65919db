"""The routes that time a turn's words, and that split, join and trim turns."""

from typing import Annotated, Literal

from fastapi import Query

from csm_core import limits
from csm_core.rates import SAMPLE_RATE
from csm_core.studio.conversation.values import Count, Id
from csm_core.studio.recordings.cutting import Cutter
from csm_core.studio.recordings.leftovers import discard_leftovers, leftover_seconds
from csm_core.web.api.routing import Message, new_router
from csm_core.web.api.studio.opened import PREFIX, Opened, OpenOnPage
from csm_core.web.api.studio.views import ConversationChanges as Changes

router = new_router(PREFIX)
# The bound only keeps the arithmetic sane. A trim is checked against its take's own length.
Seconds = Annotated[float, Query(ge=0, le=2 * limits.RECORDING_SECONDS)]


class WordTimes(Message):
    """When each word of a turn's text is said."""

    starts: list[float]  # in seconds from the take's start


def _cutter(opened: OpenOnPage) -> Cutter:
    return Cutter(opened.studio.words, opened)


@router.get("/turns/{turn}/words")
def words(opened: Opened, turn: Id) -> WordTimes:
    """Return when each word starts in the turn's chosen take."""
    times = opened.studio.words.of_turn(opened.workspace, opened.read(), turn)
    starts = [start / SAMPLE_RATE for start in times.starts]
    return WordTimes(starts=starts)


@router.post("/turns/{turn}/split")
def split(opened: Opened, turn: Id, word: Count) -> Changes:
    """Split a turn before the word with this index."""
    _cutter(opened).split(turn, word)
    return opened.changes()


@router.post("/turns/{turn}/join")
def join(opened: Opened, turn: Id) -> Changes:
    """Join a turn with the one after it."""
    _cutter(opened).join(turn)
    return opened.changes()


@router.post("/takes/{take}/trim")
def trim(opened: Opened, take: Id, start: Seconds, stop: Seconds) -> Changes:
    """Trim a recorded take to these seconds. If no words are left, it is transcribed."""
    trimmed = _cutter(opened).trim(take, start, stop)
    if not trimmed.text:
        opened.studio.recordings.transcribe(opened, trimmed.id)
    return opened.changes()


@router.post("/takes/{take}/whole")
def keep_whole(opened: Opened, take: Id) -> Changes:
    """Make one turn of the take's recording. If it has no words yet, it is transcribed."""
    whole = _cutter(opened).keep_whole(take)
    if not whole.text:
        opened.studio.recordings.transcribe(opened, whole.id)
    return opened.changes()


@router.post("/takes/{take}/people")
def find_people(
    opened: Opened,
    take: Id,
    people: Annotated[int | None, Query(ge=1, le=limits.PEOPLE)] = None,
    corrections: Literal["replace"] | None = None,
) -> None:
    """Split the take's recording by speaker again. Without `people`, their number is detected.

    With `corrections=replace`, the person agrees that words which they typed may be replaced.
    """
    may_replace_words = corrections == "replace"
    opened.studio.recordings.split(opened, take, people, may_replace_words)


@router.get("/leftovers")
def leftovers(opened: Opened) -> float:
    """Return the seconds of recorded sound that are kept although no turn uses them."""
    return leftover_seconds(opened.read())


@router.delete("/leftovers")
def discard(opened: Opened) -> Changes:
    """Remove the recorded sound that no turn uses."""
    discard_leftovers(opened)
    return opened.changes()

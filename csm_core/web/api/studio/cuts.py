"""A turn's words and their times, and the edits that cut turns or join them."""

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
Seconds = Annotated[float, Query(ge=0, le=2 * limits.RECORDING_SECONDS)]


class WordTimes(Message):
    starts: list[float]  # of the text's words, in the take's seconds


def _cutter(opened: OpenOnPage) -> Cutter:
    return Cutter(opened.studio.words, opened)


@router.get("/turns/{turn}/words")
def words(opened: Opened, turn: Id) -> WordTimes:
    found = opened.studio.words.of_turn(opened.workspace, opened.read(), turn)
    starts = [start / SAMPLE_RATE for start in found.starts]
    return WordTimes(starts=starts)


@router.post("/turns/{turn}/split")
def split(opened: Opened, turn: Id, word: Count) -> Changes:
    _cutter(opened).split(turn, word)
    return opened.changes()


@router.post("/turns/{turn}/join")
def join(opened: Opened, turn: Id) -> Changes:
    _cutter(opened).join(turn)
    return opened.changes()


@router.post("/takes/{take}/trim")
def trim(opened: Opened, take: Id, start: Seconds, stop: Seconds) -> Changes:
    trimmed = _cutter(opened).trim(take, start, stop)
    if not trimmed.text:
        opened.studio.recordings.transcribe(opened, trimmed.id)
    return opened.changes()


@router.post("/takes/{take}/people")
def find_people(
    opened: Opened,
    take: Id,
    people: Annotated[int | None, Query(ge=1, le=limits.PEOPLE)] = None,
    corrections: Literal["replace"] | None = None,
) -> None:
    """Split the recording anew. `corrections` answers the question about typed words."""
    may_replace_words = corrections == "replace"
    recordings = opened.studio.recordings
    recordings.split(opened, take, people, may_replace_words)


@router.get("/leftovers")
def leftovers(opened: Opened) -> float:
    """Return the seconds of recorded sound that are kept although no turn uses them."""
    return leftover_seconds(opened.read())


@router.delete("/leftovers")
def discard(opened: Opened) -> Changes:
    discard_leftovers(opened)
    return opened.changes()

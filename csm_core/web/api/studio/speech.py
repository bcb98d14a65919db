"""Asking for takes and transcripts, and stopping them."""

from csm_core.studio.conversation.rewording import Meaning
from csm_core.studio.conversation.values import Count, Id, Name, Seed, TakesAtOnce, Text
from csm_core.studio.speech.speech_requests import SpeechRequests
from csm_core.web.api.routing import Message, new_router
from csm_core.web.api.studio.opened import PREFIX, Opened, OpenOnPage, SomeTurns
from csm_core.web.api.studio.views import ConversationChanges

router = new_router(PREFIX)


class TypedLine(Message):
    text: Text
    speaker: Id | None = None  # by default, whoever is next
    turn: Id | None = None  # the id to give it, so that it can be sent again safely
    seed: Seed | None = None


def _orders(opened: OpenOnPage, seed: int | None = None) -> SpeechRequests:
    seed = opened.workspace.settings().seed if seed is None else seed
    return opened.studio.speech_requests(opened, seed)


@router.post("/lines")
def say(opened: Opened, line: TypedLine) -> ConversationChanges:
    _orders(opened, line.seed).say(line.text, line.speaker, line.turn)
    return opened.changes()


@router.post("/turns/{turn}/again")
def again(
    opened: Opened,
    turn: Id,
    like: Id | None = None,
    takes: TakesAtOnce = 1,
    word: Count = 0,
    meaning: Meaning | None = None,
) -> None:
    _orders(opened).again(turn, like, takes, word, meaning)


@router.post("/turns/{turn}/compare")
def compare(opened: Opened, turn: Id) -> None:
    _orders(opened).compare(turn)


@router.post("/turns/{turn}/redo")
def redo_from(opened: Opened, turn: Id) -> None:
    _orders(opened).redo_from(turn)


@router.post("/turns/redo")
def redo(opened: Opened, asked: SomeTurns) -> None:
    _orders(opened).redo(set(asked.turns))


@router.post("/render")
def render(opened: Opened) -> None:
    _orders(opened).render()


@router.post("/example")
def example(opened: Opened, title: Name) -> None:
    _orders(opened).example(title)


@router.delete("/queue")
def stop(opened: Opened) -> None:
    opened.studio.queue.stop(opened)


@router.post("/takes/{take}/transcribe")
def transcribe(opened: Opened, take: Id) -> None:
    opened.studio.transcriber.retry()
    opened.studio.recordings.transcribe(opened, take)

"""The routes that ask for takes and transcripts, and the one that stops the speech queue."""

from csm_core.studio.conversation.rewording import Meaning
from csm_core.studio.conversation.values import Count, Id, Name, Seed, TakesAtOnce, Text
from csm_core.studio.speech.speech_requests import SpeechRequests
from csm_core.web.api.routing import Message, new_router
from csm_core.web.api.studio.opened import PREFIX, Opened, OpenOnPage, SomeTurns
from csm_core.web.api.studio.views import ConversationChanges

router = new_router(PREFIX)


class TypedLine(Message):
    """A line to add as the last turn, and to speak."""

    text: Text
    speaker: Id | None = None  # by default, whoever is next
    turn: Id | None = None  # the new turn's id, so that a repeated request adds no second turn
    seed: Seed | None = None


def _speech_requests(opened: OpenOnPage, seed: int | None = None) -> SpeechRequests:
    """Return this conversation's SpeechRequests. The seed defaults to the one in the settings."""
    if seed is None:
        seed = opened.workspace.settings().seed
    return opened.studio.speech_requests(opened, seed)


@router.post("/lines")
def say(opened: Opened, line: TypedLine) -> ConversationChanges:
    """Add a typed line as a turn, and queue it."""
    _speech_requests(opened, line.seed).say(line.text, line.speaker, line.turn)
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
    """Ask for new takes of a turn.

    `like` is the id of a take to reproduce. `word` is the index of the first word to speak again;
    the audio before it is kept. `meaning` is the person's answer, if they were asked whether their
    edits to a recording's transcript were corrections or new words.
    """
    _speech_requests(opened).again(turn, like, takes, word, meaning)


@router.post("/turns/{turn}/compare")
def compare(opened: Opened, turn: Id) -> None:
    """Ask for two takes: with the speaker's voice alone, and with the conversation."""
    _speech_requests(opened).compare(turn)


@router.post("/turns/{turn}/redo")
def redo_from(opened: Opened, turn: Id) -> None:
    """Ask for new takes of this turn and of those after it."""
    _speech_requests(opened).redo_from(turn)


@router.post("/turns/redo")
def redo(opened: Opened, asked: SomeTurns) -> None:
    """Ask for new takes of these turns, except for recordings."""
    _speech_requests(opened).redo(set(asked.turns))


@router.post("/render")
def render(opened: Opened) -> None:
    """Speak every turn that has no take, or a stale or unchecked one."""
    _speech_requests(opened).render()


@router.post("/example")
def example(opened: Opened, title: Name) -> None:
    """Load the example with this title, and speak it."""
    _speech_requests(opened).example(title)


@router.delete("/queue")
def stop(opened: Opened) -> None:
    """Stop the conversation's lines that are being spoken or are waiting."""
    opened.studio.queue.stop(opened)


@router.post("/takes/{take}/transcribe")
def transcribe(opened: Opened, take: Id) -> None:
    """Transcribe a take that has no words. If Whisper has failed to load, it is tried again."""
    opened.studio.transcriber.retry()
    opened.studio.recordings.transcribe(opened, take)

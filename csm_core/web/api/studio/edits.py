"""The routes that edit a conversation. Each answers with all that the browser tab hasn't seen."""

from typing import Annotated, Literal

from fastapi import Body

from csm_core.studio.conversation import edits, speakers
from csm_core.studio.conversation.values import Id, Name
from csm_core.studio.conversation.voice import OwnVoice, Voice
from csm_core.studio.store.history import Stack
from csm_core.studio.voices.casting import voice_of_turn
from csm_core.studio.voices.library import as_stored_voice
from csm_core.web.api.routing import Message, new_router
from csm_core.web.api.studio.opened import PREFIX, Opened, SomeTurns
from csm_core.web.api.studio.views import ConversationChanges as Changes

router = new_router(PREFIX)
#: Marks a parameter that arrives as the only field of a JSON object.
IN_BODY = Body(embed=True)


class BlankTurn(Message):
    """Asks for an empty turn above or below another."""

    beside: Id
    below: bool
    kind: Literal["speech", "direction", "pause"] = "speech"


class Reassignment(SomeTurns):
    """Gives turns to another speaker."""

    speaker: Id


class Inclusion(SomeTurns):
    """Leaves turns out of the context or the export, or puts them back."""

    where: Literal["context", "export"]
    included: bool


class Casting(Message):
    """Chooses a speaker's voice. With no field set, the speaker's own turns set the voice."""

    voice: Name = ""  # the name of a voice in the library
    like: Id | None = None  # another speaker, whose chosen voice is shared
    turn: Id | None = None  # a recorded turn, which becomes the voice


class StepTaken(Message):
    """Answers an undo or a redo."""

    value: str  # the step's label, such as "text edit"
    changes: Changes


@router.get("/restorable")
def is_restorable(opened: Opened) -> bool:
    """Tell whether the conversation is among the caller's own deleted ones."""
    return any(summary.id == opened.id for summary in opened.workspace.conversations.deleted())


@router.post("/turns")
def insert_blank(opened: Opened, blank: BlankTurn) -> Changes:
    return opened.apply("inserted turn", edits.insert_blank, blank.beside, blank.below, blank.kind)


@router.post("/turns/delete")
def delete_turns(opened: Opened, selection: SomeTurns) -> Changes:
    return opened.apply("deletion", edits.delete, *selection.turns)


@router.post("/turns/give")
def give(opened: Opened, reassignment: Reassignment) -> Changes:
    return opened.apply(
        "change of speaker", edits.reassign, reassignment.speaker, *reassignment.turns
    )


@router.post("/turns/include")
def include(opened: Opened, inclusion: Inclusion) -> Changes:
    label = "putting back" if inclusion.included else "leaving out"
    return opened.apply(label, edits.include, inclusion.where, inclusion.included, *inclusion.turns)


@router.post("/turns/{turn}/move")
def move(opened: Opened, turn: Id, by: Annotated[int, IN_BODY]) -> Changes:
    return opened.apply("move", edits.move, turn, by)


@router.post("/takes/{take}/choose")
def choose(opened: Opened, take: Id) -> Changes:
    return opened.apply("choice of take", edits.choose, take)


@router.post("/takes/{take}/accept")
def accept(opened: Opened, take: Id) -> Changes:
    return opened.apply("accepting a take", edits.accept, take)


@router.post("/speakers")
def add_speaker(opened: Opened) -> Changes:
    return opened.apply("new speaker", speakers.add_speaker)


@router.delete("/speakers/{speaker}")
def remove_speaker(opened: Opened, speaker: Id) -> Changes:
    return opened.apply("removed speaker", speakers.remove_speaker, speaker)


@router.post("/speakers/{speaker}/merge")
def merge(opened: Opened, speaker: Id, into: Annotated[Id, IN_BODY]) -> Changes:
    return opened.apply("merging speakers", speakers.merge_speakers, speaker, into)


@router.put("/speakers/{speaker}/voice")
def cast(opened: Opened, speaker: Id, casting: Casting) -> Changes:
    return opened.apply("choice of voice", speakers.cast, speaker, _voice_of(opened, casting))


def _voice_of(opened: Opened, casting: Casting) -> Voice | OwnVoice | None:
    workspace = opened.workspace
    if casting.voice:
        return as_stored_voice(workspace, opened.studio.library.find(workspace, casting.voice))
    if casting.turn:
        return voice_of_turn(workspace, opened.read(), casting.turn)
    if casting.like:
        return opened.read().speaker(casting.like).voice
    return None


@router.post("/history/{stack}")
def undo_or_redo(opened: Opened, stack: Stack, step: int | None = None) -> StepTaken:
    # An undo also stops the queued takes that would bring the undone change back.
    label = opened.studio.speech_requests(opened).undo(stack, step)
    return StepTaken(value=label, changes=opened.changes())

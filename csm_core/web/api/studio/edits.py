"""Edits of a conversation. Each answers with what has changed since the page's cursor."""

from typing import Annotated, Literal

from fastapi import Body

from csm_core.studio.conversation import edits, speakers
from csm_core.studio.conversation.fields import FIELDS, FieldName, save_field
from csm_core.studio.conversation.values import Id, Name
from csm_core.studio.store.history import Stack
from csm_core.studio.voices.casting import voice_of_turn
from csm_core.studio.voices.library import keep
from csm_core.web.api.routing import Message, new_router
from csm_core.web.api.studio.opened import PREFIX, Opened, SomeTurns
from csm_core.web.api.studio.views import ConversationChanges as Changes

router = new_router(PREFIX)
ONLY = Body(embed=True)  # the one field of a JSON object


class Typed(Message):
    target: Id | None = None
    value: str
    was: str


class SavedField(Message):
    value: str
    changes: Changes


class BlankTurn(Message):
    beside: Id
    below: bool
    kind: Literal["speech", "direction", "pause"] = "speech"


class Gift(SomeTurns):
    speaker: Id


class Inclusion(SomeTurns):
    where: Literal["context", "export"]
    included: bool


class Casting(Message):
    """With none of these, the speaker's own first turn gives the voice."""

    voice: Name = ""  # of the library
    like: Id | None = None  # whose chosen voice to share
    turn: Id | None = None  # that is a recording


@router.put("/fields/{field}")
def save(opened: Opened, field: FieldName, typed: Typed) -> SavedField:
    target = "" if typed.target is None else typed.target
    with opened.edit(FIELDS[field].label) as conversation:
        stored = save_field(conversation, field, target, typed.value, typed.was)
    return SavedField(value=stored, changes=opened.changes())


@router.post("/turns")
def insert_blank(opened: Opened, blank: BlankTurn) -> Changes:
    return opened.apply("inserted turn", edits.insert_blank, blank.beside, blank.below, blank.kind)


@router.post("/turns/delete")
def delete_turns(opened: Opened, asked: SomeTurns) -> Changes:
    return opened.apply("deletion", edits.delete, *asked.turns)


@router.post("/turns/give")
def give(opened: Opened, gift: Gift) -> Changes:
    return opened.apply("change of speaker", edits.give, gift.speaker, *gift.turns)


@router.post("/turns/include")
def include(opened: Opened, asked: Inclusion) -> Changes:
    label = "putting back" if asked.included else "leaving out"
    return opened.apply(label, edits.include, asked.where, asked.included, *asked.turns)


@router.post("/turns/{turn}/move")
def move(opened: Opened, turn: Id, by: Annotated[int, ONLY]) -> Changes:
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
def merge(opened: Opened, speaker: Id, into: Annotated[Id, ONLY]) -> Changes:
    return opened.apply("merging speakers", speakers.merge_speakers, speaker, into)


@router.put("/speakers/{speaker}/voice")
def cast(opened: Opened, speaker: Id, asked: Casting) -> Changes:
    workspace, voice = opened.workspace, None
    if asked.voice:
        voice = keep(workspace, opened.studio.library.find(workspace, asked.voice))
    elif asked.turn:
        voice = voice_of_turn(workspace, opened.read(), asked.turn)
    elif asked.like is not None:
        voice = opened.read().speaker(asked.like).voice
    return opened.apply("choice of voice", speakers.cast, speaker, voice)


@router.post("/history/{stack}")
def undo_or_redo(opened: Opened, stack: Stack, step: int | None = None) -> SavedField:
    """Its value is the step's label."""
    label = opened.studio.orders(opened).undo(stack, step)
    return SavedField(value=label, changes=opened.changes())

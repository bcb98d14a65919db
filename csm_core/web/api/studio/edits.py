"""Edits of a conversation. Each answers with what has changed since the page's cursor."""

from typing import Annotated, Literal

from fastapi import Body

from csm_core.studio.conversation import edits
from csm_core.studio.conversation.examples import load_example
from csm_core.studio.conversation.schema import Id, LongText, Name, Pause, SpeakerId, Text
from csm_core.studio.conversation.scripts import Rewording, edit_script
from csm_core.studio.store.conversations import Stack
from csm_core.studio.voices.library import keep
from csm_core.web.api.routing import Message, new_router
from csm_core.web.api.studio.opened import PREFIX, Opened
from csm_core.web.api.studio.views import ConversationChanges as Changes

router = new_router(PREFIX)
FIELD = Body(embed=True)  # the one field of a JSON object


class BlankTurn(Message):
    beside: Id
    below: bool
    kind: Literal["speech", "direction", "pause"] = "speech"


class TextEdit(Message):
    text: LongText
    was: str


class Inclusion(Message):
    where: Literal["context", "export"]
    included: bool


class ScriptEdit(Message):
    script: str
    was: str
    rewording: Rewording | None = None


@router.put("/title")
def rename(opened: Opened, title: Annotated[Name, FIELD]) -> Changes:
    return opened.edit("title", edits.rename, title)


@router.post("/turns")
def insert_blank(opened: Opened, blank: BlankTurn) -> Changes:
    return opened.edit("inserted turn", edits.insert_blank, blank.beside, blank.below, blank.kind)


@router.delete("/turns")
def clear(opened: Opened) -> Changes:
    return opened.edit("clearing", edits.clear)


@router.delete("/turns/{turn}")
def delete_turn(opened: Opened, turn: Id) -> Changes:
    return opened.edit("deletion", edits.delete, turn)


@router.post("/turns/{turn}/move")
def move(opened: Opened, turn: Id, by: Annotated[int, FIELD]) -> Changes:
    return opened.edit("move", edits.move, turn, by)


@router.put("/turns/{turn}/text")
def set_text(opened: Opened, turn: Id, edit: TextEdit) -> Changes:
    return opened.edit("text edit", edits.set_text, turn, edit.text, edit.was)


@router.put("/turns/{turn}/spoken")
def set_spoken(opened: Opened, turn: Id, spoken: Annotated[Text, FIELD]) -> Changes:
    return opened.edit("pronunciation", edits.set_spoken, turn, spoken)


@router.put("/turns/{turn}/speaker")
def set_speaker(opened: Opened, turn: Id, speaker: Annotated[SpeakerId, FIELD]) -> Changes:
    return opened.edit("change of speaker", edits.set_speaker, turn, speaker)


@router.put("/turns/{turn}/pause")
def set_pause(opened: Opened, turn: Id, seconds: Annotated[Pause, FIELD]) -> Changes:
    return opened.edit("pause", edits.set_pause, turn, seconds)


@router.put("/turns/{turn}/inclusion")
def include(opened: Opened, turn: Id, asked: Inclusion) -> Changes:
    return opened.edit("leaving in or out", edits.include, turn, asked.where, asked.included)


@router.post("/takes/{take}/choose")
def choose(opened: Opened, take: Id) -> Changes:
    return opened.edit("choice of take", edits.choose, take)


@router.post("/takes/{take}/accept")
def accept(opened: Opened, take: Id) -> Changes:
    return opened.edit("accepting a take", edits.accept, take)


@router.put("/takes/{take}/excerpt")
def set_excerpt(opened: Opened, take: Id, text: Annotated[Text, FIELD]) -> Changes:
    return opened.edit("transcript", edits.set_excerpt, take, text)


@router.post("/speakers")
def add_speaker(opened: Opened) -> Changes:
    return opened.edit("new speaker", edits.add_speaker)


@router.delete("/speakers/last")
def remove_last_speaker(opened: Opened) -> Changes:
    return opened.edit("removed speaker", edits.remove_last_speaker)


@router.put("/speakers/{speaker}/name")
def rename_speaker(opened: Opened, speaker: SpeakerId, name: Annotated[Name, FIELD]) -> Changes:
    return opened.edit("speaker's name", edits.rename_speaker, speaker, name)


@router.put("/speakers/{speaker}/voice")
def cast(opened: Opened, speaker: SpeakerId, voice: Annotated[Name, FIELD]) -> Changes:
    """With no voice, the speaker's own first turn gives it."""
    workspace = opened.workspace
    kept = keep(workspace, opened.studio.library.find(workspace, voice)) if voice else None
    return opened.edit("choice of voice", edits.cast, speaker, kept)


@router.put("/script")
def apply_script(opened: Opened, edit: ScriptEdit) -> Changes:
    """Answers 409 if a recording has other words, until `rewording` says what that means."""
    library, workspace = opened.studio.library, opened.workspace
    edit_script(library, workspace, opened.id, edit.script, edit.was, edit.rewording)
    return opened.changes()


@router.put("/example")
def example(opened: Opened, title: Annotated[Name, FIELD]) -> Changes:
    load_example(opened.studio.library, opened.workspace, opened.id, title)
    return opened.changes()


@router.post("/history/{stack}")
def undo_or_redo(opened: Opened, stack: Stack) -> Changes:
    opened.workspace.conversations.step(opened.id, stack)
    return opened.changes()

"""A conversation as the page sees it. It is told only of what has changed since it last asked."""

from typing import Annotated

from fastapi import Query
from pydantic import SkipValidation

from csm_core.rates import SAMPLE_RATE
from csm_core.studio.conversation.casting import next_speaker
from csm_core.studio.conversation.index import Snapshot
from csm_core.studio.conversation.schema import Speaker, StoredTake, Turn
from csm_core.studio.conversation.staleness import Need, Staleness
from csm_core.studio.store.history import Step
from csm_core.studio.store.workspace import Workspace
from csm_core.studio.studio import Studio
from csm_core.web.api.routing import Message

#: Stands for what a page has seen: a revision, and the premises of its turns' needs.
Cursor = Annotated[str, Query(pattern=r"^(\d{1,15}:-?\d{1,20})?$")]


class TakeView(Message):
    take: StoredTake
    seconds: float
    failed: bool


class TurnView(Message):
    turn: Turn
    text: str  # for a recording, Whisper's until it is corrected
    to_say: str
    need: Need
    failure: str
    takes: list[TakeView]
    is_compared: bool  # its last two takes are with the voice alone, and with the conversation


class ConversationChanges(Message):
    id: str
    revision: int
    cursor: str
    since: str  # the cursor that these changes follow; empty if they are all of it
    title: str
    name: str  # the title, or until it is given one, its first words
    speakers: tuple[Speaker, ...] | None  # None if they are as they were
    order: SkipValidation[tuple[str, ...] | None]
    turns: list[TurnView]
    next_speaker: int
    undo: Step | None
    redo: Step | None


def changes_since(
    studio: Studio, workspace: Workspace, conversation_id: str, cursor: str, page: str = ""
) -> ConversationChanges:
    known, _, premises = cursor.partition(":")
    changes = workspace.conversations.since(conversation_id, int(known) if cursor else None, page)
    snapshot, keys = changes.snapshot, changes.keys
    conversation, staleness = snapshot.conversation, studio.staleness(workspace, snapshot)
    is_whole = premises != str(staleness.premises()) or int(known) > snapshot.revision
    changed = {key.partition(":")[2] for key in keys}
    changed |= {conversation.takes[take].turn for take in changed if take in conversation.takes}
    turns = (
        conversation.in_order() if is_whole else filter(None, map(conversation.turns.get, changed))
    )
    return ConversationChanges(
        id=conversation.id,
        revision=snapshot.revision,
        cursor=f"{snapshot.revision}:{staleness.premises()}",
        since="" if is_whole else cursor,
        title=conversation.title,
        name=conversation.name,
        speakers=conversation.speakers if is_whole or "speakers" in keys else None,
        order=conversation.order if is_whole or "order" in keys else None,
        turns=[_turn(snapshot, staleness, turn) for turn in turns],
        next_speaker=next_speaker(snapshot),
        undo=changes.undo,
        redo=changes.redo,
    )


def _turn(snapshot: Snapshot, staleness: Staleness, turn: Turn) -> TurnView:
    conversation = snapshot.conversation
    takes = [conversation.takes[take] for take in snapshot.index.takes_of.get(turn.id, ())]
    alone = [take.generation and take.generation.alone for take in takes[-2:]]
    return TurnView(
        turn=turn,
        text=conversation.text_of(turn),
        to_say=staleness.to_say(turn),
        need=staleness.need(turn),
        failure=conversation.failure(turn),
        takes=[TakeView(take=t, seconds=t.samples / SAMPLE_RATE, failed=t.failed) for t in takes],
        is_compared=alone == [True, False] and takes[-2].text == takes[-1].text,
    )

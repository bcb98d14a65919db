"""A conversation as the page sees it. It is told only of what has changed since it last asked."""

from typing import Annotated

from fastapi import Query
from pydantic import SkipValidation

from csm_core.rates import SAMPLE_RATE
from csm_core.studio.conversation.conversation import Conversation
from csm_core.studio.conversation.records import Speaker, Turn
from csm_core.studio.conversation.speakers import next_speaker
from csm_core.studio.conversation.staleness import Need, Staleness
from csm_core.studio.conversation.take import StoredTake
from csm_core.studio.store.history import Step
from csm_core.studio.store.opened import OpenConversation
from csm_core.studio.studio import Studio
from csm_core.web.api.routing import Message

#: Stands for what a page has seen: a revision, and the premises of its turns' needs.
Cursor = Annotated[str, Query(pattern=r"^(\d{1,15}:-?\d{1,20})?$")]


class TakeView(Message):
    take: StoredTake
    seconds: float
    failed: bool


class Original(Message):
    file: str
    is_whole_turn: bool  # it holds no more than this turn


class TurnView(Message):
    turn: Turn
    text: str  # the turn's own, or else its recording's
    to_say: str
    need: Need
    failure: str
    takes: list[TakeView]
    original: Original | None  # from which the chosen take comes
    is_compared: bool  # its last two takes are with the voice alone, and with the conversation


class ConversationChanges(Message):
    id: str
    revision: int
    cursor: str
    since: str  # the cursor that these changes follow; empty if they are all of it
    title: str
    name: str  # the title, or until it is given one, its first words
    speakers: list[Speaker] | None  # None if they are as they were
    order: SkipValidation[list[str] | None]
    turns: list[TurnView]
    next_speaker: str
    undo: Step | None
    redo: Step | None


def changes_since(studio: Studio, opened: OpenConversation, cursor: str) -> ConversationChanges:
    known, _, premises = cursor.partition(":")
    workspace = opened.workspace
    news = workspace.conversations.since(opened.id, int(known) if cursor else None, opened.page)
    snapshot = news.snapshot
    conversation = snapshot.conversation
    staleness = studio.staleness(workspace, snapshot)
    is_whole = premises != str(staleness.premises()) or int(known) > snapshot.revision
    turns = conversation.in_order() if is_whole else map(conversation.turn, news.turn_ids)
    return ConversationChanges(
        id=conversation.id,
        revision=snapshot.revision,
        cursor=f"{snapshot.revision}:{staleness.premises()}",
        since="" if is_whole else cursor,
        title=conversation.details.title,
        name=conversation.name,
        speakers=conversation.speakers if is_whole or news.is_recast else None,
        order=conversation.order if is_whole or news.is_reordered else None,
        turns=[_turn(staleness, turn) for turn in turns],
        next_speaker=next_speaker(snapshot),
        undo=news.undo,
        redo=news.redo,
    )


def _turn(staleness: Staleness, turn: Turn) -> TurnView:
    conversation = staleness.conversation
    takes = conversation.takes_of(turn.id)
    alone = [take.generation and take.generation.alone for take in takes[-2:]]
    return TurnView(
        turn=turn,
        text=conversation.text_of(turn),
        to_say=staleness.to_say(turn),
        need=staleness.need(turn),
        failure=turn.failure_cause,
        takes=[TakeView(take=t, seconds=t.samples / SAMPLE_RATE, failed=t.failed) for t in takes],
        original=_original(conversation, turn),
        is_compared=alone == [True, False] and takes[-2].text == takes[-1].text,
    )


def _original(conversation: Conversation, turn: Turn) -> Original | None:
    take = conversation.chosen_if_recorded(turn)
    if not take:
        return None
    recording = conversation.recordings[take.sections[0].recording]
    if not recording.original:
        return None
    is_whole_turn = [section.samples for section in take.sections] == [recording.samples]
    return Original(file=recording.original, is_whole_turn=is_whole_turn)

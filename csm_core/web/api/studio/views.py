"""Describes a conversation to a page, which is told only what has changed since it last asked."""

from collections.abc import Sequence
from typing import Annotated

from fastapi import Query
from pydantic import SkipValidation

from csm_core.rates import SAMPLE_RATE
from csm_core.recognition.languages import language_name
from csm_core.studio.conversation.conversation import Conversation
from csm_core.studio.conversation.records import Speaker, Turn
from csm_core.studio.conversation.speakers import next_speaker
from csm_core.studio.conversation.staleness import Need, Staleness
from csm_core.studio.conversation.take import StoredTake
from csm_core.studio.store.history import Step
from csm_core.studio.store.opened import OpenConversation
from csm_core.studio.studio import Studio
from csm_core.web.api.routing import Message

#: Says what a page has seen, as "REVISION:PREMISES", or is empty if it has seen nothing.
#: PREMISES is a hash of what can make a turn stale without an edit to it: the voices, the
#: pronunciations and the model. When it changes, every turn is sent again.
Cursor = Annotated[str, Query(pattern=r"^(\d{1,15}:-?\d{1,20})?$")]


class TakeView(Message):
    """A take, with what the page can't work out from it."""

    take: StoredTake
    seconds: float
    failed: bool
    language: str  # the name of the language that a recording sounds like, unless that is English


class Original(Message):
    """The uploaded file from which a recorded take comes."""

    file: str
    is_whole_turn: bool  # whether the take is the entire recording, and not a part of it


class TurnView(Message):
    """A turn with its takes, and with what the page can't work out from them."""

    turn: Turn
    text: str  # the turn's own text, or else its recording's transcript
    to_say: str  # in spoken form
    need: Need  # why it needs a new take, if it does
    failure: str  # why it couldn't be spoken, if it couldn't
    takes: list[TakeView]
    original: Original | None  # the chosen take's uploaded file, if it has one that is kept
    is_compared: bool  # its last two takes were made without, then with, the earlier turns


class ConversationChanges(Message):
    """What has changed in a conversation since a page's cursor, or all of the conversation."""

    id: str
    revision: int
    cursor: str  # for the page's next request
    since: str  # the cursor that these changes follow; "" if the whole conversation is sent
    title: str
    name: str  # the title, or until it is given one, its first words
    speakers: list[Speaker] | None  # None if they are as they were
    order: SkipValidation[list[str] | None]  # the turns' ids; None if they are as they were
    turns: list[TurnView]  # those that have changed
    next_speaker: str
    undo: Step | None
    redo: Step | None


def changes_since(studio: Studio, opened: OpenConversation, cursor: str) -> ConversationChanges:
    """Describe what a page with this cursor hasn't seen."""
    revision_text, _, seen_premises = cursor.partition(":")
    seen_revision = int(revision_text) if cursor else None
    workspace = opened.workspace
    news = workspace.conversations.since(opened.id, seen_revision, opened.page)
    snapshot = news.snapshot
    conversation = snapshot.conversation
    staleness = studio.staleness(workspace, snapshot)
    premises = str(staleness.premises())

    # A page can be ahead of the database, if the database was restored from a backup.
    is_ahead = seen_revision is not None and seen_revision > snapshot.revision
    sends_all = seen_premises != premises or is_ahead
    turns = conversation.in_order() if sends_all else map(conversation.turn, news.turn_ids)
    return ConversationChanges(
        id=conversation.id,
        revision=snapshot.revision,
        cursor=f"{snapshot.revision}:{premises}",
        since="" if sends_all else cursor,
        title=conversation.details.title,
        name=conversation.name,
        speakers=conversation.speakers if sends_all or news.is_recast else None,
        order=conversation.order if sends_all or news.is_reordered else None,
        turns=[_turn_view(staleness, turn) for turn in turns],
        next_speaker=next_speaker(snapshot),
        undo=news.undo,
        redo=news.redo,
    )


def _turn_view(staleness: Staleness, turn: Turn) -> TurnView:
    conversation = staleness.conversation
    takes = conversation.takes_of(turn.id)
    return TurnView(
        turn=turn,
        text=conversation.text_of(turn),
        to_say=staleness.to_say(turn),
        need=staleness.need(turn),
        failure=turn.failure_cause,
        takes=[_take_view(take) for take in takes],
        original=_original(conversation, turn),
        is_compared=_ends_with_a_comparison(takes),
    )


def _take_view(take: StoredTake) -> TakeView:
    return TakeView(
        take=take,
        seconds=take.samples / SAMPLE_RATE,
        failed=take.failed,
        language=take.foreign_language and language_name(take.foreign_language),
    )


def _ends_with_a_comparison(takes: Sequence[StoredTake]) -> bool:
    """Tell whether the last two takes say one text: with the voice alone, and then in context."""
    if len(takes) < 2:
        return False
    first, second = takes[-2:]
    if not (first.generation and second.generation):
        return False
    return first.generation.alone and not second.generation.alone and first.text == second.text


def _original(conversation: Conversation, turn: Turn) -> Original | None:
    """Describe the file from which the turn's chosen take comes, if that file is kept."""
    take = conversation.chosen_if_recorded(turn)
    if not take:
        return None
    recording = conversation.recordings[take.sections[0].recording]
    if not recording.original:
        return None
    is_whole_turn = [section.samples for section in take.sections] == [recording.samples]
    return Original(file=recording.original, is_whole_turn=is_whole_turn)

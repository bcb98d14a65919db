"""How a change is taken back. A step of undo or redo is a list of reversals.

A reversal of a changed item names only the fields that changed. So what background work has
written to other fields since then, such as a transcript, a check or a first take, stays as it is.
"""

import json
from collections.abc import Iterable
from typing import Literal, NamedTuple

from csm_core.studio.conversation.conversation import Change, Conversation, parse_item
from csm_core.studio.conversation.invariants import InvariantError
from csm_core.studio.conversation.records import Speaker, Turn
from csm_core.studio.conversation.take import Recording


class Reversal(NamedTuple):
    """The action that takes back the change of one item."""

    subject: str  # see `subject_of`; undo steps that share a subject depend on each other
    key: str  # of the item
    action: Literal["remove", "restore", "reset"]
    value: str  # JSON: the item to restore, or the fields to reset


def subject_of(change: Change) -> str:
    """Name what a change is about. A change of a take is about its turn."""
    if isinstance(change.item, Speaker):  # names must be unique, so all speakers are one subject
        return "cast"
    return f"turn:{change.turn_id}" if change.turn_id else change.key


def reversals_of(changes: Iterable[Change]) -> list[Reversal]:
    """Return the reversals that take these changes back."""
    reversals = []
    for change in changes:
        subject = subject_of(change)
        key, old, new = change
        if old and new:
            changed_fields = {name for name, value in old if value != getattr(new, name)}
            old_values = old.model_dump_json(include=changed_fields)
            reversals.append(Reversal(subject, key, "reset", old_values))
        elif old:
            reversals.append(Reversal(subject, key, "restore", old.model_dump_json()))
        elif not isinstance(new, Recording):  # a recording is removed along with its last take
            reversals.append(Reversal(subject, key, "remove", ""))
    return reversals


def reverse(conversation: Conversation, reversals: list[Reversal]) -> None:
    """Take back the changes for which these reversals were noted, the latest first."""
    for reversal in reversed(reversals):
        _apply(conversation, reversal)
    for change in conversation.changes():
        if isinstance(change.new, Turn):
            _remove_speech_if_emptied(conversation, change.new)


def _apply(conversation: Conversation, reversal: Reversal) -> None:
    current = conversation.find(reversal.key)
    match reversal.action:
        case "restore":
            conversation.put(parse_item(reversal.key, reversal.value))
        case "remove":
            if current:
                conversation.remove(current)
        case "reset":
            if not current:
                kind, _, _ = reversal.key.partition(":")
                raise InvariantError(f"its {kind} is no longer there")
            conversation.put(current.replace(**json.loads(reversal.value)))


def _remove_speech_if_emptied(conversation: Conversation, turn: Turn) -> None:
    """Remove the generated takes of a turn whose text an undo has emptied.

    A turn's first take has no undo step of its own, so it is removed when its words are undone.
    """
    chosen = conversation.takes.get(turn.chosen or "")
    if chosen and chosen.generation and not turn.text:
        conversation.put(turn.replace(chosen=None))
        for take in conversation.takes_of(turn.id):
            if take.generation:
                conversation.remove(take)

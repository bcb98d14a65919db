"""How a change is taken back. A step of undo or redo is a list of reversals.

A reversal of a changed item names only the fields that changed. So what has landed in other
fields since then, such as a transcript, a check or a first take, stays as it is.
"""

import json
from collections.abc import Iterable
from typing import Literal, NamedTuple

from csm_core.studio.conversation.conversation import Change, Conversation, parse_item
from csm_core.studio.conversation.invariants import InvariantError
from csm_core.studio.conversation.records import Speaker, Turn
from csm_core.studio.conversation.take import Recording


class Reversal(NamedTuple):
    subject: str  # what the change was about; steps with a subject in common build on each other
    key: str
    action: Literal["remove", "restore", "reset"]
    value: str  # JSON: the item to restore, or the fields to reset


def subject_of(change: Change) -> str:
    """Name what a change is about. A change of a take is about its turn."""
    if isinstance(change.item, Speaker):  # no two may have one name, so each depends on the others
        return "cast"
    return f"turn:{change.turn_id}" if change.turn_id else change.key


def reversals_of(changes: Iterable[Change]) -> list[Reversal]:
    reversals = []
    for change in changes:
        subject = subject_of(change)
        key, old, new = change
        if old and new:
            fields = {name for name, value in old if value != getattr(new, name)}
            reversals.append(Reversal(subject, key, "reset", old.model_dump_json(include=fields)))
        elif old:
            reversals.append(Reversal(subject, key, "restore", old.model_dump_json()))
        elif not isinstance(new, Recording):  # a recording goes by itself, with its last take
            reversals.append(Reversal(subject, key, "remove", ""))
    return reversals


def reverse(conversation: Conversation, reversals: list[Reversal]) -> None:
    """Take back the changes for which these reversals were noted, the latest first."""
    for reversal in reversed(reversals):
        current = conversation.find(reversal.key)
        if reversal.action == "restore":
            conversation.put(parse_item(reversal.key, reversal.value))
        elif reversal.action == "remove":
            if current:
                conversation.remove(current)
        elif current:
            conversation.put(current.replace(**json.loads(reversal.value)))
        else:
            raise InvariantError(f"its {reversal.key.partition(':')[0]} is no longer there")
    for change in conversation.changes():
        if isinstance(change.new, Turn):
            _silence_if_empty(conversation, change.new)


def _silence_if_empty(conversation: Conversation, turn: Turn) -> None:
    """A turn's first take is no step of its own, so it goes with the words that it says."""
    take = conversation.takes.get(turn.chosen or "")
    if take and take.generation and not turn.text:
        conversation.put(turn.replace(chosen=None))
        for other in conversation.takes_of(turn.id):
            if other.generation:
                conversation.remove(other)

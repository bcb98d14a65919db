"""The one way in which a conversation is written: for edits, undo, work, import and migration."""

import secrets
import time
from sqlite3 import Connection
from typing import NamedTuple

from csm_core.studio.conversation.conversation import Change, Conversation
from csm_core.studio.conversation.index import Snapshot
from csm_core.studio.conversation.invariants import check_growth, check_invariants
from csm_core.studio.conversation.records import Speaker, Turn
from csm_core.studio.conversation.take import Recording, StoredTake


class Committed(NamedTuple):
    """The state of a conversation after a commit, and the changes that led to it."""

    snapshot: Snapshot
    version: str  # a random token that identifies this state, and keys its cached snapshot
    changes: list[Change]


def settled_changes(after: Conversation) -> list[Change]:
    """Remove the recordings that are no longer used, and list what a commit would then write."""
    after.remove_unused_recordings()
    return after.changes()


def commit(db: Connection, before: Snapshot, after: Conversation) -> Committed:
    """Store `after`, an edited copy of the snapshot `before`. Raise if it breaks an invariant."""
    changes = settled_changes(after)
    check_growth(before.conversation, after)
    revision = before.revision + 1
    version = _write(db, after, changes, revision)
    index = before.index.updated(before.conversation, after, changes)
    return Committed(Snapshot(after, index, revision), version, changes)


def commit_new(db: Connection, conversation: Conversation, revision: int = 1) -> None:
    """Write a whole conversation under its id, or raise if it breaks an invariant."""
    db.execute("INSERT INTO conversations (id) VALUES (?)", [conversation.id])
    _write(db, conversation, conversation.as_new(), revision)


def _write(db: Connection, conversation: Conversation, changes: list[Change], revision: int) -> str:
    """Check the changes and store them under this revision. Return the new version."""
    check_invariants(conversation, changes)
    _write_items(db, conversation.id, changes, revision)
    _touch_turns(db, conversation, changes, revision)
    return _write_summary(db, conversation, changes, revision)


def _write_items(
    db: Connection, conversation_id: str, changes: list[Change], revision: int
) -> None:
    db.executemany(
        "DELETE FROM items WHERE conversation = ? AND key = ?",
        [(conversation_id, change.key) for change in changes if not change.new],
    )
    db.executemany(
        """INSERT INTO items VALUES (?, ?, ?, ?) ON CONFLICT (conversation, key)
        DO UPDATE SET value = excluded.value, revision = excluded.revision""",
        [(conversation_id, key, new.model_dump_json(), revision) for key, _, new in changes if new],
    )


def _touch_turns(
    db: Connection, conversation: Conversation, changes: list[Change], revision: int
) -> None:
    """Raise the revision of each turn whose takes have changed, or of all if a recording has.

    A browser tab is sent a turn, with its takes and their files, only when its revision has risen.
    """
    turn_ids = {change.turn_id for change in changes if isinstance(change.item, StoredTake)}
    if any(isinstance(change.old, Recording) and change.new for change in changes):
        turn_ids.update(conversation.turns)
    db.executemany(
        "UPDATE items SET revision = ? WHERE conversation = ? AND key = ?",
        [(revision, conversation.id, f"turn:{turn_id}") for turn_id in turn_ids],
    )


def _write_summary(
    db: Connection, conversation: Conversation, changes: list[Change], revision: int
) -> str:
    """Update the conversation's own row, and return the new version that it holds."""
    version = secrets.token_hex(12)
    db.execute(
        """UPDATE conversations SET revision = :revision,
        order_revision = CASE WHEN :is_reordered THEN :revision ELSE order_revision END,
        cast_revision = CASE WHEN :is_recast THEN :revision ELSE cast_revision END,
        version = :version, name = :name, turns = :turns, updated = :updated WHERE id = :id""",
        {
            "id": conversation.id,
            "revision": revision,
            "is_reordered": any(map(_changes_the_order, changes)),
            "is_recast": any(isinstance(change.item, Speaker) for change in changes),
            "version": version,
            "name": conversation.name,
            "turns": len(conversation.turns),
            "updated": time.time(),
        },
    )
    return version


def _changes_the_order(change: Change) -> bool:
    """Tell whether a change moves, adds or removes a turn."""
    if isinstance(change.old, Turn) and isinstance(change.new, Turn):
        return change.old.position != change.new.position
    return isinstance(change.item, Turn)

"""Conversations in the database, with undo.

A conversation is a set of items: its title, its speakers, its order, each turn and each take. An
edit writes only the items that it changed, so two tabs' edits merge; and it notes what they held
before, which is all that undo needs.
"""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import compress, filterfalse
from operator import is_not
from sqlite3 import Connection
from typing import Any, Literal

from pydantic_core import to_json

from csm_core import limits
from csm_core.errors import NotFoundError
from csm_core.studio.conversation.index import Snapshot
from csm_core.studio.conversation.schema import Conversation, Turn, new_id
from csm_core.studio.store.database import Database
from csm_core.studio.store.snapshots import gone, keep_snapshot, read_snapshot

Stack = Literal["undo", "redo"]
Items = dict[str, str | None]  # JSON by key; None stands for no item


@dataclass(frozen=True)
class Summary:
    id: str
    title: str
    turns: int
    updated: float


@dataclass(frozen=True)
class Changes:
    snapshot: Snapshot
    keys: set[str]  # of the items that are newer than the revision asked about
    next_steps: dict[str, str]  # what undo and redo would do


class Conversations:
    def __init__(self, database: Database) -> None:
        self._database = database

    def search(self, words: str = "") -> list[Summary]:
        """Those with all the words in their title, names or text; the latest first."""
        wanted = words.casefold().split()
        with self._database.read() as db:
            rows = db.execute(
                """SELECT id, title.value, json_array_length(turns.value), updated
                FROM conversations
                JOIN items title ON title.conversation = id AND title.key = 'title'
                JOIN items turns ON turns.conversation = id AND turns.key = 'order'
                WHERE deleted IS NULL ORDER BY updated DESC"""
            )
            found = [Summary(id_, json.loads(title), *rest) for id_, title, *rest in rows]
            return [one for one in found if not wanted or _mentions(self._read(db, one.id), wanted)]

    def add(self, conversation: Conversation | None = None) -> str:
        """Under a new id."""
        conversation_id = new_id()
        with self._database.write() as db:
            db.execute("INSERT INTO conversations VALUES (?, 0, 0, NULL)", [conversation_id])
            _write(db, conversation_id, _differences(None, conversation or Conversation("")))
        return conversation_id

    def set_deleted(self, conversation_id: str, deleted: bool) -> None:
        with self._database.write() as db:
            change = "UPDATE conversations SET deleted = ? WHERE id = ?"
            if not db.execute(change, [time.time() if deleted else None, conversation_id]).rowcount:
                raise gone()

    def remove(self, conversation_ids: list[str]) -> None:
        """For good, with no undo."""
        with self._database.write() as db:
            db.executemany("DELETE FROM conversations WHERE id = ?", zip(conversation_ids))

    def get(self, conversation_id: str) -> Conversation:
        return self.snapshot(conversation_id).conversation.copy()

    def snapshot(self, conversation_id: str) -> Snapshot:
        with self._database.read() as db:
            return self._read(db, conversation_id)

    def since(self, conversation_id: str, revision: int | None) -> Changes:
        """With no revision, no keys are listed."""
        with self._database.read() as db:
            newer = "SELECT key FROM items WHERE conversation = ? AND revision > ?"
            steps = """SELECT stack, label, max(step) FROM history WHERE conversation = ?
                GROUP BY stack"""
            return Changes(
                self._read(db, conversation_id),
                {key for (key,) in db.execute(newer, [conversation_id, revision])},
                {stack: label for stack, label, _ in db.execute(steps, [conversation_id])},
            )

    @contextmanager
    def edit(self, conversation_id: str, label: str | None) -> Iterator[Conversation]:
        """Save what is done to the conversation, or on an error none of it.

        `label` names the step for undo; the studio's own doings, such as checks, have none.
        After the block, the conversation must not be changed.
        """
        with self._database.write() as db:
            before = self._read(db, conversation_id)
            yield (after := before.conversation.copy())
            if not (changes := _differences(before.conversation, after)):
                return
            replaced = _write(db, conversation_id, changes)
            if label:
                forget = "DELETE FROM history WHERE conversation = ? AND stack = 'redo'"
                db.execute(forget, [conversation_id])
                _remember(db, conversation_id, "undo", label, replaced)
            query = "SELECT revision, updated FROM conversations WHERE id = ?"
            revision, updated = db.execute(query, [conversation_id]).fetchone()
        # So that the next reader needn't read back what has just been written.
        turns, takes = (
            [key[5:] for key in changes if key[:5] == kind] for kind in ("turn:", "take:")
        )
        index = before.index.updated(before.conversation, after, turns, takes)
        keep_snapshot(self._database.path, Snapshot(after, index, revision), updated)

    def step(self, conversation_id: str, stack: Stack) -> None:
        """Undo or redo."""
        with self._database.write() as db:
            conversation = self._read(db, conversation_id).conversation
            found = db.execute(
                """SELECT step, label, value FROM history WHERE conversation = ? AND stack = ?
                ORDER BY step DESC LIMIT 1""",
                [conversation_id, stack],
            ).fetchone()
            if not found:
                raise NotFoundError(f"There is nothing to {stack}.")
            step, label, value = found
            db.execute("DELETE FROM history WHERE step = ?", [step])
            replaced = _write(
                db, conversation_id, _with_first_takes(json.loads(value), conversation)
            )
            _remember(db, conversation_id, "redo" if stack == "undo" else "undo", label, replaced)

    def _read(self, db: Connection, conversation_id: str) -> Snapshot:
        return read_snapshot(db, self._database.path, conversation_id)


def _differences(old: Conversation | None, new: Conversation) -> Items:
    changes: Items = {
        key: _text(getattr(new, key))
        for key in ("title", "speakers", "order")
        if not old or getattr(old, key) != getattr(new, key)
    }
    for kind in ("turn", "take", "failure"):
        before, after = getattr(old, f"{kind}s", {}), getattr(new, f"{kind}s")
        if before == after:
            continue
        # An untouched record is the same object, which these find with no loop in Python.
        added = 0
        for key in compress(after, map(is_not, after.values(), map(before.get, after))):
            added += key not in before
            if after[key] != before.get(key):
                changes[f"{kind}:{key}"] = _text(after[key])
        if len(after) != len(before) + added:
            changes |= {f"{kind}:{key}": None for key in filterfalse(after.__contains__, before)}
    return changes


def _with_first_takes(items: Items, conversation: Conversation) -> Items:
    """A first take lands by itself, so undoing an earlier edit of its turn doesn't take it away."""
    for key, value in items.items():
        now = conversation.turns.get(key.removeprefix("turn:"))
        take = now and conversation.chosen(now)
        if (
            value
            and take
            and take.generation
            and not (old := Turn.model_validate_json(value)).chosen
        ):
            items[key] = _text(old.replace(chosen=take.id))
    return items


def _text(value: Any) -> str:
    return to_json(value).decode()


def _write(db: Connection, conversation_id: str, changes: Items) -> Items:
    """Returns what the items held before."""
    bump = "UPDATE conversations SET revision = revision + 1, updated = ? WHERE id = ?"
    db.execute(bump, [time.time(), conversation_id])
    query, replaced = "SELECT revision FROM conversations WHERE id = ?", {}
    (revision,) = db.execute(query, [conversation_id]).fetchone()
    for key, value in changes.items():
        where = [conversation_id, key]
        old = db.execute("SELECT value FROM items WHERE conversation = ? AND key = ?", where)
        (replaced[key],) = old.fetchone() or [None]
        if value is None:
            db.execute("DELETE FROM items WHERE conversation = ? AND key = ?", where)
        else:
            db.execute(
                """INSERT INTO items VALUES (?, ?, ?, ?) ON CONFLICT (conversation, key)
                DO UPDATE SET value = excluded.value, revision = excluded.revision""",
                [*where, value, revision],
            )
    return replaced


def _remember(
    db: Connection, conversation_id: str, stack: Stack, label: str, replaced: Items
) -> None:
    # Undo never removes a take, only the choice of it.
    kept = {k: v for k, v in replaced.items() if v is not None or not k.startswith("take:")}
    db.execute(
        "INSERT INTO history VALUES (NULL, ?, ?, ?, ?, ?)",
        [conversation_id, stack, label, _text(kept), time.time()],
    )
    db.execute(
        """DELETE FROM history WHERE step IN (SELECT step FROM history
        WHERE conversation = ? AND stack = ? ORDER BY step DESC LIMIT -1 OFFSET ?)""",
        [conversation_id, stack, limits.UNDO_STEPS],
    )


def _mentions(snapshot: Snapshot, words: list[str]) -> bool:
    conversation = snapshot.conversation
    texts = [conversation.title, *(speaker.name for speaker in conversation.speakers)]
    whole = " ".join([*texts, *map(conversation.text_of, conversation.in_order())]).casefold()
    return all(word in whole for word in words)

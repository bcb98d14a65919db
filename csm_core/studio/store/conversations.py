"""Conversations in the database, with undo.

A conversation is a set of items: its title, its speakers, its order, each turn and each take. An
edit writes only the items that it changed, so two tabs' edits merge; and it notes what they held
before, which is all that undo needs.
"""

import json
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from sqlite3 import Connection
from typing import Any, Literal

from pydantic_core import to_json

from csm_core import limits
from csm_core.errors import NotFoundError
from csm_core.studio.records import Conversation, Speaker, Take, Turn, new_id
from csm_core.studio.store.database import Database

Stack = Literal["undo", "redo"]


@dataclass(frozen=True)
class Summary:
    id: str
    title: str
    turns: int
    updated: float


@dataclass(frozen=True)
class Snapshot:
    conversation: Conversation
    revision: int
    changed: set[str]  # the keys of the items that are newer than the revision asked about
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
            return [one for one in found if not wanted or _mentions(_load(db, one.id), wanted)]

    def add(self, conversation: Conversation | None = None) -> str:
        """Under a new id."""
        conversation_id = new_id()
        with self._database.write() as db:
            db.execute("INSERT INTO conversations VALUES (?, 0, 0, NULL)", [conversation_id])
            items = _items(conversation or Conversation(""))
            _write(db, conversation_id, {key: _text(value) for key, value in items.items()})
        return conversation_id

    def set_deleted(self, conversation_id: str, deleted: bool) -> None:
        with self._database.write() as db:
            change = "UPDATE conversations SET deleted = ? WHERE id = ?"
            if not db.execute(change, [time.time() if deleted else None, conversation_id]).rowcount:
                raise _gone()

    def remove(self, conversation_ids: list[str]) -> None:
        """For good, with no undo."""
        with self._database.write() as db:
            db.executemany("DELETE FROM conversations WHERE id = ?", zip(conversation_ids))

    def get(self, conversation_id: str) -> Conversation:
        with self._database.read() as db:
            return _load(db, conversation_id)

    def since(self, conversation_id: str, revision: int) -> Snapshot | None:
        """None if nothing has changed."""
        with self._database.read() as db:
            if (latest := _revision(db, conversation_id)) == revision:
                return None
            newer = "SELECT key FROM items WHERE conversation = ? AND revision > ?"
            steps = "SELECT stack, label FROM history WHERE conversation = ? ORDER BY step"
            return Snapshot(
                _load(db, conversation_id),
                latest,
                {key for (key,) in db.execute(newer, [conversation_id, revision])},
                dict(db.execute(steps, [conversation_id]).fetchall()),
            )

    @contextmanager
    def edit(self, conversation_id: str, label: str | None) -> Iterator[Conversation]:
        """Save what is done to the conversation, or on an error none of it.

        `label` names the step for undo; the studio's own doings, such as checks, have none.
        """
        with self._database.write() as db:
            conversation = _load(db, conversation_id)
            before = _items(conversation)
            yield conversation
            after = _items(conversation)
            changes = {
                key: _text(after[key]) if key in after else None
                for key in [*after, *before.keys() - after.keys()]
                if after.get(key) is not before.get(key) and after.get(key) != before.get(key)
            }
            if changes:
                replaced = _write(db, conversation_id, changes)
                if label:
                    forget = "DELETE FROM history WHERE conversation = ? AND stack = 'redo'"
                    db.execute(forget, [conversation_id])
                    _remember(db, conversation_id, "undo", label, replaced)

    def step(self, conversation_id: str, stack: Stack) -> None:
        """Undo or redo."""
        with self._database.write() as db:
            _revision(db, conversation_id)
            found = db.execute(
                """SELECT step, label, value FROM history WHERE conversation = ? AND stack = ?
                ORDER BY step DESC LIMIT 1""",
                [conversation_id, stack],
            ).fetchone()
            if not found:
                raise NotFoundError(f"There is nothing to {stack}.")
            step, label, value = found
            db.execute("DELETE FROM history WHERE step = ?", [step])
            replaced = _write(db, conversation_id, json.loads(value))
            _remember(db, conversation_id, "redo" if stack == "undo" else "undo", label, replaced)


def _gone() -> NotFoundError:
    return NotFoundError("That conversation has been deleted, perhaps in another tab.")


def _revision(db: Connection, conversation_id: str) -> int:
    query = "SELECT revision FROM conversations WHERE id = ? AND deleted IS NULL"
    if not (found := db.execute(query, [conversation_id]).fetchone()):
        raise _gone()
    return int(found[0])


def _load(db: Connection, conversation_id: str) -> Conversation:
    _revision(db, conversation_id)
    query = "SELECT key, value FROM items WHERE conversation = ? ORDER BY rowid"
    items = dict(db.execute(query, [conversation_id]).fetchall())
    return Conversation(
        conversation_id,
        json.loads(items["title"]),
        tuple(map(Speaker.model_validate, json.loads(items["speakers"]))),
        tuple(json.loads(items["order"])),
        {k[5:]: Turn.model_validate_json(v) for k, v in items.items() if k.startswith("turn:")},
        {k[5:]: Take.model_validate_json(v) for k, v in items.items() if k.startswith("take:")},
    )


def _items(conversation: Conversation) -> dict[str, Any]:
    return {
        "title": conversation.title,
        "speakers": conversation.speakers,
        "order": conversation.order,
        **{f"turn:{key}": turn for key, turn in conversation.turns.items()},
        **{f"take:{key}": take for key, take in conversation.takes.items()},
    }


def _text(value: Any) -> str:
    return to_json(value).decode()


def _write(
    db: Connection, conversation_id: str, changes: Mapping[str, str | None]
) -> dict[str, str | None]:
    """Returns what the items held before. None stands for no item."""
    bump = "UPDATE conversations SET revision = revision + 1, updated = ? WHERE id = ?"
    db.execute(bump, [time.time(), conversation_id])
    revision, replaced = _revision(db, conversation_id), {}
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
    db: Connection, conversation_id: str, stack: Stack, label: str, replaced: dict[str, str | None]
) -> None:
    # Undo never removes a take, only the choice of it.
    kept = {k: v for k, v in replaced.items() if v is not None or not k.startswith("take:")}
    db.execute(
        "INSERT INTO history VALUES (NULL, ?, ?, ?, ?, ?)",
        [conversation_id, stack, label, json.dumps(kept), time.time()],
    )
    db.execute(
        """DELETE FROM history WHERE step IN (SELECT step FROM history
        WHERE conversation = ? AND stack = ? ORDER BY step DESC LIMIT -1 OFFSET ?)""",
        [conversation_id, stack, limits.UNDO_STEPS],
    )


def _mentions(conversation: Conversation, words: list[str]) -> bool:
    texts = [conversation.title, *(speaker.name for speaker in conversation.speakers)]
    whole = " ".join([*texts, *map(conversation.text_of, conversation.in_order())]).casefold()
    return all(word in whole for word in words)

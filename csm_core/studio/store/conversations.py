"""Conversations in the database, with undo.

A conversation is a set of items: its title, its speakers, its order, each turn and each take. An
edit writes only the items that it changed, so two tabs' edits merge; and it notes what they held
before, which is all that undo needs.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import compress, filterfalse, islice
from operator import is_not
from sqlite3 import Connection
from typing import Any

from pydantic_core import to_json

from csm_core import limits
from csm_core.studio.conversation.index import Snapshot
from csm_core.studio.conversation.schema import (
    Conversation,
    StoredTake,
    Turn,
    new_id,
)
from csm_core.studio.store.database import Database
from csm_core.studio.store.history import History, Items, Stack, Step
from csm_core.studio.store.listing import Summary, summaries
from csm_core.studio.store.snapshots import gone, keep_snapshot, read_snapshot


@dataclass(frozen=True)
class Changes:
    snapshot: Snapshot
    keys: set[str]  # of the items that are newer than the revision asked about
    undo: Step | None
    redo: Step | None


class Conversations:
    def __init__(self, database: Database) -> None:
        self._database = database

    def search(self, words: str = "", most: int | None = None) -> list[Summary]:
        """Those with all the words in their title, names or text; the latest first."""
        with self._database.read() as db:
            return [*islice(summaries(db, words), most)]

    def deleted(self) -> list[Summary]:
        """Those that can still be restored."""
        with self._database.read() as db:
            return [*summaries(db, deleted=True)]

    def duplicate(self, conversation_id: str) -> str:
        copy = self.get(conversation_id)
        copy.title = f"Copy of {copy.name}"[: limits.NAME_CHARACTERS]
        return self.add(copy)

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

    def since(self, conversation_id: str, revision: int | None, page: str = "") -> Changes:
        """With no revision, no keys are listed."""
        with self._database.read() as db:
            newer = "SELECT key FROM items WHERE conversation = ? AND revision > ?"
            history = History(db, conversation_id, page)
            return Changes(
                self._read(db, conversation_id),
                {key for (key,) in db.execute(newer, [conversation_id, revision])},
                history.next("undo"),
                history.next("redo"),
            )

    @contextmanager
    def edit(
        self,
        conversation_id: str,
        label: str | None,
        page: str = "",
        ordered: float | None = None,
        made: float | None = None,
    ) -> Iterator[Conversation]:
        """Save what is done to the conversation, or on an error none of it.

        `label` names the page's step for undo; the studio's own doings, such as checks, have none.
        `ordered` is when work was asked for that lands by itself. It becomes one step with the
        edit that was `made` then, if that is still the latest.
        After the block, the conversation must not be changed.
        """
        with self._database.write() as db:
            before = self._read(db, conversation_id)
            yield (after := before.conversation.copy())
            if not (changes := _differences(before.conversation, after)):
                return
            replaced = _write(db, conversation_id, changes)
            if label and ordered:
                History(db, conversation_id, page).note_work(label, replaced, ordered)
            elif label:
                History(db, conversation_id, page).note_edit(label, replaced, made)
            query = "SELECT revision, updated FROM conversations WHERE id = ?"
            revision, updated = db.execute(query, [conversation_id]).fetchone()
        # So that the next reader needn't read back what has just been written.
        turns, takes = (
            [key[5:] for key in changes if key[:5] == kind] for kind in ("turn:", "take:")
        )
        index = before.index.updated(before.conversation, after, turns, takes)
        keep_snapshot(self._database.path, Snapshot(after, index, revision), updated)

    def step(
        self, conversation_id: str, stack: Stack, page: str = "", step: int | None = None
    ) -> str:
        """Undo or redo the page's next step, or a certain one. Returns its label."""
        with self._database.write() as db:
            conversation = self._read(db, conversation_id).conversation
            label, items = (history := History(db, conversation_id, page)).pop(stack, step)
            replaced = _write(db, conversation_id, _with_what_landed(items, conversation))
            history.push("redo" if stack == "undo" else "undo", label, replaced)
            return label

    def _read(self, db: Connection, conversation_id: str) -> Snapshot:
        return read_snapshot(db, self._database.path, conversation_id)


def _differences(old: Conversation | None, new: Conversation) -> Items:
    changes: Items = {
        key: _text(getattr(new, key))
        for key in ("title", "speakers", "order", "independent")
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


def _with_what_landed(items: Items, conversation: Conversation) -> Items:
    """A first take and a transcript land by themselves, so undoing an earlier edit leaves them."""
    if items.get("independent", "") is None:  # an older conversation had no such item
        items["independent"] = _text(False)
    for key, value in items.items():
        kind, _, id_ = key.partition(":")
        if value and kind == "take" and (now := conversation.takes.get(id_)):
            items[key] = _text(StoredTake.model_validate_json(value).replace(text=now.text))
        elif value and kind == "turn" and id_ in conversation.turns:
            take, old = (
                conversation.chosen(conversation.turns[id_]),
                Turn.model_validate_json(value),
            )
            if take and take.generation and not old.chosen:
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

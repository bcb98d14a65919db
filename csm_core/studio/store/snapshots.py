"""Reads conversations from their items. The latest are kept, so only what has changed is read."""

import json
import threading
from collections import OrderedDict
from pathlib import Path
from sqlite3 import Connection

from csm_core.errors import NotFoundError
from csm_core.studio.conversation.index import Snapshot
from csm_core.studio.conversation.schema import Conversation, Failure, Speaker, StoredTake, Turn

KEPT_ITEMS = 60_000  # of all conversations together, in about 150 MB at most

_kept: OrderedDict[tuple[Path, str], tuple[Snapshot, float]] = OrderedDict()
_lock = threading.Lock()


def gone() -> NotFoundError:
    return NotFoundError("That conversation has been deleted, perhaps in another tab.")


def read_snapshot(db: Connection, path: Path, conversation_id: str) -> Snapshot:
    """In a transaction that has written nothing yet, since that could still be rolled back."""
    query = "SELECT revision, updated FROM conversations WHERE id = ? AND deleted IS NULL"
    if not (found := db.execute(query, [conversation_id]).fetchone()):
        raise gone()
    (revision, updated), key = found, (path, conversation_id)
    with _lock:
        snapshot, known = _kept.get(key, (None, 0))
    if snapshot and (snapshot.revision, known) == (revision, updated):
        return snapshot
    if not snapshot or snapshot.revision >= revision:  # a database that has been put back
        snapshot = Snapshot(Conversation(conversation_id))
    keep_snapshot(path, snapshot := _caught_up(db, snapshot, revision), updated)
    return snapshot


def keep_snapshot(path: Path, snapshot: Snapshot, updated: float) -> None:
    """Of what has been committed."""
    with _lock:
        _kept[key := (path, snapshot.conversation.id)] = snapshot, updated
        _kept.move_to_end(key)
        while len(_kept) > 1 and sum(_items(one) for one, _ in _kept.values()) > KEPT_ITEMS:
            _kept.popitem(last=False)


def _items(snapshot: Snapshot) -> int:
    return 200 + len(snapshot.conversation.turns) + len(snapshot.conversation.takes)


def _caught_up(db: Connection, old: Snapshot, revision: int) -> Snapshot:
    new, turns, takes = old.conversation.copy(), [], []
    rows = db.execute(
        "SELECT rowid, key, value FROM items WHERE conversation = ? AND revision > ?",
        [new.id, old.revision],
    )
    for _, key, value in sorted(rows):
        match key.split(":"):
            case ["title"]:
                new.title = json.loads(value)
            case ["independent"]:
                new.independent = json.loads(value)
            case ["speakers"]:
                new.speakers = tuple(map(Speaker.model_validate, json.loads(value)))
            case ["order"]:
                new.order = tuple(json.loads(value))
            case ["turn", turn]:
                new.turns[turn] = Turn.model_validate_json(value)
                turns.append(turn)
            case ["take", take]:
                new.takes[take] = StoredTake.model_validate_json(value)
                takes.append(take)
            case ["failure", turn]:
                new.failures[turn] = Failure.model_validate_json(value)
    if len(new.turns) != len(new.order):  # a deleted item leaves no row
        for turn in new.turns.keys() - new.order:
            del new.turns[turn]
            turns.append(turn)
    return Snapshot(new, old.index.updated(old.conversation, new, turns, takes), revision)

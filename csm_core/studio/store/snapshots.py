"""Reads conversations from their items, and keeps the latest ones in memory."""

import threading
from collections import OrderedDict
from dataclasses import replace
from pathlib import Path
from sqlite3 import Connection

from csm_core.errors import NotFoundError
from csm_core.studio.conversation.conversation import Conversation, parse_item
from csm_core.studio.conversation.index import Snapshot

KEPT_ITEMS = 60_000  # of all conversations together, in about 150 MB at most
#: A commit is cached before it is final, so the version before it is kept for readers meanwhile.
KEPT_VERSIONS = 2

_kept: OrderedDict[tuple[Path, str], dict[str, Snapshot]] = OrderedDict()  # the latest used last
_lock = threading.Lock()


def gone() -> NotFoundError:
    return NotFoundError("That conversation has been deleted, perhaps in another tab.")


def read_snapshot(db: Connection, path: Path, conversation_id: str) -> Snapshot:
    """Return the conversation as this transaction sees it. `path` is the database's."""
    query = "SELECT revision, version FROM conversations WHERE id = ? AND deleted IS NULL"
    found = db.execute(query, [conversation_id]).fetchone()
    if not found:
        raise gone()
    revision, version = found
    with _lock:
        snapshot = _kept.get((path, conversation_id), {}).get(version)
    if snapshot:
        return replace(snapshot, revision=revision)  # which also rises when steps of undo expire
    query = "SELECT key, value FROM items WHERE conversation = ? ORDER BY rowid"
    items = (parse_item(key, value) for key, value in db.execute(query, [conversation_id]))
    snapshot = Snapshot.of(Conversation(conversation_id, items).copy(), revision)
    keep_snapshot(path, snapshot, version)
    return snapshot


def keep_snapshot(path: Path, snapshot: Snapshot, version: str) -> None:
    key = path, snapshot.conversation.id
    with _lock:
        versions = _kept.pop(key, {}) | {version: snapshot}
        _kept[key] = dict(list(versions.items())[-KEPT_VERSIONS:])
        while len(_kept) > 1 and sum(map(_size, _kept.values())) > KEPT_ITEMS:
            _kept.popitem(last=False)


def _size(versions: dict[str, Snapshot]) -> int:
    """Count a conversation's items, which its versions mostly share, and add an overhead."""
    conversation = next(iter(versions.values())).conversation
    return 200 + len(conversation.turns) + len(conversation.takes)

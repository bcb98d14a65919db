"""Reads conversations from their stored items, and caches the latest ones in memory."""

import threading
from collections import OrderedDict
from dataclasses import replace
from pathlib import Path
from sqlite3 import Connection

from csm_core.errors import NotFoundError
from csm_core.studio.conversation.conversation import Conversation, parse_item
from csm_core.studio.conversation.index import Snapshot

MAX_CACHED_ITEMS = 60_000  # turns and takes in the whole cache, which is about 150 MB at most
OVERHEAD_ITEMS = 200  # added to each conversation's count of turns and takes
#: Per conversation. A new version is cached before its transaction commits, so readers still need
#: the previous one until then.
MAX_CACHED_VERSIONS = 2

SnapshotsByVersion = dict[str, Snapshot]  # the oldest first

#: The cache, by the database's path and the conversation's id. The newest entry comes last.
_kept: OrderedDict[tuple[Path, str], SnapshotsByVersion] = OrderedDict()
_lock = threading.Lock()


def conversation_gone() -> NotFoundError:
    """Make the error for a conversation that no longer exists."""
    return NotFoundError("That conversation isn't here. It may have been deleted in another tab.")


def read_snapshot(db: Connection, path: Path, conversation_id: str) -> Snapshot:
    """Return the conversation as this transaction sees it. `path` is the database's."""
    query = "SELECT revision, version FROM conversations WHERE id = ? AND deleted IS NULL"
    row = db.execute(query, [conversation_id]).fetchone()
    if not row:
        raise conversation_gone()
    revision, version = row
    with _lock:
        cached = _kept.get((path, conversation_id), {}).get(version)
    if cached:
        # The version identifies the content. The revision is a counter that also rises when undo
        # steps expire, so the cached snapshot's may be out of date.
        return replace(cached, revision=revision)
    snapshot = Snapshot.of(_read_conversation(db, conversation_id), revision)
    cache_snapshot(path, snapshot, version)
    return snapshot


def _read_conversation(db: Connection, conversation_id: str) -> Conversation:
    query = "SELECT key, value FROM items WHERE conversation = ? ORDER BY rowid"
    items = (parse_item(key, value) for key, value in db.execute(query, [conversation_id]))
    # The constructor records every item as a change. A copy starts with no recorded changes.
    return Conversation(conversation_id, items).copy()


def cache_snapshot(path: Path, snapshot: Snapshot, version: str) -> None:
    """Cache a snapshot, and drop the oldest conversations while the cache is too large."""
    key = path, snapshot.conversation.id
    with _lock:
        versions = _kept.pop(key, {})
        versions[version] = snapshot
        latest = list(versions.items())[-MAX_CACHED_VERSIONS:]
        _kept[key] = dict(latest)
        while len(_kept) > 1 and sum(map(_size, _kept.values())) > MAX_CACHED_ITEMS:
            _kept.popitem(last=False)


def _size(versions: SnapshotsByVersion) -> int:
    """Count a conversation's items. One version will do, since they share most of them."""
    conversation = next(iter(versions.values())).conversation
    return OVERHEAD_ITEMS + len(conversation.turns) + len(conversation.takes)

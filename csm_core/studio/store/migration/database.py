"""Brings a workspace's database to today's format, within the caller's transaction."""

import json
from pathlib import Path
from sqlite3 import Connection

from csm_core.studio.conversation.conversation import Change, Conversation
from csm_core.studio.conversation.reversal import reversals_of
from csm_core.studio.store.commit import commit_new
from csm_core.studio.store.history import History, Stack
from csm_core.studio.store.migration.old import OldConversation, OldItems, parse_items
from csm_core.studio.store.migration.records import Converter, convert_voice, length_of_file
from csm_core.studio.store.migration.requests import convert_request
from csm_core.studio.store.stored_jobs import SPEECH_KIND, store_requests
from csm_core.studio.store.tables import create_tables, file_names_in, format_of

FORMAT_2_TABLES = ["files", "queue", "items", "history", "voices", "settings", "conversations"]


def migrate(db: Connection, files_folder: Path) -> None:
    """Set the old tables aside, fill today's from them, and drop them."""
    version = format_of(db)
    if version == 0:
        create_tables(db)
        return
    if version == 1:
        _to_format_2(db)
    for index in ("items_by_revision", "history_by_step"):
        db.execute(f"DROP INDEX IF EXISTS {index}")
    for table in FORMAT_2_TABLES:
        db.execute(f"ALTER TABLE {table} RENAME TO old_{table}")
    create_tables(db)

    db.execute("INSERT INTO settings SELECT * FROM old_settings")
    db.execute("INSERT INTO files SELECT * FROM old_files")
    for voice_id, value, deleted in db.execute("SELECT * FROM old_voices").fetchall():
        voice = convert_voice(json.loads(value))
        db.execute(
            "INSERT INTO voices VALUES (?, ?, ?)", [voice_id, voice.model_dump_json(), deleted]
        )
    for (conversation_id,) in db.execute("SELECT id FROM old_conversations").fetchall():
        _migrate_conversation(db, conversation_id, files_folder)
    queue = db.execute("SELECT conversation, server, value FROM old_queue ORDER BY rowid")
    for conversation_id, server, value in queue.fetchall():
        request = convert_request(json.loads(value))
        store_requests(db, SPEECH_KIND, conversation_id, {request.turn: request}, server)

    for table in FORMAT_2_TABLES:
        db.execute(f"DROP TABLE old_{table}")


def _to_format_2(db: Connection) -> None:
    db.execute("ALTER TABLE history ADD COLUMN page TEXT NOT NULL DEFAULT ''")
    db.execute("CREATE TABLE queue (conversation, turn, server, value)")
    db.execute("CREATE TABLE files (name, added)")
    values = db.execute(
        """SELECT value FROM items
        UNION ALL SELECT value FROM history UNION ALL SELECT value FROM voices"""
    )
    names = {name for (value,) in values for name in file_names_in(value)}
    db.executemany("INSERT INTO files VALUES (?, 0)", zip(names))


def _migrate_conversation(db: Connection, conversation_id: str, files_folder: Path) -> None:
    query = "SELECT key, value FROM old_items WHERE conversation = ? ORDER BY rowid"
    items = parse_items(dict(db.execute(query, [conversation_id]).fetchall()))
    old = OldConversation.of(items)
    was_whole = old.is_whole
    if not was_whole:
        old.repair()
    converter = Converter(old, lambda name: length_of_file(files_folder / name))
    conversation = converter.convert(old)
    conversation.id = conversation_id

    query = "SELECT revision, updated, deleted FROM old_conversations WHERE id = ?"
    revision, updated, deleted = db.execute(query, [conversation_id]).fetchone()
    commit_new(db, conversation, revision + 1)
    db.execute(
        "UPDATE conversations SET updated = ?, deleted = ? WHERE id = ?",
        [updated, deleted, conversation_id],
    )
    if was_whole:  # Otherwise drop its history, since its steps of undo are what corrupted it.
        _migrate_stack(db, "undo", conversation, items, converter)
        _migrate_stack(db, "redo", conversation, items, converter)


def _migrate_stack(
    db: Connection, stack: Stack, conversation: Conversation, items: OldItems, converter: Converter
) -> None:
    """Replay the old steps one by one, and note how each changes the converted conversation.

    A step that would corrupt the conversation is dropped, with all that lie beyond it.
    """
    rows = db.execute(
        """SELECT label, page, made, value FROM old_history
        WHERE conversation = ? AND stack = ? ORDER BY step DESC""",
        [conversation.id, stack],
    )
    state = OldConversation.of(items)
    steps = []
    for label, page, made, value in rows.fetchall():
        items = items | _with_what_landed(parse_items(json.loads(value)), state)
        last, state = state, OldConversation.of(items)
        if not state.is_whole:
            break
        conversation = conversation.copy()
        converter.update(conversation, last, state)
        # These changes are what replaying the step does. `reversals_of` wants the changes that the
        # step takes back, so swap old and new.
        changes = [Change(one.key, old=one.new, new=one.old) for one in conversation.changes()]
        steps.append((label, page, made, reversals_of(changes)))
    latest = 0.0
    for label, page, made, reversals in reversed(steps):
        latest = max(latest, made)
        History(db, conversation.id, page).push(stack, label, reversals, made=latest)


def _with_what_landed(restored: OldItems, state: OldConversation) -> OldItems:
    """Return an old step's items, with what background work has stored since the step was made.

    An old step held whole items, so restoring them as they are would lose a turn's first take or a
    recording's transcript.
    """
    merged = dict(restored)
    for key, item in restored.items():
        kind, _, item_id = key.partition(":")
        if item and kind == "take" and not item["text"] and item_id in state.takes:
            merged[key] = item | {"text": state.takes[item_id]["text"]}
        elif item and kind == "turn" and not item.get("chosen") and item_id in state.turns:
            landed = state.takes.get(state.turns[item_id].get("chosen") or "")
            if landed and landed.get("generation"):
                merged[key] = item | {"chosen": landed["id"]}
    return merged

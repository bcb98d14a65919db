"""The tables of a workspace's database, as docs/storage.md describes them."""

import re
from sqlite3 import Connection

from csm_core.studio.conversation.values import FILE_NAME

FORMAT = 3  # of the database, and of project files

TABLES = [
    """CREATE TABLE conversations (
        id TEXT PRIMARY KEY,
        revision INTEGER NOT NULL DEFAULT 0,
        order_revision INTEGER NOT NULL DEFAULT 0,
        cast_revision INTEGER NOT NULL DEFAULT 0,
        version TEXT NOT NULL DEFAULT '',
        name TEXT NOT NULL DEFAULT '',
        turns INTEGER NOT NULL DEFAULT 0,
        updated REAL NOT NULL DEFAULT 0,
        deleted REAL)""",
    """CREATE TABLE items (
        conversation TEXT NOT NULL REFERENCES conversations ON DELETE CASCADE,
        key TEXT NOT NULL,
        value TEXT NOT NULL,
        revision INTEGER NOT NULL,
        PRIMARY KEY (conversation, key))""",
    "CREATE INDEX items_by_revision ON items (conversation, revision)",
    """CREATE TABLE history (
        step INTEGER PRIMARY KEY AUTOINCREMENT,
        conversation TEXT NOT NULL REFERENCES conversations ON DELETE CASCADE,
        stack TEXT NOT NULL,
        label TEXT NOT NULL,
        page TEXT NOT NULL,
        cause TEXT NOT NULL,
        made REAL NOT NULL)""",
    "CREATE INDEX history_by_step ON history (conversation, stack, step)",
    """CREATE TABLE reversals (
        step INTEGER NOT NULL REFERENCES history ON DELETE CASCADE,
        subject TEXT NOT NULL,
        key TEXT NOT NULL,
        action TEXT NOT NULL,
        value TEXT NOT NULL)""",
    "CREATE INDEX reversals_by_step ON reversals (step, subject)",
    """CREATE TABLE jobs (
        kind TEXT NOT NULL,
        subject TEXT NOT NULL,
        conversation TEXT REFERENCES conversations ON DELETE CASCADE,
        server TEXT NOT NULL,
        value TEXT NOT NULL,
        PRIMARY KEY (kind, subject))""",
    "CREATE TABLE voices (id TEXT PRIMARY KEY, value TEXT NOT NULL, deleted REAL)",
    "CREATE TABLE settings (id INTEGER PRIMARY KEY, value TEXT NOT NULL)",
    "CREATE TABLE files (name TEXT PRIMARY KEY, added REAL NOT NULL)",
]


def create_tables(db: Connection) -> None:
    """Create the tables of the current format, and mark the database as being of that format."""
    for statement in TABLES:
        db.execute(statement)
    db.execute(f"PRAGMA user_version = {FORMAT}")


def format_of(db: Connection) -> int:
    """Return the database's format, which is 0 if it is empty."""
    return int(db.execute("PRAGMA user_version").fetchone()[0])


def file_names_in(value: str) -> list[str]:
    """List the stored files that a record's JSON names."""
    return re.findall(FILE_NAME, value)


def named_files(db: Connection) -> set[str]:
    """Return the files that a conversation, a step of undo, a voice or a job needs."""
    rows = db.execute(
        """SELECT value FROM items UNION ALL SELECT value FROM reversals
        UNION ALL SELECT value FROM voices UNION ALL SELECT value FROM jobs"""
    )
    return {name for (value,) in rows for name in file_names_in(value)}

"""A workspace's SQLite file. Each transaction has a connection of its own."""

import re
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from csm_core.errors import StorageError, is_disk_full
from csm_core.studio.conversation.schema import FILE_NAME, FORMAT

FORMAT_1 = [
    """CREATE TABLE conversations (
        id TEXT PRIMARY KEY, revision INTEGER NOT NULL, updated REAL NOT NULL, deleted REAL)""",
    """CREATE TABLE items (
        conversation TEXT NOT NULL REFERENCES conversations ON DELETE CASCADE,
        key TEXT NOT NULL, value TEXT NOT NULL, revision INTEGER NOT NULL,
        PRIMARY KEY (conversation, key))""",
    """CREATE TABLE history (
        step INTEGER PRIMARY KEY,
        conversation TEXT NOT NULL REFERENCES conversations ON DELETE CASCADE,
        stack TEXT NOT NULL, label TEXT NOT NULL, value TEXT NOT NULL, made REAL NOT NULL)""",
    "CREATE TABLE voices (id TEXT PRIMARY KEY, value TEXT NOT NULL, deleted REAL)",
    "CREATE TABLE settings (id INTEGER PRIMARY KEY, value TEXT NOT NULL)",
]
WORKSPACE_FULL = (
    "Your workspace is full. Export and delete some conversations: their room is free once they "
    "can no longer be undone."
)


class Database:
    def __init__(self, folder: Path, quota: int | None, on_change: Callable[[], None]) -> None:
        self.folder = folder
        self._on_change = on_change
        self._quota = quota
        self.path = folder / "studio.sqlite3"

    def create_folder(self) -> None:
        with storage_errors(self.folder):
            self.folder.mkdir(0o700, parents=True, exist_ok=True)

    @contextmanager
    def read(self) -> Iterator[sqlite3.Connection]:
        """A workspace that has never been written to is empty, and reading doesn't create it."""
        with self._transaction(self.path if self.path.exists() else ":memory:", "") as connection:
            yield connection

    @contextmanager
    def write(self) -> Iterator[sqlite3.Connection]:
        """Writers take turns, also across processes, so each sees what the last one left."""
        self.create_folder()
        with self._transaction(self.path, "IMMEDIATE") as connection:
            most = self._quota and max(_size(connection), self._quota)
            yield connection
            if most and _size(connection) > most:
                raise StorageError(WORKSPACE_FULL)
            has_changed = connection.total_changes
        if has_changed:
            self._on_change()

    @contextmanager
    def _transaction(self, path: Path | str, mode: str) -> Iterator[sqlite3.Connection]:
        with (
            storage_errors(self.folder),
            closing(sqlite3.connect(path, timeout=30, isolation_level=None)) as connection,
        ):
            connection.execute("PRAGMA foreign_keys = ON")
            connection.execute("PRAGMA secure_delete = ON")
            # An older format can be read as it is, also from a folder that is read-only.
            if not (FORMAT if mode else 1) <= format_of(connection) <= FORMAT:
                self._migrate(connection)
            connection.execute(f"BEGIN {mode}")
            yield connection
            connection.execute("COMMIT")

    def _migrate(self, connection: sqlite3.Connection) -> None:
        """In one transaction, so that a kill leaves the old format or the new."""
        connection.execute("BEGIN IMMEDIATE")
        if (version := format_of(connection)) > FORMAT:
            raise StorageError(
                f"{self.folder} was written by a newer CSM Studio (format {version}; this one "
                f"reads {FORMAT}). Upgrade, or choose another folder with --data-dir."
            )
        for step in (_to_format_1, _to_format_2)[version:]:
            step(connection)
        connection.execute(f"PRAGMA user_version = {FORMAT}")
        connection.execute("COMMIT")


def _to_format_1(connection: sqlite3.Connection) -> None:
    for statement in FORMAT_1:
        connection.execute(statement)


def _to_format_2(connection: sqlite3.Connection) -> None:
    connection.execute("CREATE TABLE files (name TEXT PRIMARY KEY, added REAL NOT NULL)")
    connection.execute(
        """CREATE TABLE queue (
        conversation TEXT NOT NULL REFERENCES conversations ON DELETE CASCADE,
        turn TEXT NOT NULL, server TEXT NOT NULL, value TEXT NOT NULL,
        PRIMARY KEY (conversation, turn))"""
    )
    connection.execute("CREATE INDEX items_by_revision ON items (conversation, revision)")
    connection.execute("ALTER TABLE history ADD COLUMN page TEXT NOT NULL DEFAULT ''")
    connection.execute(
        "CREATE INDEX history_by_step ON history (conversation, stack, step, label, page)"
    )
    connection.executemany("INSERT INTO files VALUES (?, 0)", zip(named_files(connection)))


def named_files(connection: sqlite3.Connection) -> set[str]:
    """Those that a conversation, a voice or a step of undo needs."""
    values = connection.execute(
        """SELECT json_remove(value, '$.generation.voice') FROM items
        UNION ALL SELECT value FROM history UNION ALL SELECT value FROM voices"""
    )
    return {name for (value,) in values for name in re.findall(FILE_NAME, value or "")}


def _size(connection: sqlite3.Connection) -> int:
    return connection.execute(
        """SELECT (page_count - freelist_count) * page_size
        FROM pragma_page_count, pragma_freelist_count, pragma_page_size"""
    ).fetchone()[0]


def format_of(connection: sqlite3.Connection) -> int:
    return int(connection.execute("PRAGMA user_version").fetchone()[0])


@contextmanager
def storage_errors(folder: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, sqlite3.Error) as error:
        kind = getattr(error, "sqlite_errorname", "")
        if is_disk_full(error) or kind == "SQLITE_FULL":
            message = f"The disk that holds {folder} is full. Free some space, and try again."
        elif kind in ("SQLITE_CORRUPT", "SQLITE_NOTADB"):
            message = f"The database in {folder} is damaged. Restore it from a backup."
        elif kind == "SQLITE_BUSY":
            message = f"Another program has locked the database in {folder}. Close it."
        else:
            cause = getattr(error, "strerror", None) or error
            message = f"{folder} can't be used ({cause}). Check its permissions, or --data-dir."
        raise StorageError(message) from error

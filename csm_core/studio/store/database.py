"""A workspace's SQLite file. Each transaction has a connection of its own."""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from csm_core.errors import StorageError, is_disk_full
from csm_core.studio.store.migration import migrate
from csm_core.studio.store.tables import FORMAT, format_of

MEMORY = ":memory:"
FILES_FOLDER = "files"
LOCK_TIMEOUT_SECONDS = 30  # how long a transaction waits for another's lock
WORKSPACE_FULL = (
    "Your workspace is full. Export and delete some conversations: the space is freed once the "
    "deletion can no longer be undone."
)


class Database:
    """Opens transactions, and creates the database or upgrades its format when that is needed."""

    def __init__(
        self,
        folder: Path,
        quota: int | None,
        on_change: Callable[[], None],
        fill: Callable[[sqlite3.Connection], None] | None = None,
    ) -> None:
        """`quota` is in bytes, and `on_change` is called after each write that changes a row.

        `fill` writes what a new database holds. Until the file exists, each read builds a
        temporary database in memory with `fill`, so it must write the same each time.
        """
        self.folder = folder
        self.path = folder / "studio.sqlite3"
        self._quota = quota
        self._on_change = on_change
        self._fill = fill

    def create_folder(self) -> None:
        with storage_errors(self.folder):
            self.folder.mkdir(0o700, parents=True, exist_ok=True)

    @contextmanager
    def read(self) -> Iterator[sqlite3.Connection]:
        """Open a transaction for reading. Until the first write, the database is in memory."""
        with self._connect(self.path if self.path.exists() else MEMORY) as connection:
            if self._try_to_upgrade(connection):
                with _transaction(connection):
                    yield connection
                return
            # An older format in a read-only folder is upgraded in memory, and so can be read.
            with self._connect(MEMORY) as copy:
                connection.backup(copy)
                self._upgrade(copy)
                yield copy

    @contextmanager
    def write(self) -> Iterator[sqlite3.Connection]:
        """Open a transaction for writing, which is committed at the end of the block.

        Writers take turns, also across processes, so each sees what the last one left.
        """
        self.create_folder()
        with self._connect(self.path) as connection:
            self._upgrade(connection)
            with _transaction(connection, "IMMEDIATE"):
                # A database that is already past its quota may change, as long as it doesn't grow.
                max_bytes = max(_used_bytes(connection), self._quota) if self._quota else None
                yield connection
                if max_bytes and _used_bytes(connection) > max_bytes:
                    raise StorageError(WORKSPACE_FULL)
            has_changed = connection.total_changes > 0
        if has_changed:
            self._on_change()

    @contextmanager
    def _connect(self, path: Path | str) -> Iterator[sqlite3.Connection]:
        with (
            storage_errors(self.folder),
            closing(
                sqlite3.connect(path, timeout=LOCK_TIMEOUT_SECONDS, isolation_level=None)
            ) as connection,
        ):
            connection.execute("PRAGMA foreign_keys = ON")
            connection.execute("PRAGMA secure_delete = ON")
            yield connection

    def rewrite(self) -> None:
        """Write the file anew, since its pages can hold old copies of deleted rows."""
        with self._connect(self.path) as connection:
            connection.execute("VACUUM")

    def _try_to_upgrade(self, connection: sqlite3.Connection) -> bool:
        """Upgrade the database, or return False if it may not be written to."""
        try:
            self._upgrade(connection)
        except sqlite3.OperationalError as error:
            if not error.sqlite_errorname.startswith(("SQLITE_READONLY", "SQLITE_CANTOPEN")):
                raise
            connection.rollback()
            return False
        return True

    def _upgrade(self, connection: sqlite3.Connection) -> None:
        """Bring the database to this format in one transaction, so a crash can't half-do it."""
        if format_of(connection) == FORMAT:
            return
        with _transaction(connection, "IMMEDIATE"):
            version = format_of(connection)  # another process may have been quicker
            if version > FORMAT:
                raise StorageError(
                    f"{self.folder} was written by a newer CSM Studio (format {version}; this one "
                    f"reads {FORMAT}). Upgrade, or choose another folder with --data-dir."
                )
            if version < FORMAT:
                migrate(connection, self.folder / FILES_FOLDER)
            is_new = version == 0
            if is_new and self._fill:
                self._fill(connection)


@contextmanager
def _transaction(connection: sqlite3.Connection, mode: str = "") -> Iterator[None]:
    """Commit at the end of the block. After an error, closing the connection rolls back."""
    connection.execute(f"BEGIN {mode}")
    yield
    connection.execute("COMMIT")


def _used_bytes(connection: sqlite3.Connection) -> int:
    """Return the size of the database's pages, without those that are free."""
    return connection.execute(
        """SELECT (page_count - freelist_count) * page_size
        FROM pragma_page_count, pragma_freelist_count, pragma_page_size"""
    ).fetchone()[0]


@contextmanager
def storage_errors(folder: Path) -> Iterator[None]:
    """Turn the system's and SQLite's errors in this folder into a StorageError with a remedy."""
    try:
        yield
    except (OSError, sqlite3.Error) as error:
        error_name = getattr(error, "sqlite_errorname", "")
        if is_disk_full(error) or error_name == "SQLITE_FULL":
            message = f"The disk that holds {folder} is full. Free some space, and try again."
        elif error_name in ("SQLITE_CORRUPT", "SQLITE_NOTADB"):
            message = f"The database in {folder} is damaged. Restore it from a backup."
        elif error_name == "SQLITE_BUSY":
            message = f"Another program has locked the database in {folder}. Close it."
        else:
            cause = getattr(error, "strerror", None) or error
            message = f"{folder} can't be used ({cause}). Check its permissions, or --data-dir."
        raise StorageError(message) from error

"""All that one person keeps: conversations, voices, settings, and the files that they name."""

import time
import zlib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from sqlite3 import Connection

from platformdirs import user_data_path

from csm_core import limits
from csm_core.errors import NotFoundError
from csm_core.jobs import Owner
from csm_core.studio.conversation.voice import Voice
from csm_core.studio.store.conversations import Conversations, add_first_conversation
from csm_core.studio.store.database import Database
from csm_core.studio.store.files import Files
from csm_core.studio.store.history import expire_steps
from csm_core.studio.store.settings import ChosenModel, Settings
from csm_core.studio.store.stored_jobs import StoredJobs

#: Each table's column of timestamps. A row expires UNDO_SECONDS after its timestamp.
DATE_COLUMNS = {
    "conversations": "deleted",
    "voices": "deleted",
    "history": "made",
    "files": "added",
}
DATABASE_QUOTA_DIVISOR = 10  # The database, which holds the text, may take a tenth of a quota.
UNKNOWN_FILES_NAMED = 3  # in the notice about them


def data_folder(given: Path | None) -> Path:
    """Return the folder that holds all workspaces: the given one, or the system's usual one."""
    return (given or user_data_path("csm-studio", appauthor=False)).expanduser()


def owners_folder(given: Path | None) -> Path:
    """Return the folder of the owner's workspace, within the given or the usual data folder."""
    return data_folder(given) / "owner"


class Workspace:
    """One person's folder, with its database and its files. Nothing is created until a write.

    The table `settings` has two rows: the settings have the id 0, and the chosen model the id 1.
    """

    def __init__(
        self,
        folder: Path,
        quota: int | None = None,
        on_change: Callable[[str], None] = lambda _: None,
    ) -> None:
        """`on_change` is called with the workspace's key after each write."""
        self.folder = folder
        self.key = str(folder)  # which also keeps its entries apart in the engine's caches
        self.quota = quota  # in bytes; only visitors have one
        self.job_owner = Owner(self.key, is_visitor=quota is not None)
        self._database = Database(
            folder,
            quota=quota // DATABASE_QUOTA_DIVISOR if quota else None,
            on_change=partial(on_change, self.key),
            # A visitor's page can open this conversation before anything is on the disk.
            fill=partial(add_first_conversation, seed=folder.name) if quota else None,
        )
        self.conversations = Conversations(self._database)
        self.files = Files(self._database, quota)
        self.stored_jobs = StoredJobs(self._database)

    def open(self) -> None:
        """Create the workspace if need be, and raise if it can't be written to."""
        with self._database.write() as db:
            db.execute("INSERT OR IGNORE INTO settings VALUES (0, '{}')")
            db.execute("UPDATE settings SET value = value")  # a write, even if the row was there

    def settings(self) -> Settings:
        with self._database.read() as db:
            return _read_settings(db)

    def change_settings(self, **changes: object) -> Settings:
        """Give these fields of the settings new values, and return all the settings."""
        with self._database.write() as db:
            settings = _read_settings(db).replace(**changes)
            db.execute("REPLACE INTO settings VALUES (0, ?)", [settings.model_dump_json()])
            return settings

    def chosen_model(self) -> ChosenModel | None:
        """Return the model that was last switched to on the page, if any was."""
        with self._database.read() as db:
            row = db.execute("SELECT value FROM settings WHERE id = 1").fetchone()
            return ChosenModel.model_validate_json(row[0]) if row else None

    def choose_model(self, chosen: ChosenModel) -> None:
        """Remember a model for the studio's next start."""
        with self._database.write() as db:
            db.execute("REPLACE INTO settings VALUES (1, ?)", [chosen.model_dump_json()])

    def stamp(self) -> str:
        """Return a checksum that changes whenever a conversation, a voice or a setting does."""
        with self._database.read() as db:
            summary = db.execute(
                """SELECT count(*), total(revision), total(deleted),
                (SELECT group_concat(value || ifnull(deleted, '')) FROM voices),
                (SELECT group_concat(value) FROM settings) FROM conversations"""
            ).fetchone()
            return str(zlib.crc32(repr(summary).encode()))

    def voices(self, deleted: bool = False) -> dict[str, Voice]:
        """Return the person's voices, or their deleted ones, by id and in the order of name."""
        with self._database.read() as db:
            query = "SELECT id, value FROM voices WHERE (deleted IS NOT NULL) = ?"
            rows = db.execute(query, [deleted])
            voices = [(voice_id, Voice.model_validate_json(value)) for voice_id, value in rows]
            return dict(sorted(voices, key=lambda pair: pair[1].name.casefold()))

    def save_voice(self, voice_id: str, voice: Voice) -> None:
        """Add a voice, or replace the one with this id."""
        with self._database.write() as db:
            db.execute(
                "REPLACE INTO voices VALUES (?, ?, NULL)", [voice_id, voice.model_dump_json()]
            )

    def set_voice_deleted(self, voice_id: str, deleted: bool) -> None:
        """Delete a voice, or restore one that no sweep has removed yet."""
        with self._database.write() as db:
            deleted_at = time.time() if deleted else None
            update = db.execute(
                "UPDATE voices SET deleted = ? WHERE id = ?", [deleted_at, voice_id]
            )
            if not update.rowcount:
                raise NotFoundError("That voice has been deleted for good.")

    def sweep(self, now: float) -> None:
        """Forget what can no longer be undone, and remove the files that nothing names."""
        cutoff = now - limits.UNDO_SECONDS
        with self._database.write() as db:
            # A wrong clock can leave timestamps in the future. Reset them, so that they expire.
            for table, column in DATE_COLUMNS.items():
                redate = f"UPDATE {table} SET {column} = ?1 WHERE {column} > ?1"
                db.execute(redate, [max(now, time.time())])
            db.execute("DELETE FROM conversations WHERE deleted < ?", [cutoff])
            db.execute("DELETE FROM voices WHERE deleted < ?", [cutoff])
            expire_steps(db, cutoff)
            has_changed = db.total_changes > 0
        self.files.sweep(cutoff)  # only once the deletions are committed
        if has_changed:
            self._database.rewrite()

    def notice(self) -> str:
        """Return a warning if the database seems lost or replaced, or else an empty string."""
        if not self.files.folder.exists():
            return ""
        unknown = sorted(self.files.unknown())
        if not unknown:
            return ""
        names = ", ".join(unknown[:UNKNOWN_FILES_NAMED])
        if len(unknown) > UNKNOWN_FILES_NAMED:
            names += ", ..."
        return (
            f"{self.files.folder} holds files that its database doesn't know ({len(unknown):,}): "
            f"{names}. They are left as they are. "
            "If conversations are missing, stop the studio and put studio.sqlite3 back, from where "
            "it was moved or from a backup. If none is, these files can be moved elsewhere."
        )


def _read_settings(db: Connection) -> Settings:
    row = db.execute("SELECT value FROM settings WHERE id = 0").fetchone()
    return Settings.model_validate_json(row[0] if row else "{}")

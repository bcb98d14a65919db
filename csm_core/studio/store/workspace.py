"""All that one person keeps: conversations, voices, settings, and the files that they name."""

import time
import zlib
from collections.abc import Callable
from functools import partial
from pathlib import Path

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

#: The columns from which the hour of undo is counted, by their tables.
DATES = {"conversations": "deleted", "voices": "deleted", "history": "made", "files": "added"}


def data_folder(given: Path | None) -> Path:
    return (given or user_data_path("csm-studio", appauthor=False)).expanduser()


def owners_folder(given: Path | None) -> Path:
    return data_folder(given) / "owner"


class Workspace:
    def __init__(
        self,
        folder: Path,
        quota: int | None = None,
        on_change: Callable[[str], None] = lambda _: None,
    ) -> None:
        """`on_change` is called with its key after each write."""
        self.folder = folder
        self.key = str(folder)  # under which the engine caches its rows and codes
        self.quota = quota  # in bytes; only visitors have one
        self.owner = Owner(self.key, is_visitor=quota is not None)  # of its jobs
        self._database = Database(
            folder,
            quota=quota and quota // 10,
            on_change=partial(on_change, self.key),
            # A visitor's page can open this conversation before anything is on the disk.
            fill=partial(add_first_conversation, seed=folder.name) if quota else None,
        )
        self.conversations = Conversations(self._database)
        self.files = Files(self._database, quota)
        self.stored_jobs = StoredJobs(self._database)

    def open(self) -> None:
        """Create it if need be, and raise if it can't be written to."""
        with self._database.write() as db:
            db.execute("INSERT OR IGNORE INTO settings VALUES (0, '{}')")
            db.execute("UPDATE settings SET value = value")

    def settings(self) -> Settings:
        with self._database.read() as db:
            (value,) = db.execute("SELECT value FROM settings WHERE id = 0").fetchone() or ["{}"]
            return Settings.model_validate_json(value)

    def change_settings(self, **changes: object) -> Settings:
        with self._database.write() as db:
            (value,) = db.execute("SELECT value FROM settings WHERE id = 0").fetchone() or ["{}"]
            settings = Settings.model_validate_json(value).replace(**changes)
            db.execute("REPLACE INTO settings VALUES (0, ?)", [settings.model_dump_json()])
            return settings

    def chosen_model(self) -> ChosenModel | None:
        with self._database.read() as db:
            found = db.execute("SELECT value FROM settings WHERE id = 1").fetchone()
            return found and ChosenModel.model_validate_json(found[0])

    def choose_model(self, chosen: ChosenModel) -> None:
        with self._database.write() as db:
            db.execute("REPLACE INTO settings VALUES (1, ?)", [chosen.model_dump_json()])

    def stamp(self) -> str:
        """Changes whenever a conversation, a voice or a setting does."""
        with self._database.read() as db:
            found = db.execute(
                """SELECT count(*), total(revision), total(deleted),
                (SELECT group_concat(value || ifnull(deleted, '')) FROM voices),
                (SELECT group_concat(value) FROM settings) FROM conversations"""
            )
            return str(zlib.crc32(repr(found.fetchone()).encode()))

    def voices(self, deleted: bool = False) -> dict[str, Voice]:
        with self._database.read() as db:
            query = "SELECT id, value FROM voices WHERE (deleted IS NOT NULL) = ?"
            rows = db.execute(query, [deleted])
            voices = [(voice_id, Voice.model_validate_json(value)) for voice_id, value in rows]
            return dict(sorted(voices, key=lambda pair: pair[1].name.casefold()))

    def save_voice(self, voice_id: str, voice: Voice) -> None:
        with self._database.write() as db:
            db.execute(
                "REPLACE INTO voices VALUES (?, ?, NULL)", [voice_id, voice.model_dump_json()]
            )

    def set_voice_deleted(self, voice_id: str, deleted: bool) -> None:
        with self._database.write() as db:
            change = "UPDATE voices SET deleted = ? WHERE id = ?"
            if not db.execute(change, [time.time() if deleted else None, voice_id]).rowcount:
                raise NotFoundError("That voice has been deleted for good.")

    def sweep(self, now: float) -> None:
        """Forget what can no longer be undone, and remove the files that nothing names."""
        passed = now - limits.UNDO_SECONDS
        with self._database.write() as db:
            # What a wrong clock dated in the future would stay on the disk until then.
            for table, column in DATES.items():
                redate = f"UPDATE {table} SET {column} = ?1 WHERE {column} > ?1"
                db.execute(redate, [max(now, time.time())])
            db.execute("DELETE FROM conversations WHERE deleted < ?", [passed])
            db.execute("DELETE FROM voices WHERE deleted < ?", [passed])
            expire_steps(db, passed)
            has_changed = db.total_changes > 0
        self.files.sweep(passed)  # only once that is committed
        if has_changed:
            self._database.rewrite()

    def notice(self) -> str:
        """What a person should know if the database has been lost or replaced; else nothing."""
        if not (self.files.folder.exists() and (unknown := sorted(self.files.unknown()))):
            return ""
        return (
            f"{self.files.folder} holds files that its database doesn't know ({len(unknown):,}): "
            f"{', '.join(unknown[:3])}{', ...' * (len(unknown) > 3)}. They are left as they are. "
            "If conversations are missing, stop the studio and put studio.sqlite3 back, from where "
            "it was moved or from a backup. If none is, these files can be moved elsewhere."
        )

"""Audio and codes, in files named by their content. A file is on disk before a row names it."""

import errno
import filecmp
import hashlib
import io
import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import numpy as np
import soundfile

from csm_core.audio.samples import LazyAudio, Samples, blocks
from csm_core.errors import NotFoundError, StorageError
from csm_core.jobs import report_progress
from csm_core.rates import SAMPLE_RATE, Audio, Codes
from csm_core.scratch import remove_abandoned, scratch_folder
from csm_core.studio.conversation.values import FILE_NAME
from csm_core.studio.store.database import FILES_FOLDER, WORKSPACE_FULL, Database, storage_errors
from csm_core.studio.store.tables import named_files


class Files:
    def __init__(self, database: Database, quota: int | None) -> None:
        self._database = database
        self._quota = quota
        self.folder = database.folder / FILES_FOLDER

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """Make a temporary folder on the workspace's disk, since the system's may be in memory.

        Until the workspace has a folder it is made beside that, so that it creates no workspace.
        """
        parent = self._database.folder
        with storage_errors(parent):
            if self._quota and not parent.exists():
                parent = parent.parent
            parent.mkdir(0o700, parents=True, exist_ok=True)
            with scratch_folder(parent) as folder:
                yield folder

    def put(self, source: IO[bytes], suffix: str) -> str:
        with self.scratch() as scratch:
            room = self._room()
            with (path := scratch / "new").open("wb") as file:
                while block := source.read(1 << 20):
                    report_progress()
                    if (room := room - file.write(block)) < 0:
                        raise StorageError(WORKSPACE_FULL)
            return self._keep(path, suffix)

    def put_audio(self, audio: Samples, rate: int = SAMPLE_RATE, bits: int = 16) -> str:
        with self.scratch() as scratch:
            room, path = self._room(), scratch / "new"
            try:
                with soundfile.SoundFile(path, "w", rate, 1, f"PCM_{bits}", format="FLAC") as file:
                    for block in blocks(audio):
                        file.write(block.clip(-1, 1))
                # libsndfile doesn't say why a write failed, nor always that it did.
                soundfile.read(path, start=len(audio) - 1)[0].item()
            except (AssertionError, ValueError, soundfile.SoundFileError) as error:
                raise OSError(errno.ENOSPC, "The audio could not be written") from error
            if path.stat().st_size > room:
                raise StorageError(WORKSPACE_FULL)
            return self._keep(path, "flac")

    def put_codes(self, codes: Codes) -> str:
        return self.put(io.BytesIO(codes.astype("<u2").tobytes()), "codes")

    def path(self, name: str) -> Path:
        if not re.fullmatch(FILE_NAME, name) or not (self.folder / name).is_file():
            raise _lost()
        return self.folder / name

    def is_whole(self, name: str) -> bool:
        try:
            return name.startswith(_digest(self.path(name)))
        except (NotFoundError, OSError):
            return False

    def audio(self, name: str) -> LazyAudio:
        path = self.path(name)

        def read(start: int, stop: int) -> Audio:
            with _reading():
                audio = soundfile.read(path, start=start, stop=stop, dtype="float32")[0]
            if len(audio) != stop - start:
                raise _lost()
            return audio

        with _reading():
            return LazyAudio(soundfile.info(path).frames, read)

    def codes(self, name: str | None, codebooks: int) -> Codes | None:
        """None if they are lost or damaged."""
        if not (name and self.is_whole(name)):
            return None
        codes = np.fromfile(self.path(name), "<u2").astype(np.int64)
        return None if len(codes) % codebooks else codes.reshape(-1, codebooks)

    def sweep(self, before: float) -> None:
        """Remove the files that were added before then, and that nothing names any more."""
        remove_abandoned(self._database.folder)
        with self._database.write() as db:
            old = db.execute("SELECT name FROM files WHERE added < ?", [before])
            for name in {name for (name,) in old} - named_files(db):
                (self.folder / name).unlink(missing_ok=True)
                db.execute("DELETE FROM files WHERE name = ?", [name])

    def unknown(self) -> set[str]:
        """The files that this database never knew. Another may need them, so they stay."""
        found = {path.name for path in self.folder.glob("*") if re.fullmatch(FILE_NAME, path.name)}
        with self._database.write() as db:
            known = {name for (name,) in db.execute("SELECT name FROM files")}
            return (found := found - known) and found - named_files(db)

    def _keep(self, new: Path, suffix: str) -> str:
        with new.open("r+b") as file:
            os.fsync(file.fileno())
        path = self.folder / f"{_digest(new)}.{suffix}"
        # Noted first: from then on no sweep takes it for an hour, and after that one can.
        with self._database.write() as db:
            db.execute("UPDATE files SET added = ? WHERE name = ?", [time.time(), path.name])
            if not path.exists():
                db.execute("REPLACE INTO files VALUES (?, ?)", [path.name, time.time()])
        self.folder.mkdir(exist_ok=True)
        # Windows won't replace a file that is being played.
        if not (path.exists() and filecmp.cmp(new, path, shallow=False)):
            new.chmod(0o600)
            new.replace(path)
            _sync_folder(self.folder)
        return path.name

    def _room(self) -> float:
        if self._quota is None:
            return float("inf")
        used = [*self.folder.glob("*.*"), *self._database.folder.glob("*.sqlite3")]
        return self._quota - sum(path.stat().st_size for path in used)


def _lost() -> NotFoundError:
    return NotFoundError(
        "An audio file is missing from the data folder, or damaged. Restore it from a backup, "
        "or speak or record the turn again."
    )


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except soundfile.SoundFileError as error:
        raise _lost() from error


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


def _sync_folder(folder: Path) -> None:
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)

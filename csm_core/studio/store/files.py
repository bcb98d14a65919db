"""Audio and codes, in files named by the hash of their content.

A file is always on disk before a stored record references it.
"""

import errno
import filecmp
import hashlib
import io
import math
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

COPY_BLOCK_BYTES = 1 << 20
DIGEST_CHARACTERS = 32  # A file's name is this many hex digits of its SHA-256, and a suffix.
CODE_TYPE = "<u2"  # A code is stored as a little-endian 16-bit number.


class Files:
    """Stores and reads a workspace's files. The `put` methods return the new file's name."""

    def __init__(self, database: Database, quota: int | None) -> None:
        self._database = database
        self._quota = quota
        self.folder = database.folder / FILES_FOLDER

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """Make a temporary folder on the workspace's disk, since the system's may be in memory.

        If a visitor's workspace (one with a quota) has no folder yet, use the parent folder, so
        that temporary work doesn't create the workspace.
        """
        parent = self._database.folder
        with storage_errors(parent):
            if self._quota and not parent.exists():
                parent = parent.parent
            parent.mkdir(0o700, parents=True, exist_ok=True)
            with scratch_folder(parent) as folder:
                yield folder

    def put(self, source: IO[bytes], suffix: str) -> str:
        """Store the bytes that `source` holds, as they are."""
        with self.scratch() as scratch:
            free_bytes = self._free_bytes()
            path = scratch / "new"
            with path.open("wb") as file:
                while block := source.read(COPY_BLOCK_BYTES):
                    report_progress()  # This raises if the job is cancelled.
                    free_bytes -= file.write(block)
                    if free_bytes < 0:
                        raise StorageError(WORKSPACE_FULL)
            return self._keep(path, suffix)

    def put_audio(self, audio: Samples, rate: int = SAMPLE_RATE, bits: int = 16) -> str:
        """Store audio as FLAC."""
        with self.scratch() as scratch:
            free_bytes = self._free_bytes()
            path = scratch / "new"
            _write_flac(path, audio, rate, bits)
            if path.stat().st_size > free_bytes:
                raise StorageError(WORKSPACE_FULL)
            return self._keep(path, "flac")

    def put_codes(self, codes: Codes) -> str:
        """Store codes, frame after frame."""
        return self.put(io.BytesIO(codes.astype(CODE_TYPE).tobytes()), "codes")

    def path(self, name: str) -> Path:
        """Return a stored file's path, or raise if there is no such file."""
        if not re.fullmatch(FILE_NAME, name) or not (self.folder / name).is_file():
            raise _lost_error()
        return self.folder / name

    def is_whole(self, name: str) -> bool:
        """Tell whether a file is there, and still has the content after which it is named."""
        try:
            return name.startswith(_digest(self.path(name)))
        except (NotFoundError, OSError):
            return False

    def audio(self, name: str) -> LazyAudio:
        """Open a stored audio file. Its samples are read only when they are asked for."""
        path = self.path(name)

        def read(start: int, stop: int) -> Audio:
            with _lost_if_unreadable():
                audio, _ = soundfile.read(path, start=start, stop=stop, dtype="float32")
            if len(audio) != stop - start:
                raise _lost_error()
            return audio

        with _lost_if_unreadable():
            return LazyAudio(soundfile.info(path).frames, read)

    def codes(self, name: str | None, codebooks: int) -> Codes | None:
        """Read stored codes as (frames, codebooks), or return None if they are lost or damaged."""
        if not (name and self.is_whole(name)):
            return None
        codes = np.fromfile(self.path(name), CODE_TYPE).astype(np.int64)
        if len(codes) % codebooks:
            return None
        return codes.reshape(-1, codebooks)

    def sweep(self, before: float) -> None:
        """Delete the files that were added before this time, and that nothing references."""
        remove_abandoned(self._database.folder)
        with self._database.write() as db:
            rows = db.execute("SELECT name FROM files WHERE added < ?", [before])
            old_names = {name for (name,) in rows}
            for name in old_names - named_files(db):
                (self.folder / name).unlink(missing_ok=True)
                db.execute("DELETE FROM files WHERE name = ?", [name])

    def unknown(self) -> set[str]:
        """List the files on disk of which the database has no record.

        They are never swept, since they may belong to a database that was lost or replaced.
        """
        found = {path.name for path in self.folder.glob("*") if re.fullmatch(FILE_NAME, path.name)}
        with self._database.write() as db:
            known = {name for (name,) in db.execute("SELECT name FROM files")}
            unknown = found - known
            if unknown:  # The search through all records is spared in the usual case.
                unknown -= named_files(db)
            return unknown

    def _keep(self, new: Path, suffix: str) -> str:
        """Move a newly written file into the store, safe from a crash, and return its name."""
        with new.open("r+b") as file:
            os.fsync(file.fileno())
        path = self.folder / f"{_digest(new)}.{suffix}"
        # Write the row in `files` before the file. The sweep spares the file for an hour after the
        # row's timestamp (limits.UNDO_SECONDS), and then deletes it if nothing references it.
        with self._database.write() as db:
            db.execute("UPDATE files SET added = ? WHERE name = ?", [time.time(), path.name])
            if not path.exists():
                db.execute("REPLACE INTO files VALUES (?, ?)", [path.name, time.time()])
        self.folder.mkdir(exist_ok=True)
        # An identical file stays, since Windows won't replace one that is being played.
        is_stored = path.exists() and filecmp.cmp(new, path, shallow=False)
        if not is_stored:
            new.chmod(0o600)
            new.replace(path)
            _sync_folder(self.folder)
        return path.name

    def _free_bytes(self) -> float:
        """Return how much of the quota the files and the database leave."""
        if self._quota is None:
            return math.inf
        paths = [*self.folder.glob("*.*"), *self._database.folder.glob("*.sqlite3")]
        return self._quota - sum(path.stat().st_size for path in paths)


def _write_flac(path: Path, audio: Samples, rate: int, bits: int) -> None:
    """Write audio in one channel. Any failure is reported as a full disk."""
    try:
        with soundfile.SoundFile(
            path, "w", samplerate=rate, channels=1, subtype=f"PCM_{bits}", format="FLAC"
        ) as file:
            for block in blocks(audio):
                file.write(block.clip(-1, 1))
        # libsndfile doesn't say why a write failed, nor always that it did. So read the end back.
        ending, _ = soundfile.read(path, start=len(audio) - 1)
        ending.item()  # This raises unless exactly one sample was read.
    except (AssertionError, ValueError, soundfile.SoundFileError) as error:
        raise OSError(errno.ENOSPC, "The audio could not be written") from error


def _lost_error() -> NotFoundError:
    return NotFoundError(
        "An audio file is missing from the data folder, or damaged. Restore it from a backup, "
        "or speak or record the turn again."
    )


@contextmanager
def _lost_if_unreadable() -> Iterator[None]:
    try:
        yield
    except soundfile.SoundFileError as error:
        raise _lost_error() from error


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:DIGEST_CHARACTERS]


def _sync_folder(folder: Path) -> None:
    """Write a folder's entries to the disk, so that a rename in it outlasts a power cut."""
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)

"""Private folders for work under way. What a killed process leaves, the next one removes."""

import filecmp
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import gettempdir
from typing import IO

from filelock import FileLock

from csm_core.errors import StorageError

PATTERN = ".csm-" + "[0-9a-f]" * 16
ELSEWHERE = "elsewhere"  # a file that names a folder with another of the process's scratch folders


@contextmanager
def scratch_folder(parent: Path | None = None) -> Iterator[Path]:
    """By default in the system's temporary folder. A lock beside it shows that it is in use."""
    folder = Path(parent or gettempdir()) / f".csm-{secrets.token_hex(8)}"
    with _owning(folder):
        folder.mkdir(0o700)
        yield folder


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """A file that takes the path's place only once it is whole, and only if it differs."""
    try:
        with scratch_folder() as noted:
            (noted / ELSEWHERE).write_bytes(os.fsencode(path.parent.absolute()))
            with scratch_folder(path.parent) as scratch:
                with (unfinished := scratch / "unfinished").open("w+b") as file:
                    yield file
                    file.flush()
                    os.fsync(file.fileno())
                if not (path.is_file() and filecmp.cmp(unfinished, path, shallow=False)):
                    unfinished.replace(path)
    except OSError as error:
        raise StorageError(f"{path} can't be written ({error.strerror}).") from error


def remove_abandoned(parent: Path | None = None) -> None:
    for folder in Path(parent or gettempdir()).glob(PATTERN):
        # It may be in use, which is a TimeoutError, or another user's.
        with suppress(OSError), _owning(folder):
            if parent is None:
                remove_abandoned(Path(os.fsdecode((folder / ELSEWHERE).read_bytes())))


@contextmanager
def _owning(folder: Path) -> Iterator[None]:
    """Hold the folder's lock, and at the end remove both."""
    lock = FileLock(f"{folder}.lock", blocking=False, thread_local=False)
    lock.acquire()
    try:
        yield
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        lock.release()
        with suppress(OSError):
            Path(lock.lock_file).unlink()

"""Makes private temporary folders, and removes those that a killed process has left behind."""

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

FOLDER_GLOB = ".csm-" + "[0-9a-f]" * 16
# A file in a scratch folder. It names a directory where the same process has another such folder.
POINTER_FILE = "elsewhere"


@contextmanager
def scratch_folder(parent: Path | None = None) -> Iterator[Path]:
    """Make a folder in `parent`, or else in the system's temporary folder, and remove it after.

    A lock beside the folder shows that it is in use.
    """
    folder = Path(parent or gettempdir()) / f".csm-{secrets.token_hex(8)}"
    with _locked_then_removed(folder):
        folder.mkdir(mode=0o700)
        yield folder


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """Open a file that takes the path's place only once it is whole, and only if it differs."""
    try:
        # The file is written beside its target, where `remove_abandoned` wouldn't look for it.
        # So a pointer in the system's temporary folder leads there.
        with scratch_folder() as pointer_folder:
            (pointer_folder / POINTER_FILE).write_bytes(os.fsencode(path.parent.absolute()))
            with scratch_folder(path.parent) as scratch:
                unfinished = scratch / "unfinished"
                with unfinished.open("w+b") as file:
                    yield file
                    file.flush()
                    os.fsync(file.fileno())
                is_same = path.is_file() and filecmp.cmp(unfinished, path, shallow=False)
                if not is_same:
                    unfinished.replace(path)
    except OSError as error:
        raise StorageError(f"{path} can't be written ({error.strerror}).") from error


def remove_abandoned(parent: Path | None = None) -> None:
    """Remove the scratch folders in `parent` that no process is using.

    With no `parent`, clean the system's temporary folder, and also each directory that an abandoned
    folder's POINTER_FILE names.
    """
    for folder in Path(parent or gettempdir()).glob(FOLDER_GLOB):
        # The folder may be in use (a TimeoutError), be another user's, or hold no pointer.
        with suppress(OSError), _locked_then_removed(folder):
            if parent is None:
                pointed_to = os.fsdecode((folder / POINTER_FILE).read_bytes())
                remove_abandoned(Path(pointed_to))


@contextmanager
def _locked_then_removed(folder: Path) -> Iterator[None]:
    """Hold the folder's lock, and at the end remove both. Raise at once if the lock is taken."""
    lock = FileLock(f"{folder}.lock", blocking=False, thread_local=False)
    lock.acquire()
    try:
        yield
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        lock.release()
        with suppress(OSError):
            Path(lock.lock_file).unlink()

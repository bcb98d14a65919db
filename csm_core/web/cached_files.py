"""Tracks who owns each file in Gradio's cache, since Gradio would serve any to anyone."""

import secrets
import shutil
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from math import inf
from pathlib import Path

from csm_core import limits
from csm_core.errors import NotFoundError
from csm_core.web.middleware.access import User
from csm_core.web.responses import TooLargeError

# A workspace's older downloads are removed beyond this number, or beyond a tenth of its quota.
MAX_DOWNLOADS = 6
DOWNLOADS_QUOTA_DIVISOR = 10


class CachedFiles:
    """Knows who has uploaded each file, and for whom each download was made."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        # The keys of the workspaces that have uploaded each file. The same content has one path.
        self._uploaders: dict[Path, set[str]] = {}
        self._downloads: dict[Path, User] = {}  # by folder, the oldest first
        self._arriving_bytes: Counter[str] = Counter()  # by workspace
        self._lock = threading.Lock()

    def may_read(self, user: User, path: Path) -> bool:
        """Tell whether this file was made for the user's workspace, or uploaded from it."""
        made_for = self._downloads.get(path.parent)
        if made_for and made_for.workspace.key == user.workspace.key:
            return True
        return user.workspace.key in self._uploaders.get(path, ())

    @contextmanager
    def receiving(self, user: User, size: int) -> Iterator[list[Path]]:
        """Reserve room for an upload of this size, or raise if the user has too little.

        The `with` block adds the upload's files to the yielded list. When the block ends, they are
        recorded as the user's.
        """
        key = user.workspace.key
        quota = user.workspace.quota
        max_bytes = quota or limits.PROJECT_BYTES
        with self._lock:
            self._uploaders = {
                path: keys for path, keys in self._uploaders.items() if path.exists()
            }
            # A quota is for all uploads together. Without one, each is limited by itself.
            used_bytes = self._arriving_bytes[key] + self._uploaded_bytes(key) if quota else 0
            if size + used_bytes > max_bytes:
                raise TooLargeError(
                    f"Uploads may have {max_bytes / 1e6:,.0f} MB. Send a smaller file."
                )
            self._arriving_bytes[key] += size
        paths: list[Path] = []
        try:
            yield paths
        finally:
            with self._lock:
                self._arriving_bytes -= Counter({key: size})  # Counter's -= also drops zero counts
                for path in paths:
                    self._uploaders.setdefault(path, set()).add(key)

    @contextmanager
    def using(self, user: User, path: Path) -> Iterator[Path]:
        """Let the block use the user's upload, then delete it unless others uploaded it too."""
        if user.workspace.key not in self._uploaders.get(path, ()):
            raise NotFoundError("That upload is no longer here. Choose the file again.")
        try:
            yield path
        finally:
            with self._lock, suppress(OSError):
                uploaders = self._uploaders.get(path, set())
                uploaders.discard(user.workspace.key)
                if not uploaders:
                    path.unlink()

    def new_folder(self, user: User) -> Path:
        """Make a folder for a file that only this user may fetch."""
        with self._lock:
            self._remove_old_downloads(user)
            folder = self._folder / secrets.token_hex(16)
            # The system may have tidied its temporary folder, and the cache with it.
            self._folder.mkdir(0o700, exist_ok=True)
            folder.mkdir(0o700, exist_ok=True)
            self._downloads[folder] = user
        return folder

    def _uploaded_bytes(self, key: str) -> int:
        return sum(path.stat().st_size for path, keys in self._uploaders.items() if key in keys)

    def _remove_old_downloads(self, user: User) -> None:
        """Remove as many of the user's downloads as are needed to make room for one more."""
        self._downloads = {
            folder: owner for folder, owner in self._downloads.items() if folder.exists()
        }
        key = user.workspace.key
        folders = [
            folder for folder, owner in self._downloads.items() if owner.workspace.key == key
        ]
        max_bytes = (user.workspace.quota or inf) / DOWNLOADS_QUOTA_DIVISOR
        total_bytes = 0
        for count, folder in enumerate(reversed(folders), start=1):
            total_bytes += sum(file.stat().st_size for file in folder.glob("*"))
            if count >= MAX_DOWNLOADS or total_bytes > max_bytes:
                shutil.rmtree(folder, ignore_errors=True)

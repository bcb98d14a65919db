"""Whose each file in Gradio's cache is. Gradio would serve any of them to anyone."""

import secrets
import shutil
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import accumulate
from math import inf
from pathlib import Path

from csm_core import limits
from csm_core.errors import NotFoundError
from csm_core.web.middleware.access import User
from csm_core.web.responses import TooLargeError

OFFERED = 6  # files for each workspace. Older ones go, as do those past a tenth of its quota.


class CachedFiles:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._owners: dict[Path, set[str]] = {}  # of uploads; the same content has the same path
        self._offered: dict[Path, User] = {}  # by folder
        self._arriving: Counter[str] = Counter()  # bytes, by workspace
        self._lock = threading.Lock()

    def may_read(self, user: User, path: Path) -> bool:
        made_for = self._offered.get(path.parent)
        if made_for and made_for.workspace.key == user.workspace.key:
            return True
        return user.workspace.key in self._owners.get(path, ())

    @contextmanager
    def receiving(self, user: User, size: int) -> Iterator[list[Path]]:
        """An upload, within the user's room. The block adds its files to the list."""
        key, most = user.workspace.key, user.workspace.quota or limits.PROJECT_BYTES
        with self._lock:
            self._owners = {path: own for path, own in self._owners.items() if path.exists()}
            held = (path.stat().st_size for path, own in self._owners.items() if key in own)
            if size + (self._arriving[key] + sum(held) if user.workspace.quota else 0) > most:
                raise TooLargeError(f"Uploads may have {most / 1e6:,.0f} MB. Send a smaller file.")
            self._arriving[key] += size
        paths: list[Path] = []
        try:
            yield paths
        finally:
            with self._lock:
                self._arriving -= Counter({key: size})
                for path in paths:
                    self._owners.setdefault(path, set()).add(key)

    @contextmanager
    def using(self, user: User, path: Path) -> Iterator[Path]:
        """An upload of the user's, which is removed afterwards."""
        if user.workspace.key not in self._owners.get(path, ()):
            raise NotFoundError("That upload is no longer here. Choose the file again.")
        try:
            yield path
        finally:
            with self._lock, suppress(OSError):
                (owners := self._owners.get(path, set())).discard(user.workspace.key)
                if not owners:
                    path.unlink()

    def new_folder(self, user: User) -> Path:
        """For a file that the user is to fetch."""
        with self._lock:
            self._offered = {path: to for path, to in self._offered.items() if path.exists()}
            own = [p for p, to in self._offered.items() if to.workspace.key == user.workspace.key]
            sizes = accumulate(sum(f.stat().st_size for f in old.glob("*")) for old in own[::-1])
            for count, (old, size) in enumerate(zip(own[::-1], [*sizes], strict=True), start=1):
                if count >= OFFERED or size > (user.workspace.quota or inf) / 10:
                    shutil.rmtree(old, ignore_errors=True)
            for folder in (self._folder, new := self._folder / secrets.token_hex(16)):
                folder.mkdir(
                    0o700, exist_ok=True
                )  # the system may have tidied its temporary folder
            self._offered[new] = user
        return new

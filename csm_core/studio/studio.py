"""The studio: the model, the listener, and a workspace for each person."""

import hashlib
import logging
import shutil
import threading
import time
from collections import Counter
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from csm_core import limits
from csm_core.engine.engine import Engine
from csm_core.errors import BusyError, CsmError
from csm_core.scratch import remove_abandoned
from csm_core.studio.listener import Listener
from csm_core.studio.models import Models
from csm_core.studio.performance import Chunk, Line, Said, perform
from csm_core.studio.recordings import Recordings
from csm_core.studio.store.workspace import Workspace, data_folder, owners_folder
from csm_core.studio.voices import Library

log = logging.getLogger(__name__)
SWEEP_SECONDS = 300
DIGEST = "[0-9a-f]" * 32  # as a glob, since the data folder may hold other things too

Performer = Callable[[Engine, Line], Generator[Chunk | Said, None, None]]


class Studio:
    def __init__(self, models: Models, data_dir: Path | None = None) -> None:
        self.models = models
        self.folder = data_folder(data_dir)
        self.listener = Listener()
        self.recordings = Recordings(self.listener, models)
        self.library = Library(self.listener, models)
        #: Speaks a line. ZeroGPU puts a function here that does so in another process.
        self.perform: Performer = perform
        self._lines: Counter[Path] = Counter()  # being spoken, by workspace
        self._lock = threading.Lock()
        self._closed = threading.Event()

    def owner(self) -> Workspace:
        """The one workspace of a studio that only this machine can reach."""
        return Workspace(owners_folder(self.folder))

    def member(self, login: str) -> Workspace:
        return Workspace(self.folder / "members" / _digest(login))

    def visitor(self, token: str) -> Workspace:
        """It is removed when it hasn't been asked for in VISITOR_IDLE_SECONDS."""
        return self.visitor_in(_digest(token))

    def visitor_in(self, folder_name: str) -> Workspace:
        return Workspace(_used(self.folder / "visitors" / folder_name), limits.VISITOR_BYTES)

    def render_workspace(self, output: Path) -> Workspace:
        """Where the takes of a rendered file are kept for the next run."""
        return Workspace(self.folder / "renders" / _digest(str(output.resolve())))

    @contextmanager
    def share_of_queue(self, workspace: Workspace) -> Iterator[None]:
        """Held while a line is spoken, so that no visitor can fill the queue."""
        with self._lock:
            if workspace.quota and self._lines[workspace.folder] >= limits.VISITOR_LINES:
                raise BusyError(f"You have {limits.VISITOR_LINES} lines under way. Wait for one.")
            self._lines[workspace.folder] += 1
        try:
            yield
        finally:
            with self._lock:
                self._lines -= Counter([workspace.folder])

    def sweep(self, now: float) -> None:
        """Remove idle visitors' workspaces, and from the others what has been deleted."""
        self.sweep_after_commands(now)
        visitors = [*self.folder.glob(f"visitors/{DIGEST}")]
        for folder in [
            *self.folder.glob("owner"),
            *self.folder.glob(f"members/{DIGEST}"),
            *visitors,
        ]:
            with _tidying():
                if folder in visitors and now - _last_used(folder) > limits.VISITOR_IDLE_SECONDS:
                    shutil.rmtree(folder)
                else:
                    Workspace(folder).sweep(now)

    def sweep_after_commands(self, now: float) -> None:
        """Remove old renders' takes, and what killed processes left. It needs no server."""
        remove_abandoned()
        passed = now - limits.RENDER_SECONDS
        for folder in self.folder.glob(f"renders/{DIGEST}"):
            with _tidying():
                workspace = Workspace(folder)
                runs = workspace.conversations.search()
                if max((run.updated for run in runs), default=folder.stat().st_mtime) < passed:
                    shutil.rmtree(folder)
                elif old := [run.id for run in runs if run.updated < passed]:
                    workspace.conversations.remove(old)
                    workspace.sweep(now)

    def keep_sweeping(self) -> None:
        def sweep_until_closed() -> None:
            while not self._closed.is_set():
                self.sweep(time.time())
                self._closed.wait(SWEEP_SECONDS)

        threading.Thread(target=sweep_until_closed, name="csm-sweeper", daemon=True).start()

    def close(self) -> None:
        self._closed.set()
        self.recordings.close()
        self.listener.close()
        self.models.close()


@contextmanager
def _tidying() -> Iterator[None]:
    try:
        yield
    except (CsmError, OSError) as error:
        log.warning("A workspace could not be tidied: %s", error)


def _digest(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()[:32]


def _used(folder: Path) -> Path:
    with suppress(OSError):  # it doesn't exist until something is saved
        (folder / "used").touch()
    return folder


def _last_used(folder: Path) -> float:
    if not (folder / "used").exists():  # it has been asked for only once
        _used(folder)
    return (folder / "used").stat().st_mtime

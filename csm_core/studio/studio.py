"""The studio: the model, the transcriber, the speech queue, and a workspace for each person."""

import hashlib
import logging
import shutil
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from csm_core import limits
from csm_core.bundled import PRACTICE
from csm_core.errors import CsmError
from csm_core.recognition.speakers import SpeakerModel
from csm_core.recognition.transcriber import Transcriber
from csm_core.scratch import remove_abandoned, scratch_folder
from csm_core.studio.conversation.index import Snapshot
from csm_core.studio.conversation.staleness import Staleness
from csm_core.studio.notifier import Notifier
from csm_core.studio.recordings.listening import Recordings
from csm_core.studio.recordings.words import WordTimer
from csm_core.studio.speech.queue import SpeechQueue
from csm_core.studio.speech.streaming import Streams
from csm_core.studio.speech.takes import TakeMaker
from csm_core.studio.speech.voice_check import VoiceCheck
from csm_core.studio.store.settings import ChosenModel
from csm_core.studio.store.visitors import count_idle_time, note_visit
from csm_core.studio.store.workspace import Workspace, data_folder, owners_folder
from csm_core.studio.talk.chat import ChatModel
from csm_core.studio.talk.chat_local import LocalChat
from csm_core.studio.voices.library import Library
from csm_core.synthesis.loader import ModelLoader
from csm_core.synthesis.model_spec import ModelSpec

log = logging.getLogger(__name__)
SWEEP_SECONDS = 300
DIGEST = "[0-9a-f]" * 32  # as a glob, since the data folder may hold other things too


class Studio:
    def __init__(
        self, models: ModelLoader, data_dir: Path | None = None, speaker_model: str | None = None
    ) -> None:
        self.models = models
        self.chat: ChatModel = LocalChat(models)
        self.folder = data_folder(data_dir)
        self.notifier = Notifier()
        self.transcriber = Transcriber(models.helpers_device)
        self.speakers = SpeakerModel(speaker_model, self.transcriber.jobs)
        self.recordings = Recordings(self.transcriber, self.speakers, models, self.notifier)
        self.words = WordTimer(self.transcriber)
        self.library = Library(self.transcriber, self.speakers, models)
        self.streams = Streams(models, self.library)
        maker = partial(
            TakeMaker, models, self.transcriber, VoiceCheck(self.speakers), self.recordings
        )
        self.queue = SpeechQueue(models, self.notifier, maker)
        models.on_loaded, models.on_chosen = self.queue.dispatch, self._remember

    def owner(self) -> Workspace:
        """The one workspace of a studio that only this machine can reach."""
        return self._workspace(owners_folder(self.folder))

    def member(self, login: str) -> Workspace:
        return self._workspace(self.folder / "members" / _digest(login))

    def visitor(self, token: str) -> Workspace:
        """Return a browser's workspace, which is removed once it has long had no visit."""
        folder = self.folder / "visitors" / _digest(token)
        note_visit(folder)
        return self._workspace(folder)

    def render_workspace(self, output: Path) -> Workspace:
        """Where the takes of a rendered file are kept for the next run."""
        return self._workspace(self.folder / "renders" / _digest(str(output.resolve())))

    def staleness(self, workspace: Workspace, snapshot: Snapshot) -> Staleness:
        return Staleness(snapshot, workspace.settings().pronunciations, self.models.chosen_id)

    @contextmanager
    def serving(self) -> Iterator[None]:
        """Loads the model, goes on with what was queued, and sweeps from time to time."""

        def is_alive(server: str) -> bool:
            return bool(server) and (self.folder / server).is_dir()

        def keep_up() -> None:
            running_seconds = 0
            while not ended.is_set():
                self.sweep(time.time(), running_seconds)
                running_seconds = SWEEP_SECONDS
                for workspace in self._peoples_workspaces():
                    with _tidying():
                        self.queue.resume(workspace, is_alive)
                ended.wait(SWEEP_SECONDS)

        # The folder stands for this server, and is abandoned when the server ends in any way.
        with scratch_folder(self.folder) as sign_of_life:
            ended, self.queue.server = threading.Event(), sign_of_life.name
            self.models.start()
            threading.Thread(target=keep_up, name="csm-sweeper", daemon=True).start()
            try:
                yield
            finally:
                ended.set()

    def sweep(self, now: float, running_seconds: float = 0) -> None:
        """Remove idle visitors' workspaces, and from the others what has been deleted.

        `running_seconds` is for how long the studio has been running since its last sweep.
        """
        self.sweep_after_commands(now)
        remove_abandoned(self.folder)
        for workspace in self._peoples_workspaces():
            with _tidying():
                is_visitors = workspace.quota is not None
                idle = count_idle_time(workspace.folder, now, running_seconds) if is_visitors else 0
                if idle > limits.VISITOR_IDLE_SECONDS:
                    shutil.rmtree(workspace.folder)
                else:
                    workspace.sweep(now)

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

    def close(self) -> None:
        self.queue.close()
        self.transcriber.close()
        self.models.close()

    def _workspace(self, folder: Path) -> Workspace:
        quota = limits.VISITOR_BYTES if folder.parent == self.folder / "visitors" else None
        return Workspace(folder, quota, self.notifier.changed)

    def _peoples_workspaces(self) -> list[Workspace]:
        patterns = ("owner", f"members/{DIGEST}", f"visitors/{DIGEST}")
        return [self._workspace(path) for one in patterns for path in self.folder.glob(one)]

    def _remember(self, spec: ModelSpec) -> None:
        """With folders as whole paths, since the next start may be from elsewhere."""

        def located(name: str | None) -> str | None:
            is_folder = name and name != PRACTICE and Path(name).expanduser().is_dir()
            return str(Path(name).expanduser().absolute()) if name and is_folder else name

        names = {field: located(getattr(spec, field)) for field in ChosenModel.model_fields}
        self.owner().choose_model(ChosenModel.model_validate(names))


@contextmanager
def _tidying() -> Iterator[None]:
    try:
        yield
    except (CsmError, OSError) as error:
        log.warning("A workspace could not be tidied: %s", error)


def _digest(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()[:32]

"""The studio: it builds all the other parts, and is what Python users and the commands call."""

import hashlib
import logging
import shutil
import threading
import time
import weakref
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Self

from pydantic import ValidationError

from csm_core import limits
from csm_core.bundled import DEFAULT_MODEL, PRACTICE
from csm_core.errors import CsmError, InputError
from csm_core.jobs import Jobs
from csm_core.jobs.resources import READING
from csm_core.recognition.speakers import SpeakerModel
from csm_core.recognition.transcriber import Transcriber
from csm_core.scratch import remove_abandoned, scratch_folder
from csm_core.studio.conversation.index import Snapshot
from csm_core.studio.conversation.scripts import ReadAs, read_to_render
from csm_core.studio.conversation.staleness import Staleness
from csm_core.studio.conversation.voice import OwnVoice
from csm_core.studio.export.rendered import Speech
from csm_core.studio.notifier import Notifier
from csm_core.studio.recordings.listening import LISTENING, Recordings
from csm_core.studio.recordings.words import WordTimer
from csm_core.studio.speech.assembly import checked_line
from csm_core.studio.speech.queue import SpeechQueue
from csm_core.studio.speech.queued_lines import SPEAKING
from csm_core.studio.speech.render import EVERYONE, Render, Renderer, RenderProgress, VoiceSource
from csm_core.studio.speech.speech_requests import SpeechRequests
from csm_core.studio.speech.streaming import Streams
from csm_core.studio.speech.takes import TakeMaker
from csm_core.studio.speech.voice_check import VoiceCheck
from csm_core.studio.store.opened import OpenConversation
from csm_core.studio.store.settings import ChosenModel
from csm_core.studio.store.visitors import count_idle_time, note_visit
from csm_core.studio.store.workspace import Workspace, data_folder, owners_folder
from csm_core.studio.talk.chat import ChatModel
from csm_core.studio.talk.chat_local import LocalChat
from csm_core.studio.talk.services import TalkServices
from csm_core.studio.voices.library import ADDING_A_VOICE, Library, transcript_beside
from csm_core.studio.voices.samples import Sample, SampleMaker
from csm_core.synthesis.loader import Load, ModelLoader, load_here
from csm_core.synthesis.model_spec import ModelSpec
from csm_core.text.script.cues import Cue
from csm_core.text.script.files import read_text
from csm_core.text.script.speakers import NO_CORRECTIONS, SpeakerCorrections
from csm_core.text.script.summary import Script

log = logging.getLogger(__name__)
SWEEP_SECONDS = 300
# A glob for the folder names that `_digest` makes. The data folder may hold other things too.
DIGEST = "[0-9a-f]" * 32
SAY_SPEAKER = "Speaker"  # the speaker's name in the one-line script that `say` renders


class Studio:
    """The model, Whisper, the speech queue and a workspace for each person. Begin with `open`."""

    def __init__(
        self, models: ModelLoader, data_dir: Path | None = None, speaker_model: str | None = None
    ) -> None:
        self.models = models
        self.chat: ChatModel = LocalChat(models)
        self.folder = data_folder(data_dir)
        self.notifier = Notifier()
        self.jobs = Jobs(on_change=self.notifier.changed)
        self.transcriber = Transcriber(self.jobs, models.device_for_small_models)
        self.speakers = SpeakerModel(speaker_model, self.jobs)
        self.recordings = Recordings(
            self.jobs, self.transcriber, self.speakers, models, self.notifier
        )
        self.words = WordTimer(self.jobs, self.transcriber)
        self.samples = SampleMaker(self.transcriber, self.speakers)
        self.library = Library(self.jobs, self.samples, models)
        self.streams = Streams(self.jobs, models, self.library, self.samples)
        voice_check = VoiceCheck(self.jobs, self.speakers)
        take_maker_for = partial(TakeMaker, models, self.transcriber, voice_check, self.recordings)
        self.queue = SpeechQueue(self.jobs, models, self.notifier, take_maker_for)
        models.on_loaded = self.queue.dispatch
        models.on_chosen = self._remember
        #: The kinds of job that outlast a restart, each with the function that resumes them.
        self._resumers: dict[str, Callable[[OpenConversation, list[str]], None]] = {
            LISTENING.name: self.recordings.resume,
            SPEAKING.name: self.queue.resume,
        }

    # The Python API

    @classmethod
    def open(
        cls,
        model: str | Path | None = None,
        data_dir: str | Path | None = None,
        *,
        device: str = "auto",
        precision: str = "auto",
        lora: str | Path | None = None,
        tokenizer: str | Path | None = None,
        speaker_model: str | Path | None = None,
        engine: str | None = None,
        load: Load = load_here,
    ) -> Self:
        """Open a studio with the commands' options. Its model is loaded when it first speaks."""
        model, lora, tokenizer, speaker_model = (
            None if one is None else str(one) for one in (model, lora, tokenizer, speaker_model)
        )
        folder = None if data_dir is None else Path(data_dir)
        if engine:
            from csm_core.synthesis.link import EngineLink

            if (device, precision, tokenizer) != ("auto", "auto", None):
                log.warning(
                    "The device, precision and tokenizer are the engine's, and do nothing here."
                )
            return cls(EngineLink(engine, model, lora), folder, speaker_model)
        spec = ModelSpec(model or DEFAULT_MODEL, device, precision, lora, tokenizer)
        return cls(ModelLoader(spec, load), folder, speaker_model)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def voices(self) -> list[str]:
        """List the names of the library's voices."""
        return self.library.names(self.owner())

    def add_voice(self, name: str, recording: str | Path, *, text: str | None = None) -> Sample:
        """Add a voice to the library. Its words are `text`, a .txt file beside it, or Whisper's."""
        path = Path(recording).expanduser()
        transcript = transcript_beside(path) if text is None else text
        workspace = self.owner()
        steps = self.library.add_recording(workspace, name, path, path.name, transcript)
        job = self.jobs.submit(ADDING_A_VOICE, workspace.job_owner, READING, steps, title=path.name)
        return job.result()

    def remove_voice(self, name: str) -> None:
        self.library.remove(self.owner(), name)

    def find_voice(self, voice: VoiceSource | None) -> Sample | OwnVoice:
        """Look a voice up, or read it from its recording, once for many calls of `say`."""
        self._reach_the_engine()
        return self._renderer().find_voice(voice or self.library.default())

    def say(
        self,
        text: str,
        *,
        voice: VoiceSource | None = None,
        seed: int | None = None,
        check: bool = True,
        speed: float = 1,
        gain: float = 0,
        progress: RenderProgress | None = None,
    ) -> Speech:
        """Speak one line. Its temporary files are deleted when the result is garbage-collected."""
        cues = [Cue("speech", checked_line(text), SAY_SPEAKER)]
        self._reach_the_engine()
        render = Render(
            cues=cues,
            voices={SAY_SPEAKER: voice or self.library.default()},
            speeds={EVERYONE: speed},
            gains={EVERYONE: gain},
            seed=seed,
            check=check,
        )
        with ExitStack() as stack:
            workspace = Workspace(stack.enter_context(scratch_folder()))
            speech = self._run(workspace, render, progress)
            weakref.finalize(speech, stack.pop_all().close)
        return speech

    def render(
        self,
        script: str | Path | Script,
        *,
        voices: Mapping[str, VoiceSource] | None = None,
        seed: int | None = None,
        check: bool = True,
        speeds: Mapping[str, float] | None = None,
        gains: Mapping[str, float] | None = None,
        independent: bool = False,
        redo: Collection[str] = (),
        so_far: bool = False,
        format: str = "",
        columns: str = "",
        corrections: SpeakerCorrections = NO_CORRECTIONS,
        keep_for: str | Path | None = None,
        progress: RenderProgress | None = None,
    ) -> Speech:
        """Speak a script's file, or a script that has been read.

        The takes are kept for the next render with the same `keep_for`, which is by default the
        script's path. That render speaks only the lines that have changed.
        """
        inputs = []
        if not isinstance(script, Script):
            path = Path(script).expanduser()
            inputs.append(path)
            keep_for = keep_for or path
            text = read_text(path, path.name)
            script = read_to_render(text, ReadAs(format, columns, corrections), list(voices or {}))
            if script.needs_a_look:
                log.warning("%s", "\n".join(script.summary()))
        elif corrections.names:
            raise InputError("This script has been read already. Give its file, to correct it.")
        if keep_for is None:
            raise InputError("Give `keep_for` a path, under which this script's takes are kept.")
        render = Render(
            cues=script.cues,
            voices=voices or {},
            speeds=speeds or {},
            gains=gains or {},
            seed=seed,
            check=check,
            independent=independent,
            redo=[redo] if isinstance(redo, str) else redo,
            so_far=so_far,
        )
        if not so_far:
            self._reach_the_engine()
        return self._run(self.render_workspace(Path(keep_for)), render, progress, inputs)

    def _run(
        self,
        workspace: Workspace,
        render: Render,
        progress: RenderProgress | None,
        inputs: Sequence[Path] = (),
    ) -> Speech:
        self.sweep_after_commands(time.time())
        return self._renderer().run(workspace, render, progress or RenderProgress(), inputs)

    def _renderer(self) -> Renderer:
        return Renderer(self.models, self.library, self.owner(), self.speech_requests)

    def _reach_the_engine(self) -> None:
        """Connect to any remote engine. Its model decides the voices and which takes are stale."""
        if self.models.status().engine:
            self.models.load()

    # The parts that the page and the APIs use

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

    def speech_requests(self, opened: OpenConversation, seed: int | None = None) -> SpeechRequests:
        """Return the ways to ask for speech in a conversation."""
        return SpeechRequests(
            opened, seed, self.models, self.queue, self.recordings, self.words, self.library
        )

    def talk_services(self) -> TalkServices:
        return TalkServices(
            jobs=self.jobs,
            models=self.models,
            chat=self.chat,
            transcriber=self.transcriber,
            words=self.words,
            library=self.library,
            queue=self.queue,
        )

    def staleness(self, workspace: Workspace, snapshot: Snapshot) -> Staleness:
        return Staleness(snapshot, workspace.settings().pronunciations, self.models.chosen_id)

    @contextmanager
    def serving(self) -> Iterator[None]:
        """Load the model in the background, and periodically sweep and resume stored jobs."""

        def is_alive(server: str) -> bool:
            return bool(server) and (self.folder / server).is_dir()

        def keep_up() -> None:
            running_seconds = 0
            while not ended.is_set():
                self.sweep(time.time(), running_seconds)
                running_seconds = SWEEP_SECONDS
                for workspace in self._peoples_workspaces():
                    with _tidying():
                        self.resume(workspace, is_alive)
                ended.wait(SWEEP_SECONDS)

        # The folder's name is this server's id, and its existence shows that the server is alive.
        # If the server is killed, the next sweep by any server removes the folder.
        with scratch_folder(self.folder) as sign_of_life:
            self.jobs.server = sign_of_life.name
            ended = threading.Event()
            self.models.start()
            threading.Thread(target=keep_up, name="csm-sweeper", daemon=True).start()
            try:
                yield
            finally:
                ended.set()

    def resume(self, workspace: Workspace, is_alive: Callable[[str], bool]) -> None:
        """Adopt and resume the stored jobs of servers that are no longer running."""
        adopted = workspace.stored_jobs.adopt(self._resumers, self.jobs.server, is_alive)
        # Listening jobs are resumed first, so that a line with a recording in its context waits
        # until that recording has been split into turns.
        for kind, resume in self._resumers.items():
            by_conversation: dict[str, list[str]] = {}
            for job in adopted:
                if job.kind == kind:
                    by_conversation.setdefault(job.conversation, []).append(job.value)
            for conversation_id, requests in by_conversation.items():
                resume(OpenConversation(workspace, conversation_id), requests)

    def sweep(self, now: float, running_seconds: float = 0) -> None:
        """Remove idle visitors' workspaces, and purge expired deletions from all other workspaces.

        `running_seconds` is for how long the studio has been running since its last sweep.
        """
        self.sweep_after_commands(now)
        remove_abandoned(self.folder)
        remove_abandoned(self.folder / "visitors")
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
        passed = now - limits.RENDER_RETENTION_SECONDS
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
        self.jobs.close()
        self.models.close()

    def _workspace(self, folder: Path) -> Workspace:
        quota = limits.VISITOR_BYTES if folder.parent == self.folder / "visitors" else None
        return Workspace(folder, quota, self.notifier.changed)

    def _peoples_workspaces(self) -> list[Workspace]:
        patterns = ("owner", f"members/{DIGEST}", f"visitors/{DIGEST}")
        return [self._workspace(path) for one in patterns for path in self.folder.glob(one)]

    def _remember(self, spec: ModelSpec) -> None:
        """Save the owner's choice of model for the next start.

        Local folders are saved as absolute paths, since the working directory may differ then.
        """

        def located(name: str | None) -> str | None:
            is_folder = name and name != PRACTICE and Path(name).expanduser().is_dir()
            return str(Path(name).expanduser().absolute()) if name and is_folder else name

        names = {field: located(getattr(spec, field)) for field in ChosenModel.model_fields}
        self.owner().choose_model(ChosenModel.model_validate(names))


@contextmanager
def _tidying() -> Iterator[None]:
    try:
        yield
    except (CsmError, OSError, ValidationError) as error:
        log.warning("A workspace could not be tidied: %s", error)


def _digest(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()[:32]

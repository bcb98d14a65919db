"""Turns a person's recording into a turn, and has it split and transcribed in the background."""

import logging
import re
import threading
from concurrent.futures import CancelledError, Future
from contextlib import suppress
from pathlib import Path

from csm_core.audio.files import open_audio
from csm_core.audio.level import levelled, speech_span, trimmed
from csm_core.audio.samples import between
from csm_core.errors import CsmError, InputError, StorageError
from csm_core.jobs import BackgroundJob, Steps, within
from csm_core.recognition.speakers import SpeakerModel
from csm_core.recognition.transcriber import Transcriber
from csm_core.studio.conversation import edits
from csm_core.studio.conversation.schema import StoredTake, Turn
from csm_core.studio.notifier import Notifier
from csm_core.studio.store.workspace import Workspace
from csm_core.studio.voices.recorded import recorded_take
from csm_core.studio.voices.splitting import Splitter
from csm_core.synthesis.loader import ModelLoader

log = logging.getLogger(__name__)


class Recordings:
    def __init__(
        self,
        transcriber: Transcriber,
        speakers: SpeakerModel,
        models: ModelLoader,
        notifier: Notifier,
    ) -> None:
        self._speakers = speakers
        self._transcriber, self._models, self._notifier = transcriber, models, notifier
        # By workspace, conversation and take.
        self._pending: dict[tuple[str, str, str], BackgroundJob[None]] = {}
        self._lock = threading.Lock()

    def add(
        self,
        workspace: Workspace,
        conversation_id: str,
        speaker: int,
        path: Path,
        name: str,
        transcript: str = "",
        page: str = "",
        people: int | None = None,
    ) -> int:
        """`name` is the file's as the person knows it. Returns its sample that begins the take."""
        turn = Turn(speaker=speaker, text=transcript)
        suffix = re.search(r"\.([a-z0-9]{1,5})$", name.lower())
        with (
            workspace.files.scratch() as scratch,
            open_audio(path, name, folder=scratch) as decoded,
            path.open("rb") as file,
        ):
            first, last = speech_span(decoded, name)
            take = recorded_take(workspace.files, turn.id, levelled(trimmed(decoded, first, last)))
            take = take.replace(original=workspace.files.put(file, suffix[1] if suffix else "bin"))
        with workspace.conversations.edit(
            conversation_id, "recording", page, made=take.made
        ) as conversation:
            edits.insert(conversation, turn)
            edits.add_take(conversation, take)
        if take.pieces or not turn.text:
            self.transcribe(workspace, conversation_id, take.id, page, people)
        return first

    def transcribe(
        self,
        workspace: Workspace,
        conversation_id: str,
        take_id: str,
        page: str = "",
        people: int | None = None,
    ) -> None:
        """One that has no words yet is also split, if it is long or holds several people."""
        self._begin(
            workspace,
            conversation_id,
            take_id,
            self._steps(workspace, conversation_id, take_id, page, people),
        )

    def split(
        self,
        workspace: Workspace,
        conversation_id: str,
        take_id: str,
        people: int | None,
        page: str = "",
    ) -> None:
        """Anew: all of the recording that the take is, or was cut from."""
        splitter = Splitter(self._transcriber, self._speakers, workspace, conversation_id, page)

        def steps() -> Steps[None]:
            try:
                if not (yield from splitter.steps(take_id, people, is_asked=True)):
                    raise InputError("This recording seems to be one turn of one person.")
            except CsmError as error:
                self._notifier.send(workspace.key, str(error), (page, conversation_id))

        edits.recording(workspace.conversations.snapshot(conversation_id).conversation, take_id)
        self._speakers.retry()
        self._begin(workspace, conversation_id, take_id, steps())

    def _begin(
        self, workspace: Workspace, conversation_id: str, take_id: str, steps: Steps[None]
    ) -> None:
        def forget(done: Future[None]) -> None:
            if (error := done.exception()) and not isinstance(error, CancelledError):
                log.error("Listening to a recording failed", exc_info=error)
            del self._pending[key]
            self._notifier.changed(workspace.key)

        with self._lock:
            if (key := (workspace.key, conversation_id, take_id)) not in self._pending:
                self._pending[key] = job = self._transcriber.jobs.submit(workspace.key, steps)
                job.future.add_done_callback(forget)
        self._notifier.changed(workspace.key)

    def pending(self, workspace: Workspace, conversation_id: str) -> dict[str, float]:
        """The takes that are being transcribed, and how far each has come."""
        wanted = workspace.key, conversation_id
        return {
            key[2]: job.fraction for key, job in self._pending.copy().items() if key[:2] == wanted
        }

    def _steps(
        self,
        workspace: Workspace,
        conversation_id: str,
        take_id: str,
        page: str,
        people: int | None,
    ) -> Steps[None]:
        def still_there() -> StoredTake:
            return edits.recording(
                workspace.conversations.snapshot(conversation_id).conversation, take_id
            )

        def words(start: int, stop: int) -> Steps[str]:
            steps = self._transcriber.steps(between(audio, start, stop), options)
            return within(steps, start / len(audio), stop / len(audio), still_there)

        def save(**changes: object) -> None:
            with workspace.conversations.edit(conversation_id, None) as conversation:
                conversation.takes[take_id] = still_there().replace(**changes)

        # If Whisper can't be had, its status says why; if the turn has gone, no one is waiting.
        with suppress(CsmError):
            take = still_there()
            splitter = Splitter(self._transcriber, self._speakers, workspace, conversation_id, page)
            try:
                if not (take.text or take.source) and (yield from splitter.steps(take_id, people)):
                    return
            except (InputError, StorageError) as error:  # it stays whole
                self._notifier.send(workspace.key, f"The recording can't be split. {error}")
            options, audio = workspace.settings().for_transcripts, workspace.files.audio(take.audio)
            heard = take.pieces[0].stop if take.pieces else len(audio)
            text = yield from words(0, heard)
            if take.pieces:  # a line can follow at once, while the rest is being listened to
                piece = still_there().pieces[0]
                save(pieces=[piece.replace(text=piece.text or text)])
                yield heard / len(audio)
                text = f"{text} {(yield from words(heard, len(audio)))}".strip()
            save(text=text)
            self._models.synthesizer().encode(audio[:heard], workspace.key)  # for the next line

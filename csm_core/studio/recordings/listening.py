"""Turns a person's recording into a turn, and has it split and transcribed in the background."""

import logging
import re
import threading
from collections.abc import Iterable
from concurrent.futures import CancelledError, Future
from contextlib import suppress
from pathlib import Path

from csm_core.audio.files import open_audio
from csm_core.audio.level import levelled, speech_span, trimmed
from csm_core.errors import ConflictError, CsmError, InputError, StorageError
from csm_core.jobs import BackgroundJob, Steps
from csm_core.recognition.speakers import SpeakerModel
from csm_core.recognition.transcriber import Transcriber
from csm_core.studio.conversation import edits
from csm_core.studio.conversation.conversation import Change, Conversation
from csm_core.studio.conversation.excerpts import context_samples
from csm_core.studio.conversation.phrases import turns_numbered
from csm_core.studio.conversation.records import Turn
from csm_core.studio.conversation.take import StoredTake
from csm_core.studio.notifier import Notifier
from csm_core.studio.recordings.material import Material
from csm_core.studio.recordings.recorded import store_recording
from csm_core.studio.recordings.splitting import ChangedError, Splitter
from csm_core.studio.recordings.transcription import Transcription
from csm_core.studio.store.opened import OpenConversation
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
        self._transcriber = transcriber
        self._speakers = speakers
        self._models = models
        self._notifier = notifier
        # By workspace, conversation and take.
        self._pending: dict[tuple[str, str, str], BackgroundJob[None]] = {}
        self._lock = threading.Lock()

    def add(
        self,
        opened: OpenConversation,
        speaker_id: str,
        path: Path,
        name: str,
        transcript: str = "",
        people: int | None = None,
    ) -> None:
        """Add a file as the last turn. `name` is the file's name as the person knows it."""
        turn = Turn(speaker=speaker_id)
        files = opened.files
        suffix = re.search(r"\.([a-z0-9]{1,5})$", name.lower())
        with files.scratch() as scratch, open_audio(path, name, folder=scratch) as decoded:
            first, last = speech_span(decoded, name)
            sound = levelled(trimmed(decoded, first, last))
            recording, take = store_recording(files, turn.id, sound)
        with path.open("rb") as file:
            original = files.put(file, suffix[1] if suffix else "bin")
        take = take.replace(
            text=transcript, is_typed=bool(transcript), awaits_listening=not transcript
        )
        with opened.edit("recording", cause=take.id) as now:
            edits.insert(now, turn)
            now.put(recording.replace(original=original, lead=first))
            edits.add_take(now, take)
        if take.excerpt or not take.text:
            self.transcribe(opened, take.id, people)

    def transcribe(
        self,
        opened: OpenConversation,
        take_id: str,
        people: int | None = None,
    ) -> None:
        """Fill in the words that a take lacks. A new one is first split, if it needs to be."""
        steps = self._listen(opened, take_id, people)
        self._begin(opened, take_id, steps)

    def transcribe_wordless(self, opened: OpenConversation, changes: Iterable[Change]) -> None:
        """Listen to each changed recording that has no words, unless a person removed them."""
        for take in (change.new for change in changes):
            if isinstance(take, StoredTake) and not (take.generation or take.text or take.is_typed):
                self.transcribe(opened, take.id)

    def split(
        self,
        opened: OpenConversation,
        take_id: str,
        people: int | None,
        may_replace_words: bool = False,
    ) -> None:
        """Split anew all the turns that were cut from the same recording as this take."""
        conversation = opened.read()
        material = Material.around(conversation, edits.recorded_take(conversation, take_id))
        if not material.turns:
            raise InputError("No turn sounds as it was recorded. First flip back to the recording.")
        if not may_replace_words:
            _check_no_typed_words(conversation, material)
        splitter = Splitter(self._transcriber, self._speakers, opened, material, is_requested=True)

        def steps() -> Steps[None]:
            try:
                if not (yield from splitter.steps(people)):
                    raise InputError("This recording seems to be one turn of one person.")
            except CsmError as error:
                self._notifier.send(opened.workspace.key, str(error), (opened.page, opened.id))

        self._speakers.retry()
        if not self._begin(opened, take_id, steps()):
            raise InputError("This recording is still being listened to. Wait for its words.")

    def pending(self, opened: OpenConversation) -> dict[str, float]:
        """Return the takes that are being listened to, and how far each has come."""
        wanted = opened.workspace.key, opened.id
        jobs = self._pending.copy()
        return {key[2]: job.fraction for key, job in jobs.items() if key[:2] == wanted}

    def _begin(self, opened: OpenConversation, take_id: str, steps: Steps[None]) -> bool:
        """Start a job for a take, unless it has one. Return whether this one was started."""

        def forget(done: Future[None]) -> None:
            error = done.exception()
            if error and not isinstance(error, CancelledError):
                log.error("Listening to a recording failed", exc_info=error)
            del self._pending[key]
            self._notifier.changed(opened.workspace.key)

        key = opened.workspace.key, opened.id, take_id
        with self._lock:
            if key in self._pending:
                return False
            job = self._transcriber.jobs.submit(opened.workspace.key, steps)
            self._pending[key] = job
            job.future.add_done_callback(forget)
        self._notifier.changed(opened.workspace.key)
        return True

    def _listen(
        self,
        opened: OpenConversation,
        take_id: str,
        people: int | None,
    ) -> Steps[None]:
        # If Whisper can't be had, its status says why; if the turn has gone, no one is waiting.
        with suppress(CsmError):
            conversation = opened.read()
            take = edits.recorded_take(conversation, take_id)
            if take.awaits_listening and not (take.text or conversation.turn(take.turn).spoken):
                material = Material(conversation, [take])
                splitter = Splitter(
                    self._transcriber, self._speakers, opened, material, is_requested=False
                )
                try:
                    if (yield from splitter.steps(people)):
                        return
                except ChangedError:  # words that were typed meanwhile keep it whole
                    pass
                except (InputError, StorageError) as error:
                    self._notifier.send(
                        opened.workspace.key, f"The recording can't be split. {error}"
                    )
            yield from Transcription(self._transcriber, opened, take_id).steps()
            context = opened.files.audio(take.audio)[: context_samples(take)]
            self._models.synthesizer().encode(context, opened.workspace.key)  # for the next line


def _check_no_typed_words(conversation: Conversation, material: Material) -> None:
    typed = [old.turn.id for old in material.turns if old.has_typed_words]
    if typed:
        turns = turns_numbered([conversation.index_of(turn_id) + 1 for turn_id in typed])
        raise ConflictError(
            f"Splitting anew replaces the words of {turns} by Whisper's, "
            "so any corrections that you have made there go.",
            {"Split it anyway": "replace"},
        )

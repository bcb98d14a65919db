"""Turns a person's recording into a turn, and has it split and transcribed in the background."""

import hashlib
import logging
import re
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path

from csm_core.audio.files import open_audio
from csm_core.audio.level import levelled, speech_span, trimmed
from csm_core.errors import (
    UNEXPECTED,
    ConflictError,
    CsmError,
    InputError,
    JobCancelledError,
    StorageError,
)
from csm_core.jobs import JobKind, Jobs, Steps, report_progress
from csm_core.jobs.kinds import UPLOADS
from csm_core.jobs.resources import SPEECH, recognition_for
from csm_core.recognition.speakers import SpeakerModel
from csm_core.recognition.transcriber import Transcriber
from csm_core.studio.conversation import edits
from csm_core.studio.conversation.conversation import Change, Conversation
from csm_core.studio.conversation.excerpts import context_samples
from csm_core.studio.conversation.invariants import InvariantError
from csm_core.studio.conversation.phrases import turns_numbered
from csm_core.studio.conversation.records import Turn
from csm_core.studio.conversation.requests import ListeningRequest
from csm_core.studio.conversation.take import StoredTake
from csm_core.studio.notifier import Notifier
from csm_core.studio.recordings.lru import LruCache
from csm_core.studio.recordings.material import Material
from csm_core.studio.recordings.recorded import store_recording
from csm_core.studio.recordings.splitting import ChangedError, Splitter, changed_error
from csm_core.studio.recordings.transcription import Transcription
from csm_core.studio.store.opened import OpenConversation
from csm_core.synthesis.loader import ModelLoader

log = logging.getLogger(__name__)
ADDING_A_RECORDING = JobKind("recording", "Adding", share=UPLOADS)
REMEMBERED_CANCELLATIONS = 1000
LISTENING = JobKind("listening", "Listening to")
DECODED, LEVELLED = 0.5, 0.7  # the parts of adding a recording that are done at these points


class Recordings:
    def __init__(
        self,
        jobs: Jobs,
        transcriber: Transcriber,
        speakers: SpeakerModel,
        models: ModelLoader,
        notifier: Notifier,
    ) -> None:
        self._jobs = jobs
        self._transcriber = transcriber
        self._speakers = speakers
        self._models = models
        self._notifier = notifier
        #: Whether a person has cancelled a take's last job, by conversation and take.
        self._was_cancelled: LruCache[bool] = LruCache(REMEMBERED_CANCELLATIONS)

    def add(
        self,
        opened: OpenConversation,
        speaker_id: str,
        path: Path,
        name: str,
        transcript: str = "",
        people: int | None = None,
    ) -> None:
        """Add a file as the last turn. `name` is the file's name as the person knows it.

        `people` is how many speak in it, if the person has said so. Long files take seconds, so
        this is the work of a job of the kind ADDING_A_RECORDING.
        """
        turn = Turn(speaker=speaker_id)
        files = opened.files
        suffix = re.search(r"\.([a-z0-9]{1,5})$", name.lower())
        with (
            files.scratch() as scratch,
            open_audio(path, name, folder=scratch, progress_until=DECODED) as decoded,
        ):
            first, last = speech_span(decoded, name)
            sound = levelled(trimmed(decoded, first, last))
            report_progress(LEVELLED)
            recording, take = store_recording(files, turn.id, sound)
        with path.open("rb") as file:
            original = files.put(file, suffix[1] if suffix else "bin")
        take = take.replace(
            text=transcript, is_typed=bool(transcript), awaits_listening=not transcript
        )
        report_progress(1)  # the last moment at which it can be cancelled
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
        self._begin(opened, ListeningRequest(take=take_id, page=opened.page, people=people))

    def transcribe_unless_cancelled(self, opened: OpenConversation, take_id: str) -> None:
        """Transcribe a take whose words a line needs, unless the person has stopped that."""
        if not self._was_cancelled.get((opened.id, take_id)):
            self.transcribe(opened, take_id)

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
        material.check_not_empty()
        if not may_replace_words:
            _check_no_typed_words(conversation, material)
        if take_id in self.pending(opened):
            raise InputError("This recording is still being listened to. Wait for its words.")
        self._speakers.retry()
        request = ListeningRequest(
            take=take_id, page=opened.page, people=people, replaces=_digest_of(material)
        )
        self._begin(opened, request)

    def resume(self, opened: OpenConversation, stored: list[str]) -> None:
        """Begin again with the requests that a server left undone when it ended."""
        for value in stored:
            request = ListeningRequest.model_validate_json(value)
            self._begin(OpenConversation(opened.workspace, opened.id, request.page), request)

    def pending(self, opened: OpenConversation) -> dict[str, float]:
        """Return the takes that are being listened to, and how far each has come."""
        jobs = self._jobs.find(opened.workspace.job_owner, LISTENING)
        return {job.subject: job.fraction or 0 for job in jobs if job.conversation == opened.id}

    def _begin(self, opened: OpenConversation, request: ListeningRequest) -> None:
        """Store a request and start its job, unless its take has a job already."""
        if request.take in self.pending(opened):
            return
        try:
            conversation = opened.read()
            take = edits.recorded_take(conversation, request.take)
        except CsmError:  # The take has gone, so no one is waiting for its words.
            self._forget(opened, request)
            return
        with suppress(StorageError):  # Saving its result will fail too, and say why.
            stored = {request.take: request}
            opened.workspace.stored_jobs.add(LISTENING.name, opened.id, stored, self._jobs.server)
        if request.replaces:
            material = Material.around(conversation, take)
            samples = sum(old.take.samples for old in material.turns)
            steps = self._split_anew(opened, material, request)
        else:
            samples = take.samples
            steps = self._listen(opened, request.take, request.people)
        self._jobs.submit(
            LISTENING,
            opened.workspace.job_owner,
            recognition_for(samples),
            self._reporting_faults(opened, steps),
            title=turns_numbered([conversation.index_of(take.turn) + 1]),
            conversation=opened.id,
            subject=request.take,
            on_end=partial(self._note_end, opened, request),
        )

    def _note_end(self, opened: OpenConversation, request: ListeningRequest) -> None:
        for job in self._jobs.find(opened.workspace.job_owner, LISTENING):
            if (job.conversation, job.subject) == (opened.id, request.take):
                self._was_cancelled.put((opened.id, request.take), job.is_cancelled)
        self._forget(opened, request)

    def _forget(self, opened: OpenConversation, request: ListeningRequest) -> None:
        """Remove a stored request. If the studio is closing, it stays for the next start."""
        if not self._jobs.is_closed:
            with suppress(CsmError):  # One that stays stored finds nothing left to do.
                stored = {request.take: request}
                opened.workspace.stored_jobs.remove(LISTENING.name, opened.id, stored)

    def _reporting_faults(self, opened: OpenConversation, steps: Steps[None]) -> Steps[None]:
        """Nobody waits for these jobs' results, so a fault in the program must be told here."""
        try:
            yield from steps
        except Exception:
            log.exception("Listening to a recording failed")
            self._notifier.send(opened.workspace.key, UNEXPECTED)

    def _split_anew(
        self, opened: OpenConversation, material: Material, request: ListeningRequest
    ) -> Steps[None]:
        splitter = self._splitter(opened, material, is_requested=True)
        try:
            if _digest_of(material) != request.replaces:  # while no server was running it
                raise changed_error()
            if not (yield from splitter.steps(request.people)):
                raise InputError("This recording seems to be one turn of one person.")
        except JobCancelledError:
            splitter.tell("The split was cancelled, so the turns stay as they are.")
        except CsmError as error:
            splitter.tell(str(error))

    def _splitter(
        self, opened: OpenConversation, material: Material, is_requested: bool
    ) -> Splitter:
        tell = partial(self._notifier.send, opened.workspace.key, to=(opened.page, opened.id))
        return Splitter(self._transcriber, self._speakers, opened, material, is_requested, tell)

    def _listen(
        self,
        opened: OpenConversation,
        take_id: str,
        people: int | None,
    ) -> Steps[None]:
        try:
            conversation = opened.read()
            take = edits.recorded_take(conversation, take_id)
            if take.awaits_listening and not (take.text or conversation.turn(take.turn).spoken):
                material = Material(conversation, [take])
                splitter = self._splitter(opened, material, is_requested=False)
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
            yield SPEECH  # since encoding is the engine's work, and a remote one may not answer
            context = opened.files.audio(take.audio)[: context_samples(take)]
            self._models.synthesizer().encode(context, opened.workspace.key)  # for the next line
        except InvariantError:  # That is a fault in the program, which must be reported.
            raise
        except CsmError:  # The turn has gone, or a model can't be had and its status says why.
            pass


def _digest_of(material: Material) -> str:
    """Return a digest that changes with the turns of a split, or with words typed into them."""
    turns = [
        (old.take.id, old.turn.spoken, old.take.text if old.take.is_typed else "")
        for old in material.turns
    ]
    return hashlib.sha256(repr(turns).encode()).hexdigest()


def _check_no_typed_words(conversation: Conversation, material: Material) -> None:
    typed = [old.turn.id for old in material.turns if old.has_typed_words]
    if typed:
        turns = turns_numbered([conversation.index_of(turn_id) + 1 for turn_id in typed])
        raise ConflictError(
            f"Splitting anew replaces the words of {turns} by Whisper's, "
            "so any corrections that you have made there go.",
            {"Split it anyway": "replace"},
        )

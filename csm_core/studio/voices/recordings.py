"""Turns a person's recording into a turn, and has it transcribed in the background."""

import re
import threading
import time
from contextlib import suppress
from pathlib import Path

from csm_core.audio.files import open_audio
from csm_core.audio.level import MARGIN, WINDOW, as_context, outline, split_at_pauses
from csm_core.audio.samples import Samples, between
from csm_core.errors import CsmError
from csm_core.jobs import BackgroundJob, Steps
from csm_core.rates import SAMPLE_RATE, Audio
from csm_core.recognition.transcriber import Transcriber
from csm_core.studio.conversation import edits
from csm_core.studio.conversation.schema import Piece, StoredTake, Turn
from csm_core.studio.notifier import Notifier
from csm_core.studio.store.workspace import Workspace
from csm_core.synthesis.loader import ModelLoader

WHOLE_SECONDS = 35  # a recording up to this is heard whole
WHOLE_SAMPLES = WHOLE_SECONDS * SAMPLE_RATE + 2 * (MARGIN + 2 * WINDOW)  # once it has margins
EXCERPT_SECONDS = 20


def excerpt(audio: Samples) -> Audio:
    """What the model hears of a recording: all of it, or its opening up to a pause."""
    if len(audio) <= WHOLE_SAMPLES:
        return audio[:]
    return next(split_at_pauses(audio[: 2 * EXCERPT_SECONDS * SAMPLE_RATE], EXCERPT_SECONDS))


class Recordings:
    def __init__(self, transcriber: Transcriber, models: ModelLoader, notifier: Notifier) -> None:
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
    ) -> None:
        """`name` is the file's as the person knows it."""
        turn = Turn(speaker=speaker, text=transcript)
        suffix = re.search(r"\.([a-z0-9]{1,5})$", name.lower())
        with (
            workspace.files.scratch() as scratch,
            open_audio(path, name, folder=scratch) as decoded,
            path.open("rb") as file,
        ):
            audio = as_context(decoded, name)
            heard = len(excerpt(audio))
            take = StoredTake(
                turn=turn.id,
                made=time.time(),
                text="",
                audio=workspace.files.put_audio(audio),
                samples=len(audio),
                outline=outline(audio),
                pieces=(Piece(text="", start=0, stop=heard),) * (heard < len(audio)),
                original=workspace.files.put(file, suffix[1] if suffix else "bin"),
            )
        with workspace.conversations.edit(conversation_id, "recording", page) as conversation:
            edits.insert(conversation, turn)
            edits.add_take(conversation, take)
        if take.pieces or not turn.text:
            self.transcribe(workspace, conversation_id, take.id)

    def transcribe(self, workspace: Workspace, conversation_id: str, take_id: str) -> None:
        def forget(_: object) -> None:
            del self._pending[key]
            self._notifier.changed(workspace.key)

        with self._lock:
            if (key := (workspace.key, conversation_id, take_id)) not in self._pending:
                steps = self._steps(workspace, conversation_id, take_id)
                self._pending[key] = job = self._transcriber.jobs.submit(workspace.key, steps)
                job.future.add_done_callback(forget)
        self._notifier.changed(workspace.key)

    def pending(self, workspace: Workspace, conversation_id: str) -> dict[str, float]:
        """The takes that are being transcribed, and how far each has come."""
        wanted = workspace.key, conversation_id
        return {
            key[2]: job.fraction for key, job in self._pending.copy().items() if key[:2] == wanted
        }

    def _steps(self, workspace: Workspace, conversation_id: str, take_id: str) -> Steps[None]:
        def still_there() -> StoredTake:
            conversation = workspace.conversations.snapshot(conversation_id).conversation
            conversation.turn(
                conversation.takes[take_id].turn if take_id in conversation.takes else ""
            )
            return conversation.takes[take_id]

        def words(start: int, stop: int) -> Steps[str]:
            still_there()
            steps = self._transcriber.steps(between(audio, start, stop), options)
            while True:
                try:
                    yield (start + next(steps) * (stop - start)) / len(audio)
                except StopIteration as end:
                    return end.value
                still_there()

        def save(**changes: object) -> None:
            with workspace.conversations.edit(conversation_id, None) as conversation:
                conversation.takes[take_id] = still_there().replace(**changes)

        # If Whisper can't be had, its status says why; if the turn has gone, no one is waiting.
        with suppress(CsmError):
            if (take := still_there()).generation:
                return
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

"""Turns a person's recording into a turn, and has it transcribed in the background."""

import re
import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from csm_core.audio.files import open_audio
from csm_core.audio.level import MARGIN, WINDOW, as_context, outline, split_at_pauses
from csm_core.audio.samples import Samples, after
from csm_core.engine.prompt import Segment
from csm_core.errors import CsmError
from csm_core.rates import SAMPLE_RATE, Audio
from csm_core.studio import edits
from csm_core.studio.listener import Listener
from csm_core.studio.models import Models
from csm_core.studio.records import Piece, Take, Turn
from csm_core.studio.store.workspace import Workspace

WHOLE_SECONDS = 35  # a recording up to this is heard whole
WHOLE_SAMPLES = WHOLE_SECONDS * SAMPLE_RATE + 2 * (MARGIN + 2 * WINDOW)  # once it has margins
EXCERPT_SECONDS = 20


def excerpt(audio: Samples) -> Audio:
    """What the model hears of a recording: all of it, or its opening up to a pause."""
    if len(audio) <= WHOLE_SAMPLES:
        return audio[:]
    return next(split_at_pauses(audio[: 2 * EXCERPT_SECONDS * SAMPLE_RATE], EXCERPT_SECONDS))


class Recordings:
    def __init__(self, listener: Listener, models: Models) -> None:
        self._listener = listener
        self._models = models
        self._threads = ThreadPoolExecutor(4, "csm-transcripts")
        self._pending: dict[tuple[str, str], Future[None]] = {}  # by conversation and take

    def add(
        self,
        workspace: Workspace,
        conversation_id: str,
        speaker: int,
        path: Path,
        name: str,
        transcript: str = "",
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
            take = Take(
                turn=turn.id,
                made=time.time(),
                text="",
                audio=workspace.files.put_audio(audio),
                samples=len(audio),
                outline=outline(audio),
                pieces=(Piece(text="", start=0, stop=heard),) * (heard < len(audio)),
                original=workspace.files.put(file, suffix[1] if suffix else "bin"),
            )
        with workspace.conversations.edit(conversation_id, "recording") as conversation:
            edits.insert(conversation, turn)
            edits.add_take(conversation, take)
        if take.pieces or not turn.text:
            self.transcribe(workspace, conversation_id, take)

    def transcribe(self, workspace: Workspace, conversation_id: str, take: Take) -> None:
        key = conversation_id, take.id
        if key not in self._pending:
            self._pending[key] = self._threads.submit(self._fill, workspace, conversation_id, take)
            self._pending[key].add_done_callback(lambda _: self._pending.pop(key, None))

    def pending(self, conversation_id: str) -> list[str]:
        """The takes that are being transcribed."""
        return [take for owner, take in list(self._pending) if owner == conversation_id]

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)

    def _fill(self, workspace: Workspace, conversation_id: str, take: Take) -> None:
        # If Whisper can't be had, the listener says why; if the turn has gone, no one is waiting.
        with suppress(CsmError):
            settings, audio = workspace.settings(), workspace.files.audio(take.audio)
            heard = audio[: take.pieces[0].stop if take.pieces else None]
            text = self._listener.transcribe(heard, settings)
            if take.pieces:  # a line can follow at once, while the rest is being listened to
                self._save(workspace, conversation_id, take, pieces=[take.pieces[0].but(text=text)])
                rest = self._listener.transcribe(after(audio, len(heard)), settings)
                text = f"{text} {rest}".strip()
            self._save(workspace, conversation_id, take, text=text)
            # So that it is ready for the next line.
            self._models.engine().encoded(Segment(0, "", heard), cache_key=workspace.key)

    def _save(self, workspace: Workspace, owner: str, take: Take, **changes: object) -> None:
        with workspace.conversations.edit(owner, None) as conversation:
            if take.id in conversation.takes:
                conversation.takes[take.id] = conversation.takes[take.id].but(**changes)

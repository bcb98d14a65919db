"""Checks the pieces of new takes: their words with Whisper, and then their voices."""

from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import dataclass
from typing import TypeVar

from csm_core.audio.samples import Samples
from csm_core.errors import LoadError, NotFoundError
from csm_core.jobs import Job
from csm_core.rates import SAMPLE_RATE
from csm_core.recognition.options import MAX_CLIP_SECONDS, Clip, WhisperOptions
from csm_core.recognition.transcriber import Transcriber
from csm_core.studio.conversation.requests import TakeRequest
from csm_core.studio.conversation.take import Piece, StoredTake
from csm_core.studio.speech.assembly import Assembler, spelt_words
from csm_core.studio.speech.checks import is_bad, judge
from csm_core.studio.speech.planning import Planner
from csm_core.studio.speech.progress import Progress
from csm_core.studio.speech.voice_check import VoiceCheck

T = TypeVar("T")
#: Work that yields its progress, and returns takes.
WorkOnTakes = Generator[Progress, None, list[StoredTake]]


@dataclass(frozen=True)
class TakeChecker:
    """Runs the checks as jobs, and waits for them. It stores nothing."""

    assembler: Assembler
    transcriber: Transcriber
    voice_check: VoiceCheck
    new_planner: Callable[[], Planner]  # for the conversation as it is at the time of the call

    def check(self, request: TakeRequest, takes: list[StoredTake]) -> WorkOnTakes:
        """Return one turn's takes, with what the checks have found noted on their pieces."""
        takes = yield from self._check_words(request, takes)
        return (yield from self._check_voices(request, takes))

    def _check_words(self, request: TakeRequest, takes: list[StoredTake]) -> WorkOnTakes:
        yield Progress(request, "checking")
        files = self.assembler.workspace.files
        clips: dict[tuple[str, Piece], Clip] = {}  # by the take's id and the piece
        for take in takes:
            for piece in take.pieces:
                if self._needs_a_transcript(take, piece):
                    clips[take.id, piece] = _clip_of(piece, files.audio(take.audio))

        options = WhisperOptions(self.assembler.settings.whisper)  # Generated speech is English.
        job = self.transcriber.check(list(clips.values()), options)
        try:
            texts = yield from _wait_for(job, request)
        except LoadError:  # The transcriber's status says why.
            return takes

        transcripts = dict(zip(clips, texts, strict=True))
        checked = []
        for take in takes:
            pieces = [_judged(piece, transcripts.get((take.id, piece))) for piece in take.pieces]
            checked.append(take.replace(pieces=pieces))
        return checked

    def _needs_a_transcript(self, take: StoredTake, piece: Piece) -> bool:
        if piece.check and piece.check.heard:  # A retake has kept the piece, with its check.
            return False
        if spelt_words(self.assembler.info, piece.text):  # Whisper can't follow spelling.
            return False
        # A piece that lies wholly within a kept opening has no new speech.
        return take.generation is not None and piece.stop > take.generation.kept

    def _check_voices(self, request: TakeRequest, takes: list[StoredTake]) -> WorkOnTakes:
        planner = self.new_planner()
        files = self.assembler.workspace.files
        cast = planner.conversation.speakers
        job = self.voice_check.start(files, takes, planner.references(), cast)
        try:
            return (yield from _wait_for(job, request))
        except NotFoundError:  # Another speaker's audio is lost. Their own lines will report that.
            return takes


def _wait_for(job: Job[T], request: TakeRequest) -> Generator[Progress, None, T]:
    """Yield progress at each heartbeat, and return the job's result. Closing this cancels it."""
    with closing(job.heartbeats()) as heartbeats:
        for _ in heartbeats:
            yield Progress(request, "checking")
    return job.result()


def _clip_of(piece: Piece, audio: Samples) -> Clip:
    """Cut a piece out for Whisper.

    If Whisper is unsure of its first transcript, it tries again in its longest window, unless that
    transcript already passes the check.
    """
    stop = min(piece.stop, piece.start + int(MAX_CLIP_SECONDS * SAMPLE_RATE))
    return Clip(
        audio=audio[piece.start : stop],
        accepts=lambda transcript: not is_bad(_judged(piece, transcript)),
    )


def _judged(piece: Piece, transcript: str | None) -> Piece:
    """Return a piece with the check that its transcript gives, or unchanged if it has none."""
    if transcript is None:
        return piece
    seconds = (piece.stop - piece.start) / SAMPLE_RATE
    return piece.replace(check=judge(piece.text, seconds, piece.ending, transcript))

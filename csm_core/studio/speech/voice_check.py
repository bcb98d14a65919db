"""Finds the pieces of takes that sound more like another speaker than like their own."""

from functools import lru_cache

from csm_core.jobs import PART, Job, Jobs, Steps
from csm_core.jobs.resources import QUICK_RECOGNITION
from csm_core.recognition.embeddings import SpeechWindows
from csm_core.recognition.speakers import SpeakerModel, sounds_like
from csm_core.recognition.transcriber import CHECKS
from csm_core.studio.conversation.records import Speaker
from csm_core.studio.conversation.take import Check, Piece, StoredTake
from csm_core.studio.speech.context import ContextItem
from csm_core.studio.store.files import Files


class VoiceCheck:
    def __init__(self, jobs: Jobs, speakers: SpeakerModel) -> None:
        self._jobs = jobs
        self._speakers = speakers
        self._remembered = lru_cache(maxsize=128)(lambda *_: list[SpeechWindows]())  # of references

    def start(
        self,
        files: Files,
        takes: list[StoredTake],
        references: dict[int, ContextItem],
        cast: list[Speaker],
    ) -> Job[list[StoredTake]]:
        """Start a job whose result is one turn's takes, with any wrong voice among their faults."""
        steps = self._steps(files, takes, references, cast)
        return self._jobs.submit(PART, CHECKS, QUICK_RECOGNITION, steps)

    def _steps(
        self,
        files: Files,
        takes: list[StoredTake],
        references: dict[int, ContextItem],
        cast: list[Speaker],
    ) -> Steps[list[StoredTake]]:
        numbers = {member.id: number for number, member in enumerate(cast)}
        speaker = numbers.get(takes[0].speaker or "", -1)  # who may have left the cast
        references = {
            who: one
            for who, one in references.items()
            if not (one.made and one.turn == takes[0].turn)
        }
        if speaker not in references or len(references) < 2:
            return takes
        encoder = yield from self._speakers.encoder()
        if not encoder:
            return takes
        voices = {}
        for who, item in references.items():
            if not (known := self._remembered(str(item.audio), item.start, item.stop)):
                known.append(encoder.of_clip(files.audio(str(item.audio))[item.start : item.stop]))
                yield 0
            voices[who] = known[0]

        def judged(take: StoredTake, piece: Piece) -> Piece:
            start = max(piece.start, take.generation.kept if take.generation else 0)
            sound = files.audio(take.audio)[start : piece.stop]
            if (other := sounds_like(encoder.of_clip(sound), speaker, voices)) is None:
                return piece
            check, problem = (
                piece.check or Check(heard=""),
                f"It sounds more like {cast[other].name} than like {cast[speaker].name}.",
            )
            if problem in check.problems:  # it is kept from the take before
                return piece
            faults = check.faults + len(piece.text.split())
            return piece.replace(
                check=check.replace(problems=(*check.problems, problem), faults=faults)
            )

        return [
            take.replace(pieces=[judged(take, piece) for piece in take.pieces]) for take in takes
        ]

"""Finds the pieces of takes that sound more like another speaker than like their own."""

from typing import TYPE_CHECKING

from csm_core.jobs import PART, STUDIO, Job, Jobs, Steps
from csm_core.jobs.resources import CHECKING
from csm_core.recognition.embeddings import Embedding
from csm_core.recognition.speakers import SpeakerModel, mistaken_speaker
from csm_core.studio.conversation.records import Speaker
from csm_core.studio.conversation.take import Check, Piece, StoredTake
from csm_core.studio.recordings.lru import LruCache
from csm_core.studio.speech.context import ContextItem
from csm_core.studio.store.files import Files

if TYPE_CHECKING:
    from csm_core.recognition.voice_encoder import VoiceEncoder

CACHED_REFERENCES = 128


class VoiceCheck:
    """Compares new speech with each speaker's reference, by the speaker model's embeddings."""

    def __init__(self, jobs: Jobs, speakers: SpeakerModel) -> None:
        self._jobs = jobs
        self._speaker_model = speakers
        self._embedded_references: LruCache[Embedding] = LruCache(CACHED_REFERENCES)

    def start(
        self,
        files: Files,
        takes: list[StoredTake],
        references: dict[int, ContextItem],
        cast: list[Speaker],
    ) -> Job[list[StoredTake]]:
        """Start a job whose result is one turn's takes, with any wrong voice among their faults."""
        steps = self._steps(files, takes, references, cast)
        return self._jobs.submit(PART, STUDIO, CHECKING, steps)

    def _steps(
        self,
        files: Files,
        takes: list[StoredTake],
        references: dict[int, ContextItem],
        cast: list[Speaker],
    ) -> Steps[list[StoredTake]]:
        # A generated take of this very turn is no standard by which to judge the turn.
        references = {
            number: item
            for number, item in references.items()
            if not (item.generation and item.turn == takes[0].turn)
        }
        numbers = {member.id: number for number, member in enumerate(cast)}
        own_number = numbers.get(takes[0].speaker or "")  # None if they have left the cast
        if own_number is None or own_number not in references or len(references) < 2:
            return takes
        encoder = yield from self._speaker_model.encoder()
        if not encoder:
            return takes
        voices = yield from self._embed_references(encoder, files, references)
        if own_number not in voices:
            return takes

        checked = []
        for take in takes:
            kept_samples = take.generation.kept if take.generation else 0
            pieces = []
            for piece in take.pieces:
                new_speech = files.audio(take.audio)[max(piece.start, kept_samples) : piece.stop]
                voice = encoder.voice_in(new_speech)
                other = None if voice is None else mistaken_speaker(voice, own_number, voices)
                if other is None:
                    pieces.append(piece)
                else:
                    pieces.append(_with_wrong_voice(piece, own=cast[own_number], other=cast[other]))
            checked.append(take.replace(pieces=pieces))
        return checked

    def _embed_references(
        self, encoder: "VoiceEncoder", files: Files, references: dict[int, ContextItem]
    ) -> Steps[dict[int, Embedding]]:
        """Embed each reference that has enough speech. Each that isn't cached takes a step."""
        voices = {}
        for speaker, item in references.items():
            file_name = str(item.audio)
            key = (file_name, item.start, item.stop)
            voice = self._embedded_references.get(key)
            if voice is None:
                voice = encoder.voice_in(files.audio(file_name)[item.start : item.stop])
                yield 0  # which ends the step, and reports no progress
            if voice is not None:
                self._embedded_references.put(key, voice)
                voices[speaker] = voice
        return voices


def _with_wrong_voice(piece: Piece, own: Speaker, other: Speaker) -> Piece:
    """Add to a piece's check that it has another's voice, which makes each of its words a fault."""
    check = piece.check or Check(heard="")
    problem = f"It sounds more like {other.name} than like {own.name}."
    if problem in check.problems:  # A retake has kept the piece, with its check.
        return piece
    faults = check.faults + len(piece.text.split())
    return piece.replace(check=check.replace(problems=(*check.problems, problem), faults=faults))

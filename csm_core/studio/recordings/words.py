"""When a turn's words are said, as Whisper finds them. Without it, they are reckoned."""

from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache

from csm_core.errors import InputError, LoadError
from csm_core.jobs import PART, Jobs
from csm_core.jobs.resources import QUICK_RECOGNITION
from csm_core.rates import SAMPLE_RATE, Audio
from csm_core.recognition.options import WINDOW_SECONDS, WhisperOptions
from csm_core.recognition.transcriber import Transcriber
from csm_core.studio.conversation.conversation import Conversation
from csm_core.studio.conversation.excerpts import transcript_of
from csm_core.studio.conversation.staleness import spoken_text
from csm_core.studio.conversation.take import Piece, StoredTake, Word
from csm_core.studio.conversation.word_times import (
    estimate_word_times,
    pieces_of,
    said_word_indices,
    samples_at,
    words_at_offsets,
)
from csm_core.studio.store.workspace import Workspace


@dataclass(frozen=True)
class TurnWords:
    take: StoredTake
    written: list[str]
    said: list[Word]
    places: list[float]  # of the written ones among those

    @property
    def starts(self) -> list[int]:
        """Of the written words, in samples."""
        return [*map(int, samples_at(self.places, self.said, self.take))]


class WordTimer:
    def __init__(self, jobs: Jobs, transcriber: Transcriber) -> None:
        self._jobs = jobs
        self._transcriber = transcriber
        self._found = lru_cache(maxsize=512)(lambda *_: list[int]())  # which `_words` fills

    def of_turn(self, workspace: Workspace, conversation: Conversation, turn_id: str) -> TurnWords:
        turn = conversation.turn(turn_id)
        take = conversation.chosen(turn)
        if not take:
            raise InputError("This turn hasn't been spoken yet.")
        return self.of_take(workspace, conversation, take)

    def of_take(
        self, workspace: Workspace, conversation: Conversation, take: StoredTake
    ) -> TurnWords:
        """Find where the words that a turn shows are said in one of its takes."""
        turn = conversation.turn(take.turn)
        written = conversation.text_of(turn).split()
        text = spoken_text(transcript_of(turn, take), workspace.settings().pronunciations)
        said = [
            word for piece in pieces_of(take, text) for word in self._words(workspace, take, piece)
        ]
        return TurnWords(take, written, said, said_word_indices(written, said))

    def _words(self, workspace: Workspace, take: StoredTake, piece: Piece) -> list[Word]:
        settings, words = workspace.settings(), piece.text.split()
        options = WhisperOptions(settings.whisper) if take.generation else settings.for_transcripts
        starts = self._found(workspace.key, take.audio, piece.start, piece.text, options)
        if words and not starts and piece.stop - piece.start <= WINDOW_SECONDS[-1] * SAMPLE_RATE:
            clip = workspace.files.audio(take.audio)[piece.start : piece.stop]
            starts[:] = self._listen(workspace, clip, words, options)
        return words_at_offsets(piece, starts) if starts else estimate_word_times(piece)

    def of_span(self, workspace: Workspace, audio: Audio, said: str) -> list[Word]:
        """Of generated speech that isn't stored."""
        piece, options = (
            Piece(text=said, start=0, stop=len(audio)),
            WhisperOptions(workspace.settings().whisper),
        )
        starts = self._listen(workspace, audio, said.split(), options)
        return words_at_offsets(piece, starts) if starts else estimate_word_times(piece)

    def _listen(
        self, workspace: Workspace, clip: Audio, words: list[str], options: WhisperOptions
    ) -> list[int]:
        steps = self._transcriber.word_starts(clip, words, options)
        with suppress(LoadError):  # the transcriber's status says why
            return self._jobs.submit(PART, workspace.owner, QUICK_RECOGNITION, steps).result()
        return []

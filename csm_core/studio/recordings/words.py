"""Finds when each word of a take is said: with Whisper, or else by an estimate from syllables."""

from dataclasses import dataclass

from csm_core.errors import InputError, LoadError
from csm_core.jobs import PART, JobKind, Jobs
from csm_core.jobs.kinds import WORD_TIMES
from csm_core.jobs.resources import QUICK_RECOGNITION, RECOGNITION, Resource
from csm_core.rates import SAMPLE_RATE, Audio
from csm_core.recognition.languages import ENGLISH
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
from csm_core.studio.recordings.lru import LruCache
from csm_core.studio.store.workspace import Workspace

CACHED_PIECES = 512
MAX_ALIGNED_SAMPLES = WINDOW_SECONDS[-1] * SAMPLE_RATE  # Whisper's longest window
TIMING_WORDS = JobKind("word times", share=WORD_TIMES)


@dataclass(frozen=True)
class TurnWords:
    """The words that a turn shows, matched to the words that one of its takes says."""

    take: StoredTake
    written: list[str]  # such as "$5"
    said: list[Word]  # such as "five" and "dollars", with their times
    #: Where each written word begins among the said ones. A fraction lies within a said word.
    said_indices: list[float]

    @property
    def starts(self) -> list[int]:
        """The sample at which each written word begins."""
        return [int(sample) for sample in samples_at(self.said_indices, self.said, self.take)]


class WordTimer:
    """Times words on demand, so the times follow corrections. Its methods block on Whisper."""

    def __init__(self, jobs: Jobs, transcriber: Transcriber) -> None:
        self._jobs = jobs
        self._transcriber = transcriber
        self._aligned_pieces: LruCache[list[int]] = LruCache(CACHED_PIECES)

    def of_turn(self, workspace: Workspace, conversation: Conversation, turn_id: str) -> TurnWords:
        """Find where the words that a turn shows are said in its chosen take."""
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
        spoken = spoken_text(transcript_of(turn, take), workspace.settings().pronunciations)
        said: list[Word] = []
        for piece in pieces_of(take, spoken):
            starts = self._word_starts(TIMING_WORDS, QUICK_RECOGNITION, workspace, take, piece)
            said += _timed_words(piece, starts)
        return TurnWords(take, written, said, said_word_indices(written, said))

    def for_captions(self, workspace: Workspace, take: StoredTake) -> list[float]:
        """Find the second at which each word of a recording's transcript begins, for an export."""
        spoken = spoken_text(take.text, workspace.settings().pronunciations)
        (piece,) = pieces_of(take, spoken)
        said = _timed_words(piece, self._word_starts(PART, RECOGNITION, workspace, take, piece))
        written = take.text.split()
        starts = TurnWords(take, written, said, said_word_indices(written, said)).starts
        return [start / SAMPLE_RATE for start in starts]

    def of_span(self, workspace: Workspace, audio: Audio, said: str) -> list[Word]:
        """Time the words of generated speech that isn't stored."""
        piece = Piece(text=said, start=0, stop=len(audio))
        options = WhisperOptions(workspace.settings().whisper)
        # Talk needs these times to store an interrupted answer, so no limit on jobs applies.
        starts = self._align(PART, QUICK_RECOGNITION, workspace, audio, said.split(), options)
        return _timed_words(piece, starts)

    def _word_starts(
        self,
        kind: JobKind,
        resource: Resource,
        workspace: Workspace,
        take: StoredTake,
        piece: Piece,
    ) -> list[int]:
        """Return the sample of a piece at which each word begins, or [] if Whisper can't tell."""
        language = take.foreign_language or ENGLISH
        options = WhisperOptions(workspace.settings().whisper, usual_language=language)
        key = (workspace.key, take.audio, piece.start, piece.text, options)
        if cached := self._aligned_pieces.get(key):
            return cached
        words = piece.text.split()
        if not words or piece.stop - piece.start > MAX_ALIGNED_SAMPLES:
            return []
        clip = workspace.files.audio(take.audio)[piece.start : piece.stop]
        starts = self._align(kind, resource, workspace, clip, words, options)
        if starts:  # A failure isn't cached, since Whisper may be there the next time.
            self._aligned_pieces.put(key, starts)
        return starts

    def _align(
        self,
        kind: JobKind,
        resource: Resource,
        workspace: Workspace,
        clip: Audio,
        words: list[str],
        options: WhisperOptions,
    ) -> list[int]:
        """Have Whisper find the sample at which each word begins. The list is empty if it can't."""
        steps = self._transcriber.word_starts(clip, words, options)
        try:
            return self._jobs.submit(kind, workspace.job_owner, resource, steps).result()
        except LoadError:  # The transcriber's status says why.
            return []


def _timed_words(piece: Piece, starts: list[int]) -> list[Word]:
    """Return a piece's words at these starts, or at estimated times if there are none."""
    return words_at_offsets(piece, starts) if starts else estimate_word_times(piece)

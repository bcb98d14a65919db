"""Plans a redo from a word: which opening of the old take stays, and which spans continue it."""

from dataclasses import dataclass, replace

import numpy as np

from csm_core.rates import FRAME_SAMPLES, Audio
from csm_core.studio.conversation.requests import Continue
from csm_core.studio.conversation.take import Piece, Word
from csm_core.studio.conversation.word_times import normalized_word
from csm_core.studio.recordings.words import TurnWords
from csm_core.studio.speech.context import frames_in
from csm_core.synthesis.request import SpanRequest


@dataclass(frozen=True, eq=False)
class KeptOpening:
    """The sound that stays of an old take: whole pieces, and then the beginning of one more.

    That last piece is *open*: the model is given its beginning, and says the rest.
    """

    audio: Audio
    whole_pieces: list[Piece]
    open_piece_start: int  # in samples

    @property
    def open_piece_audio(self) -> Audio:
        """The open piece's sound, padded in front so that a frame ends where new speech begins."""
        sound = self.audio[self.open_piece_start :]
        padding = -len(sound) % FRAME_SAMPLES
        return np.pad(sound, (padding, 0))


def opening_before(words: TurnWords, word: int, to_say: str) -> Continue | None:
    """Ask to keep a take up to the written word with this index, or return None if nothing stays.

    `to_say` is the turn's spoken form. If that differs from the take at an earlier word, the
    opening ends there. At least one word is always left to say.
    """
    new_words = to_say.split()
    kept_words = min(
        int(words.said_indices[word]),
        _count_until_change(words.said, new_words),
        len(new_words) - 1,
    )
    if kept_words < 1:
        return None
    edges = [said.start for said in words.said]
    edges.append(words.said[-1].stop)
    return Continue(take=words.take.id, starts=tuple(edges[: kept_words + 1]))


def split_at_opening(
    opening: Continue, audio: Audio, spans: list[SpanRequest]
) -> tuple[KeptOpening, list[SpanRequest]]:
    """Split a whole line's spans into those that the opening's `audio` says, and the rest.

    The rest begins with the span in which the opening ends, even if that is partly said.
    """
    word_starts = (spans[0].lead_samples, *opening.starts[1:])
    whole_pieces: list[Piece] = []
    first_word = 0
    for span in spans[:-1]:
        stop_word = first_word + len(span.text.split())
        if stop_word >= len(word_starts):
            break
        start = word_starts[first_word]
        stop = max(word_starts[stop_word], start + 1)
        whole_pieces.append(_piece_of(span, start, stop))
        first_word = stop_word

    open_piece_start = min(word_starts[first_word], len(audio))
    remaining = spans[len(whole_pieces) :]
    remaining[0] = replace(remaining[0], lead=0)
    return KeptOpening(audio, whole_pieces, open_piece_start), remaining


def _count_until_change(said: list[Word], new_words: list[str]) -> int:
    """Count the said words before the first one that the new words have changed."""
    for index, (old, new) in enumerate(zip(said, new_words, strict=False)):
        if normalized_word(old.text) != normalized_word(new):
            return index
    return len(said)


def _piece_of(span: SpanRequest, start: int, stop: int) -> Piece:
    return Piece(
        text=span.text,
        start=start,
        stop=stop,
        frames=frames_in(stop - start),
        pause=span.pause.amount,
        is_relative=span.pause.is_relative,
    )

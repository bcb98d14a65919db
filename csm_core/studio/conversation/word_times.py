"""Finds when each word of a turn's text is said in its take.

A *written* word is one of the turn's text, such as "$5". The *said* words are those of its spoken
form, such as "five" and "dollars". Only said words have times, so written ones are mapped to them.
A *piece* is a part of a take that the model said in one breath.
"""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np
from rapidfuzz.distance import LCSseq

from csm_core.rates import SAMPLE_RATE
from csm_core.studio.conversation.take import Piece, StoredTake, Word
from csm_core.text.compare import count_syllables
from csm_core.text.spoken.spoken_form import spoken_form


def word_starts(words: Sequence[str], take: StoredTake) -> list[float]:
    """Estimate the second at which each written word begins, without looking at the audio."""
    pieces = pieces_of(take, spoken_form(" ".join(words)))
    said = [word for piece in pieces for word in estimate_word_times(piece)]
    places = said_word_indices(words, said)
    return [sample / SAMPLE_RATE for sample in samples_at(places, said, take)]


def samples_at(places: Sequence[float], said: Sequence[Word], take: StoredTake) -> list[float]:
    """Convert fractional indices into the said words to samples of the take."""
    edges = [word.start for word in said]
    edges.append(take.samples)
    return np.interp(places, range(len(edges)), edges).tolist()


def pieces_of(take: StoredTake, said: str) -> Sequence[Piece]:
    """Return a generated take's pieces, or for a recorded take one piece that says `said`."""
    if take.generation:
        return take.pieces
    return [Piece(text=said, start=0, stop=take.samples)]


def estimate_word_times(piece: Piece) -> list[Word]:
    """Estimate the times of a piece's words, by giving each syllable the same length."""
    counts = [count_syllables([word]) for word in piece.text.split()]
    *syllables_before, total = accumulate(counts, initial=0)
    samples = piece.stop - piece.start
    return words_at_offsets(piece, [samples * before // total for before in syllables_before])


def words_at_offsets(piece: Piece, offsets: Sequence[int]) -> list[Word]:
    """Return a piece's words, given the sample of the piece at which each begins."""
    edges = [piece.start + offset for offset in offsets]
    edges.append(piece.stop)
    return [
        Word(text=text, start=edges[index], stop=edges[index + 1])
        for index, text in enumerate(piece.text.split())
    ]


def untimed(words: Sequence[str]) -> list[Word]:
    """Make words that have no times, for `said_word_indices`."""
    return [Word(text=word, start=0, stop=0) for word in words]


def said_word_indices(words: Sequence[str], said: Sequence[Word]) -> list[float]:
    """Return, for each written word, the index of the first said word that stands for it.

    Where the said words aren't the expected ones, the index is interpolated and can be fractional.
    """
    expected: list[str] = []  # the spoken forms of the written words, one after another
    first_indices: list[int] = []  # where each written word begins in `expected`
    for word in words:
        first_indices.append(len(expected))
        form = word if word.isalpha() else spoken_form(word)
        expected.extend(map(normalized_word, form.split()))
    actual = [normalized_word(word.text) for word in said]

    # An anchor maps an index of `expected` to one of `actual`, at either end of a matching run.
    anchors = {0: 0, len(expected): len(actual)}
    for block in LCSseq.editops(expected, actual).as_matching_blocks():
        anchors[block.a] = block.b
        anchors[block.a + block.size] = block.b + block.size
    expected_indices = sorted(anchors)
    actual_indices = [anchors[index] for index in expected_indices]
    return np.interp(first_indices, expected_indices, actual_indices).tolist()


def normalized_word(word: str) -> str:
    """Reduce a word to its letters and digits in lower case, for comparison."""
    return "".join(filter(str.isalnum, word)).lower()

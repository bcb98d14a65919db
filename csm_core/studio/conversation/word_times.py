"""When each word of a turn's text is said."""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np
from rapidfuzz.distance import LCSseq

from csm_core.rates import SAMPLE_RATE
from csm_core.studio.conversation.take import Piece, StoredTake, Word
from csm_core.text.compare import syllables
from csm_core.text.spoken.spoken_form import spoken_form


def word_starts(words: Sequence[str], take: StoredTake) -> list[float]:
    """In seconds, reckoned without listening."""
    said = [
        word for piece in pieces_of(take, spoken_form(" ".join(words))) for word in paced(piece)
    ]
    return [at / SAMPLE_RATE for at in samples_at(places_among(words, said), said, take)]


def samples_at(places: Sequence[float], said: Sequence[Word], take: StoredTake) -> list[float]:
    """`places` are among the words that are said."""
    times = [*(word.start for word in said), take.samples]
    return np.interp(places, range(len(times)), times).tolist()


def pieces_of(take: StoredTake, said: str) -> Sequence[Piece]:
    """A recording is one, which says `said`."""
    return take.pieces if take.generation else [Piece(text=said, start=0, stop=take.samples)]


def paced(piece: Piece) -> list[Word]:
    """Its time, shared out by syllables."""
    counts = [0, *accumulate(syllables([word]) for word in piece.text.split())]
    return timed(piece, [(piece.stop - piece.start) * count // counts[-1] for count in counts[:-1]])


def timed(piece: Piece, offsets: Sequence[int]) -> list[Word]:
    edges = [*(piece.start + offset for offset in offsets), piece.stop]
    return [
        Word(text=text, start=edges[n], stop=edges[n + 1])
        for n, text in enumerate(piece.text.split())
    ]


def untimed(words: Sequence[str]) -> list[Word]:
    """Make words that have no times, for `places_among`."""
    return [Word(text=word, start=0, stop=0) for word in words]


def places_among(words: Sequence[str], said: Sequence[Word]) -> list[float]:
    """For each written word, the index of the first that is said for it."""
    forms = [(word if word.isalpha() else spoken_form(word)).split() for word in words]
    expected = [plain(word) for form in forms for word in form]
    anchors = {0: 0, len(expected): len(said)}
    for block in LCSseq.editops(expected, [plain(word.text) for word in said]).as_matching_blocks():
        anchors |= {block.a + n: block.b + n for n in (0, block.size)}
    firsts = [0, *accumulate(map(len, forms))][:-1]
    return np.interp(firsts, sorted(anchors), [anchors[n] for n in sorted(anchors)]).tolist()


def plain(word: str) -> str:
    return "".join(filter(str.isalnum, word)).lower()

"""When each word of a turn's text is said, from the times of its take's pieces."""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np
from rapidfuzz.distance import LCSseq

from csm_core.rates import SAMPLE_RATE
from csm_core.studio.conversation.schema import StoredTake
from csm_core.text.compare import syllables
from csm_core.text.spoken.spoken_form import spoken_form


def word_starts(words: Sequence[str], take: StoredTake) -> list[float]:
    """In seconds. Within a piece, time is shared out by the syllables that are said."""
    stretches = [(piece.text, piece.start, piece.stop) for piece in take.pieces]
    if not take.generation:
        stretches = [(spoken_form(" ".join(words)), 0, take.samples)]
    said: list[str] = []
    times: list[float] = []
    for text, start, stop in stretches:
        counts = [0, *accumulate(syllables([word]) for word in text.split())]
        said += text.split()
        times += [start + (stop - start) * count / counts[-1] for count in counts[:-1]]
    # Each word's own spoken form shows which of the words that were said are its.
    forms = [(word if word.isalpha() else spoken_form(word)).split() for word in words]
    expected = [_plain(word) for form in forms for word in form]
    anchors = {0: 0, len(expected): len(said)}
    for block in LCSseq.editops(expected, [*map(_plain, said)]).as_matching_blocks():
        anchors |= {block.a + n: block.b + n for n in (0, block.size)}
    firsts = [0, *accumulate(map(len, forms))][:-1]
    places = np.interp(firsts, sorted(anchors), [anchors[n] for n in sorted(anchors)])
    samples = np.interp(places, range(len(said) + 1), [*times, take.samples])
    return (samples / SAMPLE_RATE).tolist()


def _plain(word: str) -> str:
    return "".join(filter(str.isalnum, word)).lower()

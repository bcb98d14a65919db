"""Splits a long line into pieces that the model can say in one breath."""

import re
import warnings
from collections.abc import Callable

AFTER_COMMA = re.compile(r"(?<=,) ")

SplitFunction = Callable[[str], list[str]]


def split_line(spoken: str, fits: Callable[[str], bool]) -> list[str]:
    """Split a line into as few pieces as fit: whole sentences, or else clauses, or else words."""
    return _split(spoken, fits, splitters=[split_sentences, AFTER_COMMA.split, str.split])


def _split(text: str, fits: Callable[[str], bool], splitters: list[SplitFunction]) -> list[str]:
    """Split with the first splitter, and use the finer ones on each part that is still too long."""
    if fits(text) or len(text) == 1:
        return [text]
    if not splitters:  # a single word is too long, so it is halved
        middle = len(text) // 2
        return _split(text[:middle], fits, []) + _split(text[middle:], fits, [])

    splitter, *finer_splitters = splitters
    pieces: list[str] = []
    can_extend_last = False
    for part in splitter(text):
        if can_extend_last and fits(joined := f"{pieces[-1]} {part}"):
            pieces[-1] = joined
        else:
            new_pieces = _split(part, fits, finer_splitters)
            pieces += new_pieces
            # A part that had to be split further doesn't share a piece with its neighbours.
            can_extend_last = len(new_pieces) == 1
    return pieces


def split_sentences(text: str) -> list[str]:
    """Split a text into sentences that, joined by spaces, are the same text again."""
    # Importing pysbd gives SyntaxWarnings when Python compiles its source.
    with warnings.catch_warnings(action="ignore", category=SyntaxWarning):
        from pysbd import Segmenter

    sentences = [sentence.strip() for sentence in Segmenter(clean=False).segment(text)]
    if " ".join(sentences) == text:
        return sentences
    # pysbd can drop or break odd punctuation, and nothing may be lost.
    return re.split(r"(?<=[.?!]) ", text)

"""Splits a long line into pieces that the model can say in one breath."""

import re
import warnings
from collections.abc import Callable


def split_line(spoken: str, fits: Callable[[str], bool]) -> list[str]:
    """As few pieces as fit: whole sentences where possible, else clauses, else words."""
    return _split(spoken, fits, [sentences, re.compile(r"(?<=,) ").split, str.split])


def _split(
    text: str, fits: Callable[[str], bool], splitters: list[Callable[[str], list[str]]]
) -> list[str]:
    if fits(text) or len(text) == 1:
        return [text]
    if not splitters:  # one endless word
        middle = len(text) // 2
        return _split(text[:middle], fits, []) + _split(text[middle:], fits, [])
    pieces: list[str] = []
    joinable = False  # what was split further doesn't share a piece with its neighbours
    for part in splitters[0](text):
        if joinable and fits(joined := f"{pieces[-1]} {part}"):
            pieces[-1] = joined
        else:
            pieces += (made := _split(part, fits, splitters[1:]))
            joinable = len(made) == 1
    return pieces


def sentences(text: str) -> list[str]:
    with warnings.catch_warnings(action="ignore", category=SyntaxWarning):  # as it is compiled
        from pysbd import Segmenter

    found = [sentence.strip() for sentence in Segmenter(clean=False).segment(text)]
    # pysbd can drop or break odd punctuation, and nothing may be lost.
    return found if " ".join(found) == text else re.split(r"(?<=[.?!]) ", text)

"""Cuts a text that is still being written into pieces that can be spoken at once."""

import re

from csm_core.text.machine_text import split_off_thinking_and_code
from csm_core.text.sentences import split_sentences
from csm_core.text.spoken.spoken_form import spoken_form

MAX_PIECE_CHARACTERS = 300  # beyond this, a piece ends at any space
MIN_FIRST_CLAUSE_WORDS = 3  # with this many words, the first piece may end at a comma
BRACKETS = (("(", ")"), ("[", "]"), ("<", ">"))

#: Matches the space before a word, and captures as much of that word as has been written.
GAP = re.compile(r"\s+(?=(?P<next_word>\S+))")
#: Matches the stars that open or close Markdown's emphasis.
EMPHASIS_MARK = re.compile(r"\*+\w|\S\*+")
#: Matches text that has a letter and ends with a stop, perhaps inside quotes or brackets.
ENDS_WITH_STOP = re.compile(r"[^\W\d].*[.?!\u2026]\W*$")
#: Matches the start of what may turn out to be "</think>", and so make all before it a thought.
MAY_BECOME_CLOSING_MARK = re.compile(r"[<\[](?:/[\w:]{0,20})?")


class ClauseSplitter:
    """Collects a language model's text as it arrives, and hands out each complete piece.

    A piece is a sentence or a line. The first may be a clause, so that speech starts sooner.
    The model's thinking, its calls of tools and its code are left out.
    """

    def __init__(self) -> None:
        self._pending = ""  # the text that hasn't been handed out
        self._is_first_piece = True

    def push(self, text: str) -> list[str]:
        """Add more text, and return the pieces that it completes."""
        self._pending += text
        separated = split_off_thinking_and_code(self._pending)
        if separated.is_unfinished:
            return []
        self._pending = separated.shown.lstrip()
        pieces = []
        while length := self._next_piece_length():
            pieces.append(" ".join(self._pending[:length].split()))
            self._pending = self._pending[length:].lstrip()
            self._is_first_piece = False
        return pieces

    def finish(self) -> list[str]:
        """Return the last piece, if there is one, once no more text will come."""
        piece = " ".join(split_off_thinking_and_code(self._pending).shown.split())
        return [piece] if piece else []

    def _next_piece_length(self) -> int:
        """Return the length of the next piece, or 0 if it isn't complete yet."""
        for gap in GAP.finditer(self._pending):
            length = gap.start()
            if length > MAX_PIECE_CHARACTERS:
                return length
            if self._is_complete(self._pending[:length], gap[0], gap["next_word"]):
                return length
        if len(self._pending) > 2 * MAX_PIECE_CHARACTERS:  # it has no space at which to cut
            return MAX_PIECE_CHARACTERS
        return 0

    def _is_complete(self, piece: str, gap: str, next_word: str) -> bool:
        """Tell whether a piece may end here, given the space and the word that follow it."""
        if _has_unclosed_markup(piece) or MAY_BECOME_CLOSING_MARK.fullmatch(next_word):
            return False
        if "\n" in gap:
            return True
        if piece[-1] in ",;:":
            is_between_digits = piece[-2:-1].isdigit() and next_word[0].isdigit()  # "May 5, 1999"
            is_long_enough = len(piece.split()) >= MIN_FIRST_CLAUSE_WORDS
            return self._is_first_piece and is_long_enough and not is_between_digits
        if not ENDS_WITH_STOP.search(piece):
            return False
        # The stop may be an abbreviation's, so see whether the next word begins a sentence.
        if next_word[0].islower() and piece[-1] == ".":  # "1 tbsp. of"
            last_words = " ".join(piece.split()[-2:])
            if "." not in spoken_form(f"{last_words} {next_word}"):
                return False
        continued = " ".join(f"{piece} {next_word}".split())
        return split_sentences(continued)[-1] == next_word


def _has_unclosed_markup(text: str) -> bool:
    """Tell whether the text ends inside brackets or emphasis."""
    if any(text.count(opening) > text.count(closing) for opening, closing in BRACKETS):
        return True
    return len(EMPHASIS_MARK.findall(text)) % 2 == 1

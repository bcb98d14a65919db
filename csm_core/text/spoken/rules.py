"""Holds lists of rewriting rules, and the helpers with which the rules are written."""

import re
from collections.abc import Callable, Iterable

Match = re.Match[str]
Rewrite = Callable[[Match], str]

CONTEXT_CHARACTERS = 24  # how far a rule looks to either side of its match, by default
#: Matches any closing quotes or brackets, and then the end of the text or a capital letter.
SENTENCE_BOUNDARY = re.compile(r"""["')]*(\s*$|\s+["'(]?[A-Z])""")


class Rules:
    """A list of substitutions, which are applied in the order in which they were added.

    Matching must take time linear in the length of the text. So a pattern must either limit its
    repeats, as {1,9} does, or match only from the start of a run, such as a number's first digit.
    """

    def __init__(self) -> None:
        self._rules: list[tuple[re.Pattern[str], str | Rewrite]] = []

    def replace(self, pattern: str, replacement: str | Rewrite) -> None:
        """Add a rule that replaces each match of the pattern, as `re.sub` does."""
        self._rules.append((re.compile(pattern), replacement))

    def say(self, pattern: str) -> Callable[[Rewrite], Rewrite]:
        """Return a decorator that adds its function as the rule for this pattern.

        The function returns the words for a match, or `match[0]` to leave it as it is. Spaces keep
        those words apart from any letters beside them.
        """

        def add(rewrite: Rewrite) -> Rewrite:
            self.replace(pattern, lambda match: pad_with_spaces(match, rewrite(match)))
            return rewrite

        return add

    def apply(self, text: str) -> str:
        for pattern, replacement in self._rules:
            text = pattern.sub(replacement, text)
        return text


def pad_with_spaces(match: Match, words: str) -> str:
    """Return the words that replace a match, with a space where a letter or digit touches it."""
    if words == match[0]:
        return words
    if text_before(match, 1).isalnum():
        words = f" {words}"
    if text_after(match, 1).isalnum():
        words = f"{words} "
    return words


def text_before(match: Match, size: int = CONTEXT_CHARACTERS) -> str:
    return match.string[max(match.start() - size, 0) : match.start()]


def text_after(match: Match, size: int = CONTEXT_CHARACTERS) -> str:
    return match.string[match.end() : match.end() + size]


def full_stop(match: Match) -> str:
    """Return "." if the dot that ends a matched abbreviation also ends its sentence, else ""."""
    if match[0].endswith(".") and SENTENCE_BOUNDARY.match(text_after(match)):
        return "."
    return ""


def any_of(words: Iterable[str]) -> str:
    """Return a pattern that matches any of these words, and tries the longest first."""
    return "|".join(map(re.escape, sorted(words, key=len, reverse=True)))


def word_table(text: str) -> dict[str, str]:
    """Parse a list of written forms, each followed by a space and the words that are said for it.

    Commas separate the entries, and `|` joins forms that are said alike. For example,
    "Tue|Tues Tuesday, c/o care of" gives {"Tue": "Tuesday", "Tues": "Tuesday", "c/o": "care of"}.
    """
    table = {}
    for entry in text.split(","):
        written_forms, said = entry.strip().split(" ", 1)
        for written in written_forms.split("|"):
            table[written] = said
    return table

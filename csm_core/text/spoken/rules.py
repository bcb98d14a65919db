"""Rewriting rules, applied in the order in which they are written."""

import re
from collections.abc import Callable, Iterable

Match = re.Match[str]
Rewrite = Callable[[Match], str]


class Rules:
    """Each pattern is bounded, or begins only where a run does, so time is linear in the text."""

    def __init__(self) -> None:
        self._rules: list[tuple[re.Pattern[str], str | Rewrite]] = []

    def replace(self, pattern: str, replacement: str | Rewrite) -> None:
        self._rules.append((re.compile(pattern), replacement))

    def say(self, pattern: str) -> Callable[[Rewrite], Rewrite]:
        """Add a rule that gives words, which are kept apart from any letters beside them."""

        def add(rewrite: Rewrite) -> Rewrite:
            self.replace(pattern, lambda match: spaced(match, rewrite(match)))
            return rewrite

        return add

    def __call__(self, text: str) -> str:
        for pattern, replacement in self._rules:
            text = pattern.sub(replacement, text)
        return text


def spaced(match: Match, words: str) -> str:
    if words == match[0]:
        return words
    before, after = match.string[match.start() - 1 : match.start()], following(match, 1)
    return " " * before.isalnum() + words + " " * after.isalnum()


def preceding(match: Match, size: int = 24) -> str:
    return match.string[max(match.start() - size, 0) : match.start()]


def following(match: Match, size: int = 24) -> str:
    return match.string[match.end() : match.end() + size]


def full_stop(match: Match) -> str:
    """The dot that ends an abbreviation, where it also ends the sentence."""
    ends = re.match(r"""["')]*(\s*$|\s+["'(]?[A-Z])""", following(match))
    return "." if match[0].endswith(".") and ends else ""


def any_of(words: Iterable[str]) -> str:
    return "|".join(map(re.escape, sorted(words, key=len, reverse=True)))


def table(text: str) -> dict[str, str]:
    """From "key value, key value", with keys that share a value joined by `|`."""
    pairs = (entry.strip().split(" ", 1) for entry in text.split(","))
    return {key: value for keys, value in pairs for key in keys.split("|")}

"""Cuts a text that is still being written into pieces that can be spoken at once."""

import re

from csm_core.text.asides import THINKING, without_thinking
from csm_core.text.sentences import sentences

LONGEST = 300  # characters, after which a piece ends at any space
FIRST_WORDS = 3  # from which the first piece may end at a comma


class Clauses:
    def __init__(self) -> None:
        self._text, self._is_first = "", True

    def push(self, text: str) -> list[str]:
        """The pieces that this completes. A language model's thinking is left out."""
        self._text += text
        if THINKING.findall(self._text)[-1:] == [""]:
            return []
        self._text, found = without_thinking(self._text)[0].lstrip(), []
        while end := self._end():
            found.append(" ".join(self._text[:end].split()))
            self._text, self._is_first = self._text[end:].lstrip(), False
        return found

    def finish(self) -> list[str]:
        rest = " ".join(without_thinking(self._text)[0].split())
        return [rest] if rest else []

    def _end(self) -> int:
        for gap in re.finditer(r"\s+(?=(\S+))", self._text):
            if gap.start() > LONGEST or self._ends(self._text[: gap.start()], gap[0], gap[1]):
                return gap.start()
        return LONGEST if len(self._text) > 2 * LONGEST else 0  # it has no spaces

    def _ends(self, before: str, gap: str, after: str) -> bool:
        opened = any(before.count(a) > before.count(b) for a, b in ("()", "[]", "<>"))
        if opened or before.count("```") % 2 or len(re.findall(r"\*+\w|\S\*+", before)) % 2:
            return False
        if "\n" in gap:
            return True
        if before[-1] in ",;:":
            is_number = before[-2:-1].isdigit() and after[0].isdigit()  # as in a date
            return self._is_first and len(before.split()) >= FIRST_WORDS and not is_number
        if not re.search(r"[^\W\d].*[.?!\u2026]\W*$", before):
            return False
        return sentences(" ".join(f"{before} {after}".split()))[-1] == after

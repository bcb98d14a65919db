"""The rows of plain text or Markdown, less what only lays them out: marks, times and comments."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.rules_core import StateCore
from markdown_it.token import Token

from csm_core.text.script.budget import Budget
from csm_core.text.script.furniture import without_furniture
from csm_core.text.script.names import TIMES
from csm_core.text.script.reading import Line, Reading, has_ended

BULLET = re.compile(r"(?:[-*+>\u2022]\s+|\d{1,4}[.)]\s+){1,4}")
STAMP = re.compile(rf"[*_]{{0,2}}{TIMES}[*_]{{0,2}}(?: ?[-\u2013\u2014|](?= ))?\s*")
DIRECTION = re.compile(
    r"[*_]{0,2}(?:\(([^()]++)\)|\[([^\[\]]++)\])[*_.]{0,3}|"
    r"(?:[\U0001f300-\U0001faff] ?)?[*_]([^*_]++)[*_](?: ?[\U0001f300-\U0001faff])?|"
    r"((?:INT|EXT)\. .*"
    r"|(?:BLACKOUT|CURTAIN|END OF (?:PLAY|ACT|SCENE)\b.*|"
    r"Lights (?:fade|dim|up|down)\b[^?!]*|Exeunt\b.*)\.?)"
)
CLOCK = re.compile(r"\d\d:\d\d:\d\d")
COMMENT = re.compile(r"#{1,6} .*|# ?\D[^:]*|([-*_=~])(?: ?\1){2,}+|// .*")
LONGEST_DIRECTION = 30  # rows


@dataclass(frozen=True)
class Row:
    number: int
    text: str
    opens: bool  # a paragraph
    is_heading: bool = False  # or a comment; if it has no text, a rule
    is_item: bool = False  # of a list
    is_timed: bool = False

    @property
    def direction(self) -> Line | None:
        found = DIRECTION.fullmatch(self.text)
        return Line(self.number, "", found[found.lastindex or 0].strip()) if found else None


class _ChargedTokens(list[Token]):
    """Charges for each block as the parser adds it, since the parser pads a table's short rows."""

    def __init__(self, budget: Budget) -> None:
        super().__init__()
        self._budget = budget

    def append(self, token: Token) -> None:
        if token.type != "inline" and not token.type.endswith("_close"):
            self._budget.markdown_blocks.charge(1)
        super().append(token)


def blocks_of(rows: list[str], budget: Budget) -> list[Any]:
    """Return Markdown's tokens, with the text of each block left as it is."""
    markdown = MarkdownIt("commonmark").enable("table").disable("inline")
    state = StateCore("\n".join(rows), markdown, {})
    state.tokens = _ChargedTokens(budget)
    markdown.core.process(state)
    return state.tokens


def rows_of(reading: Reading) -> list[Row]:
    """Front matter is left out, and a direction that was wrapped is one row."""
    texts = without_furniture(reading)
    start = next((n for n, text in enumerate(texts) if text), 0)
    if texts[start] == "---" and "---" in texts[start + 1 :]:
        end = texts.index("---", start + 1)
        if any(re.match("(?i)(title|author|date|lang|description):", t) for t in texts[start:end]):
            reading.leave_out(" ".join(texts[:end]))
            texts[:end] = [""] * end
    headings = dict(_headings(texts, reading.budget))
    has_times = sum(bool(STAMP.match(text)) for text in texts) > 1
    rows: list[Row] = []
    opens, is_timed = True, False
    for number, text in enumerate(texts, start=1):
        if number in reading.settled:
            rows.append(Row(number, text, opens))
        elif number in headings or COMMENT.fullmatch(text):
            words = headings.get(number, text).strip("#/ ") if re.search(r"\w", text) else ""
            rows.append(Row(number, words, True, is_heading=True))
            text = ""
        elif text:
            bullet = BULLET.match(text)
            rest = text[bullet.end() :] if bullet else text
            # A time that opens a sentence is said, unless other rows have one too.
            if (stamp := STAMP.match(rest)) and (
                rest[0] in "[(" or has_times or CLOCK.fullmatch(rest)
            ):
                rest, is_timed = rest[stamp.end() :], True
            if rest:
                rows.append(Row(number, rest, opens, is_item=bool(bullet), is_timed=is_timed))
                is_timed = False
            elif opens:
                continue
        opens = not text
    return [*_with_directions_whole(rows)]


def _headings(texts: list[str], budget: Budget) -> Iterator[tuple[int, str]]:
    if not any(text.startswith(("#", "===", "---")) for text in texts):
        return
    for opening, content in pairwise(blocks_of(texts, budget)):
        if opening.type != "heading_open" or content.map[1] > content.map[0] + 1:
            continue
        # Under a line of dialogue, dashes are a rule.
        if opening.markup != "-" or not (has_ended(content.content) or ":" in content.content):
            yield content.map[1], content.content


def _with_directions_whole(rows: list[Row]) -> Iterator[Row]:
    index = 0
    while index < len(rows):
        row, index = rows[index], index + 1
        if found := re.fullmatch(
            r"[*_]{0,2}(?:(?:[A-Z][A-Z ]{2,40})?(\[)[^\]]*+|\([^)]*+)", row.text
        ):
            for size, later in enumerate(rows[index : index + LONGEST_DIRECTION], start=1):
                if later.opens:
                    break
                if ("]" if found[1] else ")") in later.text:
                    text = " ".join(one.text for one in (row, *rows[index : index + size]))
                    row, index = replace(row, text=text), index + size
                    break
        yield row

"""Splits plain text or Markdown into rows, and takes off their layout: bullets, times, headings."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.rules_core import StateCore
from markdown_it.token import Token

from csm_core.text.script.boilerplate import without_boilerplate
from csm_core.text.script.budget import Budget
from csm_core.text.script.names import TIME_RANGE, TIMESTAMP
from csm_core.text.script.state import ParseState, ScriptLine, ends_sentence

#: Matches "- ", "> " or "1. ", or several of them.
BULLET = re.compile(r"(?:[-*+\u2022]\s+|>{1,3}\s+|\d{1,4}[.)]\s+){1,4}")
#: Matches "[0:03] ", "**0:03** ", "(0:03):" or "00:01:09.5 - ". The time may be a link.
LEADING_TIMESTAMP = re.compile(
    rf"[*_]{{0,2}}{TIMESTAMP}(?:\((?:https?:|#)[^()\s]*\))?:?[*_]{{0,2}}"
    r"(?: ?[-\u2013\u2014|](?= ))?\s*"
)
FULL_TIME = re.compile(r"\d\d:\d\d:\d\d")
#: Matches "## Title", "#note", a horizontal rule, "=== Title ===", or "// note".
HEADING_OR_COMMENT = re.compile(
    r"#{1,6} .*|# ?\D[^:]*|([-*_=~])(?: ?\1){2,}+|([-=])\2{2,}+ .* \2{3,}+|// .*"
)
#: Matches the title of a video's section: "HOOK (0:00-0:05)" or "**0:00-0:05 The hook**".
TIMED_TITLE = re.compile(
    rf"[^.?!]{{1,80}}[\[(]{TIME_RANGE}[\])]\**|\*\*[\[(]?{TIME_RANGE}[\])]? [^*]{{1,80}}(?<!:)\*\*"
)
FRONT_MATTER_FIELD = re.compile(r"[a-z_]+ ?[:=]|(?i:title|author|date):")

#: Matches a row that is a stage direction. The one group that takes part holds its words.
DIRECTION = re.compile(
    r"[*_]{0,2}(?:\(([^()]++)\)|\[([^\[\]]++)\])[*_.]{0,3}|"  # "(She sits.)", "*[A door opens]*"
    # "*She sits.*", perhaps with an emoji on either side.
    r"(?:[\U0001f300-\U0001faff] ?)?[*_]([^*_]++)[*_](?: ?[\U0001f300-\U0001faff])?|"
    # The usual directions that have no brackets.
    r"((?:INT|EXT)\. .*"
    r"|(?:BLACKOUT|CURTAIN|END OF (?:PLAY|ACT|SCENE)\b.*|"
    r"Lights (?:fade|dim|up|down)\b[^?!]*|Exit|Exeunt\b.*)\.?)"
)
#: Matches a row that opens a bracket and doesn't close it: "(She sits", "ANN [rising".
UNCLOSED_DIRECTION = re.compile(
    r"[*_]{0,2}(?:(?:[A-Z][A-Z ]{2,40})?(?P<square_bracket>\[)[^\]]*+|\([^)]*+)"
)
MIN_WRAPPED_ROW_CHARACTERS = 40  # a shorter row isn't taken for the result of word wrapping
MAX_WRAPPED_DIRECTION_ROWS = 30  # a direction's bracket must close within this many further rows


@dataclass(frozen=True)
class TextRow:
    """A row of the file that has words or is a rule, with what its layout says about it."""

    number: int  # from 1
    text: str  # without its bullet, its timestamp or the marks of a heading
    opens_paragraph: bool
    is_heading: bool = False  # a comment counts as one, and a horizontal rule as one with no text
    is_list_item: bool = False
    has_timestamp: bool = False  # at its start, or on a row of its own above it

    @cached_property
    def direction(self) -> ScriptLine | None:
        """Return the stage direction that this whole row is, if it is one."""
        match = DIRECTION.fullmatch(self.text)
        if not match:
            return None
        words = match[match.lastindex or 0]
        return ScriptLine(self.number, speaker="", text=words.strip())


class _ChargedTokens(list[Token]):
    """A token list that charges the budget for each block as the parser adds it.

    The parser pads a table's short rows, so a small text can produce a huge number of cells.
    """

    def __init__(self, budget: Budget) -> None:
        super().__init__()
        self._budget = budget

    def append(self, token: Token) -> None:
        if token.type != "inline" and not token.type.endswith("_close"):
            self._budget.markdown_blocks.charge(1)
        super().append(token)


def markdown_tokens(rows: list[str], budget: Budget) -> list[Any]:
    """Return Markdown's tokens, with the text of each block left as it is."""
    markdown = MarkdownIt("commonmark").enable("table").disable("inline")
    parser_state = StateCore("\n".join(rows), markdown, {})
    parser_state.tokens = _ChargedTokens(budget)
    markdown.core.process(parser_state)
    return parser_state.tokens


def read_layout(state: ParseState) -> list[TextRow]:
    """Return the rows of a script, without empty ones, boilerplate or front matter.

    A direction that was wrapped over several rows becomes one row.
    """
    texts = without_boilerplate(state)
    _blank_front_matter(state, texts)
    headings = dict(_markdown_headings(texts, state.budget))
    has_many_timestamps = sum(1 for text in texts if LEADING_TIMESTAMP.match(text)) > 1

    rows: list[TextRow] = []
    opens_paragraph = True
    has_timestamp = False
    for number, text in enumerate(texts, start=1):
        if number in state.unambiguous_lines:
            rows.append(TextRow(number, text, opens_paragraph))
            opens_paragraph = not text
        elif (
            number in headings or HEADING_OR_COMMENT.fullmatch(text) or TIMED_TITLE.fullmatch(text)
        ):
            title = headings.get(number, text).strip("#/= ") if re.search(r"\w", text) else ""
            rows.append(TextRow(number, title, opens_paragraph=True, is_heading=True))
            opens_paragraph = True
        elif not text:
            opens_paragraph = True
        else:
            bullet = BULLET.match(text)
            words = text[bullet.end() :] if bullet else text
            if length := _timestamp_length(words, has_many_timestamps):
                words = words[length:]
                has_timestamp = True
            if not words:  # `opens_paragraph` and `has_timestamp` carry over to the next row.
                continue
            is_list_item = bool(bullet and bullet[0].strip("> \t"))  # and not just a quotation
            row = TextRow(
                number,
                words,
                opens_paragraph,
                is_list_item=is_list_item,
                has_timestamp=has_timestamp,
            )
            rows.append(row)
            opens_paragraph = False
            has_timestamp = False
    return list(_join_wrapped_directions(rows))


def body_rows(rows: list[TextRow]) -> list[TextRow]:
    """Return the rows that may hold speech: those that are neither headings nor directions."""
    return [row for row in rows if not row.is_heading and not row.direction]


def _timestamp_length(text: str, has_many_timestamps: bool) -> int:
    """Return the length of the timestamp that begins a row, or 0 if it has none.

    A bare time that opens a sentence is part of what is said, unless other rows have one too.
    """
    timestamp = LEADING_TIMESTAMP.match(text)
    if not timestamp:
        return 0
    is_bracketed = text[0] in "[("
    if is_bracketed or has_many_timestamps or FULL_TIME.fullmatch(text):
        return timestamp.end()
    return 0


def _blank_front_matter(state: ParseState, texts: list[str]) -> None:
    """Empty the rows of the metadata that a Markdown file has at its top, between two rules."""
    start = next((index for index, text in enumerate(texts) if text), 0)
    fence = texts[start]
    if fence not in ("---", "+++") or fence not in texts[start + 1 :]:
        return
    stop = texts.index(fence, start + 1) + 1
    if any(FRONT_MATTER_FIELD.match(text) for text in texts[start:stop]):
        state.leave_out(" ".join(texts[:stop]))
        texts[:stop] = [""] * stop


def _markdown_headings(texts: list[str], budget: Budget) -> Iterator[tuple[int, str]]:
    """Yield the row number and the title of each of Markdown's headings that is one row long."""
    if not any(text.startswith(("#", "===", "---")) for text in texts):
        return
    for opening, inline in pairwise(markdown_tokens(texts, budget)):
        if opening.type != "heading_open":
            continue
        start, stop = inline.map  # the indices of its rows
        title = inline.content
        # Under a line of dialogue, dashes are a horizontal rule, and don't make it a heading.
        is_dialogue = opening.markup == "-" and (ends_sentence(title) or ":" in title)
        if stop <= start + 1 and not is_dialogue:
            yield stop, title


def _join_wrapped_directions(rows: list[TextRow]) -> Iterator[TextRow]:
    start = 0
    while start < len(rows):
        stop = _end_of_direction(rows, start)
        if stop == start + 1:
            yield rows[start]
        else:
            yield replace(rows[start], text=" ".join(row.text for row in rows[start:stop]))
        start = stop


def _end_of_direction(rows: list[TextRow], start: int) -> int:
    """Return the index after the row that closes the bracket which `rows[start]` leaves open.

    If it leaves none open, or its paragraph doesn't close it, return `start + 1`.
    """
    if unclosed := UNCLOSED_DIRECTION.fullmatch(rows[start].text):
        closing_bracket = "]" if unclosed["square_bracket"] else ")"
        limit = min(start + 1 + MAX_WRAPPED_DIRECTION_ROWS, len(rows))
        for index in range(start + 1, limit):
            if rows[index].opens_paragraph:
                break
            if closing_bracket in rows[index].text:
                return index + 1
    return start + 1

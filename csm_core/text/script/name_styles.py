"""Lists the styles in which a row can have a label, such as `Ann: Hello` or `[Ann] Hello`.

A style only finds the label. Whether that is a speaker is decided in `evidence.py`.
"""

import re
import unicodedata
from dataclasses import dataclass
from typing import NamedTuple

from csm_core.text.script.boilerplate import NOT_SAID
from csm_core.text.script.layout import BULLET, HEADING_OR_COMMENT, LEADING_TIMESTAMP, TextRow
from csm_core.text.script.names import (
    DIRECTION_LABEL,
    TIME,
    TIMESTAMP,
    is_capitalized,
    is_phrase,
    names_part_of_a_text,
    split_label,
)
from csm_core.text.script.state import ScriptLine

#: Matches a direction that a printed play sets far to the right of a line's last words.
TRAILING_EXIT = re.compile(r"(?<=\S)\s{3,}+((?:Exit|Exeunt)\b.*)")
#: Matches one to four words of letters and digits, perhaps with a note, before a colon.
PLAIN_LABEL = re.compile(r"[^\W\d_][^\W_]*(?: \w+){0,3}(?: ?\([^()]+\))?: ")


class LabelledRow(NamedTuple):
    """A row that has a label, read as the line that it would begin."""

    line: ScriptLine
    is_marked: bool  # a separator, a time or a job title shows that it is a label


@dataclass(frozen=True, eq=False)
class NameStyle:
    """One way of writing who speaks."""

    pattern: re.Pattern[str]  # matches a whole row, with the groups "label" and "text"
    is_marked: bool  # if not, only the look of its words makes it a label
    in_headings: bool = False  # it reads headings, and no other rows

    def read(self, row: TextRow) -> LabelledRow | None:
        """Return the line that this row would begin, or None if it has no label in this style."""
        if row.is_heading != self.in_headings:
            return None
        match = self.pattern.fullmatch(row.text)
        label = split_label(match["label"]) if match else None
        if not match or not label:
            return None
        if not self.is_marked and (not is_capitalized(label.name) or label.name.endswith(".")):
            return None
        text = TRAILING_EXIT.sub(r" [\1]", match["text"] or "")
        line = ScriptLine(row.number, label.name, text, label.note, has_label=True)
        has_job_title = label.has_role and not text and is_capitalized(label.note)
        return LabelledRow(line, self.is_marked or has_job_title)


def _style(label: str, separator: str, *, is_marked: bool = True) -> NameStyle:
    """Make a style in which the text follows the label, on the same row or below it."""
    return NameStyle(re.compile(rf"(?P<label>{label}){separator}\s*(?P<text>.*)"), is_marked)


_EMPHASIS = r"[*_]{0,3}+"  # Markdown's bold or italics
_NOTE = r"(?:\([^()]{1,200}+\)|\[[^\[\]]{1,300}+\])"
# Up to 120 characters, in which a time or a note counts as one, so that its colon ends no label.
_ANY_LABEL = rf"(?>{TIME}|{_NOTE}|[^:\uff1a\t]){{1,120}}?"
_TITLE = r"(?i:Mrs?|Ms|Dr|St|Prof|Capt|[A-Z])\."  # or an initial
_WORD_IN_CAPITALS = r"(?:Ma?c)?[A-Z][A-Z'-]{1,20}+"

# "Ann: Hello". The colon of "https://" doesn't count.
COLON = _style(_ANY_LABEL, r"[:\uff1a](?!//)(?:\*\*+|[*_]{1,3}(?=\s|$)|</\w+>)?")
# "Ann", a tab, and "Hello".
TAB = _style(_ANY_LABEL, r"\t")
# "Ann - Hello", "Ann > Hello".
DASH = _style(_ANY_LABEL, r"(?: -{1,2} |[\u2013\u2014]|[|>=] )")
# "[Ann] Hello". In small letters, as in "[calmly] Hello", it is a note unless it is a role.
BRACKETED = _style(
    rf"{_EMPHASIS}\[(?=[^a-z]|host|guest|speaker|narrator)[^\[\]]{{1,80}}\]"
    rf"{_EMPHASIS}(?: ?{_NOTE})?",
    r":?(?=\s*[^\s:])",
)
# "<ann> Hello", as a chat's log has it.
CHAT_LOG = NameStyle(re.compile(r"<[@+]?(?P<label>\w{2,30})> (?P<text>.+)"), is_marked=True)
# 'Ann "Hello"', as a visual novel has it.
QUOTED = _style(r"\w+(?: \w+)?", r' (?="[^"]*"$)')
# "**Ann** Hello".
BOLD = _style(rf"\*\*[^*:]{{1,120}}\*\*(?: ?{_EMPHASIS}{_NOTE}{_EMPHASIS})?", r"(?=\s*[^\s:])")
# "Ann Lee  0:03" or "[Ann] 10:15:02", as a meeting's transcript has it. A range is a section's.
WITH_TIME = _style(
    rf"[^:]{{1,120}}?(?<!\d)(?=[\[(]?{TIME}(?! ?[-\u2013] ?\d)){TIMESTAMP}{_EMPHASIS}",
    r":?(?:(?=$|\s+[A-Z])|(?<=\d:\d\d:\d\d)(?=\s))",
)
# "Ann.  Hello", as a printed play has it.
PRINTED = _style(
    rf"{_EMPHASIS}(?:{_TITLE} ){{0,3}}+(?>{_NOTE}|[^.:]){{1,60}}?",
    rf"\.{_EMPHASIS}(?=\s|$)",
    is_marked=False,
)
# "ANN Hello", "ANN [rising] Hello", or only "ANN".
CAPITALS = _style(
    rf"(?:{_WORD_IN_CAPITALS}\.? ){{0,3}}{_WORD_IN_CAPITALS}(?:,? {_NOTE})?",
    r"(?:$| (?= |[A-Z\"'\u201c\u2018.]))",
    is_marked=False,
)
# "Ann", "**Ann**", "[Ann]" or "Ann Reed, Acme Ltd. - CFO", with the words below.
ALONE = _style(r".{1,160}", "$", is_marked=False)
# "### Ann".
HEADING = NameStyle(
    re.compile(rf"(?P<label>.{{1,160}}?):?{_EMPHASIS}(?P<text>)"), is_marked=False, in_headings=True
)

#: A script is read in the style that finds the most speakers' lines. Of equals, the first wins.
NAME_STYLES = [
    WITH_TIME,
    COLON,
    ALONE,
    TAB,
    DASH,
    BRACKETED,
    CHAT_LOG,
    QUOTED,
    BOLD,
    PRINTED,
    HEADING,
    CAPITALS,
]


def read_plain_row(text: str) -> ScriptLine | None:
    """Read `Ann: Hello` or `[a direction]`, which mean the same among any other such rows.

    Return None for any row whose meaning may depend on the rest of its script.
    """
    if BULLET.match(text) or LEADING_TIMESTAMP.match(text) or HEADING_OR_COMMENT.fullmatch(text):
        return None
    row = TextRow(0, text, opens_paragraph=True)
    if direction := row.direction:
        is_substation_header = text == "[Script Info]"
        return direction if text[0] == "[" and not is_substation_header else None
    labelled = COLON.read(row) if PLAIN_LABEL.match(text) else None
    if not labelled or not _is_plain_name(labelled.line.speaker):
        return None
    line = labelled.line
    return line if line.text and not NOT_SAID.search(line.text) else None


def _is_plain_name(name: str) -> bool:
    if not is_capitalized(name) or not unicodedata.is_normalized("NFKC", name):
        return False
    return not (is_phrase(name) or names_part_of_a_text(name) or DIRECTION_LABEL.fullmatch(name))

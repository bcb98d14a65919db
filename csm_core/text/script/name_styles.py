"""Lists the styles in which a row can name its speaker, such as `Ann: Hello` or `[Ann] Hello`."""

import re
import unicodedata
from dataclasses import dataclass

from csm_core.text.script.layout import BULLET, HEADING_OR_COMMENT, LEADING_TIMESTAMP, TextRow
from csm_core.text.script.names import (
    NAME,
    TIMESTAMP,
    can_be_a_speaker,
    is_surely_a_name,
    looks_like_a_name,
)
from csm_core.text.script.state import ScriptLine, join_notes

#: Matches a direction that a printed play sets far to the right of a line's last words.
TRAILING_EXIT = re.compile(r"(?<=\S)\s{3,}+((?:Exit|Exeunt)\b.*)")
#: Matches a name that begins with a letter, and has only letters, digits and spaces.
SIMPLE_NAME = re.compile(r"[^\W\d_][^\W_]*(?: \w+)*")


@dataclass(frozen=True, eq=False)
class NameStyle:
    """One way of writing who speaks."""

    pattern: re.Pattern[str]  # matches a whole row, with the groups "name", "note" and "text"
    is_weak: bool  # no separator marks the name, so only the look of its words makes it one
    in_headings: bool = False  # it reads headings, and no other rows

    def read(self, row: TextRow) -> ScriptLine | None:
        """Return the line that this row begins, or None if it has no name in this style."""
        if row.is_heading != self.in_headings:
            return None
        match = self.pattern.fullmatch(row.text)
        if not match or (self.is_weak and not is_surely_a_name(match["name"])):
            return None
        notes = re.split(r"[()\[\]]", match["note"] or "")
        return ScriptLine(
            row.number,
            speaker=match["name"],
            text=TRAILING_EXIT.sub(r" [\1]", match["text"] or ""),
            note=join_notes(note.strip("*_,| ") for note in notes),
        )


def _before_text(pattern: str, *, is_weak: bool = False) -> NameStyle:
    """Make a style in which the text follows the name on the same row."""
    return NameStyle(re.compile(rf"{pattern}\s*(?P<text>.*)"), is_weak)


def _above_text(pattern: str, *, is_weak: bool, in_headings: bool = False) -> NameStyle:
    """Make a style in which the name has a row of its own, so that the group "text" is empty."""
    return NameStyle(re.compile(rf"{pattern}(?P<text>)"), is_weak, in_headings)


# The parts from which the styles are built

_EMPHASIS = r"[*_]{0,3}+"  # Markdown's bold or italics
# NAME without its possessive quantifier, so that it can backtrack over a final "." or "_".
_NAME = NAME.replace("{0,24}+", "{0,24}")
# This lets the group begin with a surname and a comma, as in "Lee, Ann".
_NAME_OR_SURNAME_FIRST = _NAME.replace("<name>", r"<name>(?:[A-Z][\w'-]{1,24}, (?=[A-Z]))?")
_TITLE = r"(?i:Mrs?|Ms|Dr|St|Prof|Capt|[A-Z])\."  # or an initial
_NAME_WITHOUT_STOP = (  # its only stops are those of its titles: "Mrs. J. Lee"
    rf"(?P<name>(?:{_TITLE} ){{0,3}}+\w[\w'\u2019-]{{0,24}}(?: [\w'\u2019-]{{1,24}}){{0,3}})"
)
_NAME_IN_CAPITALS = r"(?P<name>(?:[A-Z]{1,20}+\.? ){0,3}[A-Z]{3,20}+)"
# " (softly)", " *[to Bob]* (rising)"
_BRACKETED_NOTES = rf"(?:,? ?{_EMPHASIS}[(\[][^()\[\]]{{1,200}}+[)\]]{_EMPHASIS}){{1,3}}"
_NOTE = rf"(?P<note>{_BRACKETED_NOTES})?"
# The ", HOST" of "ANN LEE, HOST:", or the " | Acme" of "Ann | Acme:".
_ROLE = r"(?<=[A-Z]{2}), [A-Z][A-Z ]{2,30}(?=:)| \| [^:|]{1,40}(?=:)"
# A name with all that may stand between it and its separator: "**Ann** [0:03] (softly)".
_SPEAKER = (
    rf"{_EMPHASIS}{_NAME}(?<!_){_EMPHASIS}(?:,? {TIMESTAMP})?(?P<note>{_BRACKETED_NOTES}|{_ROLE})?"
)


# The styles

# "Ann: Hello". The colon of "https://" or of "9:45" doesn't count.
COLON = _before_text(rf"{_SPEAKER}\s*[:\uff1a](?!//|(?<=\d:)\d\d\b)(?:[*_]{{1,3}}(?=\s|$))?")
# "Ann", a tab, and "Hello".
TAB = _before_text(rf"{_SPEAKER} *\t")
# "Ann - Hello", "Ann > Hello".
DASH = _before_text(rf"{_SPEAKER}(?: +-{{1,2}} | *[\u2013\u2014]| *[|>=] )")
# "[Ann] Hello".
BRACKETED = _before_text(rf"\[{_NAME}\]{_NOTE}:?(?=\s*[^\s:])")
# "**Ann** Hello".
BOLD = _before_text(rf"\*\*{_NAME}\*\*{_NOTE}(?=\s*\S)")
# "Ann.  Hello", as a printed play has it.
PRINTED = _before_text(
    rf"{_EMPHASIS}{_NAME_WITHOUT_STOP}(?<!_){_EMPHASIS}{_NOTE}\.{_EMPHASIS}(?=\s|$)", is_weak=True
)
# "ANN  Hello" with two spaces, "ANN [rising] Hello", or only "ANN".
CAPITALS = _before_text(
    rf"{_NAME_IN_CAPITALS}(?P<note>,? \[[^\[\]]{{1,300}}+\])?(?:(?<=\])|  +(?=[^\s\d])|$)"
)
# "Ann Lee  0:03" or "[Ann] 10:15:02", as a meeting's transcript has it.
WITH_TIME = _above_text(
    rf"\[?{_EMPHASIS}{_NAME_OR_SURNAME_FIRST}{_EMPHASIS}\]?{_NOTE}"
    rf"[ \t|,\u2013\u2014-]{{1,12}}{TIMESTAMP}:?",
    is_weak=False,
)
# "Ann Lee -- Chief Executive".
WITH_JOB_TITLE = _above_text(rf"{_NAME} -- (?P<note>[A-Z][^.?!]{{2,80}})", is_weak=True)
# "Ann", "**Ann**" or "[Ann]".
ALONE = _above_text(rf"(?:{_EMPHASIS}|\[){_NAME}(?<![._])(?:{_EMPHASIS}|\]){_NOTE}", is_weak=True)
# "### Ann".
HEADING = _above_text(rf"{_SPEAKER}:?{_EMPHASIS}", is_weak=True, in_headings=True)

#: A script is read in the style that fits most of its rows. Of equals, the first here wins.
NAME_STYLES = [
    WITH_TIME,
    COLON,
    WITH_JOB_TITLE,
    TAB,
    DASH,
    BRACKETED,
    BOLD,
    PRINTED,
    ALONE,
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
    line = COLON.read(row)
    if line and line.text and _is_plain_name(line.speaker):
        return line
    return None


def _is_plain_name(name: str) -> bool:
    if not SIMPLE_NAME.fullmatch(name) or name.islower():
        return False
    if not unicodedata.is_normalized("NFKC", name):
        return False
    return looks_like_a_name(name) and can_be_a_speaker(name)

"""Finds who says what in a script of plain text or Markdown."""

import re
import unicodedata
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace

from csm_core import limits
from csm_core.errors import InputError

_NAME = r"(?P<name>\w[\w.'\u2019#-]{0,24}(?: [\w.'\u2019#][\w.'\u2019#-]{0,24}){0,3}?)"
_BOLD = r"[*_]{0,3}"
_NOTE = rf"(?: ?{_BOLD}[(\[](?P<note>[^()\[\]]{{1,80}})[)\]]{_BOLD})?"
_HEAD = rf"{_BOLD}(?!_){_NAME}(?<!_){_BOLD}{_NOTE}"
# In the order of preference. A script is read by the one that fits most of its lines.
FORMS = [
    re.compile(pattern + r"\s*(?P<text>.*)")
    for pattern in (
        rf"{_HEAD}\s*[:\uff1a](?!//|(?<=\d:)\d\d\b)(?:[*_]{{1,3}}(?=\s|$))?",
        rf"{_HEAD} *\t",
        rf"{_HEAD}(?: +-{{1,2}} | *[\u2013\u2014]| *[|>=] )",
        rf"\[{_NAME}\]{_NOTE}:?(?=\s*[^\s:])",
        rf"\*\*{_NAME}\*\*{_NOTE}",
        rf"(?=[^a-z(]{{2,40}}(?:\(|$)){_NAME}(?<!\.){_NOTE}$",  # a screenplay's, above the line
    )
]
BULLET = re.compile(r"^(?:[-*+>\u2022]\s+|\d{1,4}[.)]\s+|\[?\d\d?:\d\d(?::\d\d)?\]?\s+(?=\S+:))+")
DIRECTION = re.compile(
    r"[*_]{0,2}(?:\(([^()]+)\)|\[([^\[\]]+)\])[*_]{0,2}|[*_]([^*_]+)[*_]|((?:INT|EXT)\. .*)"
)
UNSPOKEN = re.compile(r"#{1,6} .*|# ?\D[^:]*|([-*_=~])\1{2,}|```\w*|<!--.*-->|// .*")
LABELS = {"title", "author", "by", "date", "cast", "characters", "episode", "subject", "source"}
STAGING = re.compile(r"(?i)(?:scene|act|setting|location|sfx|sound|music|note)(?: \d+| [IVX]+)?")


@dataclass(frozen=True)
class Line:
    number: int
    speaker: str  # empty for a stage direction
    text: str
    note: str = ""
    is_literal: bool = False  # its text holds no notes or pauses

    def joined(self, more: str) -> "Line":
        line = replace(self, text=f"{self.text} {more}".strip())
        line.check_length()  # now, since joining ever longer text would take long
        return line

    def check_length(self) -> None:
        if len(self.text) > limits.LINE_CHARACTERS:
            raise self.error(f"it has over {limits.LINE_CHARACTERS:,} characters. Split it.")

    def error(self, problem: str) -> InputError:
        return InputError(f"Line {self.number} of the script: {problem}")


def read_lines(rows: list[str], settled: Mapping[int, Line]) -> list[Line]:
    """`settled` has the rows that need no reading, by number."""
    rows = [BULLET.sub("", row.strip()) for row in _without_titles(rows)]
    quoted = {number for number, line in settled.items() if line.is_literal}
    said = [
        r for n, r in enumerate(rows, 1) if r and n not in quoted and not DIRECTION.fullmatch(r)
    ]
    found = [[m for row in said if (m := form.fullmatch(row))] for form in FORMS]
    best = max(range(len(FORMS)), key=lambda index: _evidence(found[index], len(said)))
    if not _evidence(found[best], len(said)) and not any(s.speaker for s in settled.values()):
        return _alternating(rows)
    reader = _Named(FORMS[best], Counter(match["name"].casefold() for match in found[best]))
    for number, row in enumerate(rows, start=1):
        if number in settled:
            reader.lines.append(settled[number])
        elif row:
            reader.read(Line(number, "", row), after_a_blank=not rows[number - 2])
    for line in reader.lines:
        if line.speaker and not (line.text or line.note or line.number in settled):
            raise line.error(f"{line.speaker} says nothing. Add the words, or remove the line.")
    return reader.lines


def read_plain_row(row: str) -> Line | None:
    """A direction, or a line that reads the same among any others that do."""
    if BULLET.match(row) or UNSPOKEN.fullmatch(row):
        return None
    if direction := _direction(0, row):
        return direction
    found = FORMS[0].fullmatch(row)
    if not found or not re.fullmatch(r"[^\W\d_]+(?: \w+)*", name := found["name"]):
        return None
    is_proper = (
        not name.islower() and _looks_like_a_name(name) and unicodedata.is_normalized("NFKC", name)
    )
    if not is_proper or name.casefold() in LABELS or STAGING.fullmatch(name):
        return None
    return Line(0, name, found["text"], found["note"] or "")


def _without_titles(rows: list[str]) -> list[str]:
    """Headings, comments and front matter become blank, so that lines keep their numbers."""
    rows = [row.strip() for row in rows]
    if rows[0] == "---" and "---" in rows[1:]:
        end = rows.index("---", 1)
        if any(row.partition(":")[0].lower() in LABELS for row in rows[:end]):
            rows[:end] = [""] * end
    underlined = [re.fullmatch("={3,}", below) for below in [*rows[1:], ""]]
    return [
        "" if line or UNSPOKEN.fullmatch(row) else row
        for row, line in zip(rows, underlined, strict=True)
    ]


def _evidence(matches: list[re.Match[str]], lines: int) -> int:
    """How many lines have a name in this form; none, if it looks like chance."""
    names = Counter(match["name"].casefold() for match in matches)
    if len(names) < len(matches):
        return len(matches)
    proper = [match for match in matches if _looks_like_a_name(match["name"])]
    return len(matches) if 2 * len(proper) >= lines or len(proper) > 1 else 0


def _looks_like_a_name(name: str) -> bool:
    return " " not in name or not name.split()[-1].islower()


def _ends(text: str) -> bool:
    return text.endswith(tuple(".?!\u2026)]\"'\u201d*"))


def _direction(number: int, row: str) -> Line | None:
    found = DIRECTION.fullmatch(row)
    return Line(number, "", found[found.lastindex or 0].strip()) if found else None


class _Named:
    """Reads rows that mostly begin with a name, in one of the FORMS."""

    def __init__(self, form: re.Pattern[str], names: Counter[str]) -> None:
        self._form, self._names = form, names
        self.lines: list[Line] = []

    def read(self, row: Line, after_a_blank: bool) -> None:
        last = self.lines[-1] if self.lines and self.lines[-1].speaker else None
        last = None if last and last.is_literal else last  # nothing continues it
        unended = last if last and not (after_a_blank and last.text) else None
        begun = any(line.speaker for line in self.lines)
        if direction := _direction(row.number, row.text):
            if last and not last.text:
                self.lines[-1] = replace(last, note=direction.text)
            else:
                self.lines.append(direction)
        elif (line := self._with_name(row)) and not self._continues(line, unended):
            name = line.speaker.casefold()
            if begun or name not in LABELS or self._names[name] > 1:
                self.lines.append(row if STAGING.fullmatch(line.speaker) else line)
        elif unended and not (_ends(unended.text) and re.match(r"[A-Z][^.?!]{0,40}: ", row.text)):
            self.lines[-1] = unended.joined(row.text)
        elif begun:
            raise row.error(
                f"who says {row.text[:40]!r}? Put `Name:` before it, join it to the line above, "
                "or put it in [brackets] if it is not to be read aloud."
            )
        elif row.text[-1] in ".?!":  # no title, so let it be seen that it isn't spoken
            self.lines.append(row)

    def _with_name(self, row: Line) -> Line | None:
        """A name that is known from other rows may have another separator here."""
        for form in (self._form, *FORMS):
            match = form.fullmatch(row.text)
            if match and (form is self._form or self._names[match["name"].casefold()]):
                return Line(row.number, match["name"], match["text"], match["note"] or "")
        return None

    def _continues(self, line: Line, before: Line | None) -> bool:
        """A wrapped line can begin with "one thing:", which is no speaker."""
        if not before or self._names[line.speaker.casefold()] > 1:
            return False
        unfinished = not _ends(before.text)
        if _looks_like_a_name(line.speaker):
            return unfinished and line.speaker.islower() and not before.speaker.islower()
        if unfinished:
            return True
        raise line.error(
            f"is {line.speaker!r} a speaker? If so, write the name with capitals. "
            "If not, join this line to the one before."
        )


def _alternating(rows: list[str]) -> list[Line]:
    """Sesame's form: two speakers take turns, a line each."""
    filled = [index for index, row in enumerate(rows) if row]
    ended = [bool(re.search(r"[.?!\u2026][\"'\u201d)]?$", rows[index])) for index in filled]
    lines: list[Line] = []
    # A title is set apart, and is no sentence among lines that are. It is shown, but not spoken.
    if len(filled) > 2 and not ended[0] and ended[1] and ended[-1] and not rows[filled[0] + 1]:
        lines.append(Line(filled[0] + 1, "", rows[filled.pop(0)]))
    turns = 0
    for index in filled:
        row, last = rows[index], lines[-1] if lines else None
        wrapped = last and last.speaker and rows[index - 1][-1:] not in '.?!\u2026"\u201d)'
        if direction := _direction(index + 1, row):
            lines.append(direction)
        elif last and wrapped and row[0].islower() and not last.text[0].islower():
            lines[-1] = last.joined(row)
        else:
            lines.append(Line(index + 1, f"Speaker {turns % 2 + 1}", row))
            turns += 1
    return lines

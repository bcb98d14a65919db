"""Lines that begin with a name, or stand below one: scripts, printed plays and transcripts."""

import re
import unicodedata
from collections import Counter
from dataclasses import dataclass, replace
from itertools import pairwise

from csm_core.errors import InputError
from csm_core.text.script import unnamed
from csm_core.text.script.layout import BULLET, COMMENT, STAMP, Row, rows_of
from csm_core.text.script.names import (
    LABEL,
    LEAD_IN,
    NAME,
    NO_NAMES,
    NUMBERED,
    SECTION,
    STAGING,
    TIMES,
    is_a_speaker,
    is_surely_a_name,
    looks_like_a_name,
)
from csm_core.text.script.reading import Line, Reading, has_ended

_BOLD = r"[*_]{0,3}+"
_NAME = NAME.replace("{0,24}+", "{0,24}")  # which may have to give a stop or an underscore back
_ASIDES = rf"(?:,? ?{_BOLD}[(\[][^()\[\]]{{1,200}}+[)\]]{_BOLD}){{1,3}}"
_NOTE = rf"(?P<note>{_ASIDES})?"
_ROLE = r"(?<=[A-Z]{2}), [A-Z][A-Z ]{2,30}(?=:)| \| [^:|]{1,40}(?=:)"  # "ANN LEE, HOST:"
_HEAD = rf"{_BOLD}{_NAME}(?<!_){_BOLD}(?:,? {TIMES})?(?P<note>{_ASIDES}|{_ROLE})?"
ENTRANCE = re.compile(r"(?:[^.]{1,60}\. )?(?:Enter|Re-enter|Exit)\b[^?!]*")
MOVEMENT = re.compile(
    r"([A-Z]\w+) (?:rushes|enters|exits|crosses|stands|sits|walks|goes out)\b[^?!]*$"
)
EXIT = re.compile(r"(?<=\S)\s{3,}+((?:Exit|Exeunt)\b.*)")
SET_OFF = re.compile(r"[A-Z]{3}[^a-z]*?[.(\[]|[*_]|[^.]{1,60}\.(?:\s\s|\t|$)")  # a printed name
CAST_LIST = re.compile(
    r"(?i)(?:the |main )?(?:characters?(?: list)?|cast(?: of characters)?|dramatis person\w+|"
    r"persons|speakers|participants|roles|credits|references|sources|metadata)\W{0,4}"
)


@dataclass(frozen=True, eq=False)
class Form:
    pattern: re.Pattern[str]
    is_weak: bool = False  # only the look of the words makes them a name
    in_headings: bool = False

    def read(self, row: Row) -> Line | None:
        found = row.is_heading == self.in_headings and self.pattern.fullmatch(row.text)
        if not found or (self.is_weak and not is_surely_a_name(found["name"])):
            return None
        notes = (note.strip("*_,| ") for note in re.split(r"[()\[\]]", found["note"] or ""))
        text = EXIT.sub(r" [\1]", found["text"] or "")
        return Line(row.number, found["name"], text, "; ".join(filter(None, notes)))


def _before(pattern: str, is_weak: bool = False) -> Form:
    return Form(re.compile(rf"{pattern}\s*(?P<text>.*)"), is_weak)


def _above(pattern: str, is_weak: bool = True, in_headings: bool = False) -> Form:
    return Form(re.compile(rf"{pattern}(?P<text>)"), is_weak, in_headings)


COLON = _before(rf"{_HEAD}\s*[:\uff1a](?!//|(?<=\d:)\d\d\b)(?:[*_]{{1,3}}(?=\s|$))?")
_LISTED_NAME = _NAME.replace(">", r">(?:[A-Z][\w'-]{1,24}, (?=[A-Z]))?", 1)  # "Lee, Ann"
TIMED = _above(
    rf"\[?{_BOLD}{_LISTED_NAME}{_BOLD}\]?{_NOTE}[ \t|,\u2013\u2014-]{{1,12}}{TIMES}:?",
    is_weak=False,
)
_TITLE = r"(?i:Mrs?|Ms|Dr|St|Prof|Capt|[A-Z])\."
_UNDOTTED = (
    rf"(?P<name>(?:{_TITLE} ){{0,3}}+\w[\w'\u2019-]{{0,24}}(?: [\w'\u2019-]{{1,24}}){{0,3}})"
)
PRINTED = _before(rf"{_BOLD}{_UNDOTTED}(?<!_){_BOLD}{_NOTE}\.{_BOLD}(?=\s|$)", is_weak=True)
_CAPITALS = r"(?P<name>(?:[A-Z]{1,20}+\.? ){0,3}[A-Z]{3,20}+)"
CAPITALS = _before(rf"{_CAPITALS}(?P<note>,? \[[^\[\]]{{1,300}}+\])?(?:(?<=\])|  +(?=[^\s\d])|$)")
WITH_A_POST = _above(rf"{_NAME} -- (?P<note>[A-Z][^.?!]{{2,80}})")
ALONE = _above(rf"(?:{_BOLD}|\[){_NAME}(?<![._])(?:{_BOLD}|\]){_NOTE}")
HEADING = _above(rf"{_HEAD}:?{_BOLD}", in_headings=True)
# In the order of preference. A script is read by the one that fits most of its rows.
FORMS = [
    TIMED,
    COLON,
    WITH_A_POST,
    _before(rf"{_HEAD} *\t"),
    _before(rf"{_HEAD}(?: +-{{1,2}} | *[\u2013\u2014]| *[|>=] )"),
    _before(rf"\[{_NAME}\]{_NOTE}:?(?=\s*[^\s:])"),
    _before(rf"\*\*{_NAME}\*\*{_NOTE}(?=\s*\S)"),
    PRINTED,
    ALONE,
    HEADING,
    CAPITALS,
]


def read_named(reading: Reading, insists: bool) -> bool:
    rows = rows_of(reading)
    quoted = {number for number, line in reading.settled.items() if line.is_literal}
    open_rows = [row for row in rows if row.number not in quoted]
    found = {form: _matches(form, open_rows) for form in FORMS}
    said = [row for row in open_rows if not (row.is_heading or row.direction)]
    form = max(FORMS, key=lambda form: _evidence(form, found[form], said, insists))
    is_settled = any(line.speaker for line in reading.settled.values())
    if not (is_settled or _evidence(form, found[form], said, insists)):
        _check_headings(found[HEADING], said)
        return False
    if not (is_settled or insists) and _is_prose_with_colons(found[form], rows):
        return False
    _Reader(reading, form if found[form] else COLON, found[form]).read(rows)
    return True


def plain_row(text: str) -> Line | None:
    """A direction, or a line that reads the same among any others that do."""
    if BULLET.match(text) or STAMP.match(text) or COMMENT.fullmatch(text):
        return None
    if direction := (row := Row(0, text, True)).direction:
        return direction if text[0] == "[" and text != "[Script Info]" else None
    line = COLON.read(row)
    if not (line and line.text and re.fullmatch(r"[^\W\d_][^\W_]*(?: \w+)*", name := line.speaker)):
        return None
    is_proper = not name.islower() and looks_like_a_name(name) and is_a_speaker(name)
    return line if is_proper and unicodedata.is_normalized("NFKC", name) else None


def _matches(form: Form, rows: list[Row]) -> list[Line]:
    lines = []
    for index, (before, row) in enumerate(pairwise([Row(0, ".", True), *rows]), start=1):
        is_timed = row.is_timed or any(after.is_timed for after in rows[index : index + 1])
        can_begin = row.opens or is_timed or has_ended(before.text) or not form.is_weak
        if can_begin and (line := form.read(row)) and not (row.direction and form is not ALONE):
            lines.append(line)
    return lines


def _evidence(form: Form, lines: list[Line], said: list[Row], insists: bool) -> int:
    """How many rows have a name in this form; none, if it looks like chance."""
    lines = [line for line in lines if not STAGING.fullmatch(line.speaker)]
    names = Counter(line.speaker.casefold() for line in lines)
    lines = [n for n in lines if names[n.speaker.casefold()] > 1 or is_a_speaker(n.speaker)]
    repeats = max(names.values(), default=0) > 1
    if insists or not lines:
        return len(lines)
    if form is HEADING:
        return len(lines) * repeats
    if form is CAPITALS:  # with nothing after them, they may be titles
        return len(lines) * (repeats and any(line.text for line in lines))
    if form.is_weak:
        rest = [row for row in said if row.number >= lines[0].number]
        return len(lines) * _is_the_rule(form, lines, rest, repeats, len(said))
    proper = [line for line in lines if looks_like_a_name(line.speaker)]
    opens = form in (COLON, TIMED) and proper and said and proper[0].number == said[0].number
    is_a_monologue = opens and (len(proper[0].speaker) == 1 or is_surely_a_name(proper[0].speaker))
    is_sure = repeats or is_a_monologue or 2 * len(proper) >= len(said) or len(proper) > 1
    return len(lines) * bool(is_sure)


def _is_the_rule(form: Form, lines: list[Line], rest: list[Row], repeats: bool, rows: int) -> bool:
    """Whether most turns, from the first name on, have one. Else they are titles, or calls."""
    openings = sum(row.opens for row in rest)
    if form is PRINTED:
        is_set_off = sum(bool(SET_OFF.match(row.text)) for row in rest) >= len(lines)
        return (repeats or is_set_off) and 2 * len(lines) > (
            openings if openings > 1 else len(rest)
        )
    is_a_pair = rows == len(rest) == 2 and not rest[1].opens
    is_followed = len(rest) >= 2 * len(lines) and (len(lines) > 1 or is_a_pair)
    turns = openings if openings > 1 else len(rest) // 2
    return 3 * len(lines) > turns if repeats else is_followed and 2 * len(lines) >= turns


def _is_prose_with_colons(lines: list[Line], rows: list[Row]) -> bool:
    """Few of its paragraphs, from the first name on, begin with one."""
    openings = {row.number for row in rows if row.opens and not row.is_heading}
    numbers = [line.number for line in lines if is_a_speaker(line.speaker)]
    later = [number for number in openings if number >= min(numbers, default=0)] if numbers else []
    named = len(openings.intersection(numbers))
    if rows and unnamed.GREETING.fullmatch(rows[0].text):
        return True
    is_rare = 8 * named < len(later) or (not named and 8 * len(numbers) < len(rows))
    return is_rare and unnamed.is_prose(rows)


def _check_headings(lines: list[Line], said: list[Row]) -> None:
    if 1 < len(lines) == len(said) and all(len(row.text) < 200 for row in said):
        names = ", ".join(line.speaker for line in lines[:3])
        raise InputError(
            f"Are the script's headings ({names}) speakers? If so, read it as the format named. "
            "If not, as prose."
        )


class _Reader:
    def __init__(self, reading: Reading, form: Form, matches: list[Line]) -> None:
        self._reading, self._lines, self._form = reading, reading.lines, form
        self._names = Counter(line.speaker.casefold() for line in matches)
        self._speaker: Line | None = None  # the last who had a name, and may go on
        self._unspoken: Line | None = None  # the last paragraph that was nobody's
        self._has_begun = self._in_a_title_page = self._in_a_list = self._is_a_turn_a_row = False

    def read(self, rows: list[Row]) -> None:
        named = [row for row in rows if self._form.read(row)]
        self._is_a_turn_a_row = 2 * len(named) >= len(rows)
        listed: list[Row] | None = None  # under a heading such as "Characters"
        for row in rows:
            if listed is not None and _is_listed(row, listed):
                self._reading.leave_out(row.text)
                listed.append(row)
            elif row.number in self._reading.settled:
                self._add(self._reading.settled[row.number])
                listed = None
            elif CAST_LIST.fullmatch(row.text.strip("*_")):
                self._reading.leave_out(row.text)
                listed, self._speaker = [], None
            else:
                self._read(row)
                is_announced = row.text.endswith(":") and self._lines and self._lines[-1].text
                self._in_a_list = self._in_a_list if row.is_item else bool(is_announced)
                listed = None
        for line in self._lines:
            if line.speaker and not (line.text or line.note or line.is_exact):
                problem = f"{line.speaker} says nothing. Add the words, or remove the line."
                self._reading.doubt(line.number, problem)

    def _add(self, line: Line) -> None:
        self._lines.append(line)
        if line.speaker:
            self._speaker, self._has_begun = line, True

    def _read(self, row: Row) -> None:
        last = self._lines[-1] if self._lines and self._lines[-1].speaker else None
        last = last if last and self._speaker and not last.is_literal else None
        is_due = bool(last and not last.text)  # only a name has come
        unended = last if is_due or not row.opens else None
        line = self._with_name(row, unended)
        if not is_due and self._is_staging(row, line, unended):
            self._lines.append(Line(row.number, "", row.text))
        elif line and not (self._leads_in(row, line) or self._continues(line, unended)):
            self._named(row, line)
        elif row.is_heading:
            self._reading.leave_out(row.text)
            self._speaker = None
        elif direction := row.direction:
            if last and is_due:
                self._lines[-1] = last.with_note(direction.text)
            else:
                self._lines.append(direction)
        elif not (self._has_begun or (has_ended(row.text) and _may_be_named(row.text, None))):
            self._reading.leave_out(row.text)
        elif not (line or is_due) and _may_be_named(row.text, unended):
            self._reading.doubt(
                row.number,
                f"who says {row.text[:40]!r}? Put `Name:` before it, join it to the line above, "
                "or put it in [brackets] if it is not to be read aloud.",
            )
        elif unended:
            self._lines[-1] = unended.joined(row.text)
        elif self._speaker and not _is_a_title(row.text):
            self._lines.append(
                replace(self._speaker, number=row.number, text=row.text, note="", is_literal=False)
            )
        elif self._unspoken and not row.opens and self._lines[-1] is self._unspoken:
            self._lines[-1] = self._unspoken = self._unspoken.joined(row.text)
        else:
            self._unspoken = Line(row.number, "", row.text)
            self._lines.append(self._unspoken)

    def _named(self, row: Row, line: Line) -> None:
        is_once = self._names[line.speaker.casefold()] <= 1
        is_beside_a_label = self._in_a_title_page and not row.opens and not has_ended(line.text)
        is_label = LABEL.fullmatch(line.speaker) or is_beside_a_label
        self._in_a_title_page = bool(is_once and is_label and not self._has_begun)
        is_a_heading = line.speaker.lower().endswith(" by") or NUMBERED.fullmatch(line.speaker)
        if self._in_a_title_page or (is_once and is_a_heading):
            self._reading.leave_out(row.text)
        elif STAGING.fullmatch(line.speaker):
            self._lines.append(Line(row.number, "", row.text.replace("*", "")))
            self._speaker = None
        else:
            self._add(replace(line, note="" if STAMP.fullmatch(line.note) else line.note))

    def _is_staging(self, row: Row, line: Line | None, unended: Line | None) -> bool:
        """A direction that a play has set on a row of its own, with no brackets."""
        if line and self._names[line.speaker.casefold()] > 1:
            return False
        if (moves := MOVEMENT.match(row.text)) and (not unended or has_ended(unended.text)):
            return moves[1] in ("He", "She") or moves[1].casefold() in self._names
        return self._form in (PRINTED, ALONE) and bool(ENTRANCE.fullmatch(row.text))

    def _leads_in(self, row: Row, line: Line) -> bool:
        """As "Remember:" does, or the first words of each item of a speaker's list."""
        is_a_point = row.is_item and self._names[line.speaker.casefold()] <= 1 and self._in_a_list
        return bool(self._speaker and line.text and (is_a_point or LEAD_IN.fullmatch(line.speaker)))

    def _with_name(self, row: Row, unended: Line | None) -> Line | None:
        """A name that is known from other rows may have another separator here."""
        for form in (self._form, *FORMS) if not row.direction or self._form is ALONE else ():
            if not (line := form.read(row)):
                continue
            times = self._names[line.speaker.casefold()]
            if form is not self._form:
                is_a_label = form is COLON and not (self._has_begun or is_a_speaker(line.speaker))
                is_plain = (
                    (form is CAPITALS and line.text and line.note)
                    or (form is WITH_A_POST and row.opens)
                    or (self._form is WITH_A_POST and form is ALONE and row.opens)
                )
                if is_a_label or is_plain or (times and not (form.is_weak or row.direction)):
                    return line
            elif not form.is_weak or times > 1 or (times and self._may_be_new(row, unended)):
                return line
        return None

    def _may_be_new(self, row: Row, unended: Line | None) -> bool:
        """Whether a name that stands only once is one."""
        if row.is_heading:  # the first is a title, if others come again
            return self._has_begun or row.number > 1 or max(self._names.values()) == 1
        if not unended:  # below a scene's number, a place stands as a name would
            return not row.direction and (self._has_begun or row.opens or self._form is not PRINTED)
        is_marked = self._form is not PRINTED or self._is_a_turn_a_row or SET_OFF.match(row.text)
        return bool(is_marked and has_ended(unended.text) and not row.direction)

    def _continues(self, line: Line, before: Line | None) -> bool:
        """A line can begin with "one thing:", which is no speaker."""
        name = line.speaker
        if self._names[name.casefold()] > 1 or not line.text:
            return False
        unfinished = before and not has_ended(before.text)
        if looks_like_a_name(name):
            return bool(before and unfinished and name.islower() and not before.speaker.islower())
        if not before:
            return self._has_begun and not NO_NAMES.isdisjoint(name.casefold().split())
        if not unfinished:
            self._reading.doubt(
                line.number,
                f"is {name!r} a speaker? If so, write the name with capitals. "
                "If not, join this line to the one before.",
            )
        return True


def _is_listed(row: Row, listed: list[Row]) -> bool:
    if row.is_heading or not listed:
        return not row.is_heading
    return row.is_item if listed[0].is_item else not row.opens


def _may_be_named(text: str, unended: Line | None) -> bool:
    """As in "Ann & Bob: Hello", where the words before the colon are few and begin no sentence."""
    found = re.match(r"([A-Z][^.?!:]{0,40}): ", text)
    if not found or (unended and not has_ended(unended.text)):
        return False
    return NO_NAMES.difference(["and"]).isdisjoint(found[1].casefold().replace(",", " ").split())


def _is_a_title(text: str) -> bool:
    words = text.strip("*_").split()
    is_bare = len(words) <= 8 and not text.endswith((".", "?", "!", ",", "\u2026"))
    is_section = SECTION.fullmatch(text.strip("*_.")) and len(words) <= 3
    return bool(is_section or (is_bare and (text.isupper() or (len(words) > 1 and text.istitle()))))

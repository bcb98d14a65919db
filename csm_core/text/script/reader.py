"""Reads a script by the first format that says that it is its own."""

import json
import re
import textwrap
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from csm_core import limits
from csm_core.errors import InputError
from csm_core.text.asides import without_thinking
from csm_core.text.script.cues import Cue, cues_of
from csm_core.text.script.fountain import read_fountain
from csm_core.text.script.markup import refuse_foreign
from csm_core.text.script.named import plain_row, read_named
from csm_core.text.script.reading import Line, Reading
from csm_core.text.script.records import read_json
from csm_core.text.script.subtitles import read_subtitles
from csm_core.text.script.table import read_table
from csm_core.text.script.tags import read_tags
from csm_core.text.script.unnamed import read_bare, read_prose
from csm_core.text.spoken.rules import any_of


class Format(NamedTuple):
    title: str
    read: Callable[[Reading, bool], bool]  # whether it is its own; the person may insist that it is


FORMATS = {
    "json": Format("JSON", read_json),
    "subtitles": Format("subtitles", read_subtitles),
    "table": Format("a table", read_table),
    "tags": Format("tagged speakers", read_tags),
    "fountain": Format("a screenplay", read_fountain),
    "named": Format("named lines", read_named),
    "prose": Format("prose", read_prose),
    "bare": Format("bare lines, by turns", read_bare),
}
INVISIBLE = re.compile(r"\ufeff|\x1b\[[\d;]{0,20}m")  # byte order marks, and a terminal's colours
COMMENT = re.compile(r"<!--((?:(?!<!--|-->).)*+)-->|^ {0,3}```\w* *$", re.DOTALL | re.MULTILINE)
ID = re.compile(r"\{([^{}]{1,80})\} (?=\S)")
STRING = r'"(?:[^"\\\x00-\x1f]|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*+"'  # as in JSON
QUOTED_DIRECTION = re.compile(rf"\[({STRING})\]")
QUOTED_LINE = re.compile(
    rf"(?P<name>{STRING})(?: \((?:(?P<literal_note>{STRING})|(?P<note>[^()]+))\))?"
    rf": (?:(?P<literal>{STRING})|(?P<text>.+))"
)
SHOWN = 12  # of the speakers, and of what is left out


@dataclass(frozen=True)
class Script:
    format: str
    cues: list[Cue]
    left_out: list[str]
    columns: str = ""

    def summary(self, most: int | None = SHOWN) -> list[str]:
        """Sentences for the person to look over before anything is spoken."""
        lines = Counter(cue.speaker for cue in self.cues if cue.speaker)
        unspoken = [cue.text for cue in self.cues if cue.kind == "direction"]
        said = [f"Read as {FORMATS[self.format].title}{self.columns and f' ({self.columns})'}."]
        for title, items in (
            ("Speakers", [f"{name} ({n:,} line{'s' * (n > 1)})" for name, n in lines.items()]),
            ("Directions, not read aloud", unspoken),
            ("Left out", self.left_out),
        ):
            shown = [
                textwrap.shorten(item[:400], 120, placeholder="…") if most else item
                for item in items[:most]
            ]
            more = f"; and {len(items) - len(shown):,} more" * (len(items) > len(shown))
            said += [f"{title}: {'; '.join(shown)}{more}"] * bool(items)
        return said


def read_script(
    text: str, known: Sequence[Cue] = (), format: str = "", columns: Mapping[str, str] | None = None
) -> Script:
    """`known` is what the text was written from: its names and its long lines are allowed."""
    if len(text) > limits.SCRIPT_BYTES:
        raise InputError(f"The script is larger than {limits.SCRIPT_BYTES / 1e6:g} MB. Split it.")
    if format and format not in FORMATS:
        raise InputError(f"There is no format called {format!r}. Choose {', '.join(FORMATS)}.")
    text = re.sub(
        r"\r\n?|[\u2028\u2029\v\f\x85]", "\n", INVISIBLE.sub("", text).replace("\xa0", " ")
    )
    names = {cue.speaker for cue in known} - {""}
    rows = [row.strip() for row in text.split("\n")]
    own = _own_rows(rows, names) if format in ("", "named") else None
    if own and any(line.speaker for line in own):
        reading, format = Reading(rows, lines=own), "named"
    else:
        reading, format = _read(text, names, format, columns or {})
    cues = _cues(reading, {cue.text for cue in known})
    reading.check()
    if not any(cue.kind == "speech" for cue in cues):
        raise InputError("The script has no lines to speak. Write each as `Name: what is said`.")
    return Script(format, cues, reading.left_out, reading.detail)


def cues_of_row(row: str) -> list[Cue]:
    """What the row reads as wherever it stands in a script, or nothing if that depends."""
    lines = _own_rows([row], set()) if row.isprintable() else None
    return [*cues_of(lines[0])] if lines else []


def _read(
    text: str, names: set[str], format: str, columns: Mapping[str, str]
) -> tuple[Reading, str]:
    def hide(found: re.Match[str]) -> str:
        hidden.append(found[1] or "")
        return "\n" * found[0].count("\n")

    refuse_foreign(text)
    hidden: list[str] = []
    if not re.match(r"\s*[\[{]\s*[{\"]", text):  # in JSON, a thought ends with its string
        text, hidden = without_thinking(text)
    rows, ids = [], {}
    for number, row in enumerate(COMMENT.sub(hide, text).split("\n"), start=1):
        if found := ID.match(row):
            ids[number], row = found[1], row[found.end() :]
        rows.append(row)
    settled = dict(_settled(rows, names))
    is_quoted = any(line.is_literal and line.speaker for line in settled.values())
    for name in [format] if format else ["json", "table"] if columns else FORMATS:
        reading = Reading(rows, columns, settled if name == "named" else {})
        if name == "table" and is_quoted and not (format or columns):
            continue
        if FORMATS[name].read(reading, bool(format) or (name == "table" and bool(columns))):
            reading.lines = [replace(n, id=n.id or ids.get(n.number, "")) for n in reading.lines]
            for words in hidden:
                reading.leave_out(words)
            return reading, name
    raise InputError(f"The script can't be read as {FORMATS[name].title}. Choose another format.")


def _cues(reading: Reading, known_texts: set[str]) -> list[Cue]:
    names: dict[str, str] = {}  # each as it was first written
    cues: list[Cue] = []
    for line in reading.lines:
        if line.speaker:
            plain = unicodedata.normalize("NFKC", line.speaker).removesuffix(".")
            key = (line.speaker if line.is_exact else plain).casefold()
            line = replace(line, speaker=names.setdefault(key, line.speaker))
        if len(names) > limits.SPEAKERS:
            reading.doubt(
                line.number,
                f"{line.speaker!r} is one speaker more than the {limits.SPEAKERS} a script may "
                f"have (the latest: {', '.join(list(names.values())[-6:-1])}). Check the names.",
            )
            break
        try:
            # A transcript may be longer than a line to be spoken.
            if len(line.text) > limits.LINE_CHARACTERS and line.text not in known_texts:
                raise InputError(f"it has over {limits.LINE_CHARACTERS:,} characters. Split it.")
            cues += cues_of(line)
        except InputError as error:
            reading.doubt(line.number, str(error))
        if len(cues) > limits.TURNS:
            reading.doubt(line.number, f"a script may have {limits.TURNS:,} turns. Split it.")
            break
    return cues


def _own_rows(rows: list[str], names: set[str]) -> list[Line] | None:
    """If every row is as the studio writes it, no other format is asked."""
    lines, settle = [], _settler(names)
    for number, row in enumerate(rows, start=1):
        if not row:
            continue
        named = ID.match(row)
        row = row[named.end() :] if named else row
        line = settle(number, row) or plain_row(row)
        if not line or (not line.is_literal and re.search("<!--|</?think", row, re.I)):
            return None
        lines.append(replace(line, number=number, id=named[1] if named else ""))
    return lines


def _settled(rows: list[str], names: set[str]) -> Iterator[tuple[int, Line]]:
    settle = _settler(names)
    lines = (settle(number, row.strip()) for number, row in enumerate(rows, start=1))
    return ((line.number, line) for line in lines if line)


def _settler(names: set[str]) -> Callable[[int, str], Line | None]:
    """For the rows that leave no doubt: those with quotes, or that begin with a known speaker."""
    named = re.compile(rf"({any_of(names) or '(?!)'})(?: \(([^()]+)\))?: (.+)")

    def settle(number: int, row: str) -> Line | None:
        found = named.fullmatch(row)
        known = found and Line(number, found[1], found[3], found[2] or "", is_exact=True)
        return _quoted(number, row) or known

    return settle


def _quoted(number: int, row: str) -> Line | None:
    if found := QUOTED_DIRECTION.fullmatch(row):
        return Line(number, "", _unquoted(found[1]), is_literal=True)
    if not (found := QUOTED_LINE.fullmatch(row)) or not (name := _unquoted(found["name"]).strip()):
        return None
    # The paragraphs below repeat the name, so one that will be refused is kept barely too long.
    name = name[: limits.NAME_CHARACTERS + 1]
    note = _unquoted(found["literal_note"]) if found["literal_note"] else found["note"] or ""
    text = _unquoted(found["literal"]) if found["literal"] else found["text"]
    return Line(number, name, text, note, is_literal=bool(found["literal"]), is_exact=True)


def _unquoted(text: str) -> str:
    return json.loads(text).encode(errors="replace").decode()

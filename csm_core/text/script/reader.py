"""Reads scripts as people type and save them: "Name: line", Markdown, CSV, or bare lines."""

import json
import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from charset_normalizer import from_bytes

from csm_core import limits
from csm_core.errors import InputError
from csm_core.text.script.lines import Line, read_lines, read_plain_row
from csm_core.text.script.table import read_table
from csm_core.text.spoken.rules import any_of

PAUSE = re.compile(
    r"(?i)(?:an? )?(?:(?P<before>\d*\.?\d+)[ -]?(?:s|sec|seconds?) )?(?P<size>long |short )?"
    r"(?:pause|beat|silence)[:,]?"
    r"(?: (?:for |of )?(?P<after>\d*[.,]?\d+) ?(?P<unit>[a-z]{0,12}))?\.?"
)
ACTS = (
    "(?:laugh|sigh|whisper|cough|gasp|groan|sniff|sob|sobb|shout|yell|mutter|nod|nodd|grin|grinn|"
    "shrug|clear|cry)(?:s|ing)|(?:chuckl|giggl|smil|cri)(?:es|ing)|sigh|cough|gasp|sniff|laughter"
)
MANNERS = (
    "laugh|whisper|aside|quietly|softly|loudly|sarcastic(?:ally)?|angry|angrily|excited(?:ly)?"
)
INVISIBLE = re.compile(r"\ufeff|\x1b\[[\d;]{0,20}m")  # byte order marks, and a terminal's colours
STRING = r'"(?:[^"\\\x00-\x1f]|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*+"'  # as in JSON
QUOTED_DIRECTION = re.compile(rf"\[({STRING})\]")
QUOTED_LINE = re.compile(
    rf"(?P<name>{STRING})(?: \((?:(?P<literal_note>{STRING})|(?P<note>[^()]+))\))?"
    rf": (?:(?P<literal>{STRING})|(?P<text>.+))"
)
ASIDE = re.compile(r"(\[[^\[\]]{1,200}\](?!\()|\([^()]{1,200}\)|(?<!\*)\*[^*]{1,60}\*(?!\*))")


@dataclass(frozen=True)
class Cue:
    kind: Literal["speech", "direction", "pause"]
    text: str = ""
    speaker: str = ""
    note: str = ""  # how the line is to be said
    seconds: float = 0.0


def read_text(path: Path, name: str) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(limits.SCRIPT_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path} can't be read ({error.strerror}). Check the path.") from error
    if len(data) > limits.SCRIPT_BYTES:
        raise InputError(f"{name} is larger than {limits.SCRIPT_BYTES / 1e6:g} MB. Split it.")
    best = from_bytes(data, cp_isolation=["utf_8", "utf_16", "cp1252"]).best()
    if best is None or "\0" in str(best):
        raise InputError(f"{name} is not plain text. Save it as .txt, .md or .csv, in UTF-8.")
    return str(best)


def read_script(path: Path) -> list[Cue]:
    return parse_script(read_text(path, path.name))


def parse_script(text: str, known: Sequence[Cue] = ()) -> list[Cue]:
    """`known` is what the text was written from: its names and its long lines are allowed."""
    if len(text) > limits.SCRIPT_BYTES:
        raise InputError(f"The script is larger than {limits.SCRIPT_BYTES / 1e6:g} MB. Split it.")
    rows = re.split(r"\r\n?|\n|\u2028", INVISIBLE.sub("", text).replace("\xa0", " "))
    names: dict[str, str] = {}  # each as it was first written
    cues: list[Cue] = []
    settled = dict(_settled(rows, {cue.speaker for cue in known} - {""}))
    known_texts = {cue.text for cue in known}
    table = None if settled else read_table(rows)
    for line in read_lines(rows, settled) if table is None else table:
        if line.speaker and line.number not in settled:
            key = unicodedata.normalize("NFKC", line.speaker).casefold().removesuffix(".")
            line = replace(line, speaker=names.setdefault(key, line.speaker))
        elif line.speaker:
            line = replace(line, speaker=names.setdefault(line.speaker.casefold(), line.speaker))
        if len(names) > limits.SPEAKERS:
            raise line.error(
                f"{line.speaker!r} is one speaker more than the {limits.SPEAKERS} a script may "
                f"have (the latest: {', '.join(list(names.values())[-6:-1])}). Check the names."
            )
        if line.text not in known_texts:  # a transcript may be longer than a line to be spoken
            line.check_length()
        cues += _cues(line)
        if len(cues) > limits.TURNS:
            raise line.error(f"a script may have {limits.TURNS:,} turns. Split it.")
    if not any(cue.kind == "speech" for cue in cues):
        raise InputError("The script has no lines to speak. Write each as `Name: what is said`.")
    return cues


def cues_of_row(row: str) -> list[Cue]:
    """What the row reads as wherever it stands in a script, or nothing if that depends."""
    if not row.isprintable():
        return []
    line = _quoted(0, row) or read_plain_row(row)
    return [*_cues(line)] if line else []


def _settled(rows: list[str], names: set[str]) -> Iterator[tuple[int, Line]]:
    """The rows that leave no doubt: those with quotes, or that begin with a known speaker."""
    named = re.compile(rf"({any_of(names) or '(?!)'})(?: \(([^()]+)\))?: (.+)")
    for number, row in enumerate(map(str.strip, rows), start=1):
        if line := _quoted(number, row):
            yield number, line
        elif found := named.fullmatch(row):
            yield number, Line(number, found[1], found[3], found[2] or "")


def _quoted(number: int, row: str) -> Line | None:
    if found := QUOTED_DIRECTION.fullmatch(row):
        return Line(number, "", _unquoted(found[1]), is_literal=True)
    if not (found := QUOTED_LINE.fullmatch(row)) or not (name := _unquoted(found["name"]).strip()):
        return None
    note = _unquoted(found["literal_note"]) if found["literal_note"] else found["note"] or ""
    text = _unquoted(found["literal"]) if found["literal"] else found["text"]
    return Line(number, name, text, note, is_literal=bool(found["literal"]))


def _unquoted(text: str) -> str:
    return json.loads(text).encode(errors="replace").decode()


def _cues(line: Line) -> Iterator[Cue]:
    if line.is_literal:
        yield Cue("speech" if line.speaker else "direction", line.text, line.speaker, line.note)
        return
    if not line.speaker:
        yield _pause(line, line.text) or Cue("direction", line.text)
        return
    said, notes = "", [line.note]
    for index, part in enumerate(ASIDE.split(line.text)):
        inner = part[1:-1].strip()
        if index % 2 and (pause := _pause(line, inner)):
            yield from _speech(line, said, notes)
            yield pause
            said, notes = "", []
        elif index % 2 and _is_direction(part, said.rstrip()):
            notes.append(inner)
        else:
            said += part
    yield from _speech(line, said, notes)


def _is_direction(aside: str, before: str) -> bool:
    """Within a sentence, round brackets and stars are mostly part of what is said."""
    short = len(aside.split()) <= 4
    if aside[0] == "*":
        between_clauses = before[-1:] in ".?!,\u2026"
        return short and between_clauses and bool(re.match(rf"(?i).(?:{ACTS})\b", aside))
    acts = short and re.match(rf"(?i).(?:{ACTS}|{MANNERS})\b", aside)
    return aside[0] == "[" or bool(acts) or (not before and any(map(str.isalpha, aside)))


def _speech(line: Line, said: str, notes: list[str]) -> Iterator[Cue]:
    text, note = (
        re.sub(r" (?=[.,?!](?:\s|$))", "", " ".join(said.split())),
        "; ".join(filter(None, notes)),
    )
    if any(map(str.isalnum, text)):
        yield Cue("speech", text, line.speaker, note)
    elif note or text:
        yield Cue("direction", f"{line.speaker} {note or text}")


def _pause(line: Line, text: str) -> Cue | None:
    found = PAUSE.fullmatch(text)
    if not found:
        return None
    seconds = {"long ": 2.0, "short ": 0.5}.get((found["size"] or "").lower(), 1.0)
    if written := found["before"] or found["after"]:
        unit = (found["unit"] or "s").lower()
        scale = 0.001 if unit.startswith(("ms", "milli")) else 60 if unit.startswith("m") else 1
        seconds = float(written.replace(",", ".")) * scale
    if seconds > limits.PAUSE_SECONDS:
        raise line.error(f"a pause may last {limits.PAUSE_SECONDS} seconds at most.")
    return Cue("pause", seconds=seconds)

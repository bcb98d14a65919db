"""Reads the rows that can mean only one thing, as those that the studio writes do.

Such a row has its name, or its direction, in JSON's quotes, or begins with a known speaker.
"""

import json
import re
from dataclasses import replace

from csm_core import limits
from csm_core.text.script.name_styles import read_plain_row
from csm_core.text.script.state import ScriptLine
from csm_core.text.spoken.rules import any_of

#: Matches the "{vo_01} " that stands before a line.
LINE_ID = re.compile(r"\{([^{}]{1,80})\} (?=\S)")
_JSON_STRING = r'"(?:[^"\\\x00-\x1f]|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*+"'
QUOTED_DIRECTION = re.compile(rf"\[({_JSON_STRING})\]")
#: Matches `"Cal, the baker" (softly): Hello`. The note and the text may be quoted too.
QUOTED_LINE = re.compile(
    rf"(?P<name>{_JSON_STRING})"
    rf"(?: \((?:(?P<quoted_note>{_JSON_STRING})|(?P<note>[^()]+))\))?"
    rf": (?:(?P<quoted_text>{_JSON_STRING})|(?P<text>.+))"
)
#: Matches the start of a comment or of a model's thinking, either of which may hide later rows.
HIDING_MARK = re.compile("<!--|</?think", re.IGNORECASE)


def split_off_id(row: str) -> tuple[str, str]:
    """Return the id that stands before a row, or "" if there is none, and the rest of the row."""
    if match := LINE_ID.match(row):
        return match[1], row[match.end() :]
    return "", row


def read_studio_script(rows: list[str], known_names: set[str]) -> list[ScriptLine] | None:
    """Return the lines if every row is as `write_script` would write it, and else None."""
    known_speaker = _known_speaker_pattern(known_names)
    lines = []
    for number, row in enumerate(rows, start=1):
        if not row:
            continue
        line_id, text = split_off_id(row)
        line = _read_unambiguous_row(number, text, known_speaker) or read_plain_row(text)
        if not line or (not line.is_literal and HIDING_MARK.search(text)):
            return None
        lines.append(replace(line, number=number, id=line_id))
    return lines


def find_unambiguous_lines(rows: list[str], known_names: set[str]) -> dict[int, ScriptLine]:
    """Return the lines of the rows that are quoted or begin with a known speaker, by number."""
    known_speaker = _known_speaker_pattern(known_names)
    lines = {}
    for number, row in enumerate(rows, start=1):
        if line := _read_unambiguous_row(number, row.strip(), known_speaker):
            lines[number] = line
    return lines


def _known_speaker_pattern(names: set[str]) -> re.Pattern[str]:
    """Return a pattern for `Name (note): text` with one of these names, however odd it is."""
    name = any_of(names) or "(?!)"  # the latter matches nothing
    return re.compile(rf"(?P<name>{name})(?: \((?P<note>[^()]+)\))?: (?P<text>.+)")


def _read_unambiguous_row(
    number: int, row: str, known_speaker: re.Pattern[str]
) -> ScriptLine | None:
    if quoted := _read_quoted_row(number, row):
        return quoted
    if match := known_speaker.fullmatch(row):
        note = match["note"] or ""
        return ScriptLine(
            number, match["name"], match["text"], note, has_label=True, has_exact_name=True
        )
    return None


def _read_quoted_row(number: int, row: str) -> ScriptLine | None:
    if direction := QUOTED_DIRECTION.fullmatch(row):
        return ScriptLine(number, speaker="", text=_unquote(direction[1]), is_literal=True)
    match = QUOTED_LINE.fullmatch(row)
    if not match:
        return None
    name = _unquote(match["name"]).strip()
    if not name:
        return None
    # Later paragraphs repeat the name, so cut a huge one short. One extra character is kept, so
    # that it is still refused as too long.
    name = name[: limits.NAME_CHARACTERS + 1]
    note = _unquote(match["quoted_note"]) if match["quoted_note"] else match["note"]
    is_literal = bool(match["quoted_text"])
    text = _unquote(match["quoted_text"]) if is_literal else match["text"]
    return ScriptLine(
        number, name, text, note or "", has_label=True, is_literal=is_literal, has_exact_name=True
    )


def _unquote(json_string: str) -> str:
    """Decode a JSON string. A lone surrogate, which UTF-8 can't hold, becomes a question mark."""
    return json.loads(json_string).encode(errors="replace").decode()

"""Writes cues as a script that reads back as the same cues.

Any name, note or text that would be misread is written as a JSON string.
"""

import json
from collections.abc import Iterable
from dataclasses import replace

from csm_core.errors import InputError
from csm_core.text.asides import Silence
from csm_core.text.script.cues import Cue
from csm_core.text.script.reader import cues_of_row


def write_script(cues: Iterable[Cue]) -> str:
    """Return the text of a script with one row for each cue, after its id if it has one."""
    rows = []
    for cue in cues:
        prefix = f"{{{cue.line_id}}} " if cue.line_id else ""
        row = _write_row(replace(cue, line_id=""))
        rows.append(f"{prefix}{row}\n")
    return "".join(rows)


def _write_row(cue: Cue) -> str:
    if cue.kind == "pause":
        return f"[pause {Silence(cue.seconds, cue.is_relative)}]"
    if cue.kind == "direction":
        plain = f"[{cue.text}]"
        return plain if _reads_back(plain, cue) else f"[{_quote(cue.text)}]"
    return _write_speech(cue)


def _write_speech(cue: Cue) -> str:
    """Write a speaker's line with as few quotes as it needs: none, the name's, or all."""
    plain = _speech_row(cue.speaker, cue.note, cue.text)
    if _reads_back(plain, cue):
        return plain
    quoted_name = _quote(cue.speaker)
    with_quoted_name = _speech_row(quoted_name, cue.note, cue.text)
    if _reads_back(with_quoted_name, cue):
        return with_quoted_name
    quoted_note = _quote(cue.note) if cue.note else ""
    return _speech_row(quoted_name, quoted_note, _quote(cue.text))


def _speech_row(name: str, note: str, text: str) -> str:
    return f"{name} ({note}): {text}" if note else f"{name}: {text}"


def _reads_back(row: str, cue: Cue) -> bool:
    """Tell whether reading this row gives exactly this cue."""
    try:
        return cues_of_row(row) == [cue]
    except InputError:
        return False


def _quote(text: str) -> str:
    """Return a JSON string. Invisible characters are escaped, since the reader would drop them."""
    escaped = "".join(
        json.dumps(character, ensure_ascii=not character.isprintable())[1:-1] for character in text
    )
    return f'"{escaped}"'

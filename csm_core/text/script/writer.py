"""Writes a script that reads back as it was. What would be misread goes in JSON's quotes."""

import json
from collections.abc import Iterable
from dataclasses import replace

from csm_core.errors import InputError
from csm_core.text.asides import Silence
from csm_core.text.script.cues import Cue
from csm_core.text.script.reader import cues_of_row


def write_script(cues: Iterable[Cue]) -> str:
    return "".join(
        f"{{{cue.line_id}}} " * bool(cue.line_id) + _row(replace(cue, line_id="")) + "\n"
        for cue in cues
    )


def _row(cue: Cue) -> str:
    if cue.kind == "pause":
        return f"[pause {Silence(cue.seconds, cue.is_relative)}]"
    if cue.kind == "direction":
        return row if _reads_as(row := f"[{cue.text}]", cue) else f"[{_quoted(cue.text)}]"
    rest = f"{cue.note and f' ({cue.note})'}: {cue.text}"
    if _reads_as(row := cue.speaker + rest, cue) or _reads_as(
        row := _quoted(cue.speaker) + rest, cue
    ):
        return row
    return f"{_quoted(cue.speaker)}{cue.note and f' ({_quoted(cue.note)})'}: {_quoted(cue.text)}"


def _reads_as(row: str, cue: Cue) -> bool:
    try:
        return cues_of_row(row) == [cue]
    except InputError:
        return False


def _quoted(text: str) -> str:
    """Characters that can't be seen are escaped, since the reader would drop them."""
    parts = (json.dumps(c, ensure_ascii=not c.isprintable())[1:-1] for c in text)
    return f'"{"".join(parts)}"'

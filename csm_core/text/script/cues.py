"""A script's lines as cues: speech, stage directions and pauses."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from csm_core import limits
from csm_core.errors import InputError
from csm_core.text.asides import Silence, pause_in, stretches
from csm_core.text.script.markup import unknown_markup
from csm_core.text.script.reading import Line


@dataclass(frozen=True)
class Cue:
    kind: Literal["speech", "direction", "pause"]
    text: str = ""
    speaker: str = ""
    note: str = ""  # how the line is to be said
    seconds: float = 0.0
    is_relative: bool = False  # `seconds` is times the length of the line before
    line_id: str = ""  # which the pauses within a line have too
    speed: float | None = None  # None leaves the turn's as it is
    gain: float | None = None


def cues_of(line: Line) -> Iterator[Cue]:
    name = " ".join(line.id.replace("{", "(").replace("}", ")").split())
    if len(name) > limits.NAME_CHARACTERS or len(line.speaker) > limits.NAME_CHARACTERS:
        raise InputError(f"A name or an id may have {limits.NAME_CHARACTERS} characters.")
    if line.is_literal:
        kind: Literal["speech", "direction"] = "speech" if line.speaker else "direction"
        yield Cue(kind, line.text, line.speaker, line.note, line_id=name * bool(line.speaker))
    elif not line.speaker:
        pause = pause_in(line.text)
        yield _pause(pause, name) if pause else Cue("direction", line.text)
    else:
        notes = [line.note]
        for stretch in stretches(line.text):
            text = re.sub(r" (?=[.,?!](?:\s|$))", "", " ".join(stretch.said.split()))
            note, notes = "; ".join(filter(None, notes + stretch.notes)), []
            if len(note) > limits.LINE_CHARACTERS:
                raise InputError(f"A note may have {limits.LINE_CHARACTERS:,} characters.")
            if problem := unknown_markup(text):
                raise InputError(problem)
            if any(map(str.isalnum, text)):
                yield Cue("speech", text, line.speaker, note, 0, False, name, line.speed, line.gain)
            elif note:
                yield Cue("direction", f"{line.speaker} {note}")
            elif text:
                yield Cue("direction", f"{line.speaker}: {text}")
            if stretch.pause:
                yield _pause(stretch.pause, name)


def _pause(silence: Silence, line_id: str) -> Cue:
    amount, is_relative = silence.checked()
    return Cue("pause", seconds=amount, is_relative=is_relative, line_id=line_id)

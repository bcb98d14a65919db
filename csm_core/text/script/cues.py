"""Splits a script's lines into cues: speech, stage directions and pauses."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from csm_core import limits
from csm_core.errors import InputError
from csm_core.text.asides import Silence, pause_in, split_into_phrases
from csm_core.text.script.state import ScriptLine, join_notes
from csm_core.text.script.unsupported import refuse_unsupported_markup

#: Matches the space that a removed note leaves before a mark, as in "Come in ."
SPACE_BEFORE_PUNCTUATION = re.compile(r" (?=[.,?!](?:\s|$))")


@dataclass(frozen=True)
class Cue:
    """One step of a script, which becomes one turn: speech, a stage direction or a pause."""

    kind: Literal["speech", "direction", "pause"]
    text: str = ""
    speaker: str = ""
    note: str = ""  # how the line is to be said
    seconds: float = 0.0  # the length of a pause
    is_relative: bool = False  # if so, `seconds` multiplies the length of the line before the pause
    line_id: str = ""  # the pauses within a line have that line's id too
    speed: float | None = None  # None leaves the turn's speed as it is
    gain: float | None = None  # in decibels; None leaves the turn's gain as it is


def cues_of(line: ScriptLine) -> Iterator[Cue]:
    """Yield the cues of one line. Raise an InputError if it can't be spoken as it is written."""
    # A script writes an id in braces, so the id itself can have none.
    line_id = " ".join(line.id.replace("{", "(").replace("}", ")").split())
    if max(len(line_id), len(line.speaker)) > limits.NAME_CHARACTERS:
        raise InputError(f"A name or an id may have {limits.NAME_CHARACTERS} characters.")

    if line.is_literal and line.speaker:
        yield Cue("speech", line.text, line.speaker, line.note, line_id=line_id)
    elif line.is_literal:
        yield Cue("direction", line.text, note=line.note)
    elif line.speaker:
        yield from _cues_of_speech(line, line_id)
    elif pause := pause_in(line.text):
        yield _pause_cue(pause, line_id)
    else:
        yield Cue("direction", line.text)


def _cues_of_speech(line: ScriptLine, line_id: str) -> Iterator[Cue]:
    """Split a speaker's line at its pauses. A part that has no words becomes a direction."""
    for index, phrase in enumerate(split_into_phrases(line.text)):
        text = SPACE_BEFORE_PUNCTUATION.sub("", " ".join(phrase.said.split()))
        note = join_notes([line.note, *phrase.notes] if index == 0 else phrase.notes)
        if len(note) > limits.LINE_CHARACTERS:
            raise InputError(f"A note may have {limits.LINE_CHARACTERS:,} characters.")
        refuse_unsupported_markup(text)

        if any(map(str.isalnum, text)):
            yield Cue(
                "speech",
                text,
                line.speaker,
                note,
                line_id=line_id,
                speed=line.speed,
                gain=line.gain,
            )
        elif note:  # "Bob: *sighs*"
            yield Cue("direction", f"{line.speaker} {note}")
        elif text:  # "Bob: ???"
            yield Cue("direction", f"{line.speaker}: {text}")
        if phrase.pause is not None:
            yield _pause_cue(phrase.pause, line_id)


def _pause_cue(silence: Silence, line_id: str) -> Cue:
    amount, is_relative = silence.checked()
    return Cue("pause", seconds=amount, is_relative=is_relative, line_id=line_id)

"""What a format's reader finds in a script: lines, what it leaves out, and what it doubts."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from csm_core import limits
from csm_core.errors import InputError
from csm_core.text.script.budget import Budget

LISTED = 100  # doubts in one message
NARRATOR = "Narrator"


@dataclass(frozen=True)
class Line:
    number: int  # in the file; below 0, in a list; 0 if it isn't known
    speaker: str  # empty for a stage direction
    text: str
    note: str = ""
    is_literal: bool = False  # its text holds no notes or pauses
    is_exact: bool = False  # its speaker's name is as it stands
    id: str = ""
    speed: float | None = None
    gain: float | None = None

    def joined(self, more: str) -> "Line":
        if len(self.text) > 2 * limits.LINE_CHARACTERS:  # it is refused, and joining would be slow
            return self
        return replace(self, text=join(self.text, more))

    def with_note(self, more: str) -> "Line":
        """Add to the note, unless it is already so long that the line will be refused."""
        if len(self.note) > limits.LINE_CHARACTERS:
            return self
        return replace(self, note="; ".join(filter(None, (self.note, more))))


@dataclass
class Reading:
    rows: list[str]
    #: The column for each of speaker, text, id, note, speed and gain, where the person has chosen.
    columns: Mapping[str, str] = field(default_factory=dict)
    #: The rows that need no reading, by number: they are quoted, or begin with a known speaker.
    settled: Mapping[int, Line] = field(default_factory=dict)
    lines: list[Line] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)
    doubts: dict[int | str, str] = field(default_factory=dict)
    detail: str = ""  # of how it was read
    budget: Budget = field(default_factory=Budget)

    @property
    def text(self) -> str:
        return "\n".join(self.rows)

    def leave_out(self, text: str) -> None:
        if any(map(str.isalnum, text)):
            self.left_out.append(" ".join(text.split()))

    def doubt(self, number: int, problem: str) -> None:
        where = (
            f"{'Line' if number > 0 else 'Entry'} {abs(number)} of the script"
            if number
            else "In the script"
        )
        self.doubts.setdefault(number or problem, f"{where}: {problem}")

    def check(self) -> None:
        """Raises with all of the doubts at once."""
        order = sorted(self.doubts, key=lambda key: abs(key) if isinstance(key, int) else 0)
        listed = [self.doubts[key] for key in order[:LISTED]]
        if len(order) > LISTED:
            listed.append(f"And {len(order) - LISTED:,} more lines.")
        if listed:
            raise InputError("\n".join(listed))


def join(text: str, more: str) -> str:
    """A wrapped line, whose last word may have been broken."""
    is_broken = re.fullmatch("[a-z]{2}-", text[-3:]) and more[:1].islower()
    return text[:-1] + more if is_broken else f"{text} {more}".strip()


def has_ended(text: str) -> bool:
    return text.endswith(tuple(".?!\u2026)]\"'\u201d\u2019*_"))

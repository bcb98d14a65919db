"""Holds what a format's reader finds in a script: its lines, what is left out, and its problems."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from csm_core import limits
from csm_core.errors import InputError
from csm_core.text.script.budget import Budget

MAX_LISTED_PROBLEMS = 100  # in one error message
NARRATOR = "Narrator"  # the speaker of a script that names nobody
SENTENCE_ENDINGS = tuple(".?!\u2026)]\"'\u201d\u2019*_")


@dataclass(frozen=True)
class ScriptLine:
    """What one speaker says, or one stage direction. Its text may still hold notes and pauses."""

    number: int  # its row in the file, from 1; or minus its place in a JSON list; or 0 if unknown
    speaker: str  # empty for a stage direction
    text: str
    note: str = ""  # how the line is to be said
    is_literal: bool = False  # the text was quoted, so it isn't searched for notes or pauses
    has_exact_name: bool = False  # the name was quoted or known, so "Ann." isn't merged with "Ann"
    id: str = ""  # the script's own id for the line, such as "vo_01"
    speed: float | None = None
    gain: float | None = None

    def continued_by(self, more: str) -> "ScriptLine":
        """Append to the text. One far over the limit will be refused, so skip the slow join."""
        if len(self.text) > 2 * limits.LINE_CHARACTERS:
            return self
        return replace(self, text=join_wrapped(self.text, more))

    def with_note(self, more: str) -> "ScriptLine":
        """Add to the note, unless it is already so long that the line will be refused."""
        if len(self.note) > limits.LINE_CHARACTERS:
            return self
        return replace(self, note=join_notes([self.note, more]))


@dataclass
class ParseState:
    """One format's attempt at a script: the rows that its reader is given, and what it finds."""

    rows: list[str]
    #: The title or number of each column that the person has chosen, by its role, such as "text".
    chosen_columns: Mapping[str, str] = field(default_factory=dict)
    #: The lines that `unambiguous.py` has already read, by row number.
    #: Only the format "named" is given these.
    unambiguous_lines: Mapping[int, ScriptLine] = field(default_factory=dict)

    lines: list[ScriptLine] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)
    #: The messages, by their line's number, or by their own text if that number is unknown.
    problems: dict[int | str, str] = field(default_factory=dict)
    column_summary: str = ""  # which columns were read, such as "speaker=who, text=line"
    budget: Budget = field(default_factory=Budget)

    @property
    def text(self) -> str:
        return "\n".join(self.rows)

    def leave_out(self, text: str) -> None:
        """List dropped text, so that the person can see it. Punctuation alone is skipped."""
        if any(map(str.isalnum, text)):
            self.left_out.append(" ".join(text.split()))

    def report(self, number: int, problem: str) -> None:
        """Note a problem that makes the script fail. Only the first on each line is kept."""
        if number > 0:
            where = f"Line {number} of the script"
        elif number < 0:
            where = f"Entry {-number} of the script"
        else:
            where = "In the script"
        self.problems.setdefault(number or problem, f"{where}: {problem}")

    def raise_problems(self) -> None:
        """Raise one InputError that lists the problems in the order of their lines, if any."""
        keys = sorted(self.problems, key=lambda key: abs(key) if isinstance(key, int) else 0)
        messages = [self.problems[key] for key in keys[:MAX_LISTED_PROBLEMS]]
        if len(keys) > MAX_LISTED_PROBLEMS:
            messages.append(f"And {len(keys) - MAX_LISTED_PROBLEMS:,} more lines.")
        if messages:
            raise InputError("\n".join(messages))


def join_wrapped(text: str, more: str) -> str:
    """Join two rows of a wrapped line, and mend a word that a hyphen has broken between them."""
    is_word_broken = re.fullmatch("[a-z]{2}-", text[-3:]) and more[:1].islower()
    if is_word_broken:
        return text[:-1] + more
    return f"{text} {more}".strip()


def join_notes(notes: Iterable[str]) -> str:
    """Join the notes that aren't empty with semicolons."""
    return "; ".join(filter(None, notes))


def ends_sentence(text: str) -> bool:
    """Tell whether the text ends with a stop, or with a mark that closes a quote or an aside."""
    return text.endswith(SENTENCE_ENDINGS)

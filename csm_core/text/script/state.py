"""Holds what a format's reader finds in a script: its lines, what is left out, and its problems."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from csm_core import limits
from csm_core.errors import InputError
from csm_core.text.script.budget import Budget
from csm_core.text.script.speakers import (
    NO_CORRECTIONS,
    Outcome,
    SpeakerCorrections,
    Verdict,
    speaker_key,
)

MAX_LISTED_PROBLEMS = 100  # in one error message
NARRATOR = "Narrator"  # the speaker of a script that names nobody
MIN_UNPUNCTUATED_WORDS = 12  # So many words are a sentence even without a stop.
SENTENCE_ENDINGS = tuple(".?!\u2026)]\"'\u201d\u2019*_")


@dataclass(frozen=True)
class ScriptLine:
    """What one speaker says, or one stage direction. Its text may still hold notes and pauses."""

    number: int  # its row in the file, from 1; or minus its place in a JSON list; or 0 if unknown
    speaker: str  # empty for a stage direction
    text: str
    note: str = ""  # how the line is to be said
    has_label: bool = False  # the script names its speaker here, and not further up or nowhere
    is_literal: bool = False  # the text was quoted, so it isn't searched for notes or pauses
    has_exact_name: bool = False  # the name was quoted or known, so "Ann." isn't merged with "Ann"
    id: str = ""  # the script's own id for the line, such as "vo_01"
    speed: float | None = None
    gain: float | None = None

    def in_parts(self) -> list["ScriptLine"]:
        """Return this line as one or more that are each short enough to be a turn."""
        if len(self.text) <= limits.LINE_CHARACTERS:
            return [self]
        first, *later = _split_to_line_limit(self.text)
        rest = [replace(self, text=text, note="", has_label=False) for text in later]
        return [replace(self, text=first), *rest]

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
    corrections: SpeakerCorrections = NO_CORRECTIONS
    voiced: Sequence[str] = ()  # the names to which the person has given voices

    lines: list[ScriptLine] = field(default_factory=list)
    verdicts: dict[str, Verdict] = field(default_factory=dict)  # on each label, by its key
    left_out: list[str] = field(default_factory=list)
    #: The paragraphs that have no name, and were given to the speaker before them.
    continued: list[str] = field(default_factory=list)
    may_alternate: bool = False  # it has short lines with no names, which two could say by turns
    #: The messages, by their line's number, or by their own text if that number is unknown.
    problems: dict[int | str, str] = field(default_factory=dict)
    column_summary: str = ""  # which columns were read, such as "speaker=who, text=line"
    budget: Budget = field(default_factory=Budget)

    @property
    def text(self) -> str:
        return "\n".join(self.rows)

    def settle(self, verdicts: Mapping[str, Verdict]) -> None:
        """Keep these verdicts on the labels, except where the person has said otherwise."""
        self.verdicts = dict(verdicts)
        for name in [*self.voiced, *self.corrections.merge.values(), *self.corrections.names]:
            if verdict := verdicts.get(key := speaker_key(name)):
                outcome: Outcome = "no speaker" if key in self.corrections.denied else "sure"
                self.verdicts[key] = replace(verdict, outcome=outcome, reason="")

    def is_speaker(self, name: str) -> bool:
        """Tell whether the settled verdict on this label lets it speak."""
        verdict = self.verdicts.get(speaker_key(name))
        return verdict is not None and verdict.outcome != "no speaker"

    def continue_line(self, more: str) -> None:
        """Append a wrapped row to the last line, which is split if it becomes too long."""
        last = self.lines.pop()
        self.lines += replace(last, text=join_wrapped(last.text, more)).in_parts()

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


def is_sentence(text: str) -> bool:
    """Tell whether the text is something to say, and not a title or a field's value."""
    words = text.rstrip("*_")
    has_stop = ends_sentence(words) or words.endswith(":")
    return has_stop or text.count(" ", 0, 400) >= MIN_UNPUNCTUATED_WORDS - 1


def _split_to_line_limit(text: str) -> list[str]:
    """Split a text into parts that fit in a line: after a sentence, or else after a word."""
    parts = []
    start = 0
    while len(text) - start > limits.LINE_CHARACTERS:
        earliest = start + limits.LINE_CHARACTERS // 2
        latest = start + limits.LINE_CHARACTERS
        last_kept = text.rfind(". ", earliest, latest)
        if last_kept < 0:
            last_kept = text.rfind(" ", earliest, latest)
        stop = latest if last_kept < 0 else last_kept + 1
        parts.append(text[start:stop].strip())
        start = stop
    parts.append(text[start:].strip())
    return parts

"""Reads a script's text into cues, with the first format that recognizes it.

A row is one line of the file. A line is what a speaker says, or a stage direction, and may span
rows. Each line gives one or more cues, each of which becomes a turn of the conversation.
"""

import re
import textwrap
import unicodedata
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from csm_core import limits
from csm_core.errors import InputError
from csm_core.text.machine_text import split_off_thinking
from csm_core.text.script.cues import Cue, cues_of
from csm_core.text.script.fountain import read_fountain
from csm_core.text.script.json_script import read_json
from csm_core.text.script.named import read_named
from csm_core.text.script.state import ParseState, ScriptLine
from csm_core.text.script.subtitles import read_subtitles
from csm_core.text.script.table import read_table
from csm_core.text.script.tags import read_tags
from csm_core.text.script.unambiguous import (
    find_unambiguous_lines,
    read_studio_script,
    split_off_id,
)
from csm_core.text.script.unnamed import read_bare, read_prose
from csm_core.text.script.unsupported import refuse_unsupported_file


class ScriptFormat(NamedTuple):
    """One way in which a script may be written, with the function that reads it.

    `read(state, is_forced)` returns whether the script is in this format, and if so fills the
    state. `is_forced` says that the person has chosen the format, so less evidence is needed.
    """

    title: str  # completes the sentence "Read as ..."
    read: Callable[[ParseState, bool], bool]


#: The formats are tried in this order.
FORMATS = {
    "json": ScriptFormat("JSON", read_json),
    "subtitles": ScriptFormat("subtitles", read_subtitles),
    "table": ScriptFormat("a table", read_table),
    "tags": ScriptFormat("tagged speakers", read_tags),
    "fountain": ScriptFormat("a screenplay", read_fountain),
    "named": ScriptFormat("named lines", read_named),
    "prose": ScriptFormat("prose", read_prose),
    "bare": ScriptFormat("bare lines, by turns", read_bare),
}
INVISIBLE = re.compile(r"\ufeff|\x1b\[[\d;]{0,20}m")  # byte order marks, and a terminal's colours
OTHER_LINE_BREAK = re.compile(r"\r\n?|[\u2028\u2029\v\f\x85]")
COMMENT_OR_FENCE = re.compile(
    r"<!--(?P<comment>(?:(?!<!--|-->).)*+)-->"  # HTML's comment, which may span rows
    r"|^ {0,3}```\w* *$",  # the fence around Markdown's block of code
    re.DOTALL | re.MULTILINE,
)
LOOKS_LIKE_JSON = re.compile(r"\s*[\[{]\s*[{\"]")
SUMMARY_ITEMS = 12  # the most items that each of a summary's lists shows


@dataclass(frozen=True)
class Script:
    """A script that has been read: its cues, and how they were found."""

    format: str  # a key of FORMATS
    cues: list[Cue]
    left_out: list[str]  # the text that is in no cue, such as titles and comments
    columns: str = ""  # which of a table's columns were read, such as "speaker=who, text=line"

    def summary(self, max_items: int | None = SUMMARY_ITEMS) -> list[str]:
        """Return sentences for the person to look over before anything is spoken.

        With `max_items=None`, every item is listed, and none is shortened.
        """
        line_counts = Counter(cue.speaker for cue in self.cues if cue.speaker)
        speakers = [
            f"{name} ({count:,} {'line' if count == 1 else 'lines'})"
            for name, count in line_counts.items()
        ]
        directions = [cue.text for cue in self.cues if cue.kind == "direction"]
        lists = {
            "Speakers": speakers,
            "Directions, not read aloud": directions,
            "Left out": self.left_out,
        }
        columns = f" ({self.columns})" if self.columns else ""
        sentences = [f"Read as {FORMATS[self.format].title}{columns}."]
        for title, items in lists.items():
            if items:
                sentences.append(f"{title}: {_abridged_list(items, max_items)}")
        return sentences


def _abridged_list(items: list[str], max_items: int | None) -> str:
    if max_items is None:
        return "; ".join(items)
    shown = [textwrap.shorten(item[:400], width=120, placeholder="…") for item in items[:max_items]]
    listed = "; ".join(shown)
    if len(items) > len(shown):
        return f"{listed}; and {len(items) - len(shown):,} more"
    return listed


def read_script(
    text: str, known: Sequence[Cue] = (), format: str = "", columns: Mapping[str, str] | None = None
) -> Script:
    """Read a script, or raise one InputError that lists all of its problems.

    If the text is to be applied to a conversation, `known` has that conversation's cues. Their
    speakers' names are recognized however odd they are, and their texts may exceed the length
    limit. `format` and `columns` are the person's choices, which overrule detection.
    """
    if len(text) > limits.SCRIPT_BYTES:
        raise InputError(f"The script is larger than {limits.SCRIPT_BYTES / 1e6:g} MB. Split it.")
    if format and format not in FORMATS:
        raise InputError(f"There is no format called {format!r}. Choose {', '.join(FORMATS)}.")
    text = INVISIBLE.sub("", text).replace("\xa0", " ")
    text = OTHER_LINE_BREAK.sub("\n", text)
    known_names = {cue.speaker for cue in known if cue.speaker}

    # If every row is as `write_script` would write it, the formats needn't be tried.
    rows = [row.strip() for row in text.split("\n")]
    studio_lines = read_studio_script(rows, known_names) if format in ("", "named") else None
    if studio_lines and any(line.speaker for line in studio_lines):
        state = ParseState(rows, lines=studio_lines)
        format = "named"
    else:
        state, format = _try_formats(text, known_names, format, columns or {})

    cues = _collect_cues(state, known_texts={cue.text for cue in known})
    state.raise_problems()
    if not any(cue.kind == "speech" for cue in cues):
        raise InputError("The script has no lines to speak. Write each as `Name: what is said`.")
    return Script(format, cues, state.left_out, state.column_summary)


def cues_of_row(row: str) -> list[Cue]:
    """Return a single row's cues, or [] if its meaning depends on the rest of the script."""
    if not row.isprintable():
        return []
    lines = read_studio_script([row], known_names=set())
    return list(cues_of(lines[0])) if lines else []


def _try_formats(
    text: str, known_names: set[str], chosen_format: str, chosen_columns: Mapping[str, str]
) -> tuple[ParseState, str]:
    """Return what the first format that accepts the text has found, and that format's name."""
    refuse_unsupported_file(text)
    text, hidden_texts = _split_off_hidden(text)
    rows, ids = _split_off_ids(text)
    unambiguous = find_unambiguous_lines(rows, known_names)

    if chosen_format:
        candidates = [chosen_format]
    elif chosen_columns:
        candidates = ["json", "table"]
    else:
        candidates = list(FORMATS)
        if any(line.is_literal and line.speaker for line in unambiguous.values()):
            candidates.remove("table")  # the quotes are the studio's, and not those of CSV

    for name in candidates:
        state = ParseState(rows, chosen_columns, unambiguous if name == "named" else {})
        is_forced = bool(chosen_format) or (name == "table" and bool(chosen_columns))
        if FORMATS[name].read(state, is_forced):
            state.lines = [
                replace(line, id=line.id or ids.get(line.number, "")) for line in state.lines
            ]
            for hidden in hidden_texts:
                state.leave_out(hidden)
            return state, name
    title = FORMATS[candidates[-1]].title
    raise InputError(f"The script can't be read as {title}. Choose another format.")


def _split_off_hidden(text: str) -> tuple[str, list[str]]:
    """Remove comments, code fences and a language model's <think> blocks from the text.

    Return the remaining text, and the removed words. Line breaks stay, so that the rows keep their
    numbers.
    """
    hidden_texts: list[str] = []
    if not LOOKS_LIKE_JSON.match(text):  # in JSON, a <think> block ends with its string
        text, hidden_texts, _ = split_off_thinking(text)

    def hide(match: re.Match[str]) -> str:
        hidden_texts.append(match["comment"] or "")
        return "\n" * match[0].count("\n")

    text = COMMENT_OR_FENCE.sub(hide, text)
    return text, hidden_texts


def _split_off_ids(text: str) -> tuple[list[str], dict[int, str]]:
    """Return the rows without the ids that stand before them, and those ids by row number."""
    rows = []
    ids = {}
    for number, row in enumerate(text.split("\n"), start=1):
        line_id, rest = split_off_id(row)
        rows.append(rest)
        if line_id:
            ids[number] = line_id
    return rows, ids


def _collect_cues(state: ParseState, known_texts: set[str]) -> list[Cue]:
    """Turn the lines into cues with one spelling of each name, and report what exceeds a limit."""
    spellings: dict[str, str] = {}  # each speaker's name as it was first written
    cues: list[Cue] = []
    for line in state.lines:
        if line.speaker:
            spelling = spellings.setdefault(_speaker_key(line), line.speaker)
            line = replace(line, speaker=spelling)
        if len(spellings) > limits.SPEAKERS:
            five_before = list(spellings.values())[-6:-1]
            state.report(
                line.number,
                f"{line.speaker!r} is one speaker more than the {limits.SPEAKERS} a script may "
                f"have (the latest: {', '.join(five_before)}). Check the names.",
            )
            break
        # A known line may be a transcript, which may be longer than a line to be spoken.
        if len(line.text) > limits.LINE_CHARACTERS and line.text not in known_texts:
            problem = f"it has over {limits.LINE_CHARACTERS:,} characters. Split it."
            state.report(line.number, problem)
            continue
        try:
            cues += cues_of(line)
        except InputError as error:
            state.report(line.number, str(error))
        if len(cues) > limits.TURNS:
            state.report(line.number, f"a script may have {limits.TURNS:,} turns. Split it.")
            break
    return cues


def _speaker_key(line: ScriptLine) -> str:
    """Return a key that is the same for all spellings of a name, such as "Ann" and "ANN."."""
    if line.has_exact_name:
        return line.speaker.casefold()
    return unicodedata.normalize("NFKC", line.speaker).removesuffix(".").casefold()

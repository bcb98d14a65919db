"""Turns the records below a table's header into lines, for CSV, Markdown and JSON alike.

A column's role is what it holds, such as "speaker" or "text". See `columns.py`.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from csm_core.text.script.columns import (
    NAME_THE_COLUMNS,
    NUMBER_RANGES,
    TITLES,
    Columns,
    find_columns,
    normalize_title,
    parse_number,
    used_indices,
)
from csm_core.text.script.name_styles import read_plain_row
from csm_core.text.script.names import PRODUCTION_LABEL, line_from_fields
from csm_core.text.script.state import NARRATOR, ParseState, ScriptLine, is_sentence, join_notes

#: Matches the titles of columns that surely hold no speakers, such as "start time" or "".
NON_SPEAKER_TITLE = re.compile(
    r"|(?:\w+ ){0,2}(?:no|number|index|time|timestamp|start|end|duration|scene|spoken|seek|ratio|"
    r"temperature|(?:log)?prob|confidence|tokens|words|offset|section|slide|title|visuals?)"
)
MAX_NAME_CHARACTERS = 30  # A column with a longer sentence holds no speakers.
IN_BRACKETS = re.compile(r"\([^()]*\)|\[[^\[\]]*\]")

TableRecord = tuple[int, list[str]]  # the number of its line, and one cell for each column


def read_records(
    state: ParseState, header: Sequence[str], records: Iterable[TableRecord], header_number: int
) -> None:
    """Add a line for each record, or report at the header's line why its columns are unclear."""
    state.budget.tables.charge(1)  # which raises if the script has too many tables
    columns = find_columns(header, state.chosen_columns)
    records = list(records)
    if problem := _column_problem(header, columns, state.chosen_columns, records):
        titles = ", ".join(filter(None, header))[:300]
        state.report(header_number, f"{problem} Its columns are {titles}. {NAME_THE_COLUMNS}")
        return
    for role in NUMBER_RANGES:  # ignore a "speed" or "gain" column that holds words
        if role not in state.chosen_columns and not _holds_only_numbers(records, columns[role]):
            columns[role] = []

    has_speaker_column = bool(columns["speaker"])
    has_names_in_text = not has_speaker_column and _have_names(records, columns["text"][0])
    for number, cells in records:
        fields = {role: join_notes(cells[index] for index in columns[role]) for role in TITLES}
        if has_names_in_text and "speaker" not in state.chosen_columns:
            fields["speaker"], _, text = fields["text"].partition(": ")
            fields["text"] = text
        _read_record(state, number, fields, has_speaker_column)
    _leave_out_unused_columns(state, header, columns, records)
    _add_to_column_summary(state, header, columns)


def _column_problem(
    header: Sequence[str], columns: Columns, chosen: Mapping[str, str], records: list[TableRecord]
) -> str | None:
    """Return why the table can't be read with these columns, or None if it can."""
    for role, title in chosen.items():
        if title and not columns[role]:
            return f"the table has no column {title!r}."

    # A column that is called "Line" may hold the lines' numbers.
    texts = [cells[index] for _, cells in records for index in columns["text"]]
    holds_only_digits = bool(texts) and all(text.isdigit() for text in texts)
    if not columns["text"] or (holds_only_digits and "text" not in chosen):
        return "the table has no column of text."

    for role in ("speaker", "text", "id"):
        if len(columns[role]) > 1:
            return f"more than one column could hold the {role}."

    if columns["speaker"] or "speaker" in chosen:
        return None
    used = used_indices(columns)
    for index, title in enumerate(header):
        if index not in used and _may_hold_speakers(title, (cells[index] for _, cells in records)):
            return f"does {title!r} hold the speakers? If there are none, give speaker= alone."
    return None


def _may_hold_speakers(title: str, cells: Iterable[str]) -> bool:
    words = normalize_title(title)
    if NON_SPEAKER_TITLE.fullmatch(words) or PRODUCTION_LABEL.fullmatch(words):
        return False
    return not any(is_sentence(cell) and len(cell) > MAX_NAME_CHARACTERS for cell in cells)


def _have_names(records: list[TableRecord], text_column: int) -> bool:
    """Tell whether every text is a named line, such as "Ann: Hello", and there are several."""
    lines = (read_plain_row(cells[text_column]) for _, cells in records)
    return len(records) > 1 and all(line and line.speaker for line in lines)


def _holds_only_numbers(records: list[TableRecord], indices: list[int]) -> bool:
    """Tell whether every filled cell of these columns is a number."""
    for _, cells in records:
        for index in indices:
            if cells[index] and parse_number(cells[index]) is None:
                return False
    return True


def _read_record(
    state: ParseState, number: int, fields: dict[str, str], has_speaker_column: bool
) -> None:
    """Add the line of one record, whose `fields` have the cells of each role."""
    name = fields["speaker"].strip("*_: ")
    text = fields["text"]
    is_comment = name.startswith("#")
    if is_comment or not re.search(r"\w", text + name):
        state.leave_out(" ".join(fields.values()))
    elif not name and IN_BRACKETS.fullmatch(text):
        # A line without a speaker is a stage direction.
        state.lines.append(ScriptLine(number, speaker="", text=text[1:-1].strip()))
        state.leave_out(f"{fields['id']} {fields['note']}")
    elif not name and has_speaker_column:
        problem = f"who says {text[:40]!r}? Fill in the speaker, or put it in [brackets]."
        state.report(number, problem)
    elif not text:
        state.report(number, f"{name[:40]} says nothing. Add the words, or remove the row.")
    else:
        speed = _read_number(state, number, "speed", fields["speed"])
        gain = _read_number(state, number, "gain", fields["gain"])
        line = line_from_fields(number, name or NARRATOR, text, fields["note"])
        line = replace(line, has_label=line.has_label and bool(name))
        state.lines.append(replace(line, id=fields["id"], speed=speed, gain=gain))


def _read_number(state: ParseState, number: int, role: str, cell: str) -> float | None:
    """Return a line's speed or gain, and report it if it is no number within its range."""
    if not cell:
        return None
    value = parse_number(cell)
    low, high = NUMBER_RANGES[role]
    if value is None or not low <= value <= high:
        state.report(number, f"its {role} is {cell[:20]}, and must be from {low:g} to {high:g}.")
    return value


def _leave_out_unused_columns(
    state: ParseState, header: Sequence[str], columns: Columns, records: list[TableRecord]
) -> None:
    """List each column that has no role as left out, with what its cells hold."""
    used = used_indices(columns)
    unused_cells: dict[int, list[str]] = defaultdict(list)
    for _, cells in records:
        for index, cell in enumerate(cells):
            if cell and index not in used:
                unused_cells[index].append(cell)
    for index, title in enumerate(header):
        if index not in used and (unused_cells[index] or title):
            description = f"the column {title or index + 1} ({', '.join(unused_cells[index])})"
            state.leave_out(description.removesuffix(" ()"))


def _add_to_column_summary(state: ParseState, header: Sequence[str], columns: Columns) -> None:
    """Note which columns were read, as in "speaker=who, text=line"."""
    choices = []
    for role in TITLES:
        if columns[role]:
            titles = " and ".join(header[index] for index in columns[role])
            choices.append(f"{role}={titles}")
    summary = ", ".join(choices)
    if summary not in state.column_summary:  # each sheet of a workbook may have other columns
        state.column_summary = join_notes([state.column_summary, summary])

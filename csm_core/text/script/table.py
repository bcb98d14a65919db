"""Reads the format "table": CSV, tab-separated values, or Markdown's tables.

This module finds the headers and splits the rows into cells. `table_records.py` reads those.
"""

import csv
import re
from collections.abc import Iterator, Mapping
from itertools import pairwise

from csm_core.text.script.columns import NAME_THE_COLUMNS, find_columns, normalize_title
from csm_core.text.script.evidence import Mark, judge_lines
from csm_core.text.script.layout import markdown_tokens
from csm_core.text.script.names import TIME
from csm_core.text.script.state import ParseState, ends_sentence
from csm_core.text.script.table_records import TableRecord, read_records

DELIMITERS = ",;\t|"
TOP_ROWS = 40  # the first header must be within this many rows; titles and notes may precede it
MAX_TITLE_CHARACTERS = 50
MIN_TABLE_SHARE = 1 / 3  # of a Markdown text, for its tables to be the script
UNMISTAKABLE_TITLES = {"speaker", "character", "text", "dialogue", "narration", "voiceover"}
#: Matches the "|---|---|" below the header of Markdown's table.
MARKDOWN_HEADER_RULE = re.compile(r"\|? ?:?-{2,}+:? ?(?:\| ?:?-++:? ?)++\|?")
UNESCAPED_BAR = re.compile(r"(?<!\\)\|")
NO_TITLES = f"the table's columns have no titles that tell what they hold. {NAME_THE_COLUMNS}"
UNCLOSED_QUOTE = "a quotation mark isn't closed, or should be doubled."


def read_table(state: ParseState, is_forced: bool) -> bool:
    """Read the script if it is a table, and return whether it is."""
    is_table = _read_any_table(state, is_forced)
    judge_lines(state, Mark.FIELD)
    return is_table


def _read_any_table(state: ParseState, is_forced: bool) -> bool:
    rows = state.rows
    has_header_rule = any(MARKDOWN_HEADER_RULE.fullmatch(row.strip()) for row in rows)
    if has_header_rule and (tables := _markdown_tables(state)):
        return _read_markdown(state, tables, is_forced)
    first_header = next(_find_headers(rows[:TOP_ROWS], DELIMITERS, state.chosen_columns), None)
    if first_header is None:
        return _read_without_header(state, is_forced)

    first_index, delimiter = first_header
    for row in rows[:first_index]:
        if not re.fullmatch("sep=.", row):  # with such a row, Excel names the delimiter
            state.leave_out(row.replace(delimiter, " "))
    # Each sheet of a workbook has a header of its own.
    header_indices = [index for index, _ in _find_headers(rows, delimiter, state.chosen_columns)]
    for start, stop in pairwise([*header_indices, len(rows)]):
        header = _split_row(rows[start], delimiter)
        records = _csv_records(state, start + 1, stop, delimiter, header)
        read_records(state, header, records, header_number=start + 1)
    return True


# Headers


def _find_headers(
    rows: list[str], delimiters: str, chosen: Mapping[str, str]
) -> Iterator[tuple[int, str]]:
    """Yield the index and the delimiter of each row that is a table's header."""
    for index, row in enumerate(rows):
        for delimiter in delimiters:
            if delimiter not in row[:200]:
                continue
            if _is_header(_split_row(row, delimiter), chosen, is_near_top=index < TOP_ROWS):
                yield index, delimiter


def _split_row(row: str, delimiter: str) -> list[str]:
    """Split a row's start into cells, stripped of marks such as "**". Used only for detection."""
    start_of_row = row[:2000].replace("\0", "")
    reader = csv.reader([start_of_row], delimiter=delimiter, skipinitialspace=True)
    return [cell.strip(" *_'") for cell in next(reader, [])]


def _is_header(cells: list[str], chosen: Mapping[str, str], is_near_top: bool) -> bool:
    """Tell whether these cells are the titles of columns. Near the top, less evidence is enough."""
    if not all(_can_be_title(cell) for cell in cells):
        return False
    has_sentence = any(ends_sentence(cell) for cell in cells)
    if has_sentence and not is_near_top:
        return False

    # Ignore columns that the person chose by number, since any row would seem to have those.
    chosen_titles = {
        role: title for role, title in chosen.items() if title and not title.isdecimal()
    }
    columns = find_columns(cells, chosen_titles)
    if columns["text"] and any(columns[role] for role in ("speaker", "id", "note")):
        return True
    if not is_near_top:
        return False
    if any(columns[role] for role in chosen_titles):
        return True
    return not has_sentence and any(normalize_title(cell) in UNMISTAKABLE_TITLES for cell in cells)


def _can_be_title(cell: str) -> bool:
    is_question_or_exclamation = cell.endswith(("!", "?")) and " " in cell
    return len(cell) <= MAX_TITLE_CHARACTERS and not is_question_or_exclamation


# Markdown


def _read_markdown(state: ParseState, tables: list[list[TableRecord]], is_forced: bool) -> bool:
    """Read those of these tables that hold a script, and return whether there are any."""
    if not is_forced:
        tables = _script_tables(state, tables)
    if not tables:
        return False
    numbers_in_tables = {number for table in tables for number, _ in table}
    for number, row in enumerate(state.rows, start=1):
        if number not in numbers_in_tables:
            state.leave_out(row.strip("# "))

    for (header_number, header), *records in tables:
        for number, cells in records:  # Markdown silently drops cells beyond the header's width
            written_cells = UNESCAPED_BAR.split(state.rows[number - 1].strip().strip("|"))
            if len(written_cells) > len(cells):
                state.report(number, "it has more columns than the header. Write a bar as \\|.")
        read_records(state, header, records, header_number)
    return True


def _markdown_tables(state: ParseState) -> list[list[TableRecord]]:
    """Return the records of each Markdown table. The first record is its header."""
    tables: list[list[TableRecord]] = []
    cells: list[str] = []  # the current record's cells
    previous_type = ""
    for token in markdown_tokens([row.strip() for row in state.rows], state.budget):
        if token.type == "table_open":
            tables.append([])
        elif token.type == "tr_open":
            cells = []
            tables[-1].append((token.map[0] + 1, cells))
        elif token.type == "inline" and previous_type in ("th_open", "td_open"):
            cells.append(" ".join(token.content.replace("<br>", " ").split()))
        previous_type = token.type
    return tables


def _script_tables(state: ParseState, tables: list[list[TableRecord]]) -> list[list[TableRecord]]:
    """Return the tables with a column of text, unless they are only a small part of an article."""
    chosen = state.chosen_columns
    with_text = [table for table in tables if find_columns(table[0][1], chosen)["text"]]
    size = sum(len(state.rows[number - 1]) for table in with_text for number, _ in table)
    if size >= MIN_TABLE_SHARE * len(state.text):
        return with_text
    if with_text or 2 * sum(map(len, tables)) < sum(1 for row in state.rows if row):
        return []
    return tables  # They are most of the script, so the person is asked for their columns.


# CSV


def _csv_records(
    state: ParseState, start: int, stop: int, delimiter: str, header: list[str]
) -> Iterator[TableRecord]:
    """Yield the records of `state.rows[start:stop]`, each with as many cells as the header."""
    reader = csv.reader(
        (row.rstrip(" ") + "\n" for row in state.rows[start:stop]),
        delimiter=delimiter,
        quoting=csv.QUOTE_NONE if delimiter == "|" else csv.QUOTE_MINIMAL,
        skipinitialspace=True,
        # Cells that are copied from a sheet have quotes around them only if they have line breaks.
        strict=delimiter != "\t",
    )
    width = len(header)
    last_column = width - 1
    is_text_last = find_columns(header, state.chosen_columns)["text"] == [last_column]
    while start + reader.line_num < stop:
        number = start + reader.line_num + 1
        try:
            raw_cells = next(reader)
        except csv.Error:
            state.report(number, UNCLOSED_QUOTE)
            continue
        # With tabs the reader isn't strict, so an unclosed quote swallows the rows below.
        if delimiter == "\t" and any("\n" in cell and "\t" in cell for cell in raw_cells):
            state.report(number, UNCLOSED_QUOTE)
        if not raw_cells:
            continue
        state.budget.cells.charge(max(len(raw_cells), width))
        if is_text_last:  # in a hand-typed table, the text may have commas but no quotes
            text = _rejoin(raw_cells[last_column:], delimiter, row=state.rows[number - 1])
            raw_cells[last_column:] = [text]
        cells = [" ".join(cell.split()) for cell in raw_cells]
        cells += [""] * (width - len(cells))

        is_comment = cells[0].startswith("# ") and not any(cells[1:])
        if is_comment:
            state.leave_out(cells[0].removeprefix("# "))
        elif any(cells[width:]):
            state.report(number, "it has more columns than the header. Put the text in quotes.")
        elif any(cells):
            yield number, cells[:width]


def _rejoin(cells: list[str], delimiter: str, row: str) -> str:
    """Put a text back together that was split at its delimiters.

    A space follows each delimiter, except in a number that `row` writes without one, as "1,200".
    """
    parts = [cell for cell in cells if cell.strip()]
    pieces = parts[:1]
    for left, right in pairwise(parts):
        is_between_digits = left[-1].isdigit() and right[0].isdigit()
        is_in_number = is_between_digits and f"{left[-3:]}{delimiter}{right[0]}" in row[:6000]
        pieces.append(delimiter if is_in_number else f"{delimiter} ")
        pieces.append(right)
    return "".join(pieces)


# Tables without a known header


def _read_without_header(state: ParseState, is_forced: bool) -> bool:
    """Read rows such as `Ann,Hello`, and return whether the script is such a table."""
    filled = {number: row for number, row in enumerate(state.rows, start=1) if row.strip(" ,;\t")}
    if not filled:
        return False
    first_number = next(iter(filled))
    rows = list(filled.values())
    if len(rows) > 1 and normalize_title(rows[0]) in ("speaker", "character"):
        state.report(first_number, "the table has no column of text. Add one called text.")
        return True

    for delimiter in DELIMITERS:
        if not state.chosen_columns and _all_begin_with_quoted_text(rows, delimiter):
            state.report(first_number, NO_TITLES)
            return True
        is_forced_delimiter = is_forced and delimiter in rows[0]
        if not is_forced_delimiter and not _all_begin_with_short_cell(rows, delimiter):
            continue
        first_cells = [_split_row(row, delimiter)[0] for row in rows]
        # A colon in a first cell, other than in a time, means "Ann: Well,then" and not a table.
        if is_forced or not any(":" in re.sub(TIME, "", cell) for cell in first_cells):
            return _read_by_position(state, rows, first_number, first_cells, delimiter, is_forced)
    return False


def _all_begin_with_quoted_text(rows: list[str], delimiter: str) -> bool:
    """Tell whether there are several rows, and each has a quoted sentence and then other cells."""
    pattern = re.compile(rf'"(?:[^"]|"")++(?<=[.?!"\u2026])"{re.escape(delimiter)}(?!\s)')
    return len(rows) > 1 and all(pattern.match(row) for row in rows)


def _all_begin_with_short_cell(rows: list[str], delimiter: str) -> bool:
    """Tell whether there are several rows, and each begins with a short cell and the delimiter.

    A delimiter doesn't count if a space follows it, as in a sentence, or if it is the comma of a
    number such as "1,200".
    """
    short_cell = r"""(?:[\w:#][\w .:()\'#-]{0,40}|"[^"]{1,60}"|)"""
    pattern = re.compile(rf"{short_cell}{re.escape(delimiter)}(?!\s|(?<=\d,)\d{{3}}\b)")
    return len(rows) > 1 and all(pattern.match(row) for row in rows)


def _read_by_position(
    state: ParseState,
    rows: list[str],
    first_number: int,
    first_cells: list[str],
    delimiter: str,
    is_forced: bool,
) -> bool:
    """Guess a header from the shape of the non-empty `rows`, and read the table with it.

    Return whether the script counts as a table, which it also does if a problem was reported.
    """
    widths = {len(_split_row(row, delimiter)) for row in rows[:TOP_ROWS]}
    has_many_columns = min(widths) > 2
    # A space after a delimiter shows a sentence's comma, which only seems to add a column.
    is_wide_table = has_many_columns and len(widths) == 1 and f"{delimiter} " not in rows[0]

    if any(title.isdecimal() for title in state.chosen_columns.values()):
        header = [f"column {index + 1}" for index in range(max(widths))]
    elif has_many_columns and all(re.fullmatch(rf"\d+|{TIME}", cell) for cell in first_cells):
        first_title = "time" if ":" in first_cells[0] else "id"
        header = [first_title, "speaker", "text"]
    elif is_wide_table or _has_unknown_header(rows, delimiter):
        state.report(first_number, NO_TITLES)
        return True
    elif delimiter in "\t|" and not is_forced:  # the format "named" reads such names better
        return False
    else:
        header = ["speaker", "text"]

    skips_header = state.chosen_columns and _has_unknown_header(rows, delimiter)
    start = first_number if skips_header else 0
    state.leave_out(" ".join(state.rows[:start]))
    records = _csv_records(state, start, len(state.rows), delimiter, header)
    read_records(state, header, records, header_number=1)
    return True


def _has_unknown_header(rows: list[str], delimiter: str) -> bool:
    """Tell whether the first row has single words, as in "Wer,Was", above rows of sentences."""
    header, *records = [_split_row(row, delimiter) for row in rows[:TOP_ROWS]]
    if len(records) <= 1 or not all(re.fullmatch(r"[^\W\d]+", cell) for cell in header):
        return False
    return all(any(map(ends_sentence, cells)) and cells[0] != header[0] for cells in records)

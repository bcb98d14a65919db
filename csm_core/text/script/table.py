"""Scripts that are tables: CSV, tab-separated, or Markdown's."""

import csv
import re
from collections.abc import Iterator, Mapping
from itertools import pairwise

from csm_core.text.script.columns import CHOOSE, find_columns, plain_title, read_records
from csm_core.text.script.layout import blocks_of
from csm_core.text.script.names import TIME
from csm_core.text.script.reading import Reading, has_ended

TOP = 40  # rows in which the first header may stand, below titles and notes
DELIMITERS = ",;\t|"
RULE = re.compile(r"\|? ?:?-{2,}+:? ?(?:\| ?:?-++:? ?)++\|?")
Record = tuple[int, list[str]]


def read_table(reading: Reading, insists: bool) -> bool:
    rows = reading.rows
    if any(RULE.fullmatch(row.strip()) for row in rows) and _read_markdown(reading, insists):
        return True
    first = next(_headers(reading, rows[:TOP], DELIMITERS), None)
    if not first or first[0] + 1 in reading.settled:
        return _read_headless(reading, insists)
    start, delimiter = first
    for row in rows[:start]:
        reading.leave_out(re.sub(r"^sep=.$", "", row).replace(delimiter, " "))
    starts = [index for index, _ in _headers(reading, rows, delimiter)]
    for start, stop in pairwise([*starts, len(rows)]):  # a workbook's sheets each have one
        header = _cells(rows[start], delimiter)
        read_records(
            reading, header, _records(reading, start + 1, stop, delimiter, header), start + 1
        )
    return True


def _headers(reading: Reading, rows: list[str], delimiters: str) -> Iterator[tuple[int, str]]:
    """Yield the index and the delimiter of each row that is a table's header."""
    for index, row in enumerate(rows):
        for delimiter in delimiters:
            if delimiter not in row[:200]:
                continue
            if _is_header(_cells(row, delimiter), reading.columns, index < TOP):
                yield index, delimiter


def _cells(row: str, delimiter: str) -> list[str]:
    plain = row[:2000].replace("\0", "")
    return [
        cell.strip(" *_'")
        for cell in next(csv.reader([plain], delimiter=delimiter, skipinitialspace=True), [])
    ]


def _is_header(cells: list[str], chosen: Mapping[str, str], may_be_first: bool = True) -> bool:
    if any(len(cell) > 50 or (cell.endswith(("!", "?")) and " " in cell) for cell in cells):
        return False
    if not may_be_first and any(map(has_ended, cells)):
        return False
    named = {role: title for role, title in chosen.items() if title and not title.isdecimal()}
    columns = find_columns(cells, named)
    kinds = sum(bool(columns[role]) for role in ("speaker", "text", "id", "note"))
    titles = {*map(plain_title, cells)}
    is_plain = bool(titles & {"speaker", "character", "text", "dialogue"}) and not any(
        map(has_ended, cells)
    )
    is_named = any(columns[role] for role in named)
    return (
        bool(columns["speaker"] and columns["text"])
        or (kinds > 1 and bool(columns["text"]))
        or (may_be_first and (is_plain or is_named))
    )


def _read_markdown(reading: Reading, insists: bool) -> bool:
    tables: list[list[Record]] = []
    tokens = blocks_of([row.strip() for row in reading.rows], reading.budget)
    for before, token in pairwise(tokens[:1] + tokens):
        if token.type == "table_open":
            tables.append([])
        elif token.type == "tr_open":
            tables[-1].append((token.map[0] + 1, []))
        elif token.type == "inline" and before.type in ("th_open", "td_open"):
            tables[-1][-1][1].append(" ".join(token.content.replace("<br>", " ").split()))
    ours = [t for t in tables if insists or find_columns(t[0][1], reading.columns)["text"]]
    if not ours:
        return False
    inside = {number for table in ours for number, _ in table}
    for number, row in enumerate(reading.rows, start=1):
        if number not in inside:
            reading.leave_out(row.strip("# "))
    for (number, header), *records in ours:
        for place, cells in records:  # Markdown drops the cells that the header lacks
            if len(re.split(r"(?<!\\)\|", reading.rows[place - 1].strip().strip("|"))) > len(cells):
                reading.doubt(place, "it has more columns than the header. Write a bar as \\|.")
        read_records(reading, header, records, number)
    return True


def _records(
    reading: Reading, start: int, stop: int, delimiter: str, header: list[str]
) -> Iterator[Record]:
    rows = reading.rows
    reader = csv.reader(
        (row.rstrip(" ") + "\n" for row in rows[start:stop]),
        delimiter=delimiter,
        quoting=csv.QUOTE_NONE if delimiter == "|" else csv.QUOTE_MINIMAL,
        skipinitialspace=True,
        # Cells that are copied from a sheet have quotes around them only if they have line breaks.
        strict=delimiter != "\t",
    )
    is_last = find_columns(header, reading.columns)["text"] == [len(header) - 1]
    while (number := start + reader.line_num + 1) <= stop:
        try:
            raw = next(reader)
        except csv.Error:
            reading.doubt(number, "a quotation mark isn't closed, or should be doubled.")
            continue
        if any("\n" in cell and "\t" in cell and delimiter == "\t" for cell in raw):
            reading.doubt(number, "a quotation mark isn't closed, or should be doubled.")
        if not raw:
            continue
        reading.budget.cells.charge(max(len(raw), len(header)))
        if is_last:  # typed by hand, the last column's commas go unquoted
            raw[len(header) - 1 :] = [
                _rejoined(raw[len(header) - 1 :], delimiter, rows[number - 1])
            ]
        cells = [" ".join(cell.split()) for cell in raw] + [""] * (len(header) - len(raw))
        if cells[0].startswith("# ") and not any(cells[1:]):
            reading.leave_out(cells[0][2:])
        elif any(cells[len(header) :]):
            reading.doubt(number, "it has more columns than the header. Put the text in quotes.")
        elif any(cells):
            yield number, cells[: len(header)]


def _rejoined(cells: list[str], delimiter: str, row: str) -> str:
    """With a space after each delimiter, except in a number that the row has without one."""
    parts = [cell for cell in cells if cell.strip()] or [""]
    joints = (
        delimiter
        + " "
        * (not (a[-1].isdigit() and b[0].isdigit() and f"{a[-3:]}{delimiter}{b[0]}" in row[:6000]))
        for a, b in pairwise(parts)
    )
    return parts[0] + "".join(joint + part for joint, part in zip(joints, parts[1:], strict=True))


def _read_headless(reading: Reading, insists: bool) -> bool:
    """Rows such as `Ann,Hello`, where no space follows the comma as it would in a sentence."""
    filled = [(n, row) for n, row in enumerate(reading.rows, start=1) if row.strip(" ,;\t")]
    if len(filled) > 1 and plain_title(filled[0][1]) in ("speaker", "character"):
        reading.doubt(filled[0][0], "the table has no column of text. Add one called text.")
        return True
    for delimiter in DELIMITERS if filled else "":
        first = rf'(?:[\w:#][\w .:()\'#-]{{0,40}}|"[^"]{{1,60}}"|){re.escape(delimiter)}'
        fitting = [bool(re.match(rf"{first}(?!\s|(?<=\d,)\d{{3}}\b)", row)) for _, row in filled]
        widths = {len(_cells(row, delimiter)) for _, row in filled[:TOP]}
        if not (all(fitting) and len(filled) > 1) and not (insists and delimiter in filled[0][1]):
            continue
        leads = [_cells(row, delimiter)[0] for _, row in filled]
        if ":" in "".join(re.sub(TIME, "", lead) for lead in leads) and not insists:
            continue
        if any(title.isdecimal() for title in reading.columns.values()):
            header = [f"column {n + 1}" for n in range(max(widths))]
        elif all(re.fullmatch(rf"\d+|{TIME}", lead) for lead in leads) and min(widths) > 2:
            header = ["time" if ":" in leads[0] else "id", "speaker", "text"]
        elif (
            len(widths) == 1 < min(widths) - 1
            and not re.search(rf"{re.escape(delimiter)} ", filled[0][1])
        ) or _has_a_header(filled, delimiter):
            problem = f"the table's columns have no titles that tell what they hold. {CHOOSE}"
            reading.doubt(filled[0][0], problem)
            return True
        elif delimiter in "\t|" and not insists:  # names before a tab have more forms
            return False
        else:
            header = ["speaker", "text"]
        start = filled[0][0] if reading.columns and _has_a_header(filled, delimiter) else 0
        reading.leave_out(" ".join(reading.rows[:start]))
        read_records(
            reading, header, _records(reading, start, len(reading.rows), delimiter, header), 1
        )
        return True
    return False


def _has_a_header(filled: list[tuple[int, str]], delimiter: str) -> bool:
    """Its first row is single words, above rows of sentences."""
    top, *rest = (_cells(row, delimiter) for _, row in filled[:TOP])
    is_terse = all(re.fullmatch(r"[^\W\d]+", cell) for cell in top)
    return (
        is_terse
        and len(rest) > 1
        and all(any(map(has_ended, cells)) and cells[0] != top[0] for cells in rest)
    )

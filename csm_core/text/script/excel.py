"""Turns an Excel workbook into CSV. A sheet keeps only its filled rows until it is written."""

import csv
import io
import re
import warnings
from collections.abc import Iterator
from typing import Any
from xml.etree.ElementTree import Element

from openpyxl.styles.numbers import BUILTIN_FORMATS, is_date_format, is_timedelta_format
from openpyxl.utils import column_index_from_string
from openpyxl.utils.datetime import MAC_EPOCH, WINDOWS_EPOCH
from openpyxl.worksheet._reader import WorkSheetParser

from csm_core import limits
from csm_core.errors import InputError
from csm_core.text.script.archive import Archive
from csm_core.text.script.budget import Budget
from csm_core.text.script.columns import find_columns
from csm_core.text.script.number_formats import as_shown

EXCEL = "{http://schemas.openxmlformats.org/spreadsheetml/2006/main}"  # the tags' namespace
RELATIONSHIP_ID = "{http://schemas.openxmlformats.org/officeDocument/2006/relationships}id"
#: Matches the range of cells that are merged within one column, such as "B4:B5".
MERGED_DOWN = re.compile(r"(?P<column>[A-Z]{1,3})(?P<first>\d+):(?P=column)(?P<last>\d+)")
HEADER_ROWS = 20  # a sheet that holds a script has its header within this many rows of the top
FORMAT_CHARACTERS = 255  # Excel's own limit for a number format

Sheet = dict[int, list[str]]  # the filled rows by number, each up to its last filled cell


def workbook_text(archive: Archive, main_part: str, budget: Budget) -> str:
    """Return the visible sheets. If any holds a script, the others follow as comments."""
    with warnings.catch_warnings(action="ignore"):  # openpyxl warns of dates that are out of range
        sheets = list(_visible_sheets(archive, main_part, budget))
    scripts = [sheet for sheet in sheets if _has_script(sheet)]
    if not scripts:
        return "".join(_as_table(sheet, budget) for sheet in sheets)
    tables = [_as_table(sheet, budget) for sheet in scripts]
    comments = [_as_comments(sheet) for sheet in sheets if not _has_script(sheet)]
    return "".join(tables + comments)


def _visible_sheets(archive: Archive, main_part: str, budget: Budget) -> Iterator[Sheet]:
    workbook = archive.parse(main_part)
    relationships = archive.relationships(main_part)
    listed = workbook.findall(f"{EXCEL}sheets/{EXCEL}sheet")
    budget.tables.charge(len(listed))
    reader = _SheetReader(
        strings=_shared_strings(archive.parse_related(relationships, "sharedStrings")),
        formats=_number_formats(archive.parse_related(relationships, "styles")),
        counts_from_1904=_dates_count_from_1904(workbook),
        budget=budget,
    )
    for entry in listed:
        target = relationships.get(entry.get(RELATIONSHIP_ID, ""))
        is_visible = entry.get("state", "visible") == "visible"
        if is_visible and target and target.kind != "chartsheet":
            yield reader.read(archive.parse(target.part))


def _shared_strings(table: Element) -> list[str]:
    """Return the workbook's table of strings, to which its cells refer by index."""
    strings = []
    for item in table.findall(f"{EXCEL}si"):
        runs = [item, *item.findall(f"{EXCEL}r")]
        text = "".join(run.findtext(f"{EXCEL}t", "") for run in runs)
        strings.append(text.replace("x005F_", ""))  # Excel escapes an underscore as _x005F_
    return strings


def _number_formats(styles: Element) -> list[str]:
    """Return the number format of each cell style, in the order of the styles."""
    formats = dict(BUILTIN_FORMATS)
    for custom in styles.findall(f"{EXCEL}numFmts/{EXCEL}numFmt"):
        formats[int(custom.attrib["numFmtId"])] = custom.get("formatCode", "")[:FORMAT_CHARACTERS]
    cell_styles = styles.findall(f"{EXCEL}cellXfs/{EXCEL}xf")
    return [formats.get(int(style.get("numFmtId", 0)), "") for style in cell_styles]


def _dates_count_from_1904(workbook: Element) -> bool:
    properties = workbook.find(f"{EXCEL}workbookPr")
    return properties is not None and properties.get("date1904") in ("1", "true")


class _SheetReader:
    """Reads the sheets of one workbook, whose strings and styles they share."""

    def __init__(
        self, strings: list[str], formats: list[str], counts_from_1904: bool, budget: Budget
    ) -> None:
        self._strings = strings
        self._epoch = MAC_EPOCH if counts_from_1904 else WINDOWS_EPOCH
        self._budget = budget
        dates = set(filter(is_date_format, set(formats)))
        durations = set(filter(is_timedelta_format, set(formats)))
        self._date_styles = {style for style, code in enumerate(formats) if code in dates}
        self._duration_styles = {style for style, code in enumerate(formats) if code in durations}
        self._formats = formats

    def read(self, worksheet: Element) -> Sheet:
        """Return the filled rows, with the text of each merged cell in all of its rows."""
        parser = WorkSheetParser(
            None,
            self._strings,
            data_only=True,
            epoch=self._epoch,
            date_formats=self._date_styles,
            timedelta_formats=self._duration_styles,
        )
        sheet: Sheet = {}
        for element in worksheet.findall(f"{EXCEL}sheetData/{EXCEL}row"):
            _check_row(element)
            self._budget.cells.charge(len(element))
            number, cells = parser.parse_row(element)
            if number > 0 and (row := self._row_texts(cells)):
                sheet[number] = row
        self._fill_merged_cells(sheet, worksheet)
        return sheet

    def _fill_merged_cells(self, sheet: Sheet, worksheet: Element) -> None:
        height = max(sheet, default=0)
        for merge in worksheet.findall(f"{EXCEL}mergeCells/{EXCEL}mergeCell"):
            if match := MERGED_DOWN.fullmatch(merge.get("ref", "")):
                column = column_index_from_string(match["column"]) - 1
                first = int(match["first"])
                last = min(int(match["last"]), height)
                self._fill_down(sheet, column, range(first + 1, last + 1))

    def _row_texts(self, cells: list[dict[str, Any]]) -> list[str]:
        """Return the text of each of a row's cells, up to the last one that is filled."""
        filled = {}
        for cell in cells:
            if text := self._cell_text(cell["value"], cell["style_id"]):
                filled[cell["column"]] = text
        width = max(filled, default=0)
        self._budget.cells.charge(max(width - len(cells), 0))  # empty cells that the file omits
        return [filled.get(column, "") for column in range(1, width + 1)]

    def _cell_text(self, value: object, style: int) -> str:
        if value is None:
            return ""
        number_format = self._formats[style] if 0 <= style < len(self._formats) else ""
        text = as_shown(value, number_format)
        self._budget.characters.charge(len(text))
        return " ".join(text.split())

    def _fill_down(self, sheet: Sheet, column: int, row_numbers: range) -> None:
        """Repeat a merged cell, such as a speaker's name, in each of the rows that it spans."""
        self._budget.cells.charge(len(row_numbers))
        for number in row_numbers:
            above = sheet.get(number - 1, [])
            row = sheet.get(number, [])
            if column < min(len(above), len(row)):
                self._budget.characters.charge(len(above[column]))
                row[column] = above[column]


def _check_row(row: Element) -> None:
    """Refuse a row that is too large for openpyxl, which makes objects of all of it at once."""
    if sum(1 for _ in row.iter()) > limits.ROW_ELEMENTS:
        raise InputError(
            f"A row of the workbook has more than {limits.ROW_ELEMENTS:,} XML elements. "
            "Paste the script into a new file, without its formatting."
        )


def _has_script(sheet: Sheet) -> bool:
    """Tell whether a row near the top is a header with several titles, one of them for text."""
    for number, row in sheet.items():
        may_be_header = number <= HEADER_ROWS and sum(1 for cell in row if cell) > 1
        if may_be_header and find_columns(row, chosen={})["text"]:
            return True
    return False


def _as_table(sheet: Sheet, budget: Budget) -> str:
    """Write a sheet as a rectangle of CSV, or as plain rows if it has only one column."""
    height = max(sheet, default=0)
    width = max(map(len, sheet.values()), default=0)
    padding = height * width - sum(map(len, sheet.values()))
    budget.cells.charge(padding)
    rows = (sheet.get(number, []) for number in range(1, height + 1))
    if width == 1:
        return "".join(f"{' '.join(row)}\n" for row in rows)
    return _csv(row + [""] * (width - len(row)) for row in rows)


def _as_comments(sheet: Sheet) -> str:
    return _csv([f"# {' '.join(row)}"] for row in sheet.values() if any(row))


def _csv(rows: Iterator[list[str]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue()

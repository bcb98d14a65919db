"""Finds who says what in a script that is a table: CSV, tab-separated, or Markdown's."""

import csv
import re
from collections.abc import Iterator

from csm_core.text.script.lines import Line

SPEAKER = ("speaker", "character", "name", "role", "who", "voice", "actor", "person")
TEXT = ("text", "dialogue", "dialog", "utterance", "speech", "says", "transcript", "line", "lines")
TOP = 20  # rows in which the header may stand, below titles and notes


def read_table(rows: list[str]) -> list[Line] | None:
    """None unless a row near the top names a column of speakers and a column of text."""
    for number, row in enumerate(rows[:TOP], start=1):
        for delimiter in ",;\t|":
            cells = [re.sub(r"[\W_]+", " ", cell).strip().lower() for cell in row.split(delimiter)]
            speaker, text = _column(cells, SPEAKER), _column(cells, TEXT)
            if speaker is not None and text is not None and speaker != text:
                return list(_lines(rows[number:], number, delimiter, cells, speaker, text))
    if rows[0].strip().lower() in ("speaker", "character"):
        raise Line(1, "", "").error("the table has no column of text. Add one called text.")
    return _headless(rows)


def _column(cells: list[str], titles: tuple[str, ...]) -> int | None:
    forms = [form.format(title) for title in titles for form in ("{}", "{} name", "{} id")]
    return next((cells.index(form) for form in forms if form in cells), None)


def _lines(
    rows: list[str], offset: int, delimiter: str, header: list[str], speaker: int, text: int
) -> Iterator[Line]:
    reader = csv.reader(
        (row.rstrip(" ") + "\n" for row in rows),
        delimiter=delimiter,
        quoting=csv.QUOTE_NONE if delimiter == "|" else csv.QUOTE_MINIMAL,
        skipinitialspace=True,
        strict=True,
    )
    while True:
        here = Line(offset + reader.line_num + 1, "", "")
        try:
            raw = next(reader, None)
        except csv.Error as error:
            raise here.error("a quotation mark isn't closed, or should be doubled.") from error
        if raw is None:
            return
        if text == len(header) - 1:  # typed by hand, the last column's commas go unquoted
            raw[text:] = [_rejoined(raw[text:], delimiter, rows[here.number - offset - 1])]
        cells = [" ".join(cell.split()) for cell in raw] + [""] * (len(header) - len(raw))
        if any(cells[len(header) :]):
            raise here.error("it has more columns than the header. Put the text in quotes.")
        name, said = cells[speaker].strip("*_: "), cells[text]
        is_header = [name.lower(), said.lower()] == [header[speaker], header[text]]
        if is_header or not re.search(r"\w", name + said) or name.startswith("#"):
            continue
        if not name and re.fullmatch(r"\(.*\)|\[.*\]", said):
            yield Line(here.number, "", said[1:-1].strip())
        elif not name:
            raise here.error(
                f"who says {said[:40]!r}? Fill in the speaker, or put it in [brackets]."
            )
        elif not said:
            raise here.error(f"{name[:40]} says nothing. Add the words, or remove the row.")
        else:
            yield Line(here.number, name, said)


def _rejoined(cells: list[str], delimiter: str, row: str) -> str:
    """With a space after each delimiter, except in a number that the row has without one."""
    text, *rest = [cell for cell in cells if cell.strip()] or [""]
    for cell in rest:
        in_a_number = text[-1].isdigit() and f"{text[-3:]}{delimiter}{cell[0]}" in row
        text += delimiter + " " * (not (in_a_number and cell[0].isdigit())) + cell
    return text


def _headless(rows: list[str]) -> list[Line] | None:
    """Rows such as `Ann,Hello`, where no space follows the comma as it would in a sentence."""
    filled = [row for row in rows if row.strip(" ,;")]
    for delimiter in ",;":
        start = rf'(?:\w[\w .]{{0,24}}|"[^"]{{1,25}}"){delimiter}[^\s\d]'
        if len(filled) > 1 and all(re.match(start, row) for row in filled):
            return list(_lines(rows, 0, delimiter, ["speaker", "text"], 0, 1))
    return None

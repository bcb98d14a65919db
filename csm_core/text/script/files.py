"""A script's file as text. Word's becomes Markdown, and a workbook CSV."""

import csv
import io
import re
import warnings
from collections.abc import Iterator
from itertools import pairwise, zip_longest
from pathlib import Path
from typing import Any
from zipfile import ZipFile

from charset_normalizer import from_bytes

from csm_core import limits
from csm_core.errors import InputError
from csm_core.text.script.columns import find_columns
from csm_core.text.script.fountain import CUE, SHOT

#: By their first bytes, or by a file that their zip holds.
UNREAD = {
    b"%PDF": "a PDF",
    b"\xd0\xcf\x11\xe0": "an old or locked Word or Excel file",
    "content.xml": "an OpenDocument file",
    "Index/Document.iwa": "a Pages or Numbers file",
    "ppt/presentation.xml": "a PowerPoint file",
    "META-INF/container.xml": "an e-book",
}
SAVE = "Save it as .docx, .xlsx, .txt or .csv."
WORD = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"
MOST_CELLS = 2_000_000


def read_text(path: Path, name: str) -> str:
    try:
        with path.open("rb") as file:
            return text_of(file.read(limits.DOCUMENT_BYTES + 1), name)
    except OSError as error:
        raise InputError(f"{path} can't be read ({error.strerror}). Check the path.") from error


def text_of(data: bytes, name: str) -> str:
    is_document = data.startswith((b"PK\x03\x04", b"{\\rtf"))
    _refuse_unread(
        name, [start for start in UNREAD if isinstance(start, bytes) and data.startswith(start)]
    )
    _check_size(name, len(data), limits.DOCUMENT_BYTES if is_document else limits.SCRIPT_BYTES)
    if is_document:
        try:
            text = _document(data, name)
        except InputError:
            raise
        except Exception as error:  # zipfile, lxml and both readers have their own kinds
            raise InputError(f"{name} is damaged, or no Word or Excel file. {SAVE}") from error
        _check_size(name, len(text), limits.SCRIPT_BYTES)
        return text
    best = from_bytes(data, cp_isolation=["utf_8", "utf_16", "cp1252"]).best()
    if best is None or "\0" in str(best):
        raise InputError(f"{name} is not plain text. {SAVE}")
    return str(best)


def _check_size(name: str, size: int, most: int) -> None:
    if size > most:
        raise InputError(f"{name} is larger than {most / 1e6:g} MB. Split it.")


def _refuse_unread(name: str, signs: list[Any]) -> None:
    if signs:
        raise InputError(f"{name} is {UNREAD[signs[0]]}, which isn't read. {SAVE}")


def _document(data: bytes, name: str) -> str:
    if data.startswith(b"{"):
        from striprtf.striprtf import rtf_to_text

        return str(rtf_to_text(data.decode("cp1252", "replace"), errors="replace"))
    with ZipFile(io.BytesIO(data)) as archive:
        sizes = {entry.filename: entry.file_size for entry in archive.infolist()}
    _refuse_unread(name, [part for part in sizes if part in UNREAD])
    _check_size(f"Unpacked, {name}", sum(sizes.values()), 2 * limits.DOCUMENT_BYTES)
    _check_size(
        f"The text in {name}",
        sum(s for p, s in sizes.items() if p.endswith(".xml")),
        limits.DOCUMENT_BYTES,
    )
    if "xl/workbook.xml" in sizes:
        return _workbook(data, name)
    import docx

    document = docx.Document(io.BytesIO(data))
    styles = {style.style_id: style.name or "" for style in document.styles}
    blocks = [*_word_blocks(document.element.body, styles)]
    joints = ("\n" if _is_one_speech(*pair) else "\n\n" for pair in pairwise(blocks))
    return "".join(block + joint for block, joint in zip_longest(blocks, joints, fillvalue="\n"))


def _is_one_speech(block: str, following: str) -> bool:
    """A screenplay's name, its parentheticals and its words are one paragraph in Fountain."""
    is_aside = [re.fullmatch(r"\([^()]*\)", text) for text in (block, following)]
    is_name = CUE.fullmatch(block) and not SHOT.fullmatch(block)
    leads_in = (is_name or is_aside[0]) and not (following[:1] == "#" or CUE.fullmatch(following))
    return bool(leads_in or is_aside[1])


def _word_blocks(parent: Any, styles: dict[str, str]) -> Iterator[str]:
    for block in parent:
        if block.tag == f"{WORD}tbl":
            rows = [
                [
                    " ".join(" ".join(map(_words, cell.iter(f"{WORD}p"))).split())
                    for cell in row.findall(f"{WORD}tc")
                ]
                for row in block.findall(f"{WORD}tr")
            ]
            yield from _word_table(rows)
        elif block.tag != f"{WORD}p":  # a content control, which holds further blocks
            yield from _word_blocks(block, styles)
        elif not (text := _words(block).strip()):
            continue
        elif re.match("Heading|Title|Subtitle|toc", styles.get(block.style, "")):
            yield f"# {' '.join(text.split())}"
        else:
            yield text


def _word_table(rows: list[list[str]]) -> Iterator[str]:
    width = max(map(len, rows), default=0)
    if width > 1 and find_columns(rows[0], {})["text"]:
        rows.insert(1, ["---"] * width)
        escaped = ([cell.replace("|", "\\|") for cell in cells] for cells in rows)
        yield "\n".join(
            f"| {' | '.join(cells + [''] * (width - len(cells)))} |" for cells in escaped
        )
    else:  # names beside their lines, or a frame around some text
        yield from ("\t".join(filter(None, cells)) for cells in rows)


def _words(paragraph: Any) -> str:
    """Less what is struck out, and with tracked changes, which python-docx's `text` leaves out."""
    marks = {
        f"{WORD}{tag}": mark for tag, mark in (("tab", "\t"), ("br", "\n"), ("noBreakHyphen", "-"))
    }
    unshown = (f"{WORD}moveFrom", f"{WORD}del", "{*}Fallback")
    runs = (
        run
        for run in paragraph.iter(f"{WORD}r")
        if next(run.iterancestors(*unshown), None) is None and not _is_struck(run)
    )
    return "".join(
        (part.text or "") if part.tag == f"{WORD}t" else marks.get(part.tag, "")
        for run in runs
        for part in run
    )


def _is_struck(run: Any) -> bool:
    mark = run.find(f"{WORD}rPr/{WORD}strike")
    return mark is not None and mark.get(f"{WORD}val") not in ("0", "false")


def _shown(cell: Any) -> str:
    value = cell.value
    if isinstance(value, int | float) and "%" in (cell.number_format or ""):
        return f"{100 * value:g}%"
    is_whole = isinstance(value, float) and value.is_integer()
    return " ".join(str(int(value) if is_whole else "" if value is None else value).split())


def _workbook(data: bytes, name: str) -> str:
    """Sheets that hold no script become comments, if another does."""
    import openpyxl

    with warnings.catch_warnings(action="ignore"):  # of features that it doesn't keep
        book = openpyxl.load_workbook(io.BytesIO(data), data_only=True, read_only=True)
        sheets = [_rows(sheet, name) for sheet in book.worksheets if sheet.sheet_state == "visible"]
    has_script = [
        any(find_columns(row, {})["text"] for row in rows[:20] if sum(map(bool, row)) > 1)
        for rows in sheets
    ]
    writer = csv.writer(out := io.StringIO(), lineterminator="\n")
    for rows, is_script in sorted(
        zip(sheets, has_script, strict=True), key=lambda pair: not pair[1]
    ):
        width = max(map(len, rows), default=0)
        if any(has_script) and not is_script:
            writer.writerows([f"# {' '.join(row)}"] for row in rows if any(row))
        elif width == 1:
            out.writelines(f"{' '.join(row)}\n" for row in rows)
        else:
            writer.writerows(row + [""] * (width - len(row)) for row in rows)
    return out.getvalue()


def _rows(sheet: Any, name: str) -> list[list[str]]:
    from openpyxl.utils import column_index_from_string

    sheet.reset_dimensions()  # some programs write them wrongly
    rows, cells = [], 0
    for values in sheet.iter_rows():
        if (cells := cells + len(values) + 1) > MOST_CELLS:
            raise InputError(f"{name} has too many cells. Copy the script into a new workbook.")
        row = [*map(_shown, values)]
        while row and not row[-1]:
            row.pop()
        rows.append(row)
    # A name that is merged down over several rows stands in each. Read-only sheets don't tell.
    with sheet._get_source() as source:
        merged = re.findall(rb'mergeCell ref="([A-Z]{1,2})(\d+):\1(\d+)"', source.read())
    for letters, first, last in merged[: limits.TURNS]:
        column = column_index_from_string(letters.decode()) - 1
        for above, row in pairwise(rows[int(first) - 1 : min(int(last), int(first) + 500)]):
            if len(row) > column < len(above):
                row[column] = above[column]
    while rows and not rows[-1]:
        rows.pop()
    return rows

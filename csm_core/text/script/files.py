"""Reads a script's file as text, by the kind of file that it is."""

from pathlib import Path
from typing import Any

from charset_normalizer import from_bytes

from csm_core import limits
from csm_core.errors import InputError
from csm_core.text.script.archive import Archive
from csm_core.text.script.budget import Budget
from csm_core.text.script.rtf import rtf_text
from csm_core.text.script.word import word_text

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
WORKBOOK_PART = "xl/workbook.xml"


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
        except Exception as error:  # zipfile, expat and the readers have their own kinds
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
    budget = Budget(name)
    if data.startswith(b"{"):
        return rtf_text(data, budget)
    archive = Archive(data, name, budget)
    _refuse_unread(name, [part for part in UNREAD if part in archive.parts])
    if WORKBOOK_PART not in archive.parts:
        return word_text(archive, budget)
    from csm_core.text.script.excel import workbook_text  # openpyxl is slow to import

    return workbook_text(archive, WORKBOOK_PART, budget)

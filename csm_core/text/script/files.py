"""Turns a script's file into text, whether it is plain text, RTF, Word or Excel."""

from pathlib import Path

from charset_normalizer import from_bytes

from csm_core import limits
from csm_core.errors import InputError
from csm_core.text.script.archive import Archive
from csm_core.text.script.budget import Budget
from csm_core.text.script.rtf import rtf_text
from csm_core.text.script.word import word_text

ZIP_SIGNATURE = b"PK\x03\x04"
RTF_SIGNATURE = b"{\\rtf"
WORKBOOK_PART = "xl/workbook.xml"

# The kinds of file that aren't read are known by their first bytes, or by a part of their zip.
UNSUPPORTED_SIGNATURES = {
    b"%PDF": "a PDF",
    b"\xd0\xcf\x11\xe0": "an old or locked Word or Excel file",
}
UNSUPPORTED_PARTS = {
    "content.xml": "an OpenDocument file",
    "Index/Document.iwa": "a Pages or Numbers file",
    "ppt/presentation.xml": "a PowerPoint file",
    "META-INF/container.xml": "an e-book",
}
SAVE_ADVICE = "Save it as .docx, .xlsx, .txt or .csv."


def read_text(path: Path, name: str) -> str:
    """Return the text of the file at this path. Error messages call the file `name`."""
    try:
        with path.open("rb") as file:
            data = file.read(limits.DOCUMENT_BYTES + 1)  # one more shows that it is too large
            return text_from_bytes(data, name)
    except OSError as error:
        raise InputError(f"{path} can't be read ({error.strerror}). Check the path.") from error


def text_from_bytes(data: bytes, name: str) -> str:
    """Return the text that a file's bytes hold. Error messages call the file `name`."""
    for signature, kind in UNSUPPORTED_SIGNATURES.items():
        if data.startswith(signature):
            raise _unsupported(name, kind)
    if not data.startswith((ZIP_SIGNATURE, RTF_SIGNATURE)):
        _check_size(name, len(data), limits.SCRIPT_BYTES)
        return _decode_plain_text(data, name)

    _check_size(name, len(data), limits.DOCUMENT_BYTES)
    try:
        text = _document_text(data, name)
    except InputError:
        raise
    except Exception as error:  # zipfile, expat and the readers have their own kinds of error
        raise InputError(f"{name} is damaged, or no Word or Excel file. {SAVE_ADVICE}") from error
    _check_size(name, len(text), limits.SCRIPT_BYTES)
    return text


def _decode_plain_text(data: bytes, name: str) -> str:
    decoded = from_bytes(data, cp_isolation=["utf_8", "utf_16", "cp1252"]).best()
    if decoded is None or "\0" in str(decoded):
        raise InputError(f"{name} is not plain text. {SAVE_ADVICE}")
    return str(decoded)


def _document_text(data: bytes, name: str) -> str:
    """Return the text of an RTF, Word or Excel file."""
    budget = Budget(name)
    if data.startswith(RTF_SIGNATURE):
        return rtf_text(data, budget)
    archive = Archive(data, name, budget)
    for part, kind in UNSUPPORTED_PARTS.items():
        if part in archive.parts:
            raise _unsupported(name, kind)
    if WORKBOOK_PART not in archive.parts:
        return word_text(archive, budget)
    from csm_core.text.script.excel import workbook_text  # openpyxl is slow to import

    return workbook_text(archive, WORKBOOK_PART, budget)


def _check_size(name: str, size: int, limit: int) -> None:
    if size > limit:
        raise InputError(f"{name} is larger than {limit / 1e6:g} MB. Split it.")


def _unsupported(name: str, kind: str) -> InputError:
    return InputError(f"{name} is {kind}, which isn't read. {SAVE_ADVICE}")

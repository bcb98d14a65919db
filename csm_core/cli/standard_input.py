"""Reads a command's text from standard input: all at once, or line by line."""

import io
import sys
from collections.abc import Iterator

from csm_core import limits


def read_standard_input() -> str:
    """Read standard input as a script's file is read, within the same limits."""
    from csm_core.text.script.files import text_from_bytes

    data = sys.stdin.buffer.read(limits.DOCUMENT_BYTES + 1)  # an extra byte reveals excess input
    return text_from_bytes(data, "Standard input")


def lines_of_standard_input() -> Iterator[str]:
    """Yield lines as they come. Of a line that is too long, only enough is kept to refuse it."""
    text = io.TextIOWrapper(sys.stdin.buffer, encoding="utf-8-sig", errors="surrogateescape")
    max_characters = 2 * limits.LINE_CHARACTERS
    while line := text.readline(max_characters):
        yield line
        while line and not line.endswith("\n"):  # Skip the rest of a long line.
            line = text.readline(max_characters)

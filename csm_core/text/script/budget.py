"""Stops a small file from expanding into huge data: readers charge a budget before they build."""

from csm_core import limits
from csm_core.errors import InputError


class Allowance:
    """Counts one kind of thing, and refuses the script once there is too much of it."""

    def __init__(self, limit: int, refusal: str) -> None:
        self._left = limit
        self._refusal = refusal

    def charge(self, amount: int) -> None:
        self._left -= amount
        if self._left < 0:
            raise InputError(self._refusal)


class Budget:
    """Holds the allowances for reading one script. What is used twice is charged twice."""

    def __init__(self, name: str = "The script") -> None:
        self.characters = Allowance(
            limits.SCRIPT_BYTES,
            f"The text in {name} is larger than {limits.SCRIPT_BYTES / 1e6:g} MB. Split it.",
        )
        self.xml_bytes = Allowance(
            limits.DOCUMENT_BYTES,
            f"Unpacked, {name} is larger than {limits.DOCUMENT_BYTES / 1e6:g} MB. Split it.",
        )
        self.markup = Allowance(
            limits.DOCUMENT_MARKUP,
            f"{name} has more than {limits.DOCUMENT_MARKUP:,} pieces of markup. "
            "Paste the script into a new file, without its formatting.",
        )
        self.tables = Allowance(
            limits.SCRIPT_TABLES,
            f"{name} has more than {limits.SCRIPT_TABLES:,} tables or sheets. Split it.",
        )
        self.cells = Allowance(
            limits.SCRIPT_CELLS,
            f"{name} has more than {limits.SCRIPT_CELLS:,} cells, counting the empty ones. "
            "Copy only the script's rows and columns into a new file.",
        )
        self.markdown_blocks = Allowance(
            limits.MARKDOWN_BLOCKS,
            f"{name} has more than {limits.MARKDOWN_BLOCKS:,} paragraphs and table cells. "
            "Split it, or save its table as .csv.",
        )

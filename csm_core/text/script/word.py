"""Turns a Word document into Markdown."""

import re
from collections.abc import Iterator
from itertools import pairwise
from xml.etree.ElementTree import Element

from csm_core.text.script.archive import Archive
from csm_core.text.script.budget import Budget
from csm_core.text.script.columns import find_columns
from csm_core.text.script.fountain import CHARACTER_ROW, SCENE_OR_SHOT

WORD = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"  # the tags' namespace
PARAGRAPH = f"{WORD}p"
TABLE = f"{WORD}tbl"
TEXT = f"{WORD}t"
#: These hold tracked deletions, and the copy of a text box that Word keeps for older programs.
HIDDEN_TAGS = (f"{WORD}moveFrom", f"{WORD}del", "}Fallback")
SPECIAL_CHARACTERS = {f"{WORD}tab": "\t", f"{WORD}br": "\n", f"{WORD}noBreakHyphen": "-"}
HEADING_STYLE = re.compile(r"Heading|heading [1-9]$|Title|Subtitle|toc")
PARENTHETICAL = re.compile(r"\([^()]*\)")


def word_text(archive: Archive, budget: Budget) -> str:
    """Return the document's paragraphs and tables, with its tracked changes accepted."""
    parts = {related.kind: related.part for related in archive.relationships("").values()}
    main_part = parts["officeDocument"]
    [body] = archive.parse(main_part).findall(f"{WORD}body")
    styles = archive.parse_related(archive.relationships(main_part), "styles")
    for element in body.iter():
        if element.tag.endswith(HIDDEN_TAGS):
            element.clear()
    blocks = list(_markdown_blocks(body, _heading_styles(styles), budget))
    return _join_blocks(blocks)


def _heading_styles(styles: Element) -> set[str]:
    """Return the ids of the styles that make a paragraph a heading."""
    return {
        style.get(f"{WORD}styleId", "")
        for style in styles.findall(f"{WORD}style")
        if HEADING_STYLE.match(_property(style, f"{WORD}name") or "")
    }


def _join_blocks(blocks: list[str]) -> str:
    """Join the blocks with an empty row between them, except within a screenplay's speech."""
    if not blocks:
        return ""
    pieces = []
    for block, next_block in pairwise(blocks):
        pieces.append(block)
        pieces.append("\n" if _is_one_speech(block, next_block) else "\n\n")
    pieces.append(f"{blocks[-1]}\n")
    return "".join(pieces)


def _is_one_speech(block: str, next_block: str) -> bool:
    """Tell whether two blocks belong to one speech, which Fountain wants as one paragraph.

    In Word, a screenplay's name, its parentheticals and its words are each a paragraph.
    """
    if PARENTHETICAL.fullmatch(next_block):
        return True
    if next_block.startswith("#") or CHARACTER_ROW.fullmatch(next_block):
        return False
    is_name = CHARACTER_ROW.fullmatch(block) and not SCENE_OR_SHOT.fullmatch(block)
    return bool(is_name or PARENTHETICAL.fullmatch(block))


def _markdown_blocks(body: Element, heading_styles: set[str], budget: Budget) -> Iterator[str]:
    """Yield the text of each paragraph, heading and table."""
    for block in _outermost(body, (PARAGRAPH, TABLE)):
        if block.tag == TABLE:
            yield from _table_blocks(block, budget)
        elif text := _paragraph_text(block, budget).strip():
            is_heading = _property(block, f"{WORD}pPr/{WORD}pStyle") in heading_styles
            yield f"# {' '.join(text.split())}" if is_heading else text


def _outermost(parent: Element, tags: tuple[str, ...]) -> Iterator[Element]:
    """Yield the elements with these tags in order, but none that lies within another of them."""
    stack = [parent]
    while stack:
        element = stack.pop()
        if element.tag in tags:
            yield element
        else:
            stack.extend(reversed(element))


def _table_blocks(table: Element, budget: Budget) -> Iterator[str]:
    """Yield a table that has a header as Markdown's table, and any other as a block per row."""
    rows = [_row_cells(row, budget) for row in table.findall(f"{WORD}tr")]
    width = max(map(len, rows), default=0)
    budget.cells.charge(len(rows) * width)
    if width > 1 and find_columns(rows[0], chosen={})["text"]:
        rows.insert(1, ["---"] * width)
        yield "\n".join(_markdown_row(cells, width) for cells in rows)
    else:  # without a header, the table sets names beside their lines, or just frames some text
        for cells in rows:
            yield "\t".join(filter(None, cells))


def _markdown_row(cells: list[str], width: int) -> str:
    escaped = [cell.replace("|", "\\|") for cell in cells]
    padding = [""] * (width - len(cells))
    return f"| {' | '.join(escaped + padding)} |"


def _row_cells(row: Element, budget: Budget) -> list[str]:
    return [_cell_text(cell, budget) for cell in row.findall(f"{WORD}tc")]


def _cell_text(cell: Element, budget: Budget) -> str:
    paragraphs = _outermost(cell, (PARAGRAPH,))
    text = " ".join(_paragraph_text(paragraph, budget) for paragraph in paragraphs)
    return " ".join(text.split())


def _paragraph_text(paragraph: Element, budget: Budget) -> str:
    """Return the words of a paragraph and of its text boxes, less those that are struck out."""
    pieces = []
    for run in paragraph.iter(f"{WORD}r"):  # a run is text with one formatting
        if _is_struck_out(run):
            continue
        for element in run:
            if element.tag == TEXT:
                pieces.append(element.text or "")
            else:
                pieces.append(SPECIAL_CHARACTERS.get(element.tag, ""))
    budget.characters.charge(sum(map(len, pieces)))
    return "".join(pieces)


def _is_struck_out(run: Element) -> bool:
    return _property(run, f"{WORD}rPr/{WORD}strike") not in (None, "0", "false")


def _property(element: Element, path: str) -> str | None:
    """Return the value of the property at this path, or None if the element lacks it."""
    found = element.find(path)
    return None if found is None else found.get(f"{WORD}val", "")

"""Turns a Word document into Markdown."""

import re
from collections.abc import Iterator
from itertools import pairwise, zip_longest
from xml.etree.ElementTree import Element

from csm_core.text.script.archive import Archive
from csm_core.text.script.budget import Budget
from csm_core.text.script.columns import find_columns
from csm_core.text.script.fountain import CUE, SHOT

WORD = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"
PARAGRAPH = f"{WORD}p"
TABLE = f"{WORD}tbl"
#: Tracked deletions, and the second copy of a text box that Word keeps for older programs.
UNSHOWN = (f"{WORD}moveFrom", f"{WORD}del", "}Fallback")
MARKS = {f"{WORD}tab": "\t", f"{WORD}br": "\n", f"{WORD}noBreakHyphen": "-"}
HEADING_STYLE = re.compile(r"Heading|heading [1-9]$|Title|Subtitle|toc")


def word_text(archive: Archive, budget: Budget) -> str:
    """Return the document's paragraphs and tables, with its tracked changes accepted."""
    parts = {found.kind: found.part for found in archive.relationships("").values()}
    main_part = parts["officeDocument"]
    [body] = archive.parse(main_part).findall(f"{WORD}body")
    styles = archive.parse_related(archive.relationships(main_part), "styles")
    for element in body.iter():
        if element.tag.endswith(UNSHOWN):
            element.clear()
    blocks = list(_blocks(body, _heading_styles(styles), budget))
    joints = ("\n" if _is_one_speech(*pair) else "\n\n" for pair in pairwise(blocks))
    return "".join(block + joint for block, joint in zip_longest(blocks, joints, fillvalue="\n"))


def _heading_styles(styles: Element) -> set[str]:
    """Return the ids of the styles that make a paragraph a heading."""
    return {
        style.get(f"{WORD}styleId", "")
        for style in styles.findall(f"{WORD}style")
        if HEADING_STYLE.match(_property(style, f"{WORD}name") or "")
    }


def _is_one_speech(block: str, following: str) -> bool:
    """A screenplay's name, its parentheticals and its words are one paragraph in Fountain."""
    is_aside = [re.fullmatch(r"\([^()]*\)", text) for text in (block, following)]
    is_name = CUE.fullmatch(block) and not SHOT.fullmatch(block)
    leads_in = (is_name or is_aside[0]) and not (following[:1] == "#" or CUE.fullmatch(following))
    return bool(leads_in or is_aside[1])


def _blocks(body: Element, heading_styles: set[str], budget: Budget) -> Iterator[str]:
    for block in _outermost(body, (PARAGRAPH, TABLE)):
        if block.tag == TABLE:
            yield from _table_blocks(block, budget)
        elif text := _paragraph_text(block, budget).strip():
            is_heading = _property(block, f"{WORD}pPr/{WORD}pStyle") in heading_styles
            yield f"# {' '.join(text.split())}" if is_heading else text


def _outermost(parent: Element, tags: tuple[str, ...]) -> Iterator[Element]:
    """Yield the elements with these tags in order, but none that lies within another of them."""
    waiting = [parent]
    while waiting:
        element = waiting.pop()
        if element.tag in tags:
            yield element
        else:
            waiting.extend(reversed(element))


def _table_blocks(table: Element, budget: Budget) -> Iterator[str]:
    rows = [
        [_cell_text(cell, budget) for cell in row.findall(f"{WORD}tc")]
        for row in table.findall(f"{WORD}tr")
    ]
    width = max(map(len, rows), default=0)
    budget.cells.charge(len(rows) * width)
    if width > 1 and find_columns(rows[0], {})["text"]:
        rows.insert(1, ["---"] * width)
        yield "\n".join(_markdown_row(cells, width) for cells in rows)
    else:  # names beside their lines, or a frame around some text
        yield from ("\t".join(filter(None, cells)) for cells in rows)


def _markdown_row(cells: list[str], width: int) -> str:
    escaped = [cell.replace("|", "\\|") for cell in cells]
    padding = [""] * (width - len(cells))
    return f"| {' | '.join(escaped + padding)} |"


def _cell_text(cell: Element, budget: Budget) -> str:
    paragraphs = (_paragraph_text(one, budget) for one in _outermost(cell, (PARAGRAPH,)))
    return " ".join(" ".join(paragraphs).split())


def _paragraph_text(paragraph: Element, budget: Budget) -> str:
    """Return the words of a paragraph and of its text boxes, less those that are struck out."""
    pieces = [
        (part.text or "") if part.tag == f"{WORD}t" else MARKS.get(part.tag, "")
        for run in paragraph.iter(f"{WORD}r")
        if not _is_struck(run)
        for part in run
    ]
    budget.characters.charge(sum(map(len, pieces)))
    return "".join(pieces)


def _is_struck(run: Element) -> bool:
    return _property(run, f"{WORD}rPr/{WORD}strike") not in (None, "0", "false")


def _property(element: Element, path: str) -> str | None:
    """Return the value of the property at this path, or None if the element lacks it."""
    found = element.find(path)
    return None if found is None else found.get(f"{WORD}val", "")

"""Reads the format "fountain": a screenplay, in Fountain or laid out as on paper.

Its speeches become speakers' lines, and all other paragraphs become directions.
"""

import re
from collections import Counter
from itertools import pairwise
from typing import Any

from screenplain.parsers import fountain
from screenplain.types import Dialog, DualDialog

from csm_core.text.script.name_styles import read_plain_row
from csm_core.text.script.names import (
    COMMON_WORDS,
    DIRECTION_LABEL,
    SECTION_TITLE,
    TITLE_PAGE_LABEL,
)
from csm_core.text.script.state import ParseState, ScriptLine, join_notes

#: Matches the row that names who speaks: "NORA", "NORA (V.O.)", "@McKay" or "NORA ^".
#: An "@" forces a name, and a "^" marks the second of two people who speak at once.
CHARACTER_ROW = re.compile(
    r"(?P<name>@[^()^]{1,40}?|[^\W\d_a-z][^()a-z:!?,\[\]^]{0,40}?(?<!\.))"
    r"(?: ?\([^()]{1,60}\)){0,3} ?\^?"
)
#: Matches a scene's heading, a shot or a transition, which are in capitals as names are.
SCENE_OR_SHOT = re.compile(
    r"(?:INT|EXT|EST|I/E)\b.*|(?:.* )?(?:LATER|CONTINUOUS|MONTAGE|FLASHBACK|POV|SHOT)|"
    r"(?:FADE|CUT|DISSOLVE|BACK TO|CLOSE|ANGLE|INSERT|SUPER|TITLE|END OF|INTERCUT|BLACK)\b.*"
)
SCENE_START = re.compile(r"(?:INT|EXT)[. ]|FADE IN")
#: Matches Fountain's `/* comment */` and `[[note]]`.
COMMENT_OR_NOTE = re.compile(r"/\*((?:(?!/\*|\*/).)*+)\*/|\[\[([^\[\]]*+)\]\]", re.DOTALL)
PARENTHETICAL = re.compile(r"\([^\[\]]*\)")


def read_fountain(state: ParseState, is_forced: bool) -> bool:
    """Read the script if it is a screenplay, and return whether it is."""
    rows = [row.strip() for row in state.rows]
    if not is_forced and not _is_screenplay(rows):
        return False
    rows = _without_comments(state, rows)
    rows = _without_title_page(state, rows)
    for paragraph in fountain.parse_body(_with_forced_kinds(rows)):
        if isinstance(paragraph, Dialog):
            state.lines.append(_speech_line(paragraph))
        elif isinstance(paragraph, DualDialog):
            state.lines.append(_speech_line(paragraph.left))
            state.lines.append(_speech_line(paragraph.right))
        elif text := _action_text(paragraph):
            unbracketed = re.sub(r"^[(\[](.*)[)\]]$", r"\1", text)
            state.lines.append(ScriptLine(0, speaker="", text=unbracketed))
    return True


def _is_screenplay(rows: list[str]) -> bool:
    """Tell whether the rows have scenes or many speeches, and fewer lines such as `Ann: Hello`."""
    speeches = len(_find_character_rows(rows))
    named_lines = sum(1 for line in map(read_plain_row, rows) if line and line.speaker)
    if speeches <= named_lines:
        return False
    if any(SCENE_START.match(row) for row in rows):
        return True
    paragraphs = sum(1 for previous, row in pairwise(["", *rows]) if row and not previous)
    return speeches > 1 and 3 * speeches >= paragraphs


def _find_character_rows(rows: list[str]) -> set[int]:
    """Return the indices of the rows that name who speaks. Each opens a multi-row paragraph."""
    names = {}
    for index, (row, next_row) in enumerate(pairwise(rows)):
        opens_paragraph = index == 0 or not rows[index - 1]
        if opens_paragraph and next_row and (match := CHARACTER_ROW.fullmatch(row)):
            names[index] = match["name"].strip()
    name_counts = Counter(names.values())
    return {index for index, name in names.items() if _is_character(name, name_counts[name])}


def _is_character(name: str, times_named: int) -> bool:
    if name.startswith("@"):
        return True
    if any(pattern.fullmatch(name) for pattern in (SCENE_OR_SHOT, SECTION_TITLE, DIRECTION_LABEL)):
        return False
    return name.isupper() and (times_named > 1 or name.casefold() not in COMMON_WORDS)


def _without_comments(state: ParseState, rows: list[str]) -> list[str]:
    def leave_out(match: re.Match[str]) -> str:
        comment, note = match.groups()
        state.leave_out(comment or note or "")
        return ""

    text = COMMENT_OR_NOTE.sub(leave_out, "\n".join(rows))
    return [row.strip() for row in text.strip().split("\n")]


def _without_title_page(state: ParseState, rows: list[str]) -> list[str]:
    """Leave out the first paragraph if it begins with a label such as "Title:"."""
    label, colon, _ = rows[0].partition(":")
    if not colon or not TITLE_PAGE_LABEL.fullmatch(label):
        return rows
    stop = rows.index("") if "" in rows else 1
    state.leave_out(" ".join(rows[:stop]))
    return rows[stop:]


def _with_forced_kinds(rows: list[str]) -> list[str]:
    """Tell screenplain what each paragraph is: "@" makes it a speech, and "!" makes it action."""
    character_rows = _find_character_rows(rows)
    marked_rows = []
    for index, (previous, row) in enumerate(pairwise(["", *rows])):
        if index in character_rows:
            marked = f"@{row.removeprefix('@')}"
        elif row and not previous:
            marked = f"!{row}"
        else:
            marked = row
        # Break up "[[", since screenplain would take minutes to parse a note that never closes.
        marked_rows.append(marked.replace("[[", "[ ["))
    return marked_rows


def _action_text(paragraph: Any) -> str:
    """Return the words of a paragraph that is no speech, without Fountain's marks around them."""
    text = " ".join(map(str, paragraph.lines))
    return text.lstrip("#=.!>~ ").rstrip("< ")


def _speech_line(dialog: Any) -> ScriptLine:
    """Turn one of screenplain's speeches into a line. An extension like "(V.O.)" is its note."""
    name, _, extensions = str(dialog.character).rstrip("^ ").partition("(")
    note = join_notes(extension.strip() for extension in re.split(r"[()]", extensions))
    parts = []
    for _is_parenthetical, block in dialog.blocks:
        text = str(block)
        if PARENTHETICAL.fullmatch(text):  # in square brackets, it is surely not said
            parts.append(f"[{text[1:-1]}]")
        else:
            parts.append(text.lstrip("~"))  # "~" marks lyrics
    return ScriptLine(0, name.strip(), " ".join(parts), note)

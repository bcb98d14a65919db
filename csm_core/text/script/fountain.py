"""Screenplays, in Fountain or laid out as on paper: speeches are turns, and the rest directions."""

import re
from collections import Counter
from itertools import pairwise
from typing import Any

from screenplain.parsers import fountain
from screenplain.types import Dialog, DualDialog

from csm_core.text.script.named import plain_row
from csm_core.text.script.names import LABEL, NO_NAMES, SECTION, STAGING
from csm_core.text.script.reading import Line, Reading

CUE = re.compile(
    r"(?P<name>@[^()^]{1,40}?|[^\W\d_a-z][^()a-z:!?,\[\]^]{0,40}?(?<!\.))"
    r"(?: ?\([^()]{1,60}\)){0,3} ?\^?"
)
SHOT = re.compile(
    r"(?:INT|EXT|EST|I/E)\b.*|(?:.* )?(?:LATER|CONTINUOUS|MONTAGE|FLASHBACK|POV|SHOT)|"
    r"(?:FADE|CUT|DISSOLVE|BACK TO|CLOSE|ANGLE|INSERT|SUPER|TITLE|END OF|INTERCUT|BLACK)\b.*"
)
HIDDEN = re.compile(r"/\*((?:(?!/\*|\*/).)*+)\*/|\[\[([^\[\]]*+)\]\]", re.DOTALL)


def read_fountain(reading: Reading, insists: bool) -> bool:
    rows = [row.strip() for row in reading.rows]
    cues = _cues(rows)
    has_scenes = any(re.match(r"(?:INT|EXT)[. ]|FADE IN", row) for row in rows)
    named = sum(bool(line.speaker) for line in map(plain_row, rows) if line)
    paragraphs = sum(bool(row) and not before for before, row in pairwise(["", *rows]))
    is_sure = has_scenes or (len(cues) > 1 and 3 * len(cues) >= paragraphs)
    if not (insists or (is_sure and len(cues) > named)):
        return False

    def hide(found: re.Match[str]) -> str:
        reading.leave_out(found[1] or found[2] or "")
        return ""

    rows = [row.strip() for row in HIDDEN.sub(hide, "\n".join(rows)).strip().split("\n")]
    if LABEL.fullmatch(rows[0].partition(":")[0]) and ":" in rows[0]:  # a title page
        end = rows.index("") if "" in rows else 1
        reading.leave_out(" ".join(rows[:end]))
        rows = rows[end:]
    cues = _cues(rows)
    # The library is told which rows are names, and takes each other paragraph as action.
    # A note that never closes would take it minutes.
    marked = [
        f"@{row.removeprefix('@')}" if index in cues else f"!{row}" if row and not before else row
        for index, (before, row) in enumerate(pairwise(["", *rows]))
    ]
    for paragraph in fountain.parse_body(row.replace("[[", "[ [") for row in marked):
        if isinstance(paragraph, Dialog | DualDialog):
            sides = (
                [paragraph] if isinstance(paragraph, Dialog) else [paragraph.left, paragraph.right]
            )
            reading.lines += map(_speech, sides)
        elif text := " ".join(map(str, paragraph.lines)).lstrip("#=.!>~ ").rstrip("< "):
            reading.lines.append(Line(0, "", re.sub(r"^[(\[](.*)[)\]]$", r"\1", text)))
    return True


def _cues(rows: list[str]) -> set[int]:
    """The indices of the rows that name who speaks."""
    names = {
        index: found["name"].strip()
        for index, (before, row, after) in enumerate(zip(["", *rows], rows, rows[1:], strict=False))
        if after and not before and (found := CUE.fullmatch(row))
    }
    times = Counter(names.values())
    return {
        index
        for index, name in names.items()
        if name[0] == "@"
        or (
            not (SHOT.fullmatch(name) or SECTION.fullmatch(name) or STAGING.fullmatch(name))
            and name.isupper()
            and (times[name] > 1 or name.casefold() not in NO_NAMES)
        )
    }


def _speech(dialog: Any) -> Line:
    name, _, more = str(dialog.character).rstrip("^ ").partition("(")
    note = "; ".join(filter(None, map(str.strip, re.split(r"[()]", more))))
    parts = (
        f"[{str(text)[1:-1]}]"
        if re.fullmatch(r"\([^\[\]]*\)", str(text))
        else str(text).lstrip("~")
        for _, text in dialog.blocks
    )
    return Line(0, name.strip(), " ".join(parts), note)

"""Reads the format "fountain": a screenplay, in Fountain or laid out as on paper.

Its speeches become speakers' lines, and all other paragraphs become directions.
"""

import re
from itertools import pairwise
from typing import Any

from screenplain.parsers import fountain
from screenplain.types import Dialog, DualDialog

from csm_core.text.script.evidence import Label, Mark, Place, judge
from csm_core.text.script.layout import TextRow
from csm_core.text.script.name_styles import COLON
from csm_core.text.script.names import DIRECTION_LABEL, TALK, TITLE_PAGE_LABEL
from csm_core.text.script.state import ParseState, ScriptLine, join_notes

#: Matches the row that names who speaks: "NORA", "McCOY (V.O.)", "@Nora" or "NORA ^".
#: An "@" forces a name, and a "^" marks the second of two people who speak at once.
CHARACTER_ROW = re.compile(
    r"(?P<name>@[^()^]{1,40}?|"
    # Its only small letters are those of a prefix, as in "McCOY", "DeWITT" or "Dr. LEE".
    r"[^\W\d_a-z](?:[^()a-z:!?,\[\]^]|(?<=\b[A-Z])[a-z]{1,2}(?=(?:\. )?[A-Z]{2})){0,40}?(?<!\.))"
    r"(?: ?\([^()]{1,60}\)){0,3} ?\^?"
)
#: Matches a scene's heading, a shot or a transition, which are in capitals as names are.
SCENE_OR_SHOT = re.compile(
    r"(?:INT|EXT|EST|I/E)\b.*|(?:.* )?(?:LATER|CONTINUOUS|MONTAGE|FLASHBACK|POV|SHOT)|"
    r"(?:FADE|CUT|DISSOLVE|BACK TO|CLOSE|ANGLE|INSERT|SUPER|TITLE|END OF|INTERCUT|BLACK)\b.*"
)
SCENE_START = re.compile(r"(?:\d+\.? +)?(?:(?:INT|EXT)[. /]|(?i:int|ext)\. )|FADE IN")
#: Matches a speech that has its name on the same row, as "JANE: Hello" does.
NAME_BEFORE_WORDS = re.compile(r"(?P<name>[A-Z][A-Z .'-]{1,30}): ?(?P<words>\S.*)")
#: Matches the marks with which Markdown sets off a name or a scene's heading.
MARKDOWN_AROUND_NAME = re.compile(r"^(?:#+ |> )?\*\*([^*]+)\*\*|^#+ (?=INT|EXT)")
#: Matches a row that only a title page has.
TITLE_PAGE_ROW = re.compile(
    r"(?i:(?:written |screenplay |story |teleplay )?by):?(?: [A-Z].{0,40})?"
)
MAX_TITLE_PAGE_ROWS = 60
#: Matches Fountain's `/* comment */` and `[[note]]`.
COMMENT_OR_NOTE = re.compile(r"/\*((?:(?!/\*|\*/).)*+)\*/|\[\[([^\[\]]*+)\]\]", re.DOTALL)
PARENTHETICAL = re.compile(r"\([^\[\]]*\)")


def read_fountain(state: ParseState, is_forced: bool) -> bool:
    """Read the script if it is a screenplay, and return whether it is."""
    rows = [row.strip() for row in state.rows]
    rows = _without_comments(state, rows)
    plain_rows = [MARKDOWN_AROUND_NAME.sub(r"\1", row) for row in rows]
    has_scenes = any(SCENE_START.match(row) for row in plain_rows)
    rows = _without_title_page(state, plain_rows if has_scenes else rows)
    labels = _find_labels(rows, has_scenes)
    openings = enumerate(pairwise(["", *rows]))
    others = [row for index, (above, row) in openings if row and not above and index not in labels]
    if not is_forced and not _may_be_screenplay(rows, len(labels), others, has_scenes):
        return False
    all_labels = [*labels.values(), *_labels_before_colons(others)]
    state.settle(judge(all_labels, len(others), is_forced or has_scenes))
    speeches = {index for index, label in labels.items() if state.is_speaker(label.name)}
    if not speeches:
        return False

    for paragraph in fountain.parse_body(_with_forced_kinds(rows, speeches)):
        if isinstance(paragraph, Dialog):
            state.lines.append(_speech_line(paragraph))
        elif isinstance(paragraph, DualDialog):
            state.lines.append(_speech_line(paragraph.left))
            state.lines.append(_speech_line(paragraph.right))
        elif text := _action_text(paragraph):
            state.lines.append(_line_of_action(state, text))
    return True


def _may_be_screenplay(rows: list[str], speeches: int, others: list[str], has_scenes: bool) -> bool:
    """Tell whether there are speeches, and fewer rows such as `Ann: Hello`.

    `others` are the first rows of the other paragraphs. If there are no scenes and most of those
    sound like talk, they aren't action, but go on with the speeches of an interview.
    """
    talking = sum(1 for row in others if TALK.search(row))
    if not speeches or (not has_scenes and (speeches == 1 or 2 * talking > len(others))):
        return False
    labelled = (COLON.read(TextRow(0, row, opens_paragraph=True)) for row in rows)
    return speeches > sum(1 for row in labelled if row and row.line.text)


def _labels_before_colons(paragraphs: list[str]) -> list[Label]:
    """Return the label of each paragraph that begins with a name, a colon and talk."""
    return [
        Label(match["name"], match["words"], Mark.SEPARATOR)
        for match in map(NAME_BEFORE_WORDS.fullmatch, paragraphs)
        if match and TALK.search(match["words"]) and not _is_instruction(match["name"])
    ]


def _is_instruction(label: str) -> bool:
    return bool(SCENE_OR_SHOT.fullmatch(label) or DIRECTION_LABEL.fullmatch(label))


def _find_labels(rows: list[str], has_scenes: bool) -> dict[int, Label]:
    """Return the label of each paragraph that opens as a speech does, by the index of its row.

    In a screenplay with scenes, most names may stand apart from their words, and then all count.
    """
    labels = {}
    for index, (previous, row) in enumerate(pairwise(["", *rows])):
        match = None if previous else CHARACTER_ROW.fullmatch(row)
        if not match:
            continue
        name = match["name"].strip()
        is_forced = name.startswith("@")
        if not is_forced and _is_instruction(name):
            continue
        below = "\n".join(rows[index + 1 : index + 8])
        words = re.sub(r"^\s*\([^()]*\)", "", below).strip().partition("\n\n")[0] or below.strip()
        if words and (is_forced or name != name.lower()):
            place: Place = "paragraph" if rows[index + 1] else "apart"
            mark = Mark.EXACT if is_forced else Mark.NONE
            labels[index] = Label(name.removeprefix("@"), words, mark, place)

    close = {index: label for index, label in labels.items() if label.place == "paragraph"}
    return labels if has_scenes and 4 * len(close) < len(labels) else close


def _without_comments(state: ParseState, rows: list[str]) -> list[str]:
    def leave_out(match: re.Match[str]) -> str:
        comment, note = match.groups()
        state.leave_out(comment or note or "")
        return ""

    text = COMMENT_OR_NOTE.sub(leave_out, "\n".join(rows))
    return [row.strip() for row in text.strip().split("\n")]


def _without_title_page(state: ParseState, rows: list[str]) -> list[str]:
    """Leave out all above the first scene if it has a credit, or a first paragraph of fields."""
    for index, row in enumerate(rows[:MAX_TITLE_PAGE_ROWS]):
        if SCENE_START.match(row):
            if any(TITLE_PAGE_ROW.fullmatch(above) for above in rows[:index]):
                state.leave_out(" ".join(rows[:index]))
                return rows[index:]
            break
    label, colon, _ = rows[0].partition(":")
    if not colon or not TITLE_PAGE_LABEL.fullmatch(label):
        return rows
    stop = rows.index("") if "" in rows else 1
    state.leave_out(" ".join(rows[:stop]))
    return rows[stop:]


def _with_forced_kinds(rows: list[str], speeches: set[int]) -> list[str]:
    """Tell screenplain what each paragraph is: "@" makes it a speech, and "!" makes it action."""
    marked_rows: list[str] = []
    awaits_words = False  # a name stands apart, so the empty rows below it are dropped
    for index, (previous, row) in enumerate(pairwise(["", *rows])):
        if awaits_words and not row:
            continue
        if index in speeches and not awaits_words:
            marked = f"@{row.removeprefix('@')}"
        elif row and not previous and not awaits_words:
            marked = f"!{row}"
        else:
            marked = row
        is_note_above_words = awaits_words and not previous and PARENTHETICAL.fullmatch(row)
        awaits_words = index in speeches or bool(is_note_above_words)
        # Break up "[[", since screenplain would take minutes to parse a note that never closes.
        marked_rows.append(marked.replace("[[", "[ ["))
    return marked_rows


def _action_text(paragraph: Any) -> str:
    """Return the words of a paragraph that is no speech, without Fountain's marks around them."""
    text = " ".join(map(str, paragraph.lines))
    return text.lstrip("#=.!>~ ").rstrip("< ")


def _line_of_action(state: ParseState, text: str) -> ScriptLine:
    """Make a direction of a paragraph, unless it begins with a speaker's name and a colon."""
    match = NAME_BEFORE_WORDS.fullmatch(text)
    if match and state.is_speaker(match["name"]):
        return ScriptLine(0, match["name"], match["words"], has_label=True)
    unbracketed = re.sub(r"^[(\[](.*)[)\]]$", r"\1", text)
    return ScriptLine(0, speaker="", text=unbracketed)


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
    return ScriptLine(0, name.strip(), " ".join(parts), note, has_label=True)

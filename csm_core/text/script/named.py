"""Reads the format "named", in which a name begins each line or stands above it.

Most scripts, printed plays and transcripts are in this format. This module decides whether a text
is one of them, and which style of `name_styles.py` it uses. Then `named_reader.py` reads its rows.
A row is a line of the file, and a line is one speech or direction. In a *weak* style, no separator
marks the name.
"""

from collections import Counter

from csm_core.errors import InputError
from csm_core.text.script.layout import TextRow, body_rows, read_layout
from csm_core.text.script.name_styles import (
    ALONE,
    CAPITALS,
    COLON,
    HEADING,
    NAME_STYLES,
    PRINTED,
    WITH_TIME,
    NameStyle,
)
from csm_core.text.script.named_reader import SET_OFF_NAME, NamedReader
from csm_core.text.script.names import (
    DIRECTION_LABEL,
    can_be_a_speaker,
    is_surely_a_name,
    looks_like_a_name,
)
from csm_core.text.script.state import ParseState, ScriptLine, ends_sentence
from csm_core.text.script.unnamed import is_letter, is_prose

#: Names count as rare if fewer than one in this many paragraphs begins with a name.
PARAGRAPHS_PER_RARE_NAME = 8
SHORT_ROW_CHARACTERS = 200  # a shorter row below a heading may be speech, and the heading its name


def read_named(state: ParseState, is_forced: bool) -> bool:
    """Read the script if its rows name their speakers, and return whether they do."""
    rows = read_layout(state)
    quoted = {number for number, line in state.unambiguous_lines.items() if line.is_literal}
    unquoted_rows = [row for row in rows if row.number not in quoted]
    body = body_rows(unquoted_rows)
    named_lines = {style: _find_named_lines(style, unquoted_rows) for style in NAME_STYLES}
    scores = {style: _score(style, named_lines[style], body, is_forced) for style in NAME_STYLES}
    best_style = max(NAME_STYLES, key=lambda style: scores[style])
    best_lines = named_lines[best_style]

    has_certain_speaker = any(line.speaker for line in state.unambiguous_lines.values())
    if not has_certain_speaker:
        if scores[best_style] == 0:
            _refuse_ambiguous_headings(named_lines[HEADING], body)
            return False
        if not is_forced and _is_prose_with_colons(best_lines, rows):
            return False
    NamedReader(state, best_style if best_lines else COLON, best_lines).read(rows)
    return True


def _find_named_lines(style: NameStyle, rows: list[TextRow]) -> list[ScriptLine]:
    """Return a line for each row that seems to have a name in this style."""
    lines = []
    for index, row in enumerate(rows):
        if style.is_weak and not _can_begin_turn(rows, index):
            continue
        line = style.read(row)
        # A name that stands alone, as "[Ann]" or "*Ann*", looks like a direction.
        if line and (style is ALONE or not row.direction):
            lines.append(line)
    return lines


def _can_begin_turn(rows: list[TextRow], index: int) -> bool:
    """Tell whether a turn can begin at this row, which it can't in the middle of a sentence."""
    row = rows[index]
    if index == 0 or row.opens_paragraph or row.has_timestamp:
        return True
    is_above_timestamp = index + 1 < len(rows) and rows[index + 1].has_timestamp
    return is_above_timestamp or ends_sentence(rows[index - 1].text)


def _score(style: NameStyle, lines: list[ScriptLine], body: list[TextRow], is_forced: bool) -> int:
    """Count the lines that have a speaker in this style. Return 0 if they look like chance."""
    lines = [line for line in lines if not DIRECTION_LABEL.fullmatch(line.speaker)]
    name_counts = Counter(line.speaker.casefold() for line in lines)
    lines = [
        line
        for line in lines
        if name_counts[line.speaker.casefold()] > 1 or can_be_a_speaker(line.speaker)
    ]
    if is_forced or not lines:
        return len(lines)

    has_repeated_name = max(name_counts.values()) > 1
    if style is HEADING:
        is_convincing = has_repeated_name
    elif style is CAPITALS:  # with nothing after them, they may be titles
        is_convincing = has_repeated_name and any(line.text for line in lines)
    elif style.is_weak:
        is_convincing = _most_turns_are_named(style, lines, body, has_repeated_name)
    else:
        is_convincing = has_repeated_name or _has_enough_proper_names(style, lines, body)
    return len(lines) if is_convincing else 0


def _most_turns_are_named(
    style: NameStyle, lines: list[ScriptLine], body: list[TextRow], has_repeated_name: bool
) -> bool:
    """Tell whether most turns, from the first name on, have a name in this weak style.

    If only a few have, those are titles, or people who are being called.
    """
    dialogue = [row for row in body if row.number >= lines[0].number]
    paragraphs = sum(row.opens_paragraph for row in dialogue)
    if style is PRINTED:
        turns = paragraphs if paragraphs > 1 else len(dialogue)
        set_off_names = sum(1 for row in dialogue if SET_OFF_NAME.match(row.text))
        are_names = has_repeated_name or set_off_names >= len(lines)
        return are_names and 2 * len(lines) > turns

    # In the other weak styles a name has a row of its own, so a turn takes two rows.
    turns = paragraphs if paragraphs > 1 else len(dialogue) // 2
    if has_repeated_name:
        return 3 * len(lines) > turns
    each_has_text = len(dialogue) >= 2 * len(lines)
    # A single name counts only if the whole script is that name and the row below it.
    is_one_turn = len(body) == len(dialogue) == 2 and not dialogue[1].opens_paragraph
    return each_has_text and (len(lines) > 1 or is_one_turn) and 2 * len(lines) >= turns


def _has_enough_proper_names(
    style: NameStyle, lines: list[ScriptLine], body: list[TextRow]
) -> bool:
    """Tell whether names that each occur only once are enough to make the text a script."""
    proper = [line for line in lines if looks_like_a_name(line.speaker)]
    if len(proper) > 1 or 2 * len(proper) >= len(body):
        return True
    # What is left is a monologue, whose one name must be clear and must open the text.
    if not proper or style not in (COLON, WITH_TIME) or proper[0].number != body[0].number:
        return False
    name = proper[0].speaker
    return len(name) == 1 or is_surely_a_name(name)


def _is_prose_with_colons(lines: list[ScriptLine], rows: list[TextRow]) -> bool:
    """Tell whether the text is a letter, or prose in which few paragraphs begin with a name."""
    if is_letter(rows):
        return True
    paragraph_starts = {row.number for row in rows if row.opens_paragraph and not row.is_heading}
    name_rows = [line.number for line in lines if can_be_a_speaker(line.speaker)]
    named_paragraphs = len(paragraph_starts.intersection(name_rows))
    paragraphs_from_first_name = 0
    if name_rows:
        first_name_row = min(name_rows)
        paragraphs_from_first_name = sum(start >= first_name_row for start in paragraph_starts)

    if PARAGRAPHS_PER_RARE_NAME * named_paragraphs < paragraphs_from_first_name:
        return is_prose(rows)
    # Where no name begins a paragraph, the names are measured against the rows.
    if named_paragraphs == 0 and PARAGRAPHS_PER_RARE_NAME * len(name_rows) < len(rows):
        return is_prose(rows)
    return False


def _refuse_ambiguous_headings(headings: list[ScriptLine], body: list[TextRow]) -> None:
    """Raise an InputError if each heading has one short row, so that it may be a speaker."""
    has_row_for_each = len(headings) > 1 and len(headings) == len(body)
    if has_row_for_each and all(len(row.text) < SHORT_ROW_CHARACTERS for row in body):
        names = ", ".join(heading.speaker for heading in headings[:3])
        raise InputError(
            f"Are the script's headings ({names}) speakers? If so, read it as the format named. "
            "If not, as prose."
        )

"""Reads text without names: "prose" for one narrator, or "bare" lines for two speakers by turns."""

from itertools import pairwise

from csm_core import limits
from csm_core.text.script.layout import MIN_WRAPPED_ROW_CHARACTERS, TextRow, body_rows, read_layout
from csm_core.text.script.name_styles import COLON
from csm_core.text.script.names import DIRECTION_LABEL, TITLE_PAGE_LABEL
from csm_core.text.script.speakers import speaker_keys
from csm_core.text.script.state import NARRATOR, ParseState, ScriptLine, ends_sentence, is_sentence

LONG_ROW_CHARACTERS = 280  # Rows that are longer on average are paragraphs, and no dialogue.
BARE_SPEAKERS = ("Speaker 1", "Speaker 2")


def read_prose(state: ParseState, _is_forced: bool) -> bool:
    """Give each paragraph to the narrator. Any text can be read so."""
    rows = _without_titles(state, read_layout(state))
    state.may_alternate = _are_short_lines(body_rows(rows))
    previous: TextRow | None = None
    for row in rows:
        if direction := _direction_in(row):
            state.lines.append(direction)
        elif previous and _continues_paragraph(state, row, previous):
            state.continue_line(row.text)
        else:
            state.lines.append(ScriptLine(row.number, NARRATOR, row.text))
        previous = None if direction else row
    return True


def read_bare(state: ParseState, is_forced: bool) -> bool:
    """Give the rows to two speakers by turns, as Sesame's demo does, if the person asks for two.

    They ask by choosing this format, or by giving two voices for a text of short lines.
    """
    has_two_voices = len(state.voiced) == len(BARE_SPEAKERS)
    if not is_forced and not has_two_voices:
        return False
    rows = _without_titles(state, read_layout(state))
    if not is_forced and not _are_short_lines(body_rows(rows)):
        return False
    if _begins_with_title(rows):
        state.leave_out(rows.pop(0).text)
    has_own_names = has_two_voices and speaker_keys(state.voiced) != speaker_keys(BARE_SPEAKERS)
    speakers = state.voiced if has_own_names else BARE_SPEAKERS

    turns = 0
    for row in rows:
        if direction := _direction_in(row):
            state.lines.append(direction)
        elif state.lines and _continues_sentence(row, state.lines[-1]):
            state.continue_line(row.text)
        else:
            state.lines.append(ScriptLine(row.number, speakers[turns % 2], row.text))
            turns += 1
    return True


def _without_titles(state: ParseState, rows: list[TextRow]) -> list[TextRow]:
    """Leave out the headings, and the fields such as "Author: Ann Lee" with which a text begins."""
    kept: list[TextRow] = []
    for row in rows:
        if row.is_heading or (not kept and _is_title_page_field(row)):
            state.leave_out(row.text)
        else:
            kept.append(row)
    return kept


def _is_title_page_field(row: TextRow) -> bool:
    labelled = COLON.read(row)
    if not labelled or is_sentence(labelled.line.text):
        return False
    return bool(TITLE_PAGE_LABEL.fullmatch(labelled.line.speaker))


def _direction_in(row: TextRow) -> ScriptLine | None:
    """Return the direction that a row is. An article's "Note: ..." is none, and is read aloud."""
    labelled = COLON.read(row)
    label = labelled.line.speaker if labelled else ""
    if DIRECTION_LABEL.fullmatch(label) and label.casefold() != "note":
        return ScriptLine(row.number, speaker="", text=row.text.replace("*", ""))
    return row.direction


def _are_short_lines(body: list[TextRow]) -> bool:
    """Tell whether there are several rows, which are neither long nor a word-wrapped text."""
    if len(body) <= 1 or sum(len(row.text) for row in body) > LONG_ROW_CHARACTERS * len(body):
        return False
    breaks = 0
    lowercase_continuations = 0
    for row, next_row in pairwise(body):
        is_unfinished = not next_row.opens_paragraph and not ends_sentence(row.text)
        if is_unfinished and len(row.text) >= MIN_WRAPPED_ROW_CHARACTERS:
            breaks += 1
            if next_row.text[0].islower():
                lowercase_continuations += 1
    # In a wrapped text a quarter of the rows end mid-sentence, and a third of those go on so.
    return 4 * breaks < len(body) or 3 * lowercase_continuations < max(breaks, 1)


def _continues_paragraph(state: ParseState, row: TextRow, previous: TextRow) -> bool:
    """Tell whether a row belongs to the narrator's last line. A long one ends with a sentence."""
    is_between_sentences = ends_sentence(previous.text)
    # A timed transcript has empty rows in the middle of its sentences too.
    goes_on_in_time = row.has_timestamp and not is_between_sentences
    if row.is_list_item or (row.opens_paragraph and not goes_on_in_time):
        return False
    size = len(state.lines[-1].text)
    if size > limits.LINE_CHARACTERS / 2:
        return False
    if not is_between_sentences:
        is_wrapped = len(previous.text) >= MIN_WRAPPED_ROW_CHARACTERS
        runs_on = goes_on_in_time or previous.text[-1] in ",;" or row.text[0].islower()
        return is_wrapped or runs_on or not state.may_alternate
    is_long = size > limits.LINE_CHARACTERS / 4 or len(previous.text) > LONG_ROW_CHARACTERS
    return not is_long and not state.may_alternate


def _begins_with_title(rows: list[TextRow]) -> bool:
    """Tell whether the first row stands alone and lacks the full stop that later rows have."""
    if len(rows) <= 2 or not rows[1].opens_paragraph or ends_sentence(rows[0].text):
        return False
    return ends_sentence(rows[1].text) and ends_sentence(rows[-1].text)


def _continues_sentence(row: TextRow, line: ScriptLine) -> bool:
    """Tell whether a row is the wrapped rest of a line's sentence."""
    if not line.speaker or row.opens_paragraph or ends_sentence(line.text):
        return False
    # Starting in lower case suggests a continuation, unless the line itself starts that way.
    return row.text[0].islower() and not line.text[0].islower()

"""Reads text without names: "prose" for one narrator, or "bare" lines for two speakers by turns."""

import re
from itertools import pairwise

from csm_core import limits
from csm_core.text.script.layout import TextRow, body_rows, read_layout
from csm_core.text.script.names import TITLE_PAGE_LABEL
from csm_core.text.script.state import (
    NARRATOR,
    ParseState,
    ScriptLine,
    ends_sentence,
    join_wrapped,
)

MIN_WRAPPED_ROW_CHARACTERS = 40  # a shorter row isn't taken for the result of word wrapping
# Rows that are longer on average aren't dialogue. The lower limit is for a text with paragraphs.
LONG_PARAGRAPH_CHARACTERS = 130
LONG_ROW_CHARACTERS = 280
SALUTATION = re.compile(r"Dear [^.:!?]{1,60},")
#: Matches the `," she said` that follows a novel's direct speech.
SPEECH_TAG = re.compile(
    r"""[,?!]["\u201d\u2019'] (?:\w+ ){0,2}(?:said|asked|replied|cried|\w+ed)\b"""
)
CHAPTER_HEADING = re.compile(r"(?i)chapter (\d+|[ivx]+|one)\b")


# Telling prose from dialogue


def is_prose(rows: list[TextRow]) -> bool:
    """Tell whether the rows show any sign of being one narrator's text, and not a dialogue."""
    body = body_rows(rows)
    has_paragraphs = any(row.is_heading or row.opens_paragraph for row in rows[1:])
    return (
        _is_wrapped(body)
        or _has_long_rows(body, has_paragraphs)
        or _is_instructions(body)
        or _is_verse(body)
        or is_letter(rows)
        or _has_speech_tags(body)
        or _is_timed_transcript(body)
        or _begins_with_chapter(rows)
    )


def is_letter(rows: list[TextRow]) -> bool:
    return bool(rows and SALUTATION.fullmatch(rows[0].text))


def _is_wrapped(body: list[TextRow]) -> bool:
    """Tell whether the text is word-wrapped.

    A quarter of the rows must end mid-sentence, and a third of those continue in lower case.
    """
    breaks = 0
    lowercase_continuations = 0
    for row, next_row in pairwise(body):
        is_unfinished = not next_row.opens_paragraph and not ends_sentence(row.text)
        if is_unfinished and len(row.text) >= MIN_WRAPPED_ROW_CHARACTERS:
            breaks += 1
            if next_row.text[0].islower():
                lowercase_continuations += 1
    return 4 * breaks >= len(body) and 3 * lowercase_continuations >= max(breaks, 1)


def _has_long_rows(body: list[TextRow], has_paragraphs: bool) -> bool:
    """Tell whether the rows are long on average, or half of them are long paragraphs."""
    if not body:
        return False
    average = sum(len(row.text) for row in body) / len(body)
    if not has_paragraphs:
        return average > LONG_ROW_CHARACTERS
    long_rows = sum(len(row.text) > LONG_PARAGRAPH_CHARACTERS for row in body)
    return average > LONG_PARAGRAPH_CHARACTERS or 2 * long_rows >= len(body)


def _is_instructions(body: list[TextRow]) -> bool:
    steps = sum(1 for row in body if re.match(r"Step \d", row.text))
    return steps > 1


def _is_verse(body: list[TextRow]) -> bool:
    """Tell whether sentences run on over rows that each begin with a capital."""
    run_on_rows = sum(row.text.endswith((",", ";")) for row in body)
    if run_on_rows <= 1 or 5 * run_on_rows < len(body):
        return False
    return not any(row.text[0].islower() for row in body)


def _has_speech_tags(body: list[TextRow]) -> bool:
    tagged_rows = sum(1 for row in body if SPEECH_TAG.search(row.text))
    return 5 * tagged_rows > len(body)


def _is_timed_transcript(body: list[TextRow]) -> bool:
    timed_rows = sum(row.has_timestamp for row in body)
    return 2 * timed_rows > len(body)


def _begins_with_chapter(rows: list[TextRow]) -> bool:
    return any(CHAPTER_HEADING.match(row.text) for row in rows[:5])


# The format "prose"


def read_prose(state: ParseState, is_forced: bool) -> bool:
    """Give each paragraph to the narrator if the text is prose, and return whether it is."""
    rows = read_layout(state)
    if not is_forced and not is_prose(rows):
        return False
    for first_row, *later_rows in _paragraphs(rows):
        text = first_row.text
        for row in later_rows:
            text = join_wrapped(text, row.text)
        if first_row.is_heading or (not state.lines and _is_title_page_field(text)):
            state.leave_out(text)
        elif direction := first_row.direction:
            state.lines.append(direction)
        else:
            for part in _split_to_line_limit(text):
                state.lines.append(ScriptLine(first_row.number, NARRATOR, part))
    return True


def _paragraphs(rows: list[TextRow]) -> list[list[TextRow]]:
    """Group the rows into paragraphs. A very long one is cut, so that it fits in a line."""
    paragraphs: list[list[TextRow]] = []
    size = 0  # of the last paragraph, in characters
    for index, row in enumerate(rows):
        if index == 0 or _begins_paragraph(row, rows[index - 1], size):
            paragraphs.append([])
            size = 0
        paragraphs[-1].append(row)
        size += len(row.text)
    return paragraphs


def _begins_paragraph(row: TextRow, previous: TextRow, size: int) -> bool:
    """Tell whether a row begins a new paragraph, after one of `size` characters."""
    if previous.is_heading or previous.direction or row.direction or row.is_list_item:
        return True
    is_between_sentences = ends_sentence(previous.text)
    # A timed transcript has empty rows in the middle of its sentences too.
    if row.opens_paragraph and (is_between_sentences or not row.has_timestamp):
        return True
    if size > limits.LINE_CHARACTERS / 2:
        return True
    is_long = size > limits.LINE_CHARACTERS / 4 or len(previous.text) > LONG_ROW_CHARACTERS
    return is_long and is_between_sentences


def _split_to_line_limit(text: str) -> list[str]:
    """Split a text into parts that fit in a line: after a sentence, or else after a word."""
    parts = []
    start = 0
    while len(text) - start > limits.LINE_CHARACTERS:
        earliest = start + limits.LINE_CHARACTERS // 2
        latest = start + limits.LINE_CHARACTERS
        last_kept = text.rfind(". ", earliest, latest)
        if last_kept < 0:
            last_kept = text.rfind(" ", earliest, latest)
        stop = latest if last_kept < 0 else last_kept + 1
        parts.append(text[start:stop].strip())
        start = stop
    parts.append(text[start:].strip())
    return parts


def _is_title_page_field(text: str) -> bool:
    """Tell whether the text is a label and a short value, such as "Author: Jane Doe"."""
    label, colon, value = text.replace("*", "").partition(":")
    if not colon or len(text) >= LONG_ROW_CHARACTERS or ends_sentence(value):
        return False
    return bool(TITLE_PAGE_LABEL.fullmatch(label))


# The format "bare"


def read_bare(state: ParseState, _is_forced: bool) -> bool:
    """Give the rows to two speakers by turns, as Sesame's demo does. Any text can be read so."""
    rows: list[TextRow] = []
    for row in read_layout(state):
        if row.is_heading or (not rows and _is_title_page_field(row.text)):
            state.leave_out(row.text)
        else:
            rows.append(row)
    if _begins_with_title(rows):
        state.leave_out(rows.pop(0).text)

    lines = state.lines
    turns = 0
    for row in rows:
        if direction := row.direction:
            lines.append(direction)
        elif lines and _continues(row, lines[-1]):
            lines[-1] = lines[-1].continued_by(row.text)
        else:
            lines.append(ScriptLine(row.number, f"Speaker {turns % 2 + 1}", row.text))
            turns += 1
    return True


def _begins_with_title(rows: list[TextRow]) -> bool:
    """Tell whether the first row stands alone and lacks the full stop that later rows have."""
    if len(rows) <= 2 or not rows[1].opens_paragraph or ends_sentence(rows[0].text):
        return False
    return ends_sentence(rows[1].text) and ends_sentence(rows[-1].text)


def _continues(row: TextRow, line: ScriptLine) -> bool:
    """Tell whether a row is the wrapped rest of a line's sentence."""
    if not line.speaker or row.opens_paragraph or ends_sentence(line.text):
        return False
    # Starting in lower case suggests a continuation, unless the line itself starts that way.
    return row.text[0].islower() and not line.text[0].islower()

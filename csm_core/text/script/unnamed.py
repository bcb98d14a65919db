"""Text without names: prose for one narrator, or short lines on which two speakers take turns."""

import re
from itertools import pairwise

from csm_core import limits
from csm_core.text.script.layout import Row, rows_of
from csm_core.text.script.names import LABEL
from csm_core.text.script.reading import NARRATOR, Line, Reading, has_ended, join

WRAPPED = 40  # characters at least, in a row that was broken for its length
PARAGRAPH, LONG_LINE = 130, 280  # characters on average, above which neither is dialogue
GREETING = re.compile(r"Dear [^.:!?]{1,60},")  # of a letter
SPEECH_TAG = re.compile(
    r"""[,?!]["\u201d\u2019'] (?:\w+ ){0,2}(?:said|asked|replied|cried|\w+ed)\b"""
)


def is_prose(rows: list[Row]) -> bool:
    said = [row for row in rows if not (row.is_heading or row.direction)]
    breaks = [
        after.text[0].islower()
        for row, after in pairwise(said)
        if not (after.opens or has_ended(row.text)) and len(row.text) >= WRAPPED
    ]
    average = sum(len(row.text) for row in said) / max(len(said), 1)
    is_set_out = any(row.is_heading or row.opens for row in rows[1:])
    return (
        (4 * len(breaks) >= len(said) and 3 * sum(breaks) >= max(len(breaks), 1))
        or (is_set_out and 2 * sum(len(row.text) > PARAGRAPH for row in said) >= len(said) > 0)
        or sum(bool(re.match(r"Step \d", row.text)) for row in said) > 1
        or _is_verse(said)
        or any(GREETING.fullmatch(row.text) for row in rows[:1])
        or average > (PARAGRAPH if is_set_out else LONG_LINE)
        or 5 * sum(bool(SPEECH_TAG.search(row.text)) for row in said) > len(said)
        or 2 * sum(row.is_timed for row in said) > len(said)
        or any(re.match(r"(?i)chapter (\d+|[ivx]+|one)\b", row.text) for row in rows[:5])
    )


def _is_verse(said: list[Row]) -> bool:
    """Its sentences run on over rows that each begin with a capital."""
    commas = sum(row.text.endswith((",", ";")) for row in said)
    return commas > 1 and 5 * commas >= len(said) and all(not row.text[0].islower() for row in said)


def read_prose(reading: Reading, insists: bool) -> bool:
    rows = rows_of(reading)
    if not (insists or is_prose(rows)):
        return False
    pieces: list[list[Row]] = []
    size = 0
    for before, row in pairwise([Row(0, "", True, is_heading=True), *rows]):
        is_whole = has_ended(before.text) and (
            size > limits.LINE_CHARACTERS / 4 or len(before.text) > LONG_LINE
        )
        is_cut = row.opens and not (row.is_timed and not has_ended(before.text))
        is_apart = before.is_heading or before.direction or row.direction or row.is_item
        if is_cut or is_whole or is_apart or size > limits.LINE_CHARACTERS / 2:
            pieces.append([])
            size = 0
        pieces[-1].append(row)
        size += len(row.text)
    for first, *more in pieces:
        text = first.text
        for row in more:
            text = join(text, row.text)
        if first.is_heading or (not reading.lines and _is_a_label(text)):
            reading.leave_out(text)
        elif direction := first.direction:
            reading.lines.append(direction)
        else:
            reading.lines += [Line(first.number, NARRATOR, part) for part in _short_enough(text)]
    return True


def read_bare(reading: Reading, _insists: bool) -> bool:
    """Sesame's form: a line each."""
    rows, lines, turns = list[Row](), reading.lines, 0
    for row in rows_of(reading):
        if row.is_heading or (not rows and _is_a_label(row.text)):
            reading.leave_out(row.text)
        else:
            rows.append(row)
    # A title is set apart, and is no sentence among lines that are.
    if (
        len(rows) > 2
        and rows[1].opens
        and [has_ended(rows[n].text) for n in (0, 1, -1)] == [0, 1, 1]
    ):
        reading.leave_out(rows.pop(0).text)
    for row in rows:
        last = lines[-1] if lines and lines[-1].speaker and not row.opens else None
        if direction := row.direction:
            lines.append(direction)
        elif (
            last
            and not has_ended(last.text)
            and row.text[0].islower()
            and not last.text[0].islower()
        ):
            lines[-1] = last.joined(row.text)
        else:
            lines.append(Line(row.number, f"Speaker {turns % 2 + 1}", row.text))
            turns += 1
    return True


def _is_a_label(text: str) -> bool:
    name, colon, value = text.replace("*", "").partition(":")
    return bool(colon and len(text) < LONG_LINE and LABEL.fullmatch(name) and not has_ended(value))


def _short_enough(text: str) -> list[str]:
    """Cut after sentences, or else after words."""
    most, parts, start = limits.LINE_CHARACTERS, [], 0
    while len(text) - start > most:
        cuts = (text.rfind(end, start + most // 2, start + most) + 1 for end in (". ", " "))
        stop = next(filter(None, cuts), start + most)
        parts.append(text[start:stop].strip())
        start = stop
    return [*parts, text[start:].strip()]

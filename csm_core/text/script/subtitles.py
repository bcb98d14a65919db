"""SRT, VTT, SBV and SubStation. Captions are joined into sentences; times play no part."""

import html
import re
import warnings
from collections.abc import Iterator

import pysubs2

from csm_core.errors import InputError
from csm_core.text.script.layout import Row
from csm_core.text.script.named import COLON
from csm_core.text.script.names import LEAD_IN, STAGING, is_surely_a_name, line_of
from csm_core.text.script.reading import Line, Reading, has_ended

_TIME = r"(?:\d{1,3}:)?\d\d?:\d\d[.,]\d{1,3}"
TIMING = re.compile(rf"{_TIME}(?: *--?> *{_TIME}(?: +[\w-]+:\S+)*|,{_TIME})")
VOICE = re.compile(r"<v(?:\.[^\s<>]{0,60})? ([^<>]{1,200})>")
STYLE = re.compile(
    r"</?(?:[vcibu]|font|lang|ruby|rt|\d[\d:.]*)\b[^<>]{0,200}>|\{\\[^{}]{0,60}\}|\u2060"
)
CHANGE = re.compile(r"(?:[-\u2013\u2014]|>>+) ?(?=[^\d\s-])|(?:[-\u2013\u2014]|>>+) ")  # of speaker
ANY_NAME = re.compile(r"(\w[^:?!]{0,59}): ")
BRACKETED = re.compile(r"^\[([^\[\]]{1,60})\]:")
WORD = re.compile(r"[^\W\d]{2,}")
LONGEST = 600  # characters, for captions that have no punctuation


def read_subtitles(reading: Reading, _insists: bool) -> bool:
    rows = [row.strip() for row in reading.rows]
    is_substation = "[Script Info]" in rows[:10]
    if not (is_substation or any(map(TIMING.fullmatch, rows))):
        return False
    lines, speaker, last_text = reading.lines, "", ""
    is_rolling = "<c>" in reading.text  # automatic captions show each row twice
    captions = [
        (number, raw, BRACKETED.sub(r"\1:", " ".join(html.unescape(STYLE.sub("", raw)).split())))
        for number, raw in (_substation(reading) if is_substation else _captions(reading, rows))
    ]
    # A meeting's captions each begin with a name, which is whatever its owner chose.
    firsts = {number: text for number, _, text in reversed(captions)}.values()
    are_named = 5 * sum(bool(ANY_NAME.match(text)) for text in firsts) >= 4 * len(firsts) > 4
    opened = None
    for number, raw, text in captions:
        any_name, opened = are_named and number != opened and ANY_NAME.match(text), number
        if not text or (is_rolling and text == last_text):
            continue
        last_text, change = text, CHANGE.match(text)
        row = Row(number, text[change.end() :] if change else text, True)
        named, last = COLON.read(row), lines[-1] if lines else None
        if voice := VOICE.search(raw):
            line = line_of(number, html.unescape(voice[1]), row.text)
        elif named and _is_a_name(named.speaker):
            line = line_of(number, named.speaker, named.text, named.note)
        elif any_name and not change:
            line = line_of(number, any_name[1], text[any_name.end() :])
        elif row.direction and not (last and last.speaker and not last.text):
            line = row.direction
        else:
            other = "Speaker 2" if speaker == "Speaker 1" else "Speaker 1"
            line = Line(number, speaker if speaker and not change else other, row.text)
        speaker = line.speaker or speaker
        goes_on = last and last.speaker and last.speaker == line.speaker and not line.note
        is_open = last and (not has_ended(last.text) or 0 < number == last.number)
        if last and goes_on and is_open and len(last.text) < LONGEST:
            lines[-1] = last.joined(line.text)
        else:
            lines.append(line)
    return True


def _is_a_name(name: str) -> bool:
    return bool(STAGING.fullmatch(name)) or (is_surely_a_name(name) and not LEAD_IN.fullmatch(name))


def _captions(reading: Reading, rows: list[str]) -> Iterator[tuple[int, str]]:
    """Each row of each caption, with the number of the caption's first. All three go as SRT."""
    timings = [index for index, row in enumerate(rows) if TIMING.fullmatch(row)]
    is_vtt, kept, in_a_note = "WEBVTT" in reading.text[:200], [], False
    for index, (before, row, after) in enumerate(
        zip(["", *rows], rows, [*rows[1:], ""], strict=False)
    ):
        in_a_note = bool(row) and (
            in_a_note or (is_vtt and not before and row.split()[0] == "NOTE")
        )
        is_id = TIMING.fullmatch(after) and (row.isdigit() or (is_vtt and not before))
        if TIMING.fullmatch(row):
            kept.append("00:00:00,000 --> 00:00:01,000")
        elif "-->" in row:
            reading.doubt(index + 1, "its times can't be read. Write them as 00:01:02,500.")
        elif index < timings[0] or in_a_note or is_id:
            reading.leave_out(re.sub(r"^WEBVTT|^\S*\d\S*$", "", row))
        elif row:  # or the library would take a number or a time in it for the next caption's
            kept.append(row.replace(":", "&#58;") + "<i>")
    events = pysubs2.SSAFile.from_string("\n".join(kept), "srt", keep_html_tags=True)
    for timing, event in zip(timings, events, strict=True):
        for row in event.text.replace("&#58;", ":").split(r"\N"):
            yield from ((timing + 2, part) for part in re.split(r"(?=<v[. ])", row))


def _substation(reading: Reading) -> Iterator[tuple[int, str]]:
    try:
        with warnings.catch_warnings(action="ignore"):  # of margins and the like
            events = pysubs2.SSAFile.from_string(reading.text, "ass")
    except Exception as error:  # of whatever kind its parser met
        raise InputError(f"The script's SubStation subtitles can't be read ({error}).") from error
    said = [
        one for one in events if one.plaintext.strip() and not (one.is_comment or one.is_drawing)
    ]
    used = set(WORD.findall(" ".join(f"Dialogue {one.name} {one.plaintext}" for one in said)))
    words = dict.fromkeys(WORD.findall(reading.text.replace(r"\N", " ")))
    reading.leave_out(" ".join(word for word in words if word not in used))  # styles and comments
    return ((0, f"<v {one.name}>" * bool(one.name) + one.plaintext) for one in said)

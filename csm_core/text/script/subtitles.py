"""Reads the format "subtitles": SRT, VTT, SBV and SubStation.

The captions are joined into sentences. Their times play no part.
"""

import html
import re
import warnings
from collections.abc import Iterator
from typing import NamedTuple

import pysubs2

from csm_core.errors import InputError
from csm_core.text.script.layout import TextRow
from csm_core.text.script.name_styles import COLON
from csm_core.text.script.names import DIRECTION_LABEL, LEAD_IN, is_surely_a_name, line_from_fields
from csm_core.text.script.state import ParseState, ScriptLine, ends_sentence

_TIME = r"(?:\d{1,3}:)?\d\d?:\d\d[.,]\d{1,3}"
#: Matches a caption's times: "00:01.000 --> 00:02.000 align:start", or "0:00:01.0,0:00:02.0".
TIMING_ROW = re.compile(rf"{_TIME}(?: *--?> *{_TIME}(?: +[\w-]+:\S+)*|,{_TIME})")
VOICE_TAG = re.compile(r"<v(?:\.[^\s<>]{0,60})? (?P<name>[^<>]{1,200})>")  # "<v.loud Ann>"
STYLING = re.compile(
    r"</?(?:[vcibu]|font|lang|ruby|rt|\d[\d:.]*)\b[^<>]{0,200}>"  # "<i>", "<00:00:01.500>"
    r"|\{\\[^{}]{0,60}\}"  # "{\an8}"
    r"|\u2060"  # the invisible word joiner with which captions.py escapes markup
)
#: Matches the dash or ">>" that marks a change of speaker, but not the minus of "-5".
SPEAKER_CHANGE = re.compile(r"(?:[-\u2013\u2014]|>>+) ?(?=[^\d\s-])|(?:[-\u2013\u2014]|>>+) ")
#: Matches the name that a meeting's participant has chosen, such as "bob's phone: ".
DISPLAY_NAME = re.compile(r"(?P<name>\w[^:?!]{0,59}): ")
BRACKETED_NAME = re.compile(r"^\[([^\[\]]{1,60})\]:")
WORD = re.compile(r"[^\W\d]{2,}")
MAX_JOINED_CHARACTERS = 600  # A line ends at this length, in case the captions have no punctuation.


class _CaptionRow(NamedTuple):
    """One row of a caption."""

    number: int  # the row number in the file at which the caption's words begin, or 0 if unknown
    markup: str  # the row as it was written, with its tags
    text: str


def read_subtitles(state: ParseState, _is_forced: bool) -> bool:
    """Read the script if it is subtitles, and return whether it is."""
    rows = [row.strip() for row in state.rows]
    if "[Script Info]" in rows[:10]:
        marked_rows = _substation_rows(state)
    elif any(TIMING_ROW.fullmatch(row) for row in rows):
        marked_rows = _srt_like_rows(state, rows)
    else:
        return False
    captions = [_CaptionRow(number, markup, _plain_text(markup)) for number, markup in marked_rows]
    _join_into_lines(state, captions)
    return True


def _plain_text(markup: str) -> str:
    """Return a row without its styling, and with "[Ann]:" rewritten as "Ann:"."""
    text = html.unescape(STYLING.sub("", markup))
    return BRACKETED_NAME.sub(r"\1:", " ".join(text.split()))


# From captions to lines


def _join_into_lines(state: ParseState, captions: list[_CaptionRow]) -> None:
    is_rolling = "<c>" in state.text  # this tag marks automatic captions, which repeat each row
    has_display_names = _has_display_names(captions)
    lines = state.lines
    speaker = ""
    previous_number: int | None = None
    previous_text = ""
    for caption in captions:
        is_first_row = caption.number != previous_number
        previous_number = caption.number
        if not caption.text or (is_rolling and caption.text == previous_text):
            continue
        previous_text = caption.text

        awaits_text = bool(lines and lines[-1].speaker and not lines[-1].text)
        line = _read_caption_row(
            caption,
            speaker,
            may_have_display_name=has_display_names and is_first_row,
            awaits_text=awaits_text,
        )
        speaker = line.speaker or speaker
        if lines and _continues(line, lines[-1]):
            lines[-1] = lines[-1].continued_by(line.text)
        else:
            lines.append(line)


def _has_display_names(captions: list[_CaptionRow]) -> bool:
    """Tell whether four in five captions begin with a name, as those of a meeting do."""
    first_rows: dict[int, str] = {}
    for caption in captions:
        first_rows.setdefault(caption.number, caption.text)
    named = sum(1 for text in first_rows.values() if DISPLAY_NAME.match(text))
    return len(first_rows) > 1 and 5 * named >= 4 * len(first_rows)


def _read_caption_row(
    caption: _CaptionRow, last_speaker: str, may_have_display_name: bool, awaits_text: bool
) -> ScriptLine:
    """Make a line of one row. `awaits_text` says that the row before it had only a name."""
    number = caption.number
    speaker_change = SPEAKER_CHANGE.match(caption.text)
    text = caption.text[speaker_change.end() :] if speaker_change else caption.text
    if voice := VOICE_TAG.search(caption.markup):
        return line_from_fields(number, html.unescape(voice["name"]), text)

    row = TextRow(number, text, opens_paragraph=True)
    named = COLON.read(row)
    if named and _is_name_or_direction_label(named.speaker):
        return line_from_fields(number, named.speaker, named.text, named.note)
    if may_have_display_name and not speaker_change and (match := DISPLAY_NAME.match(text)):
        return line_from_fields(number, match["name"], text[match.end() :])
    if not awaits_text and (direction := row.direction):
        return direction
    if last_speaker and not speaker_change:
        return ScriptLine(number, last_speaker, text)
    other_speaker = "Speaker 2" if last_speaker == "Speaker 1" else "Speaker 1"
    return ScriptLine(number, other_speaker, text)


def _is_name_or_direction_label(name: str) -> bool:
    if DIRECTION_LABEL.fullmatch(name):
        return True
    return is_surely_a_name(name) and not LEAD_IN.fullmatch(name)


def _continues(line: ScriptLine, previous: ScriptLine) -> bool:
    """Tell whether the same speaker goes on, within a sentence or within one caption."""
    if not line.speaker or line.speaker != previous.speaker or line.note:
        return False
    if len(previous.text) >= MAX_JOINED_CHARACTERS:
        return False
    is_same_caption = line.number > 0 and line.number == previous.number
    return is_same_caption or not ends_sentence(previous.text)


# From files to captions


def _srt_like_rows(state: ParseState, rows: list[str]) -> Iterator[tuple[int, str]]:
    """Yield (the caption's first row number, the row) for each row of words in SRT, VTT or SBV."""
    timing_indices = [index for index, row in enumerate(rows) if TIMING_ROW.fullmatch(row)]
    srt = _as_plain_srt(state, rows, first_timing=timing_indices[0])
    events = pysubs2.SSAFile.from_string(srt, "srt", keep_html_tags=True)
    for timing_index, event in zip(timing_indices, events, strict=True):
        number = timing_index + 2  # the row below the times, counted from 1
        for row in event.text.replace("&#58;", ":").split(r"\N"):
            for part in re.split(r"(?=<v[. ])", row):  # each voice gets a row of its own
                yield number, part


def _as_plain_srt(state: ParseState, rows: list[str], first_timing: int) -> str:
    """Rewrite any of the three kinds as SRT that has only times and words, for pysubs2 to read."""
    is_vtt = "WEBVTT" in state.text[:200]
    srt_rows = []
    in_vtt_note = False
    for index, row in enumerate(rows):
        opens_vtt_block = is_vtt and (index == 0 or not rows[index - 1])
        if not row:
            in_vtt_note = False
            continue
        if opens_vtt_block and row.split()[0] == "NOTE":
            in_vtt_note = True
        is_above_timing = index + 1 < len(rows) and TIMING_ROW.fullmatch(rows[index + 1])
        is_caption_id = is_above_timing and (row.isdigit() or opens_vtt_block)

        if TIMING_ROW.fullmatch(row):
            srt_rows.append("00:00:00,000 --> 00:00:01,000")
        elif "-->" in row:
            state.report(index + 1, "its times can't be read. Write them as 00:01:02,500.")
        elif index < first_timing or in_vtt_note or is_caption_id:
            state.leave_out(re.sub(r"^WEBVTT|^\S*\d\S*$", "", row))  # a bare id isn't listed
        else:
            # Escape the colons, or pysubs2 would read times in the words as a new caption's. The
            # "<i>" keeps it from dropping a row of digits as the next caption's number.
            srt_rows.append(row.replace(":", "&#58;") + "<i>")
    return "\n".join(srt_rows)


def _substation_rows(state: ParseState) -> Iterator[tuple[int, str]]:
    """Yield (0, "<v Speaker>words") for each SubStation event. Its row number is unknown."""
    try:
        with warnings.catch_warnings(action="ignore"):  # it warns of margins and the like
            events = pysubs2.SSAFile.from_string(state.text, "ass")
    except Exception as error:  # its parser raises whatever kind of error it meets
        raise InputError(f"The script's SubStation subtitles can't be read ({error}).") from error
    dialogue = [
        event
        for event in events
        if event.plaintext.strip() and not event.is_comment and not event.is_drawing
    ]

    # Every other word of the file, such as those of its styles and comments, is listed as left out.
    used_text = " ".join(f"Dialogue {event.name} {event.plaintext}" for event in dialogue)
    used_words = set(WORD.findall(used_text))
    all_words = dict.fromkeys(WORD.findall(state.text.replace(r"\N", " ")))
    state.leave_out(" ".join(word for word in all_words if word not in used_words))

    for event in dialogue:
        voice_tag = f"<v {event.name}>" if event.name else ""
        yield 0, voice_tag + event.plaintext

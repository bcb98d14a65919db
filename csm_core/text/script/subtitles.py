"""Reads the format "subtitles": SRT, VTT, SBV and SubStation.

The captions are joined into sentences. Their times play no part.
"""

import html
import re
import warnings
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import pysubs2

from csm_core.errors import InputError
from csm_core.text.script.boilerplate import NOT_SAID
from csm_core.text.script.evidence import Label, Mark, judge
from csm_core.text.script.layout import TextRow
from csm_core.text.script.name_styles import COLON
from csm_core.text.script.names import DIRECTION_LABEL, is_phrase, line_from_fields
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
WORD = re.compile(r"[^\W\d]{2,}")
MAX_JOINED_CHARACTERS = 600  # A line ends at this length, in case the captions have no punctuation.


class _CaptionRow(NamedTuple):
    """One row of a caption."""

    number: int  # the row number in the file at which the caption's words begin, or 0 if unknown
    text: str  # without its tags, and without the mark of a change of speaker
    changes_speaker: bool
    labelled: ScriptLine | None  # the line that it begins, if it has a label
    has_voice_tag: bool


def read_subtitles(state: ParseState, _is_forced: bool) -> bool:
    """Read the script if it is subtitles, and return whether it is."""
    rows = [row.strip() for row in state.rows]
    if "[Script Info]" in rows[:10]:
        marked_rows = _substation_rows(state)
    elif any(TIMING_ROW.fullmatch(row) for row in rows):
        marked_rows = _srt_like_rows(state, rows)
    else:
        return False
    captions = list(_caption_rows(marked_rows, is_rolling="<c>" in state.text))
    labels = _labels_of(captions)
    state.settle(judge(labels, unlabelled=len(captions) - len(labels), is_forced=True))
    join_captions(state, _lines_of(state, captions))
    return True


def join_captions(state: ParseState, captions: Iterable[ScriptLine]) -> None:
    """Add the captions to the state's lines, joined into sentences."""
    for line in captions:
        if state.lines and _continues(line, state.lines[-1]):
            state.continue_line(line.text)
            state.leave_out(line.id)
        else:
            state.lines.append(line)


# From captions to lines


def _caption_rows(
    marked_rows: Iterable[tuple[int, str]], is_rolling: bool
) -> Iterator[_CaptionRow]:
    """Yield each row that has words. Automatic captions are rolling: they repeat each row."""
    previous_text = ""
    for number, markup in marked_rows:
        text = " ".join(html.unescape(STYLING.sub("", markup)).split())
        if not text or (is_rolling and text == previous_text):
            continue
        previous_text = text
        change = SPEAKER_CHANGE.match(text)
        text = text[change.end() :] if change else text

        line = None
        if voice := VOICE_TAG.search(markup):
            line = line_from_fields(number, html.unescape(voice["name"]), text)
        elif labelled := COLON.read(TextRow(number, text, opens_paragraph=True)):
            line = labelled.line
        yield _CaptionRow(number, text, bool(change), line, has_voice_tag=bool(voice))


def _labels_of(captions: list[_CaptionRow]) -> list[Label]:
    """Return the labels. If four in five captions begin with one, they are a meeting's names."""
    first_rows = {caption.number: caption for caption in reversed(captions)}
    named = sum(1 for caption in first_rows.values() if _may_have_display_name(caption))
    is_meeting = len(first_rows) > 1 and 5 * named >= 4 * len(first_rows)
    labels = []
    for caption in captions:
        line = caption.labelled
        if line and line.speaker and not DIRECTION_LABEL.fullmatch(line.speaker):
            is_first_row = first_rows[line.number] is caption
            is_field = caption.has_voice_tag or (is_meeting and is_first_row)
            labels.append(
                Label(line.speaker, line.text, Mark.FIELD if is_field else Mark.SEPARATOR)
            )
    return labels


def _may_have_display_name(caption: _CaptionRow) -> bool:
    line = caption.labelled
    return bool(line and line.text and not is_phrase(line.speaker))


def _lines_of(state: ParseState, captions: list[_CaptionRow]) -> Iterator[ScriptLine]:
    """Yield a line for each row. With no name it is the last speaker's, unless a dash opens it."""
    speaker = ""
    awaits_text = False  # the row before had only a name
    for number, text, changes_speaker, labelled, has_voice_tag in captions:
        direction = TextRow(number, text, opens_paragraph=True).direction
        if labelled and (has_voice_tag or state.is_speaker(labelled.speaker)):
            line = labelled
        elif labelled and DIRECTION_LABEL.fullmatch(labelled.speaker):
            line = ScriptLine(number, speaker="", text=text)
        elif direction and not awaits_text:
            line = direction
        elif speaker and not changes_speaker:
            line = ScriptLine(number, speaker, text)
        else:
            line = ScriptLine(number, "Speaker 2" if speaker == "Speaker 1" else "Speaker 1", text)
        speaker = line.speaker or speaker
        awaits_text = bool(line.speaker and not line.text)
        yield line


def _continues(line: ScriptLine, previous: ScriptLine) -> bool:
    """Tell whether the same speaker goes on, within a sentence or within one caption."""
    if not line.speaker or line.speaker != previous.speaker or line.note:
        return False
    if len(previous.text) >= MAX_JOINED_CHARACTERS:
        return False
    is_same_caption = line.number > 0 and line.number == previous.number
    # Music is left out up to the end of its line, so a line ends with it.
    return is_same_caption or not (ends_sentence(previous.text) or NOT_SAID.search(previous.text))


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

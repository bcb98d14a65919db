"""Reads the format "tags": `[S1] Hello. [S2] Hi.`, or `<Person1>Hello.</Person1>`."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from csm_core.text.script.evidence import Mark, judge_lines
from csm_core.text.script.names import line_from_fields
from csm_core.text.script.state import ParseState

_NUMBERED_SPEAKER = r"(?:S|SPK|[Ss]peaker|SPEAKER|[Pp]erson)[ _]?\d{1,2}"
SQUARE_TAG = re.compile(rf"\[(?P<name>{_NUMBERED_SPEAKER})\]:?")
ANGLE_TAG = re.compile(r"<(?P<slash>/?)(?P<name>[\w ]{1,32})>")
# A tag counts as a speaker's only if one of the next two patterns finds its name in the text.
NUMBERED_OPENING_TAG = re.compile(rf"<({_NUMBERED_SPEAKER})>")
SPEAKER_CLOSING_TAG = re.compile(
    r"</([A-Z][a-z][\w ]{0,30}|host|guest|[Ss]peaker\d\d?|[Pp]erson\d\d?)>"
)


class _Tag(NamedTuple):
    """A tag that opens or closes a speaker's line, and its place in the text."""

    name: str
    is_closing: bool
    start: int
    stop: int


def read_tags(state: ParseState, is_forced: bool) -> bool:
    """Read the script if tags within its text name the speakers, and return whether they do."""
    text = state.text
    names = {*SPEAKER_CLOSING_TAG.findall(text), *NUMBERED_OPENING_TAG.findall(text)}
    if names:
        tags = (
            _Tag(match["name"], bool(match["slash"]), *match.span())
            for match in ANGLE_TAG.finditer(text)
            if match["name"] in names
        )
    elif _has_square_tags(text, state.rows):
        tags = (_Tag(match["name"], False, *match.span()) for match in SQUARE_TAG.finditer(text))
    else:
        return False
    _read_between_tags(state, text, tags)

    # An article may frame a few of its paragraphs with tags, but a script has its words in them.
    said = sum(len(line.text) for line in state.lines if line.speaker)
    is_numbered = not names or NUMBERED_OPENING_TAG.search(text)
    if not is_forced and not is_numbered and said <= sum(map(len, state.left_out)):
        return False
    judge_lines(state, Mark.FIELD if is_numbered else Mark.SEPARATOR)
    return True


def _has_square_tags(text: str, rows: list[str]) -> bool:
    """Tell whether the text begins with a tag such as "[S1]", or one of its rows has several."""
    if SQUARE_TAG.match(text.lstrip()):
        return True
    return any(len(SQUARE_TAG.findall(row)) > 1 for row in rows)


def _read_between_tags(state: ParseState, text: str, tags: Iterable[_Tag]) -> None:
    speaker = ""  # empty before the first tag, and after a closing one
    start = 0
    number = 1
    for tag in tags:
        said = text[start : tag.start]
        _add_text(state, number, speaker, said)
        if tag.is_closing and tag.name != speaker:
            state.leave_out(tag.name)
        speaker = "" if tag.is_closing else tag.name
        start = tag.stop
        number += said.count("\n")
    _add_text(state, number, speaker, text[start:])


def _add_text(state: ParseState, number: int, speaker: str, text: str) -> None:
    """Add the text between two tags as a line, or leave it out if it is nobody's."""
    if not speaker:
        state.leave_out(text)
    elif text.strip():
        state.lines.append(line_from_fields(number, speaker, " ".join(text.split())))

"""Saving what a person has typed into a field. Nothing is replaced that they haven't seen."""

from collections.abc import Callable
from dataclasses import dataclass
from textwrap import shorten
from typing import Any, Literal

from csm_core import limits
from csm_core.errors import ConflictError, InputError
from csm_core.studio.conversation import edits
from csm_core.studio.conversation.schema import Conversation

FieldName = Literal["title", "text", "spoken", "pause", "excerpt", "name"]
KEEP_MINE = "Keep mine"


@dataclass(frozen=True)
class Field:
    """Its functions take a target: the id of a turn or a take, or a speaker's number."""

    label: str  # of its step of undo
    characters: int
    read: Callable[[Conversation, Any], str]
    write: Callable[[Conversation, Any, str], None]


def _set_pause(conversation: Conversation, turn: str, typed: str) -> None:
    try:
        edits.set_pause(conversation, turn, float(typed.replace(",", ".")))
    except ValueError:
        raise InputError(f"A pause is a number from 0 to {limits.PAUSE_SECONDS}.") from None


FIELDS: dict[FieldName, Field] = {
    "title": Field(
        "title",
        limits.NAME_CHARACTERS,
        lambda conversation, _: conversation.title,
        lambda conversation, _, title: edits.rename(conversation, title),
    ),
    "text": Field(
        "text edit", limits.TRANSCRIPT_CHARACTERS, lambda c, id_: c.turn(id_).text, edits.set_text
    ),
    "spoken": Field(
        "pronunciation", limits.LINE_CHARACTERS, lambda c, id_: c.turn(id_).spoken, edits.set_spoken
    ),
    "pause": Field("pause", 20, lambda c, id_: f"{c.turn(id_).seconds:g}", _set_pause),
    "excerpt": Field(
        "transcript",
        limits.LINE_CHARACTERS,
        lambda c, id_: edits.excerpt_of(c, id_).text,
        edits.set_excerpt,
    ),
    "name": Field(
        "speaker's name",
        limits.NAME_CHARACTERS,
        lambda c, number: edits.speaker_of(c, number).name,
        edits.rename_speaker,
    ),
}


def save_field(
    conversation: Conversation, name: FieldName, target: str | int, typed: str, was: str
) -> str:
    """`was` is what the field held when the typing began. Returns what it holds now."""
    field = FIELDS[name]
    if len(typed) > field.characters:
        raise InputError(f"This may have {field.characters:,} characters. Shorten it.")
    stored = field.read(conversation, target)
    field.write(conversation, target, typed.strip())
    saved = field.read(conversation, target)
    if was or name != "excerpt":  # else Whisper has answered meanwhile, and typed words win
        check_seen(stored, was, saved)
    return saved


def check_seen(stored: object, was: object, new: object) -> None:
    if stored not in (was, new):
        theirs = shorten(str(stored), 300, placeholder="…")
        raise ConflictError(
            f"Another tab has changed this to “{theirs}”.", {KEEP_MINE: str(stored)}
        )

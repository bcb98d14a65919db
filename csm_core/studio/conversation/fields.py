"""Saving what a person has typed into a field. Nothing is replaced that they haven't seen."""

from collections.abc import Callable
from dataclasses import dataclass
from textwrap import shorten
from typing import Any, Literal

from csm_core import limits
from csm_core.errors import ConflictError, InputError
from csm_core.studio.conversation import edits
from csm_core.studio.conversation.schema import Conversation
from csm_core.text.asides import Silence
from csm_core.text.script.columns import typed_number

FieldName = Literal["title", "text", "spoken", "pause", "excerpt", "name", "speed", "gain"]
KEEP_MINE = "Keep mine"


@dataclass(frozen=True)
class Field:
    """Its functions take a target: the id of a turn or a take, or a speaker's number."""

    label: str  # of its step of undo
    characters: int
    read: Callable[[Conversation, Any], str]
    write: Callable[[Conversation, Any, str], None]


def _pause(conversation: Conversation, turn_id: str) -> str:
    turn = conversation.turn(turn_id)
    return f"{turn.seconds:g}" + "x" * turn.is_relative


def _sound_field(name: str, label: str, usual: float, bounds: tuple[float, float]) -> Field:
    def write(conversation: Conversation, target: str | int, typed: str) -> None:
        value = typed_number(typed) if typed else usual
        if value is None or not bounds[0] <= value <= bounds[1]:
            raise InputError(f"A {label} is a number from {bounds[0]:g} to {bounds[1]:g}.")
        edits.set_sound(conversation, target, **{name: value})

    return Field(
        label, 20, lambda c, target: f"{getattr(edits.sounding(c, target), name):g}", write
    )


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
    "pause": Field(
        "pause", 20, _pause, lambda c, id_, typed: edits.set_pause(c, id_, *Silence.parse(typed))
    ),
    "speed": _sound_field("speed", "speed", 1, limits.SPEEDS),
    "gain": _sound_field("gain", "level", 0, limits.DECIBELS),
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

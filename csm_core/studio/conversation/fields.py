"""Saving what a person has typed into a field. Nothing is replaced that they haven't seen."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from textwrap import shorten
from typing import Any, Literal

from pydantic import ValidationError

from csm_core import limits
from csm_core.errors import ConflictError, InputError
from csm_core.studio.conversation import edits, speakers
from csm_core.studio.conversation.conversation import Conversation
from csm_core.text.asides import Silence
from csm_core.text.script.columns import parse_number

FieldName = Literal["title", "text", "spoken", "pause", "name", "speed", "gain"]
KEEP_MINE = "Keep mine"
MOST_UNANSWERED = 8  # the most `unanswered` values that one save may carry; see `check_seen`
NUMBER_CHARACTERS = 20


@dataclass(frozen=True)
class Field:
    """An editable field. `read` and `write` take a target: the id of its turn or its speaker."""

    label: str  # names the undo step that a save makes
    characters: int  # the most that may be typed
    read: Callable[[Conversation, str], str]
    write: Callable[[Conversation, str, str], None]


def _read_pause(conversation: Conversation, turn_id: str) -> str:
    turn = conversation.turn(turn_id)
    return f"{turn.seconds:g}x" if turn.is_relative else f"{turn.seconds:g}"


def _write_pause(conversation: Conversation, turn_id: str, typed: str) -> None:
    silence = Silence.parse(typed)
    edits.set_pause(conversation, turn_id, silence.amount, silence.is_relative)


def _sound_field(name: str, label: str, usual: float, bounds: tuple[float, float]) -> Field:
    def read(conversation: Conversation, target: str) -> str:
        owner = conversation.find_speaker(target) or conversation.turn(target)
        return f"{getattr(owner, name):g}"

    def write(conversation: Conversation, target: str, typed: str) -> None:
        value = parse_number(typed) if typed else usual
        if value is None or not bounds[0] <= value <= bounds[1]:
            raise InputError(f"A {label} is a number from {bounds[0]:g} to {bounds[1]:g}.")
        edits.set_speed_or_gain(conversation, target, **{name: value})

    return Field(label, NUMBER_CHARACTERS, read, write)


FIELDS: dict[FieldName, Field] = {
    "title": Field(
        "title",
        limits.NAME_CHARACTERS,
        lambda conversation, _: conversation.details.title,
        lambda conversation, _, title: edits.rename(conversation, title),
    ),
    "text": Field(
        "text edit",
        limits.TRANSCRIPT_CHARACTERS,
        lambda conversation, turn_id: conversation.text_of(conversation.turn(turn_id)),
        edits.set_text,
    ),
    "spoken": Field(
        "pronunciation",
        limits.LINE_CHARACTERS,
        lambda conversation, turn_id: conversation.turn(turn_id).spoken,
        edits.set_spoken,
    ),
    "pause": Field("pause", NUMBER_CHARACTERS, _read_pause, _write_pause),
    "speed": _sound_field("speed", "speed", 1, limits.SPEEDS),
    "gain": _sound_field("gain", "level", 0, limits.DECIBELS),
    "name": Field(
        "speaker's name",
        limits.NAME_CHARACTERS,
        lambda conversation, speaker_id: conversation.speaker(speaker_id).name,
        speakers.rename_speaker,
    ),
}


def save_field(
    conversation: Conversation,
    name: FieldName,
    target: str,
    typed: str,
    was: str,
    unanswered: Sequence[str] = (),
) -> str:
    """Save a field, and return what it holds now. `check_seen` explains `was` and `unanswered`."""
    field = FIELDS[name]
    stored = field.read(conversation, target)
    if name == "text" and not was and _shows_whispers_words(conversation, target):
        was = stored  # Whisper's transcript arrived during the typing, and typed words win.

    def tidy(text: str) -> str:
        return _write(conversation.copy(), field, target, text)

    check_seen(stored, was, [typed, *unanswered], tidy)
    return _write(conversation, field, target, typed)


def _write(conversation: Conversation, field: Field, target: str, typed: str) -> str:
    """Write a field whatever it holds, and return what it holds then."""
    if len(typed) > field.characters:
        raise InputError(f"This may have {field.characters:,} characters. Shorten it.")
    field.write(conversation, target, typed.strip())
    return field.read(conversation, target)


def _shows_whispers_words(conversation: Conversation, turn_id: str) -> bool:
    turn = conversation.turn(turn_id)
    recorded = conversation.chosen_if_recorded(turn)
    return bool(recorded and not recorded.is_typed and not turn.text)


def check_seen(stored: Any, was: Any, sent: Iterable[Any], tidy: Callable[[Any], Any]) -> None:
    """Refuse to replace a stored value that the person has neither seen nor written themselves.

    `was` is what the field held when their typing began. `sent` has their new value, and the
    *unanswered* values: earlier saves since `was` that got no response, and so may have been
    stored. `tidy` returns a value as it would be read back once it is stored.
    """
    if stored == was:
        return
    for value in sent:
        with suppress(InputError, ValidationError):  # A value that is refused was never stored.
            if tidy(value) == stored:
                return
    theirs = shorten(str(stored), 300, placeholder="…")
    raise ConflictError(f"Another tab has changed this to “{theirs}”.", {KEEP_MINE: stored})

"""The stored records of a conversation's script: its details, its speakers and its turns."""

import hashlib
from typing import Annotated, Literal

from pydantic import Field

from csm_core import limits
from csm_core.studio.conversation.values import (
    Count,
    Decibels,
    File,
    Id,
    LongText,
    Name,
    Pause,
    Record,
    Speed,
    Text,
    new_id,
)
from csm_core.studio.conversation.voice import OwnVoice, Voice

UNTITLED = "Untitled"


class Partner(Record):
    """Who talks with whom in a conversation that was held in Talk."""

    person: Id
    answerer: Id
    character: Annotated[Text, Field(max_length=limits.CHARACTER_CHARACTERS)] = ""


class Details(Record):
    """What holds for a conversation as a whole."""

    title: Name = UNTITLED
    author: Name = ""
    cover: File | None = None
    independent: bool = False  # each line hears only its speaker's voice
    is_timed: bool = False  # each line starts at its subtitle's time
    partner: Partner | None = None


class Speaker(Record):
    """A member of the cast."""

    id: Id = Field(default_factory=new_id)
    position: Count = 0  # orders the cast; it may have gaps
    name: Name
    voice: Voice | None = None  # a copy, which outlives the library's
    own_voice: OwnVoice | None = None  # in its place
    speed: Speed = 1
    gain: Decibels = 0

    @property
    def has_voice(self) -> bool:
        return bool(self.voice or self.own_voice)


class SubtitleTimes(Record):
    """When a subtitle is shown, in seconds."""

    start: Annotated[float, Field(ge=0)]
    end: Annotated[float, Field(ge=0)]


class Failure(Record):
    """Why a turn got no take. It holds until the turn is changed or gets one."""

    cause: str
    state: str  # a digest of the turn as it was then


class Turn(Record):
    """One row of a conversation: a line, a stage direction, a pause, or other sound."""

    id: Id = Field(default_factory=new_id)
    position: Annotated[str, Field(pattern="^[0-9a-f]*$")] = ""  # see positions.py
    kind: Literal["speech", "direction", "pause", "sound"] = "speech"
    speaker: Id | None = None  # only speech has one
    #: What the person wants said. While a recording is chosen, empty means "what it says".
    text: LongText = ""
    spoken: Text = ""  # overrules the spoken form of the text
    note: Text = ""
    mood: Name = ""
    seconds: Pause = 0
    is_relative: bool = False  # a pause's `seconds` are times the length of the line before
    chosen: Id | None = None
    recorded: Id | None = None  # the recorded take that was chosen last, and perhaps still is
    failure: Failure | None = None
    in_context: bool = True
    in_export: bool = True
    line_id: Name = ""  # as a script names it
    chapter: Name = ""  # the title of the chapter that begins with this turn
    is_scene_break: bool = False
    subtitle: SubtitleTimes | None = None
    speed: Speed = 1
    gain: Decibels = 0
    fade_in: Pause = 0
    fade_out: Pause = 0

    @property
    def sort_key(self) -> str:
        """Turns stand in the order of these keys. No two are equal, as each ends with an id."""
        return self.position + self.id

    @property
    def failure_cause(self) -> str:
        """Why the turn, as it is now, couldn't be spoken; else an empty string."""
        if self.failure and self.failure.state == self._state():
            return self.failure.cause
        return ""

    def failed(self, cause: str) -> "Turn":
        """Return the turn, marked with why it couldn't be spoken."""
        return self.replace(failure=Failure(cause=cause, state=self._state()))

    def continuation(self) -> "Turn":
        """Make an empty turn that goes on from this one: of its speaker, and with its settings."""
        settings = {"kind", "speaker", "mood", "in_context", "in_export", "speed", "gain"}
        return Turn.model_validate(self.model_dump(include=settings))

    def _state(self) -> str:
        state = repr((self.speaker, self.text, self.spoken, self.chosen))
        return hashlib.sha256(state.encode()).hexdigest()[:16]

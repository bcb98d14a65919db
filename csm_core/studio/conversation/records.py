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
    """The roles in a conversation that was held in Talk: who talks with whom.

    A role is vacant until it is first needed, and again once its speaker has left the cast.
    """

    person: Id | None = None  # the speaker whom the user speaks as
    answerer: Id | None = None  # the speaker whom the model answers as
    voice: Name = ""  # the library's voice for answers, by which a vacant role is filled
    character: Annotated[Text, Field(max_length=limits.PERSONA_CHARACTERS)] = ""


class Details(Record):
    """The settings of a conversation as a whole."""

    title: Name = UNTITLED
    author: Name = ""
    cover: File | None = None
    independent: bool = False  # a line's only context is its speaker's voice
    is_timed: bool = False  # each line starts at its subtitle's time
    partner: Partner | None = None


class Speaker(Record):
    """A member of the cast."""

    id: Id = Field(default_factory=new_id)
    position: Count = 0  # orders the cast; it may have gaps
    name: Name
    voice: Voice | None = None  # a copy, which outlives the voice in the library
    own_voice: OwnVoice | None = None  # set instead of `voice`, never beside it
    speed: Speed = 1
    gain: Decibels = 0

    @property
    def has_voice(self) -> bool:
        return bool(self.voice or self.own_voice)


class SubtitleTimes(Record):
    """The times at which a subtitle appears and disappears, in seconds."""

    start: Annotated[float, Field(ge=0)]
    end: Annotated[float, Field(ge=0)]


class TurnFailure(Record):
    """The reason why a turn got no take. It applies until the turn is changed or gets a take."""

    cause: str
    state: str  # a digest of the turn as it was when it failed


class Turn(Record):
    """One row of a conversation: a line, a stage direction, a pause, or other sound."""

    id: Id = Field(default_factory=new_id)
    position: Annotated[str, Field(pattern="^[0-9a-f]*$")] = ""  # see positions.py
    kind: Literal["speech", "direction", "pause", "sound"] = "speech"
    speaker: Id | None = None  # only speech has one
    #: What the person wants said. While a recording is chosen, empty means "what it says".
    text: LongText = ""
    spoken: Text = ""  # if not empty, this is said instead of the text's automatic spoken form
    note: Text = ""  # how the line is to be said
    mood: Name = ""
    seconds: Pause = 0  # the length of a pause
    is_relative: bool = False  # if so, `seconds` multiplies the length of the line before
    chosen: Id | None = None  # the take that is played and exported
    recorded: Id | None = None  # the recorded take that was chosen last, and perhaps still is
    failure: TurnFailure | None = None
    in_context: bool = True  # later lines may have this turn in their context
    in_export: bool = True
    line_id: Name = ""  # the line's id in the script that it came from, if it had one
    chapter: Name = ""  # the title of the chapter that begins with this turn
    is_scene_break: bool = False
    subtitle: SubtitleTimes | None = None
    speed: Speed = 1
    gain: Decibels = 0
    fade_in: Pause = 0
    fade_out: Pause = 0

    @property
    def sort_key(self) -> str:
        """The key by which turns are ordered. No two are equal, as each ends with an id."""
        return self.position + self.id

    @property
    def failure_cause(self) -> str:
        """The reason why the turn, as it is now, couldn't be spoken, or an empty string."""
        if self.failure and self.failure.state == self._digest():
            return self.failure.cause
        return ""

    def failed(self, cause: str) -> "Turn":
        """Return the turn, marked with why it couldn't be spoken."""
        return self.replace(failure=TurnFailure(cause=cause, state=self._digest()))

    def continuation(self) -> "Turn":
        """Make an empty turn with the same speaker and settings as this one."""
        settings = {"kind", "speaker", "mood", "in_context", "in_export", "speed", "gain"}
        return Turn.model_validate(self.model_dump(include=settings))

    def _digest(self) -> str:
        """Hash the fields whose change makes an earlier failure obsolete."""
        state = repr((self.speaker, self.text, self.spoken, self.chosen))
        return hashlib.sha256(state.encode()).hexdigest()[:16]

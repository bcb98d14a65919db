"""What the studio keeps. These are its format on disk, in the database and in project files."""

import re
import secrets
from dataclasses import dataclass, field
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from csm_core import limits
from csm_core.errors import NotFoundError

FORMAT = 2
FILE_NAME = r"[0-9a-f]{32}\.[a-z0-9]{1,5}"  # a digest of the content, and a suffix


def _one_line(text: str) -> str:
    return " ".join("".join(c if c >= " " else " " for c in text).split())


def _lines(text: str) -> str:
    """Line breaks stay, since a paragraph or an item of a list ends with a pause."""
    return re.sub("\n{3,}", "\n\n", "\n".join(map(_one_line, text.splitlines()))).strip()


def new_id() -> str:
    return secrets.token_hex(6)


Id = Annotated[str, Field(pattern=r"^[0-9a-f]{12}$")]
File = Annotated[str, Field(pattern=f"^{FILE_NAME}$")]
Name = Annotated[str, Field(max_length=limits.NAME_CHARACTERS), AfterValidator(_one_line)]
Text = Annotated[str, Field(max_length=limits.LINE_CHARACTERS), AfterValidator(_lines)]
LongText = Annotated[str, Field(max_length=limits.TRANSCRIPT_CHARACTERS), AfterValidator(_lines)]
SpeakerId = Annotated[int, Field(ge=0, lt=limits.SPEAKERS)]
Count = Annotated[int, Field(ge=0)]
Seed = Annotated[int, Field(ge=0, lt=2**53)]  # what JavaScript holds exactly
Pause = Annotated[float, Field(ge=0, le=limits.PAUSE_SECONDS)]
Temperature = Annotated[float, Field(ge=0, le=5)]
TopK = Annotated[int, Field(ge=1, le=2048)]


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    def but(self, **changes: object) -> Self:
        return self.model_validate(dict(self) | changes)


class Voice(Record):
    name: Name
    transcript: Text
    audio: File
    samples: Count


class OwnVoice(Record):
    """No reference: the model speaks as it was trained to under this id."""

    speaker_id: Annotated[int, Field(ge=0, lt=limits.SPEAKER_IDS)]


class Speaker(Record):
    name: Name
    voice: Voice | None = None  # a copy, which outlives the library's
    own_voice: OwnVoice | None = None  # in its place


class Check(Record):
    """What Whisper made of a piece."""

    heard: str
    problems: tuple[str, ...] = ()
    flagged: tuple[Count, ...] = ()  # indices into the words of the piece's text
    faults: Count = 0


class Piece(Record):
    """A stretch of a take that serves as one turn of context."""

    text: str  # as it is said
    start: Count  # in samples
    stop: Count
    frames: Count = 0  # of the take's codes
    seed: Seed | None = None
    ending: Literal["end", "limit", "silence"] = "end"
    check: Check | None = None


class Generation(Record):
    model: str
    seed: Seed
    temperature: Temperature
    top_k: TopK
    speaker: SpeakerId
    voice: File | None  # the chosen voice or the recording that it followed
    own_voice: OwnVoice | None = None
    codes: File | None  # 16-bit integers, a frame after another; if lost, the audio serves
    codebooks: Annotated[int, Field(ge=1)]
    prompt_rows: Count = 0
    cached_rows: Count = 0


class Take(Record):
    id: Id = Field(default_factory=new_id)
    turn: Id
    made: float  # seconds since 1970
    text: str  # as it was typed, or for a recording as Whisper heard it
    audio: File
    samples: Count
    outline: Annotated[str, Field(pattern=r"^\d{0,200}$")]
    # A recording has none, or if it is long, one: the excerpt that the model hears.
    pieces: tuple[Piece, ...] = ()
    original: File | None = None  # a recording, as it came
    generation: Generation | None = None
    accepted: bool = False  # by the person, whatever its checks say

    @property
    def spoken(self) -> str:
        return " ".join(piece.text for piece in self.pieces)

    @property
    def faults(self) -> int:
        return sum(piece.check.faults for piece in self.pieces if piece.check)

    @property
    def failed(self) -> bool:
        return self.faults > 0 and not self.accepted


class Turn(Record):
    id: Id = Field(default_factory=new_id)
    kind: Literal["speech", "direction", "pause"] = "speech"
    speaker: SpeakerId = 0
    text: LongText = ""  # for a recording, empty means "as Whisper heard it"
    spoken: Text = ""  # overrules the spoken form of the text
    note: Text = ""
    seconds: Pause = 0
    chosen: Id | None = None
    in_context: bool = True
    in_export: bool = True


class Settings(Record):
    temperature: Temperature = 0.9
    top_k: TopK = 50
    check: bool = True
    whisper: Literal["tiny", "base", "small"] = "base"
    language: Annotated[str, Field(pattern=r"^([a-z]{2,3})?$")] = "en"  # empty: Whisper detects it
    task: Literal["transcribe", "translate"] = "transcribe"
    pronunciations: Annotated[dict[Name, Name], Field(max_length=1000)] = {}


@dataclass
class Conversation:
    id: str
    title: str = "Untitled"
    speakers: tuple[Speaker, ...] = (Speaker(name="Speaker 1"), Speaker(name="Speaker 2"))
    order: tuple[str, ...] = ()
    turns: dict[str, Turn] = field(default_factory=dict)
    takes: dict[str, Take] = field(default_factory=dict)  # also of turns that undo can bring back

    def turn(self, turn_id: str) -> Turn:
        if turn_id not in self.turns:
            raise NotFoundError("That turn has been deleted, perhaps in another tab.")
        return self.turns[turn_id]

    def in_order(self) -> list[Turn]:
        return [self.turns[turn_id] for turn_id in self.order]

    def chosen(self, turn: Turn) -> Take | None:
        return self.takes[turn.chosen] if turn.chosen else None

    def text_of(self, turn: Turn) -> str:
        take = self.chosen(turn)
        return turn.text or (take.text if take else "")

"""What the studio keeps. These are its format on disk, in the database and in project files."""

import hashlib
import re
import secrets
import textwrap
from dataclasses import dataclass, field, replace
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from csm_core import limits
from csm_core.errors import NotFoundError
from csm_core.rates import SAMPLE_RATE
from csm_core.recognition.options import WhisperOptions
from csm_core.text.asides import Silence

FORMAT = 2
UNTITLED = "Untitled"
OPENING_TURNS = 5  # among which a first line is sought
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
Speed = Annotated[float, Field(ge=limits.SPEEDS[0], le=limits.SPEEDS[1])]
Decibels = Annotated[float, Field(ge=limits.DECIBELS[0], le=limits.DECIBELS[1])]
TakesAtOnce = Annotated[int, Field(ge=1, le=limits.TAKES_AT_ONCE)]
TopK = Annotated[int, Field(ge=1, le=2048)]


class Record(BaseModel):
    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        json_schema_serialization_defaults_required=True,
    )

    def replace(self, **changes: object) -> Self:
        return self.model_validate(dict(self) | changes)


class VoiceClip(Record):
    """Where a voice ended before another clip was added to it."""

    samples: Count
    transcript: Text


class Voice(Record):
    name: Name
    transcript: Text
    audio: File
    samples: Count
    earlier: tuple[VoiceClip, ...] = ()


class OwnVoice(Record):
    """No reference: the model speaks as it was trained to under this id."""

    speaker_id: Annotated[int, Field(ge=0, lt=limits.SPEAKER_IDS)]


class Speaker(Record):
    name: Name
    voice: Voice | None = None  # a copy, which outlives the library's
    own_voice: OwnVoice | None = None  # in its place
    speed: Speed = 1
    gain: Decibels = 0

    @property
    def has_voice(self) -> bool:
        return bool(self.voice or self.own_voice)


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
    pause: Pause = 0  # that was asked for after it
    is_relative: bool = False


class Generation(Record):
    model: str
    fingerprint: str | None = None  # of its weights and adapter
    seed: Seed
    temperature: Temperature
    top_k: TopK
    speaker: SpeakerId
    voice: File | None  # the chosen voice or the recording that it followed
    own_voice: OwnVoice | None = None
    alone: bool = False  # it heard only that voice, and not the conversation
    codes: File | None  # 16-bit integers, a frame after another; if lost, the audio serves
    codebooks: Annotated[int, Field(ge=1)]
    prompt_rows: Count = 0
    cached_rows: Count = 0
    kept: Count = 0  # its first samples, which are another take's


class Word(Record):
    text: str
    start: Count  # in samples
    stop: Count


class Source(Record):
    """The longer recording from which a take was cut."""

    audio: File
    start: Count  # in samples
    clarity: Annotated[float, Field(ge=0, le=1)] = 0  # how surely it holds one person alone


class StoredTake(Record):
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
    source: Source | None = None
    generation: Generation | None = None
    accepted: bool = False  # by the person, whatever its checks say
    unfinished: bool = False  # until its check, and any retakes, are done
    draft: bool = False  # it was spoken before the line ahead of it, and is to be spoken again
    interrupted: bool = False  # it holds only what was heard before someone broke in
    words: tuple[Word, ...] = ()

    @property
    def parts(self) -> list[tuple[str, Silence]]:
        """What is said, with the pauses that were asked for."""
        lead = Silence(self.pieces[0].start / SAMPLE_RATE if self.pieces else 0)
        return [("", lead), *((p.text, Silence(p.pause, p.is_relative)) for p in self.pieces)]

    def excerpt(self, transcript: str) -> tuple[str, int]:
        """The words and the samples that the model hears of a recording with this transcript."""
        if self.pieces:
            return self.pieces[0].text, self.pieces[0].stop
        return transcript, self.samples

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
    is_relative: bool = False  # a pause's `seconds` are times the length of the line before
    chosen: Id | None = None
    in_context: bool = True
    in_export: bool = True
    line_id: Name = ""  # as a script names it
    speed: Speed = 1
    gain: Decibels = 0


class Failure(Record):
    """Why a turn got no take. It holds until the turn is changed or gets one."""

    cause: str
    state: str

    @classmethod
    def of(cls, turn: Turn, cause: str) -> Self:
        state = repr((turn.speaker, turn.text, turn.spoken, turn.chosen))
        return cls(cause=cause, state=hashlib.sha256(state.encode()).hexdigest()[:16])


class Part(Record):
    """A line's place in a render. Waves follow one another, and a wave's runs go side by side."""

    wave: Count
    run: Count = 0
    since: Id | None = None  # the first turn that it hears beside the voices; None: as any line


class Opening(Record):
    """Of a take, which a new one keeps and continues."""

    take: Id
    starts: tuple[Count, ...]  # of each word that stays, as it is said; then where they end


class TakeRequest(Record):
    """A turn in the speech queue."""

    turn: Id
    made: float  # seconds since 1970
    again: bool = False  # even if its take fits it
    awaited: bool = False  # someone waits to hear it, so it goes before a render's lines
    seed: Seed | None = None
    like: Id | None = None  # a take whose words, seeds and sampling to use
    opening: Opening | None = None
    compare: bool = False  # first a take that hears only its voice, with the same seed
    takes: TakesAtOnce = 1
    keeps_voice: bool = False  # of its own last take, which lines that are under way follow
    part: Part | None = None
    then: Part | None = None  # in which it is spoken again, so that this take is a draft
    page: Name = ""  # that asked for it
    is_played: bool = True  # by that page, as it is made
    model: str | None = None  # that was speaking when it was asked for
    characters: Count = 0  # for the time that is left


class Settings(Record):
    temperature: Temperature = 0.9
    top_k: TopK = 50
    seed: Seed | None = None  # of the page's lines
    check: bool = True
    whisper: Literal["tiny", "base", "small"] = "base"
    language: Annotated[str, Field(pattern=r"^([a-z]{2,3})?$")] = "en"  # empty: Whisper detects it
    task: Literal["transcribe", "translate"] = "transcribe"
    pronunciations: Annotated[dict[Name, Name], Field(max_length=1000)] = {}
    talk_voice: Name = ""  # empty: the library's default
    character: Annotated[str, Field(max_length=limits.CHARACTER_CHARACTERS)] = "A curious friend"

    @property
    def for_transcripts(self) -> WhisperOptions:
        return WhisperOptions(self.whisper, self.language or None, self.task)


class ChosenModel(Record):
    """What the owner has switched to."""

    model: str
    lora: str | None = None
    tokenizer: str | None = None


@dataclass
class Conversation:
    id: str
    title: str = UNTITLED
    speakers: tuple[Speaker, ...] = (Speaker(name="Speaker 1"), Speaker(name="Speaker 2"))
    order: tuple[str, ...] = ()
    turns: dict[str, Turn] = field(default_factory=dict)
    takes: dict[str, StoredTake] = field(
        default_factory=dict
    )  # also of turns that undo can bring back
    failures: dict[str, Failure] = field(default_factory=dict)  # by turn
    independent: bool = False  # each line hears only its speaker's voice

    @property
    def name(self) -> str:
        """Its title, or until it is given one, how its first line begins."""
        if self.title != UNTITLED:
            return self.title
        turns = (self.turns[turn] for turn in self.order[:OPENING_TURNS])
        line = next(filter(None, (self.text_of(t) for t in turns if t.kind == "speech")), UNTITLED)
        return textwrap.shorten(line[:200], 48, placeholder="…").lstrip("…") or line[:48]

    def copy(self) -> Self:
        """One that can be changed. The records themselves never are."""
        turns, takes, failures = self.turns.copy(), self.takes.copy(), self.failures.copy()
        return replace(self, turns=turns, takes=takes, failures=failures)

    def failure(self, turn: Turn) -> str:
        found = self.failures.get(turn.id)
        return found.cause if found and found == Failure.of(turn, found.cause) else ""

    def turn(self, turn_id: str) -> Turn:
        if turn_id not in self.turns:
            raise NotFoundError("That turn has been deleted, perhaps in another tab.")
        return self.turns[turn_id]

    def in_order(self) -> list[Turn]:
        return [*map(self.turns.__getitem__, self.order)]

    def chosen(self, turn: Turn) -> StoredTake | None:
        return self.takes[turn.chosen] if turn.chosen else None

    def recording_of(self, turn: Turn) -> StoredTake | None:
        return take if (take := self.chosen(turn)) and not take.generation else None

    def text_of(self, turn: Turn) -> str:
        take = self.chosen(turn)
        return turn.text or (take.text if take else "")

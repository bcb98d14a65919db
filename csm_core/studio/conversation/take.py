"""The stored records of sound: a take of a turn, and the recording that takes are cut from."""

from bisect import bisect_right
from typing import Annotated, Literal

from pydantic import Field

from csm_core.rates import SAMPLE_RATE
from csm_core.studio.conversation.values import (
    Count,
    Digest,
    File,
    Id,
    LongText,
    Name,
    Pause,
    Record,
    Seed,
    Several,
    Temperature,
    Text,
    TopK,
    digest_of,
    new_id,
)
from csm_core.studio.conversation.voice import OwnVoice
from csm_core.text.asides import Silence


class Section(Record):
    """A part of a recording, in samples from where the recording began when it was added."""

    recording: Id
    start: Count
    stop: Count

    @property
    def samples(self) -> int:
        return self.stop - self.start

    def overlaps(self, other: "Section") -> bool:
        is_same_recording = self.recording == other.recording
        return is_same_recording and self.start < other.stop and other.start < self.stop


class Extent(Record):
    """A stretch of a recording that its files hold, and the sample of the files where it lies."""

    start: Count
    stop: Count
    offset: Count


class Recording(Record):
    """What a person recorded or uploaded. It stays for as long as some take is cut from it.

    When the sound that no take uses is discarded, the files hold only the remaining `extents`, one
    after another. The takes' sections are still valid then, so no take has to change.
    """

    id: Id = Field(default_factory=new_id)
    audio: File  # trimmed and levelled, at the studio's sample rate
    extents: Annotated[Several[Extent], Field(min_length=1)]
    original: File | None = None  # the same sound in the quality in which it came
    #: The sample of the original at which `audio` begins. None means where its speech begins.
    lead: Annotated[int, Field(gt=-SAMPLE_RATE, lt=2**31)] | None = None

    @property
    def samples(self) -> int:
        """The length of its audio file."""
        last = self.extents[-1]
        return last.offset + last.stop - last.start

    def offset_of(self, section: Section) -> int | None:
        """Find where a section begins in the files. Return None if they don't hold all of it."""
        index = bisect_right(self.extents, section.start, key=lambda one: one.start) - 1
        extent = self.extents[max(index, 0)]
        if not extent.start <= section.start < section.stop <= extent.stop:
            return None
        return extent.offset + section.start - extent.start


class Check(Record):
    """What Whisper and the speaker model made of a piece."""

    heard: str
    problems: Several[str] = ()
    flagged: Several[Count] = ()  # indices into the words of the piece's text
    faults: Count = 0


class Piece(Record):
    """A stretch of a generated take that serves as one turn of context."""

    text: str  # as it is said
    start: Count  # in samples
    stop: Count
    frames: Count = 0  # of the take's codes
    seed: Seed | None = None
    ending: Literal["end", "limit", "silence"] = "end"
    check: Check | None = None
    pause: Pause = 0  # that was asked for after it
    is_relative: bool = False


class FollowedVoice(Record):
    """The sound from which a generated take got its voice. It keeps no file on the disk."""

    digest: Digest
    sections: Several[Section] = ()  # if it was a recorded turn, and not a chosen voice


class Patch(Record):
    """The samples of a take that were generated in the place of some words of another take."""

    start: Count
    stop: Count


class Generation(Record):
    """How the model made a take."""

    model: str
    fingerprint: str | None = None  # of its weights and adapter
    seed: Seed
    temperature: Temperature
    top_k: TopK
    voice: FollowedVoice | None
    own_voice: OwnVoice | None = None
    mood: Name = ""
    adapter: Digest | None = None  # of the voice's own weights
    alone: bool = False  # it heard only that voice, and not the conversation
    codes: File | None  # 16-bit integers, a frame after another; if lost, the audio serves
    codebooks: Annotated[int, Field(ge=1)]
    prompt_rows: Count = 0
    cached_rows: Count = 0
    kept: Count = 0  # its first samples, which are another take's
    patches: Several[Patch] = ()  # if there are any, all other samples are another take's


class Excerpt(Record):
    """The opening of a long recording, which is all of it that the model hears."""

    samples: Count
    #: Whisper's words for the opening alone, which show how much of the transcript it holds.
    #: None until Whisper has been asked, and empty if Whisper couldn't be had.
    heard: Text | None = None


class StoredTake(Record):
    """One sound of a turn, recorded or generated. Its sound and its origin never change."""

    id: Id = Field(default_factory=new_id)
    turn: Id
    number: Count = 0  # orders the takes of a turn
    made: float  # seconds since 1970
    audio: File
    samples: Count
    outline: Annotated[str, Field(pattern=r"^\d{0,200}$")]
    speaker: Id | None = None  # who is heard in it; they may since have left the cast
    text: LongText  # what it says: a generated line as it was typed, or a recording's transcript

    # A recorded take has these:
    sections: Several[Section] = ()  # which follow each other in its sound
    clarity: Annotated[float, Field(ge=0, le=1)] = 0  # how surely it holds one person alone
    excerpt: Excerpt | None = None
    awaits_listening: bool = False  # and so may still be split into turns
    is_typed: bool = False  # a person has typed, corrected or emptied its transcript

    # A generated take has these:
    generation: Generation | None = None
    pieces: Several[Piece] = ()
    retake_of: Id | None = None  # the take that it was to improve on, and goes with at an undo
    accepted: bool = False  # by the person, whatever its checks say
    unfinished: bool = False  # until its check, and any retakes, are done
    draft: bool = False  # it was spoken before the line ahead of it, and is to be spoken again
    interrupted: bool = False  # it holds only what was heard before someone broke in

    @property
    def parts(self) -> list[tuple[str, Silence]]:
        """What a generated take says, with the pauses that were asked for."""
        lead = Silence(self.pieces[0].start / SAMPLE_RATE if self.pieces else 0)
        said = [(piece.text, Silence(piece.pause, piece.is_relative)) for piece in self.pieces]
        return [("", lead), *said]

    @property
    def faults(self) -> int:
        return sum(piece.check.faults for piece in self.pieces if piece.check)

    @property
    def failed(self) -> bool:
        return self.faults > 0 and not self.accepted

    def holds(self, voice: FollowedVoice) -> bool:
        """Tell whether this recorded take is the sound that a line followed, or a cut of it."""
        if digest_of(self.audio) == voice.digest:
            return True
        return any(own.overlaps(other) for own in self.sections for other in voice.sections)


class Word(Record):
    """When a word is said in a take, in samples."""

    text: str
    start: Count
    stop: Count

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
    """A range of a recording that its files still hold, and where in the files that range lies."""

    start: Count  # in samples, counted as a section's are
    stop: Count
    offset: Count  # the sample of the files at which `start` lies


class Recording(Record):
    """A sound that a person recorded or uploaded. It is kept while some take is cut from it.

    When the sound that no take uses is discarded, the files hold only the remaining `extents`, one
    after another. The takes' sections are still valid then, so no take has to change.
    """

    id: Id = Field(default_factory=new_id)
    audio: File  # trimmed and levelled, at the studio's sample rate
    extents: Annotated[Several[Extent], Field(min_length=1)]
    original: File | None = None  # the same sound in the quality in which it came
    #: The sample of the original at which `audio` begins. None means where its speech begins.
    lead: Annotated[int, Field(gt=-SAMPLE_RATE, lt=2**31)] | None = None
    #: The pauses and music that a split has left out, which return if it is kept whole.
    gaps: Several[Section] = ()

    @property
    def samples(self) -> int:
        """The length of the recording's audio file."""
        last = self.extents[-1]
        return last.offset + last.stop - last.start

    def offset_of(self, section: Section) -> int | None:
        """Find where a section begins in the files. Return None if they don't hold all of it."""
        index = bisect_right(self.extents, section.start, key=lambda extent: extent.start) - 1
        extent = self.extents[max(index, 0)]
        if not extent.start <= section.start < section.stop <= extent.stop:
            return None
        return extent.offset + section.start - extent.start


class Check(Record):
    """The result of checking a piece with Whisper and the speaker model."""

    heard: str  # Whisper's transcript
    problems: Several[str] = ()  # as sentences for the person
    flagged: Several[Count] = ()  # indices into the words of the piece's text
    faults: Count = 0  # a score by which takes are compared; 0 passes


class Piece(Record):
    """A part of a generated take that serves as one turn of context."""

    text: str  # in its spoken form
    start: Count  # in samples
    stop: Count
    frames: Count = 0  # how many frames of the take's codes belong to this piece
    seed: Seed | None = None
    ending: Literal["end", "limit", "silence"] = "end"  # why generation stopped
    check: Check | None = None
    pause: Pause = 0  # the silence that was asked for after the piece
    is_relative: bool = False  # `pause` is a multiple of the speech's length, and not seconds


class FollowedVoice(Record):
    """The sound from which a generated take got its voice. It keeps no file on the disk."""

    digest: Digest  # of the sound's audio file
    sections: Several[Section] = ()  # if it was a recorded turn, and not a chosen voice


class Patch(Record):
    """The samples of a take that were generated in the place of some words of another take."""

    start: Count
    stop: Count


class Generation(Record):
    """The model, the settings and the voice with which a take was generated, and its codes."""

    model: str
    fingerprint: str | None = None  # of the model's weights and adapter
    seed: Seed
    temperature: Temperature
    top_k: TopK
    voice: FollowedVoice | None  # None if the take got its voice from no sound
    own_voice: OwnVoice | None = None
    mood: Name = ""
    adapter: Digest | None = None  # of the voice's own weights
    alone: bool = False  # the context was only the voice, and not the conversation
    codes: File | None  # 16-bit integers, frame by frame; if they are lost, the audio is used
    codebooks: Annotated[int, Field(ge=1)]
    prompt_rows: Count = 0  # the first prompt's length, in positions of the model's context
    cached_rows: Count = 0  # how many of those were already in the cache
    kept: Count = 0  # how many samples at the start were kept from another take
    patches: Several[Patch] = ()  # if any, the audio outside them is copied from another take


class Excerpt(Record):
    """The opening of a long recording, which is the only part that goes into a line's context."""

    samples: Count
    #: Whisper's words for the opening alone, which show how much of the transcript it holds.
    #: None until Whisper has been asked, and empty if Whisper wasn't available.
    heard: Text | None = None


class StoredTake(Record):
    """One sound of a turn, recorded or generated. Its sound and its origin never change."""

    id: Id = Field(default_factory=new_id)
    turn: Id
    number: Count = 0  # orders the takes of a turn
    made: float  # seconds since 1970
    audio: File
    samples: Count
    outline: Annotated[str, Field(pattern=r"^\d{0,200}$")]  # the waveform's peaks, a digit each
    speaker: Id | None = None  # who speaks in it; they may since have left the cast
    text: LongText  # what it says: a generated line as it was typed, or a recording's transcript

    # A recorded take has these:
    sections: Several[Section] = ()  # the parts of recordings that it is made of, in order
    clarity: Annotated[float, Field(ge=0, le=1)] = 0  # how surely it holds one person alone
    excerpt: Excerpt | None = None
    #: The code of the language that it sounds like, or empty for English or if that isn't known.
    foreign_language: Annotated[str, Field(pattern=r"^([a-z]{2,3})?$")] = ""
    awaits_listening: bool = False  # it awaits transcription, and may still be split into turns
    is_typed: bool = False  # a person has typed, corrected or emptied its transcript

    # A generated take has these:
    generation: Generation | None = None
    pieces: Several[Piece] = ()
    retake_of: Id | None = None  # the take that it was to improve on; an undo removes both
    accepted: bool = False  # by the person, whatever its checks say
    unfinished: bool = False  # until its check, and any retakes, are done
    draft: bool = False  # provisional: spoken before the line ahead of it, and to be spoken again
    interrupted: bool = False  # it holds only what was played before someone broke in

    @property
    def parts(self) -> list[tuple[str, Silence]]:
        """The spoken words of a generated take, each with the pause that was asked for after them.

        The first part has no words, and holds the silence with which the take begins.
        """
        lead = Silence(self.pieces[0].start / SAMPLE_RATE if self.pieces else 0)
        said = [(piece.text, Silence(piece.pause, piece.is_relative)) for piece in self.pieces]
        return [("", lead), *said]

    @property
    def problems(self) -> list[str]:
        """What the checks have found wrong with the pieces, as sentences for the person."""
        checks = [piece.check for piece in self.pieces if piece.check]
        return [problem for check in checks for problem in check.problems]

    @property
    def faults(self) -> int:
        return sum(piece.check.faults for piece in self.pieces if piece.check)

    @property
    def failed(self) -> bool:
        """Whether the checks have found faults that the person hasn't accepted."""
        return self.faults > 0 and not self.accepted

    def holds(self, voice: FollowedVoice) -> bool:
        """Tell whether this recorded take is the sound that a line followed, or a cut of it."""
        if digest_of(self.audio) == voice.digest:
            return True
        return any(own.overlaps(other) for own in self.sections for other in voice.sections)


class Word(Record):
    """A word of a take, with the samples at which it begins and ends."""

    text: str
    start: Count
    stop: Count

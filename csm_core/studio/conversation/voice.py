"""The stored records of a voice, which the library and a conversation's speakers both hold."""

from typing import Annotated

from pydantic import Field

from csm_core import limits
from csm_core.studio.conversation.values import Count, File, Id, Name, Record, Several, Text


class VoiceClip(Record):
    """One of the recordings that follow each other in a voice's audio file."""

    samples: Count
    transcript: Text


class Mood(Record):
    """A recording of the same voice in a certain manner, such as whispering."""

    name: Name
    audio: File
    samples: Count
    transcript: Text


class Adapter(Record):
    """LoRA weights that were trained on a voice."""

    weights: File
    model: str  # the name of the base model that it fits
    fingerprint: str
    is_default: bool = True  # False if the voice sounds no better with it than with clips alone


class Voice(Record):
    """Speech and its words, from which the model takes a voice."""

    name: Name
    audio: File
    clips: Annotated[Several[VoiceClip], Field(min_length=1)]
    moods: Several[Mood] = ()
    adapter: Adapter | None = None
    library_id: Id | None = None  # in a conversation's copy: the voice that it was copied from

    @property
    def samples(self) -> int:
        return sum(clip.samples for clip in self.clips)

    @property
    def transcript(self) -> str:
        return " ".join(clip.transcript for clip in self.clips)

    def files(self) -> list[str]:
        """List the stored files that the voice needs."""
        names = [self.audio, *(mood.audio for mood in self.moods)]
        if self.adapter:
            names.append(self.adapter.weights)
        return names


class OwnVoice(Record):
    """A voice that the model was trained to have under a speaker id. It needs no reference."""

    speaker_id: Annotated[int, Field(ge=0, lt=limits.SPEAKER_IDS)]

"""The stored records of a workspace's settings."""

from typing import Annotated, Literal

from pydantic import Field

from csm_core import limits
from csm_core.recognition.options import WhisperOptions
from csm_core.studio.conversation.values import Name, Record, Seed, Temperature, TopK


class Settings(Record):
    temperature: Temperature = 0.9
    top_k: TopK = 50
    seed: Seed | None = None  # of the page's lines
    check: bool = True
    whisper: Literal["tiny", "base", "small"] = "base"
    language: Annotated[str, Field(pattern=r"^([a-z]{2,3})?$")] = "en"  # empty: Whisper detects it
    task: Literal["transcribe", "translate"] = "transcribe"
    pronunciations: Annotated[dict[Name, Name], Field(max_length=1000)] = Field(default={})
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

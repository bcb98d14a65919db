"""The stored records of a workspace's settings."""

from typing import Annotated, Literal

from pydantic import Field

from csm_core import limits
from csm_core.errors import InputError
from csm_core.recognition.options import WhisperOptions
from csm_core.studio.conversation.values import Name, Record, Seed, Temperature, TopK, one_line
from csm_core.text.spoken.pronunciations import read_pronunciations

MOST_PRONUNCIATIONS = 1000


class Settings(Record):
    temperature: Temperature = 0.9
    top_k: TopK = 50
    seed: Seed | None = None  # for lines that are spoken from the page; None: a random one each
    check: bool = True  # check each new take, and retake its bad pieces
    whisper: Literal["tiny", "base", "small"] = "base"
    language: Annotated[str, Field(pattern=r"^([a-z]{2,3})?$")] = ""  # empty: Whisper detects it
    task: Literal["transcribe", "translate"] = "transcribe"
    pronunciations: Annotated[dict[Name, Name], Field(max_length=MOST_PRONUNCIATIONS)] = Field(
        default={}
    )
    talk_voice: Name = ""  # empty: the library's default
    character: Annotated[str, Field(max_length=limits.PERSONA_CHARACTERS)] = "A curious friend"

    @property
    def for_transcripts(self) -> WhisperOptions:
        languages = (self.language,) if self.language else ()
        return WhisperOptions(self.whisper, languages, self.task)


class ChosenModel(Record):
    """The speech model that the studio's owner last switched to on the page."""

    model: str
    lora: str | None = None
    tokenizer: str | None = None


def parse_pronunciations(text: str) -> dict[str, str]:
    """Read typed pronunciations as the settings hold them, or name the line that doesn't fit."""
    pairs = read_pronunciations(text)
    if len(pairs) > MOST_PRONUNCIATIONS:
        raise InputError(f"There may be {MOST_PRONUNCIATIONS:,} pronunciations. Remove some.")
    for number, line in enumerate(text.splitlines(), start=1):
        for written, said in read_pronunciations(line).items():
            if max(len(written), len(said)) > limits.NAME_CHARACTERS:
                raise InputError(
                    f"Shorten line {number} ({line[:40]}…). The word and how to say it may have "
                    f"{limits.NAME_CHARACTERS} characters each."
                )
    return {one_line(written): one_line(said) for written, said in pairs.items()}

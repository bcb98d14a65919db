"""The records in which Whisper's results are returned."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from csm_core.recognition.languages import ENGLISH, language_name


@dataclass(frozen=True)
class Passage:
    """A piece of a recording that Whisper has heard at once, and what it made of that."""

    start: int  # in the samples of the recording
    stop: int
    text: str = ""  # empty for silence and noise
    language: str = ENGLISH  # the code of the language that Whisper was told to expect
    sounds_like: str = ENGLISH  # the language that is detected, whichever ones were allowed
    mean_logprob: float = 0  # of the text's tokens
    no_speech_probability: float = 1
    is_cut_off: bool = False  # Whisper was stopped, since no one says so much in that time.


class TimedWord(NamedTuple):
    """A word, and the samples of its recording at which it starts and stops."""

    text: str
    start: int
    stop: int


@dataclass(frozen=True)
class Transcript:
    """The passages of a recording that have words, in order."""

    passages: list[Passage]

    @classmethod
    def joined(cls, parts: Iterable["Transcript"]) -> "Transcript":
        """Return one transcript with the passages of all of these."""
        return cls([passage for part in parts for passage in part.passages])

    @property
    def text(self) -> str:
        return " ".join(passage.text for passage in self.passages)

    @property
    def language(self) -> str:
        """The code of the language in which most of it was transcribed."""
        return _longest((passage.language, passage) for passage in self.passages)

    @property
    def foreign_language(self) -> str:
        """The code of the language that most of it sounds like, or "" if that is English."""
        language = _longest((passage.sounds_like, passage) for passage in self.passages)
        return "" if language == ENGLISH else language


def foreign_language_notice(code: str, name: str) -> str:
    """Tell a person that the recording of this name is in the language with this code."""
    return (
        f"{name} sounds like {language_name(code)}. CSM speaks English, so lines that follow "
        "other languages may come out wrong."
    )


def _longest(passages: Iterable[tuple[str, Passage]]) -> str:
    """Return the language whose passages last longest in all, or English if there are none."""
    samples: Counter[str] = Counter({ENGLISH: 0})
    for language, passage in passages:
        samples[language] += passage.stop - passage.start
    return max(samples, key=lambda language: samples[language])

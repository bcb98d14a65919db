"""What Whisper is asked, and how much of it at once."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from csm_core.rates import Audio

LONGEST = 28.0  # seconds
WINDOWS = (10, 15, 20, 30)  # seconds. A clip's own length picks one, so its batch plays no part.


class Clip(NamedTuple):
    audio: Audio  # of at most LONGEST seconds
    will_do: Callable[[str], bool] = lambda _: False  # as its text, though Whisper isn't sure


@dataclass(frozen=True)
class WhisperOptions:
    size: str = "base"
    language: str | None = "en"  # None: Whisper detects it
    task: str = "transcribe"

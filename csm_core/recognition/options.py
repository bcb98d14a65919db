"""The clips and options that Whisper is given, in a module that doesn't import torch."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from csm_core.rates import Audio
from csm_core.recognition.languages import ENGLISH

MAX_CLIP_SECONDS = 28.0  # so that some silence follows a clip in the longest window
# The lengths in seconds to which a clip may be padded. Its own length picks one of them, so its
# transcript doesn't depend on the other clips in its batch.
WINDOW_SECONDS = (10, 15, 20, 30)


class Clip(NamedTuple):
    """Audio of at most MAX_CLIP_SECONDS seconds, to be transcribed in one piece."""

    audio: Audio
    #: A transcript that Whisper isn't sure of is normally made again in the longest window. If
    #: this function returns True for that transcript, it is kept instead.
    accepts: Callable[[str], bool] = lambda _: False


@dataclass(frozen=True)
class WhisperOptions:
    """Which Whisper model to use, and what to ask of it."""

    size: str = "base"
    #: The codes of the languages that the speech may be in. With none, it may be in any.
    languages: tuple[str, ...] = (ENGLISH,)
    task: str = "transcribe"
    #: The language of a clip that is too short or too unclear to tell.
    usual_language: str = ENGLISH

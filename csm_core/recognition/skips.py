"""Notices a *skip*: Whisper leaving speech out, often where the speaker or the language changes."""

from csm_core.rates import SAMPLE_RATE, Audio
from csm_core.recognition.activity import speech_in

#: People say about 17 bytes of text in a second, without their pauses. Bytes suit all scripts.
MIN_BYTES_PER_SECOND = 12
MIN_GROWTH = 1.15  # by which a transcript must be longer than another to say more


def may_have_skipped(text: str, sound: Audio) -> bool:
    """Tell whether a text is short for the amount of speech in its sound."""
    speech_seconds = sum(stop - start for start, stop in speech_in(sound)) / SAMPLE_RATE
    return len(text.encode()) < MIN_BYTES_PER_SECOND * speech_seconds


def says_more(text: str, other: str) -> bool:
    """Tell whether one transcript of a sound is clearly longer than another."""
    return len(text.strip().encode()) > MIN_GROWTH * len(other.encode())

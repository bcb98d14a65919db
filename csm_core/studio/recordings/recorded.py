"""Makes the takes that are recorded: whole, or cut from longer recordings."""

import time
from collections.abc import Iterable, Mapping
from functools import cache

from csm_core.audio.level import MARGIN, WINDOW, levelled, outline, split_at_pauses
from csm_core.audio.samples import Samples, between, concatenated
from csm_core.rates import SAMPLE_RATE, Audio
from csm_core.studio.conversation.take import Excerpt, Extent, Recording, Section, StoredTake
from csm_core.studio.recordings.sections import fused
from csm_core.studio.store.files import Files

WHOLE_SECONDS = 35  # a recording up to this is heard whole
WHOLE_SAMPLES = WHOLE_SECONDS * SAMPLE_RATE + 2 * (MARGIN + 2 * WINDOW)  # once it has margins
EXCERPT_SECONDS = 20


def excerpt(audio: Samples) -> Audio:
    """Return what the model hears of a recording: all of it, or its opening up to a pause."""
    if len(audio) <= WHOLE_SAMPLES:
        return audio[:]
    return next(split_at_pauses(audio[: 2 * EXCERPT_SECONDS * SAMPLE_RATE], EXCERPT_SECONDS))


def store_recording(files: Files, turn_id: str, audio: Samples) -> tuple[Recording, StoredTake]:
    """Store levelled sound as a new recording, with a take of all of it that has no words yet."""
    whole = Extent(start=0, stop=len(audio), offset=0)
    recording = Recording(audio=files.put_audio(audio), extents=(whole,))
    section = Section(recording=recording.id, start=0, stop=len(audio))
    return recording, _take(turn_id, recording.audio, audio, [section])


def cut_take(
    files: Files, recordings: Mapping[str, Recording], turn_id: str, sections: Iterable[Section]
) -> StoredTake:
    """Store these sections, and nothing that lies between them, as a take with no words yet."""
    sections = fused(sections)
    audio = levelled_sound(files, recordings, sections)
    return _take(turn_id, files.put_audio(audio), audio, sections)


def levelled_sound(
    files: Files, recordings: Mapping[str, Recording], sections: Iterable[Section]
) -> Samples:
    """Level each section by itself, since one person is often further from the microphone."""
    return concatenated([levelled(sound) for sound in sounds_of(files, recordings, sections)])


def sounds_of(
    files: Files, recordings: Mapping[str, Recording], sections: Iterable[Section]
) -> list[Samples]:
    """Return each section's sound, as its recording's audio file holds it."""
    audio_of = cache(files.audio)
    sounds: list[Samples] = []
    for section in sections:
        recording = recordings[section.recording]
        offset = recording.offset_of(section)
        assert offset is not None
        sounds.append(between(audio_of(recording.audio), offset, offset + section.samples))
    return sounds


def _take(turn_id: str, file_name: str, audio: Samples, sections: list[Section]) -> StoredTake:
    is_long = len(audio) > WHOLE_SAMPLES
    return StoredTake(
        turn=turn_id,
        made=time.time(),
        text="",
        audio=file_name,
        samples=len(audio),
        outline=outline(audio),
        sections=tuple(sections),
        excerpt=Excerpt(samples=len(excerpt(audio))) if is_long else None,
    )

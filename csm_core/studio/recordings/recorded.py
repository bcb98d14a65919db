"""Makes the takes that are recorded: whole, or cut from longer recordings."""

import time
from collections.abc import Iterable, Mapping
from functools import cache

from csm_core.audio.level import MARGIN_SAMPLES, WINDOW_SAMPLES, levelled, outline, split_at_pauses
from csm_core.audio.samples import Samples, between, concatenated
from csm_core.rates import SAMPLE_RATE, Audio
from csm_core.studio.conversation.take import Excerpt, Extent, Recording, Section, StoredTake
from csm_core.studio.recordings.sections import merge_adjacent
from csm_core.studio.store.files import Files

#: A recording up to this length goes into a line's context whole, and a longer one as an excerpt.
WHOLE_SECONDS = 35
#: The same limit in samples, with room for the margin that trimming leaves at each end.
#: Trimming works in whole windows, so two more of those allow for its rounding.
WHOLE_SAMPLES = WHOLE_SECONDS * SAMPLE_RATE + 2 * (MARGIN_SAMPLES + 2 * WINDOW_SAMPLES)
EXCERPT_SECONDS = 20


def excerpt(audio: Samples) -> Audio:
    """Return the part of a recording that serves as context: all, or its opening up to a pause."""
    if len(audio) <= WHOLE_SAMPLES:
        return audio[:]
    # Twice the length is enough to choose the first pause, and spares reading the whole file.
    opening = audio[: 2 * EXCERPT_SECONDS * SAMPLE_RATE]
    return next(split_at_pauses(opening, EXCERPT_SECONDS))


def store_recording(files: Files, turn_id: str, audio: Samples) -> tuple[Recording, StoredTake]:
    """Store levelled sound as a new recording, with a take of all of it that has no words yet."""
    whole = Extent(start=0, stop=len(audio), offset=0)
    recording = Recording(audio=files.put_audio(audio), extents=(whole,))
    section = Section(recording=recording.id, start=0, stop=len(audio))
    return recording, _new_take(turn_id, recording.audio, audio, [section])


def cut_take(
    files: Files, recordings: Mapping[str, Recording], turn_id: str, sections: Iterable[Section]
) -> StoredTake:
    """Store these sections, and nothing that lies between them, as a take with no words yet."""
    sections = merge_adjacent(sections)
    audio = levelled_sound(files, recordings, sections)
    return _new_take(turn_id, files.put_audio(audio), audio, sections)


def levelled_sound(
    files: Files, recordings: Mapping[str, Recording], sections: Iterable[Section]
) -> Samples:
    """Return the sound of these sections, one after another.

    Each is levelled by itself, since one person is often further from the microphone than another.
    """
    return concatenated([levelled(sound) for sound in sounds_of(files, recordings, sections)])


def sounds_of(
    files: Files, recordings: Mapping[str, Recording], sections: Iterable[Section]
) -> list[Samples]:
    """Return each section's sound, as its recording's audio file holds it."""
    audio_of = cache(files.audio)  # so that the sections of one recording share its reader
    sounds: list[Samples] = []
    for section in sections:
        recording = recordings[section.recording]
        offset = recording.offset_of(section)
        assert offset is not None
        sounds.append(between(audio_of(recording.audio), offset, offset + section.samples))
    return sounds


def _new_take(turn_id: str, file_name: str, audio: Samples, sections: list[Section]) -> StoredTake:
    """Make a recorded take, with no words yet, of audio that has been stored under this name."""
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

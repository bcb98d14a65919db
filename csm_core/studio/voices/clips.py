"""The clips of a person's own voices: cutting one from a recording, and correcting their words.

Nothing references the stored recording that a clip is cut from, so the sweep deletes it in time.
"""

import math
from pathlib import Path
from typing import NamedTuple

from csm_core import limits
from csm_core.audio.files import open_audio
from csm_core.audio.level import as_context
from csm_core.audio.samples import Samples, between
from csm_core.errors import InputError, NotFoundError
from csm_core.jobs import Steps, portion
from csm_core.rates import SAMPLE_RATE
from csm_core.recognition.diarization import Diarization
from csm_core.studio.conversation.values import clean_lines, one_line
from csm_core.studio.conversation.voice import Voice
from csm_core.studio.recordings.recorded import WHOLE_SAMPLES, WHOLE_SECONDS, excerpt
from csm_core.studio.store.workspace import Workspace
from csm_core.studio.voices.samples import SampleMaker

PARTS_OF_ONE_PERSON = 4  # the most parts to offer from a recording of one person
PARTS_OF_EACH_PERSON = 2  # the most to offer per person from a recording of several
SHORTEST_PART_SAMPLES = 2 * SAMPLE_RATE
PROGRESS_WHEN_DECODED = 0.1  # the job's progress once the recording has been decoded


class Part(NamedTuple):
    """A stretch of a recording that could be a voice."""

    person: int | None  # None if the part is the whole recording, with everyone in it
    start: float  # in seconds
    stop: float


class StoredClip(NamedTuple):
    """A recording from which a voice is about to be cut."""

    file: str
    best_parts: list[Part]  # at least one
    people: int


def add_clip(
    samples: SampleMaker, workspace: Workspace, path: Path, name: str
) -> Steps[StoredClip]:
    """Store a recording and find its best parts for a voice, as the steps of a job on READING."""
    with open_audio(path, name, folder=path.parent, progress_until=PROGRESS_WHEN_DECODED) as sound:
        file = workspace.files.put_audio(as_context(sound, name))
    audio = workspace.files.audio(file)
    with portion(PROGRESS_WHEN_DECODED, 1):
        found = yield from samples.people_in(audio)
    people = len(found.people)
    parts = _best_parts(found) if people > 1 or len(audio) > WHOLE_SAMPLES else []
    opening_seconds = math.ceil(10 * len(excerpt(audio)) / SAMPLE_RATE) / 10
    if not parts:
        parts.append(Part(0, 0, opening_seconds))
    elif len(audio) <= WHOLE_SAMPLES:  # The person may know better that it is one voice.
        parts.append(Part(None, 0, opening_seconds))
    return StoredClip(file, parts, people)


def _best_parts(found: Diarization) -> list[Part]:
    most = PARTS_OF_EACH_PERSON if len(found.people) > 1 else PARTS_OF_ONE_PERSON
    parts: list[Part] = []
    for stretch in found.best():
        chosen = sum(part.person == stretch.person for part in parts)
        if chosen < most and stretch.stop - stretch.start > SHORTEST_PART_SAMPLES:
            start = round(stretch.start / SAMPLE_RATE, 1)
            stop = round(stretch.stop / SAMPLE_RATE, 1)
            parts.append(Part(stretch.person, start, stop))
    return parts


def part_of(workspace: Workspace, clip: str, start: float, stop: float) -> Samples:
    """Return a stored clip's sound between two times in seconds, if that can be a voice."""
    whole = workspace.files.audio(clip)
    first = int(min(max(start * SAMPLE_RATE, 0), len(whole)))
    last = int(min(max(stop * SAMPLE_RATE, 0), len(whole)))
    if not SAMPLE_RATE <= last - first <= WHOLE_SAMPLES:
        raise InputError(
            f"Choose at least a second of the recording, and {WHOLE_SECONDS} at most. "
            f"It lasts {len(whole) / SAMPLE_RATE:.1f}."
        )
    return between(whole, first, last)


def own_voice_of(workspace: Workspace, voice_id: str) -> Voice:
    """Return one of the person's own voices by its id."""
    voice = workspace.voices().get(voice_id)
    if not voice:
        raise NotFoundError("That voice has been deleted, perhaps in another tab.")
    return voice


def transcript_lines(voice: Voice) -> str:
    """Return what a voice says, with one line for each of its clips."""
    return "\n".join(one_line(clip.transcript) for clip in voice.clips)


def with_transcript_lines(voice: Voice, text: str) -> Voice:
    """Return the voice with other words, which are given as `transcript_lines` returns them."""
    lines = [line for line in clean_lines(text).split("\n") if line]
    if not lines:
        raise InputError("A voice needs its words. Type what is said in it.")
    if len(voice.clips) == 1:
        lines = [" ".join(lines)]
    if len(lines) != len(voice.clips):
        raise InputError(f"This voice has {len(voice.clips)} clips. Write one line for each.")
    if any(len(line) > limits.LINE_CHARACTERS for line in lines):
        raise InputError(f"A clip's words may have {limits.LINE_CHARACTERS:,} characters.")
    clips = [clip.replace(transcript=line) for clip, line in zip(voice.clips, lines, strict=True)]
    return voice.replace(clips=clips)

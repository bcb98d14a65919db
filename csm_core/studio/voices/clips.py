"""The clips of a person's own voices: cutting one from a recording, and correcting their words.

Nothing names the stored recording that a clip is cut from, so it goes as deleted things do.
"""

import math
from pathlib import Path
from typing import NamedTuple

from csm_core import limits
from csm_core.audio.files import open_audio
from csm_core.audio.level import as_context
from csm_core.audio.samples import Samples, between
from csm_core.errors import InputError, NotFoundError
from csm_core.rates import SAMPLE_RATE
from csm_core.studio.conversation.values import clean_lines, one_line
from csm_core.studio.conversation.voice import Voice
from csm_core.studio.recordings.recorded import WHOLE_SAMPLES, WHOLE_SECONDS, excerpt
from csm_core.studio.store.workspace import Workspace
from csm_core.studio.voices.library import Library

OFFERED, OF_EACH = 4, 2  # parts: of one person, and of each of several


class Part(NamedTuple):
    person: int
    start: float  # in seconds
    stop: float


def add_clip(
    library: Library, workspace: Workspace, path: Path, name: str
) -> tuple[str, list[Part], int]:
    """Returns its stored file, its best parts for a voice, and how many people it holds."""
    with open_audio(path, name, folder=path.parent) as decoded:
        stored = workspace.files.put_audio(as_context(decoded, name))
    found = library.people_in(audio := workspace.files.audio(stored), workspace.key)
    people, parts = len(found.people), list[Part]()
    if people > 1 or len(audio) > WHOLE_SAMPLES:
        for person, start, stop, _ in found.best():
            is_wanted = sum(one.person == person for one in parts) < (
                OF_EACH if people > 1 else OFFERED
            )
            if is_wanted and stop - start > 2 * SAMPLE_RATE:
                parts.append(
                    Part(person, round(start / SAMPLE_RATE, 1), round(stop / SAMPLE_RATE, 1))
                )
    return (
        stored,
        parts or [Part(0, 0, math.ceil(10 * len(excerpt(audio)) / SAMPLE_RATE) / 10)],
        people,
    )


def part_of(workspace: Workspace, clip: str, start: float, stop: float) -> Samples:
    whole = workspace.files.audio(clip)
    first, last = (int(min(max(at * SAMPLE_RATE, 0), len(whole))) for at in (start, stop))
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

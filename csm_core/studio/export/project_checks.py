"""Refuses a project file that stands for far more than it holds, before that is expanded."""

import json
from collections import Counter
from pathlib import Path
from typing import IO, Any

import soundfile

from csm_core import limits
from csm_core.errors import InputError
from csm_core.rates import FRAME_SAMPLES, SAMPLE_RATE
from csm_core.studio.conversation.conversation import Conversation
from csm_core.studio.conversation.take import StoredTake
from csm_core.studio.recordings.recorded import WHOLE_SAMPLES
from csm_core.studio.store.files import Files

MOST_FIELDS = 64  # of a record
MOST_VALUES = 10 * limits.PROJECT_RECORDS  # numbers and texts, in all records together
MOST_TAKES = 2 * limits.TAKES  # of a turn, since retakes may pass the limit
MOST_COMPARISONS = 10_000_000  # of sections, to find the turns that hold the voices of lines
LONGEST_SOUND = 2 * limits.RECORDING_SECONDS * SAMPLE_RATE
LONGEST_PIECE = 300 * SAMPLE_RATE  # which is far more than the model can say at once
FRAME_BYTES = 2 * 32  # of codes, with all of Mimi's codebooks


def parse_index(index: bytes, name: str) -> dict[str, Any]:
    """Parse project.json. Its brackets and commas show beforehand how much memory that takes."""
    records = index.count(b"{") + index.count(b"[")
    most = limits.PROJECT_RECORDS
    if records > most or index.count(b",") > MOST_VALUES:
        raise InputError(f"{name} holds more than {most:,} records. Split the conversation.")
    parsed = json.loads(index, object_hook=_with_few_fields)
    if not isinstance(parsed, dict):
        raise ValueError("its index is no object")
    return parsed


def _with_few_fields(record: dict[str, Any]) -> dict[str, Any]:
    """Validation would collect an error for each unknown field."""
    if len(record) > MOST_FIELDS:
        raise ValueError("a record has too many fields")
    return record


def check_counts(index: dict[str, Any]) -> None:
    """Raise a ValueError if an index of any format has too many turns, speakers or takes."""
    if len(index["turns"]) > limits.TURNS or len(index["speakers"]) > limits.SPEAKERS:
        raise ValueError("it has too many turns or speakers")
    takes_by_turn = Counter(take["turn"] for take in index["takes"])
    if max(takes_by_turn.values(), default=0) > MOST_TAKES:
        raise ValueError("a turn has too many takes")


def check_sounds(conversation: Conversation, files: Files) -> None:
    """Raise a ValueError unless each file is as long as described, and no longer than is sane."""
    described = {(take.audio, take.samples) for take in conversation.takes.values()}
    described |= {(one.audio, one.samples) for one in conversation.recordings.values()}
    for voice in filter(None, (speaker.voice for speaker in conversation.speakers)):
        references = {(voice.audio, voice.samples)}
        references |= {(mood.audio, mood.samples) for mood in voice.moods}
        if any(samples > 2 * WHOLE_SAMPLES for _, samples in references):
            raise ValueError("a voice is too long")
        described |= references
    for file_name, samples in described:
        if samples_in(files.path(file_name)) != samples:
            raise ValueError("an audio file isn't as described")
        if not 0 < samples <= LONGEST_SOUND:
            raise ValueError("an audio file is empty or too long")
    for recording in conversation.recordings.values():
        offset = 0
        for extent in recording.extents:
            if extent.offset != offset or extent.stop <= extent.start:
                raise ValueError("a recording isn't made of its extents")
            offset += extent.stop - extent.start
    for take in conversation.takes.values():
        _check_take(take, files)
    takes = conversation.takes.values()
    voices = {(take.speaker, take.generation.voice) for take in takes if take.generation}
    followed = sum(1 + len(voice.sections) for _, voice in voices if voice)
    if followed * sum(len(take.sections) for take in takes) > MOST_COMPARISONS:
        raise ValueError("its takes have too many sections")


def _check_take(take: StoredTake, files: Files) -> None:
    if not take.generation:
        heard = take.excerpt.samples if take.excerpt else take.samples
        if heard > min(take.samples, 2 * WHOLE_SAMPLES):
            raise ValueError("the model would hear too much of a recording")
        return
    lengths = [piece.stop - piece.start for piece in take.pieces]
    are_sane = all(0 <= length <= LONGEST_PIECE for length in lengths)
    if not (lengths and are_sane and sum(lengths) <= take.samples + SAMPLE_RATE):
        raise ValueError("a take isn't made of its pieces")
    if codes := take.generation.codes:
        most_frames = len(lengths) * LONGEST_PIECE // FRAME_SAMPLES
        if files.path(codes).stat().st_size > most_frames * FRAME_BYTES:
            raise ValueError("a take has too many codes")


def samples_in(file: Path | IO[bytes]) -> int:
    """Return the length of a stored audio file, or raise if it isn't in the studio's format."""
    found = soundfile.info(file)
    if (found.samplerate, found.channels) != (SAMPLE_RATE, 1):
        raise ValueError("an audio file isn't as described")
    return int(found.frames)

"""Refuses a project file that would take far more memory or time than its size suggests."""

import json
from collections import Counter
from pathlib import Path
from typing import IO, Any

import soundfile

from csm_core import limits
from csm_core.errors import InputError
from csm_core.rates import FRAME_SAMPLES, SAMPLE_RATE
from csm_core.studio.conversation.conversation import Conversation
from csm_core.studio.conversation.excerpts import context_samples
from csm_core.studio.conversation.take import Recording, StoredTake
from csm_core.studio.recordings.recorded import WHOLE_SAMPLES
from csm_core.studio.store.files import Files

MAX_FIELDS = 64  # of a record
MAX_VALUES = 10 * limits.PROJECT_RECORDS  # numbers and texts, in all records together
MAX_TAKES = 2 * limits.TAKES  # per turn; automatic retakes may exceed limits.TAKES
MAX_COMPARISONS = 10_000_000  # see `_check_indexing_cost`
MAX_SOUND_SAMPLES = 2 * limits.RECORDING_SECONDS * SAMPLE_RATE
MAX_CONTEXT_SAMPLES = 2 * WHOLE_SAMPLES  # of a voice, or of a recording in a line's context
MAX_PIECE_SAMPLES = 300 * SAMPLE_RATE  # far more than the model can say at once
FRAME_BYTES = 2 * 32  # a frame has a 16-bit code for each of the Mimi codec's 32 codebooks


def parse_index(index: bytes, name: str) -> dict[str, Any]:
    """Parse project.json, unless a count of its brackets and commas predicts too much memory."""
    records = index.count(b"{") + index.count(b"[")
    if records > limits.PROJECT_RECORDS or index.count(b",") > MAX_VALUES:
        raise InputError(
            f"{name} holds more than {limits.PROJECT_RECORDS:,} records. Split the conversation."
        )
    parsed = json.loads(index, object_hook=_check_field_count)
    if not isinstance(parsed, dict):
        raise ValueError("its index is no object")
    return parsed


def _check_field_count(record: dict[str, Any]) -> dict[str, Any]:
    """Refuse a record with many fields, as validation would collect an error for each of them."""
    if len(record) > MAX_FIELDS:
        raise ValueError("a record has too many fields")
    return record


def check_counts(index: dict[str, Any]) -> None:
    """Raise a ValueError if an index of any format has too many turns, speakers or takes."""
    if len(index["turns"]) > limits.TURNS or len(index["speakers"]) > limits.SPEAKERS:
        raise ValueError("it has too many turns or speakers")
    takes_by_turn = Counter(take["turn"] for take in index["takes"])
    if max(takes_by_turn.values(), default=0) > MAX_TAKES:
        raise ValueError("a turn has too many takes")


def check_sounds(conversation: Conversation, files: Files) -> None:
    """Raise a ValueError unless each file is as long as described, and no longer than is sane."""
    takes = list(conversation.takes.values())
    recordings = list(conversation.recordings.values())
    voice_lengths = _voice_lengths(conversation)
    if any(samples > MAX_CONTEXT_SAMPLES for _, samples in voice_lengths):
        raise ValueError("a voice is too long")

    lengths = {(take.audio, take.samples) for take in takes}
    lengths.update((recording.audio, recording.samples) for recording in recordings)
    lengths.update(voice_lengths)
    for file_name, samples in lengths:
        if samples_in(files.path(file_name)) != samples:
            raise ValueError("an audio file isn't as described")
        if not 0 < samples <= MAX_SOUND_SAMPLES:
            raise ValueError("an audio file is empty or too long")

    for recording in recordings:
        _check_extents(recording)
    for take in takes:
        if take.generation:
            _check_generated_take(take, files)
        elif context_samples(take) > min(take.samples, MAX_CONTEXT_SAMPLES):
            raise ValueError("the model would hear too much of a recording")
    _check_indexing_cost(takes)


def _voice_lengths(conversation: Conversation) -> set[tuple[str, int]]:
    """Return the file and the claimed samples of each voice of the cast, and of its moods."""
    lengths: set[tuple[str, int]] = set()
    for speaker in conversation.speakers:
        if voice := speaker.voice:
            lengths.add((voice.audio, voice.samples))
            lengths.update((mood.audio, mood.samples) for mood in voice.moods)
    return lengths


def _check_extents(recording: Recording) -> None:
    """Raise unless the extents follow one another in the file, with no gap and none empty."""
    offset = 0
    for extent in recording.extents:
        if extent.offset != offset or extent.stop <= extent.start:
            raise ValueError("a recording isn't made of its extents")
        offset += extent.stop - extent.start


def _check_generated_take(take: StoredTake, files: Files) -> None:
    assert take.generation
    lengths = [piece.stop - piece.start for piece in take.pieces]
    are_lengths_sane = all(0 <= length <= MAX_PIECE_SAMPLES for length in lengths)
    fits_in_take = sum(lengths) <= take.samples + SAMPLE_RATE  # with a second to spare
    if not (lengths and are_lengths_sane and fits_in_take):
        raise ValueError("a take isn't made of its pieces")
    if codes_file := take.generation.codes:
        max_frames = len(lengths) * MAX_PIECE_SAMPLES // FRAME_SAMPLES
        if files.path(codes_file).stat().st_size > max_frames * FRAME_BYTES:
            raise ValueError("a take has too many codes")


def _check_indexing_cost(takes: list[StoredTake]) -> None:
    """Raise if building the conversation's `Index` would take too long.

    The index finds the recorded turn from which each generated take got its voice, by comparing
    each such voice with each section of the recorded takes.
    """
    voices = {(take.speaker, take.generation.voice) for take in takes if take.generation}
    # A voice is compared by its digest, and then by each of its sections.
    per_section = sum(1 + len(voice.sections) for _, voice in voices if voice)
    section_count = sum(len(take.sections) for take in takes)
    if per_section * section_count > MAX_COMPARISONS:
        raise ValueError("its takes have too many sections")


def samples_in(file: Path | IO[bytes]) -> int:
    """Return the length of a stored audio file, or raise if it isn't in the studio's format."""
    info = soundfile.info(file)
    if info.samplerate != SAMPLE_RATE or info.channels != 1:
        raise ValueError("an audio file isn't as described")
    return int(info.frames)

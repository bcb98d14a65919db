"""Makes one turn's sound for an export: levelled, at its speed and gain, and at the file's rate."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from typing import Literal, NamedTuple, get_args

import numpy as np

from csm_core.audio.encoding import at_rate, at_speed
from csm_core.audio.level import amplified, levelled
from csm_core.audio.samples import Samples, between, blocks
from csm_core.errors import InputError, NotFoundError
from csm_core.rates import SAMPLE_RATE, Audio
from csm_core.studio.conversation.conversation import Conversation
from csm_core.studio.conversation.take import Recording, Section, StoredTake
from csm_core.studio.conversation.timeline import PlacedTurn
from csm_core.studio.conversation.values import Record
from csm_core.studio.recordings.originals import open_original, samples_at_rate
from csm_core.studio.recordings.recorded import levelled_sound
from csm_core.studio.store.files import Files

Rate = Literal[24_000, 44_100, 48_000]
RATES: tuple[int, ...] = get_args(Rate)
MAX_DECODED_ORIGINALS = 3  # how many stay decoded at once
SILENCE_CHUNK_SAMPLES = 10 * SAMPLE_RATE


class SoundOptions(Record):
    """The options for exported sound, which someone who edits it further may want to change."""

    rate: Rate = 24_000
    levelled: bool = True  # each turn is brought to the same loudness
    markers: bool = False  # a cue point for each turn, in a WAV file

    @classmethod
    def checked(cls, rate: int, levelled: bool, markers: bool = False) -> "SoundOptions":
        """Make the options from a caller's values, or raise an error that lists the valid rates."""
        if rate not in RATES:
            raise InputError(f"The sample rate may be {', '.join(map(str, RATES))}.")
        return SoundOptions.model_validate({"rate": rate, "levelled": levelled, "markers": markers})

    def scaled(self, samples: int) -> int:
        """Convert a number of the studio's samples to the export's rate."""
        return samples_at_rate(samples, self.rate)


class _DecodedOriginal(NamedTuple):
    """The original of a recording, decoded into temporary files."""

    temporary_files: ExitStack
    at_studio_rate: Samples  # for measuring loudness
    at_export_rate: Samples


class Originals:
    """Reads recorded takes from their originals: the uploaded files, at their full quality.

    The latest originals stay decoded until `close`, since one file may hold hundreds of turns.
    """

    def __init__(self, files: Files, conversation: Conversation, finish: SoundOptions) -> None:
        self._files = files
        self._recordings = conversation.recordings
        self._finish = finish
        self._decoded: dict[str, _DecodedOriginal] = {}  # by recording, the oldest first

    def chunks_of(self, take: StoredTake) -> Iterator[Audio] | None:
        """Return the take's sound at the export's rate, or None if its own file is as good."""
        if self._finish.rate == SAMPLE_RATE and self._finish.levelled:
            return None
        if not any(self._recordings[section.recording].original for section in take.sections):
            return None
        return (chunk for section in take.sections for chunk in self._read(section))

    def close(self) -> None:
        self._evict(keep=0)

    def _evict(self, keep: int) -> None:
        """Delete the oldest decoded originals, until at most `keep` are left."""
        while len(self._decoded) > keep:
            oldest = next(iter(self._decoded))
            self._decoded.pop(oldest).temporary_files.close()

    def _read(self, section: Section) -> Iterator[Audio]:
        """Read a section from its original or, if that can't be read, from the studio's copy."""
        finish = self._finish
        recording = self._recordings[section.recording]
        try:
            decoded = self._decoded.get(recording.id) or self._decode(recording)
        except (InputError, NotFoundError):
            chunks = blocks(levelled_sound(self._files, self._recordings, [section]))
            return chunks if finish.rate == SAMPLE_RATE else at_rate(chunks, finish.rate)
        start = recording.offset_of(section) or 0
        stop = start + section.samples
        sound: Samples = between(decoded.at_export_rate, finish.scaled(start), finish.scaled(stop))
        if finish.levelled:
            sound = levelled(sound, between(decoded.at_studio_rate, start, stop))
        return blocks(sound)

    def _decode(self, recording: Recording) -> _DecodedOriginal:
        self._evict(keep=MAX_DECODED_ORIGINALS - 1)
        rate = self._finish.rate
        with ExitStack() as stack:
            at_studio_rate = stack.enter_context(open_original(self._files, recording, SAMPLE_RATE))
            at_export_rate = at_studio_rate
            if rate != SAMPLE_RATE:
                at_export_rate = stack.enter_context(open_original(self._files, recording, rate))
            # Both opened without an error, so `pop_all` keeps their files beyond this block.
            decoded = _DecodedOriginal(stack.pop_all(), at_studio_rate, at_export_rate)
        self._decoded[recording.id] = decoded
        return decoded


def turn_sound(
    placed: PlacedTurn, files: Files, finish: SoundOptions, originals: Originals
) -> Iterator[Audio]:
    """Yield a turn's sound, cut or padded to exactly the length of its place on the timeline."""
    chunks: Iterable[Audio]
    original = originals.chunks_of(placed.take)
    if original is None:
        chunks = _stored_sound(placed.take, placed.speed, files, finish)
    elif placed.speed != 1:
        chunks = at_speed(original, placed.speed, finish.rate)
    else:
        chunks = original
    remaining = finish.scaled(placed.stop) - finish.scaled(placed.start)
    for chunk in chunks:
        fitting = chunk[:remaining]
        yield amplified(fitting, placed.gain)
        remaining -= len(fitting)
    yield from silence(remaining)


def _stored_sound(
    take: StoredTake, speed: float, files: Files, finish: SoundOptions
) -> Iterable[Audio]:
    """Read a take's own file, at this speed and at the export's rate."""
    stored = files.audio(take.audio)
    chunks: Iterable[Audio] = blocks(levelled(stored) if finish.levelled else stored)
    if speed != 1:
        from csm_core.model.watermark.marker import watermark_chunks

        chunks = at_speed(chunks, speed)
        if take.generation:  # a change of speed can wipe its watermark out
            chunks = watermark_chunks(chunks)
    if finish.rate != SAMPLE_RATE:
        chunks = at_rate(chunks, finish.rate)
    return chunks


def silence(samples: int) -> Iterator[Audio]:
    """Yield this many samples of silence, in chunks."""
    for start in range(0, samples, SILENCE_CHUNK_SAMPLES):
        yield np.zeros(min(samples - start, SILENCE_CHUNK_SAMPLES), np.float32)

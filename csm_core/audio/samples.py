"""Audio that stays on the disk and is read a slice at a time, so that hours take little memory.

The conversions to and from 16-bit samples are here too.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from tempfile import SpooledTemporaryFile

import numpy as np

from csm_core.jobs import claimed_disk, report_progress
from csm_core.rates import SAMPLE_RATE, Audio

BLOCK_SAMPLES = 30 * SAMPLE_RATE  # how much of a long recording is held in memory at a time
FLOAT32_BYTES = 4
PCM16_SCALE = 32768


@dataclass(frozen=True)
class LazyAudio:
    """Audio that has a length and slices, as an array does, but is read only when it is sliced.

    `audio[:]` reads all of it.
    """

    length: int
    read: Callable[[int, int], Audio]  # read(start, stop), with 0 <= start <= stop <= length

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, span: slice) -> Audio:
        start, stop, _ = span.indices(self.length)
        return self.read(start, max(start, stop))


Samples = Audio | LazyAudio


def blocks(audio: Samples) -> Iterator[Audio]:
    """Read audio from its start to its end, BLOCK_SAMPLES at a time."""
    for start in range(0, len(audio), BLOCK_SAMPLES):
        report_progress()  # so that any pass over hours of audio can be cancelled
        yield audio[start : start + BLOCK_SAMPLES]


def between(audio: Samples, first: int, last: int) -> LazyAudio:
    """Return `audio[first:last]`, without reading it yet."""
    return LazyAudio(last - first, lambda start, stop: audio[first + start : first + stop])


def concatenated(parts: Sequence[Samples]) -> LazyAudio:
    """Join sounds end to end, without reading any of them yet."""
    offsets = list(accumulate(map(len, parts), initial=0))  # the last is the whole length

    def read(start: int, stop: int) -> Audio:
        first_part = bisect_right(offsets, start) - 1
        end_part = bisect_left(offsets, stop)
        pieces = [np.zeros(0, np.float32)]
        for index in range(first_part, end_part):
            offset = offsets[index]
            pieces.append(parts[index][max(start - offset, 0) : stop - offset])
        return np.concatenate(pieces)

    return LazyAudio(offsets[-1], read)


@contextmanager
def spooled(chunks: Iterable[Audio], folder: Path | None = None) -> Iterator[LazyAudio]:
    """Join the chunks in a temporary file, which has no name and so can't be left behind.

    Audio of up to one block stays in memory.
    """
    directory = str(folder) if folder else None
    with (
        SpooledTemporaryFile(max_size=BLOCK_SAMPLES * FLOAT32_BYTES, dir=directory) as file,
        claimed_disk() as claim,
    ):
        for chunk in chunks:
            claim(chunk.nbytes)
            file.write(chunk.tobytes())

        def read(start: int, stop: int) -> Audio:
            file.seek(start * FLOAT32_BYTES)
            data = file.read((stop - start) * FLOAT32_BYTES)
            return np.frombuffer(data, np.float32).copy()

        yield LazyAudio(file.tell() // FLOAT32_BYTES, read)


def to_16_bits(audio: Audio) -> Audio:
    """Round each sample to a value that 16 bits can hold. The samples stay floats."""
    rounded = (audio * PCM16_SCALE).round()
    return np.clip(rounded, -PCM16_SCALE, PCM16_SCALE - 1) / np.float32(PCM16_SCALE)


def to_pcm16(audio: Audio) -> bytes:
    """Return audio as little-endian 16-bit samples.

    They are rounded as the studio's file store rounds them, so that generated speech is
    bit-identical whether it was made locally or by a remote engine.
    """
    return (to_16_bits(audio) * PCM16_SCALE).astype("<i2").tobytes()


def from_pcm16(data: bytes) -> Audio:
    return np.frombuffer(data, "<i2") / np.float32(PCM16_SCALE)

"""Audio that stays on the disk and is read a slice at a time, so that hours take little memory."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from tempfile import SpooledTemporaryFile

import numpy as np

from csm_core.rates import SAMPLE_RATE, Audio

BLOCK = 30 * SAMPLE_RATE
WIDTH = 4  # bytes of a float32


@dataclass(frozen=True)
class LazyAudio:
    """Has a length and slices, as an array does. `audio[:]` reads all of it."""

    length: int
    read: Callable[[int, int], Audio]  # from a start to a stop, both within the length

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, span: slice) -> Audio:
        start, stop, _ = span.indices(self.length)
        return self.read(start, max(start, stop))


Samples = Audio | LazyAudio


def blocks(audio: Samples) -> Iterator[Audio]:
    return (audio[start : start + BLOCK] for start in range(0, len(audio), BLOCK))


def between(audio: Samples, first: int, last: int) -> LazyAudio:
    return LazyAudio(last - first, lambda start, stop: audio[first + start : first + stop])


def concatenated(parts: Sequence[Samples]) -> LazyAudio:
    """Join sounds end to end, without reading any of them yet."""
    starts = [0, *accumulate(map(len, parts))]

    def read(start: int, stop: int) -> Audio:
        first, last = bisect_right(starts, start) - 1, bisect_left(starts, stop)
        pieces = [
            parts[index][max(start - starts[index], 0) : stop - starts[index]]
            for index in range(first, last)
        ]
        return np.concatenate([np.zeros(0, np.float32), *pieces])

    return LazyAudio(starts[-1], read)


@contextmanager
def spooled(chunks: Iterable[Audio], folder: Path | None = None) -> Iterator[LazyAudio]:
    """The chunks joined, in a file that has no name and so can't be left behind."""
    with SpooledTemporaryFile(BLOCK * WIDTH, dir=str(folder) if folder else None) as file:
        for chunk in chunks:
            file.write(chunk.tobytes())

        def read(start: int, stop: int) -> Audio:
            file.seek(start * WIDTH)
            return np.frombuffer(file.read((stop - start) * WIDTH), np.float32).copy()

        yield LazyAudio(file.tell() // WIDTH, read)


def to_16_bits(audio: Audio) -> Audio:
    return np.clip((audio * 32768).round(), -32768, 32767) / np.float32(32768)


def to_pcm16(audio: Audio) -> bytes:
    """Scaled as the store does, so that a take is the same to the bit wherever it is made."""
    return (to_16_bits(audio) * 32768).astype("<i2").tobytes()


def from_pcm16(data: bytes) -> Audio:
    return np.frombuffer(data, "<i2") / np.float32(32768)

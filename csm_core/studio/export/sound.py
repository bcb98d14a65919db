"""One turn as it is exported: levelled, at its speed and gain, and at the file's sample rate."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from typing import Literal, get_args

import numpy as np

from csm_core.audio.encoding import at_rate, at_speed
from csm_core.audio.files import open_audio
from csm_core.audio.level import amplified, levelled, speech_span, trimmed
from csm_core.audio.samples import Samples, between, blocks
from csm_core.errors import InputError, NotFoundError
from csm_core.rates import SAMPLE_RATE, Audio
from csm_core.studio.conversation.schema import Record, StoredTake
from csm_core.studio.conversation.timeline import Placed
from csm_core.studio.store.files import Files

Rate = Literal[24_000, 44_100, 48_000]
RATES: tuple[int, ...] = get_args(Rate)
DECODED = 3


class Finish(Record):
    """What an editor may want otherwise."""

    rate: Rate = 24_000
    levelled: bool = True
    markers: bool = False  # a cue point for each turn, in a WAV file

    def scaled(self, samples: int) -> int:
        return round(samples * self.rate / SAMPLE_RATE)


class Originals:
    """The files that were uploaded, where those have more than their takes kept.

    The latest stay decoded, since one may hold hundreds of turns.
    """

    def __init__(self, files: Files, finish: Finish) -> None:
        self._files, self._finish = files, finish
        self._decoded: dict[str, tuple[ExitStack, Samples, Samples]] = {}

    def of(self, take: StoredTake) -> Samples | None:
        finish = self._finish
        if not take.original or (finish.rate == SAMPLE_RATE and finish.levelled):
            return None
        try:
            _, usual, fine = self._decoded.get(take.original) or self._decode(take.original)
            length = len(self._files.audio(take.source.audio)) if take.source else take.samples
        except (InputError, NotFoundError):  # the take itself is whole
            return None
        if abs(len(usual) - length) > SAMPLE_RATE // 10:
            return None
        start = take.source.start if take.source else 0
        stop = min(start + take.samples, len(usual))
        audio = between(fine, finish.scaled(start), min(finish.scaled(stop), len(fine)))
        return levelled(audio, between(usual, start, stop)) if finish.levelled else audio

    def close(self, but: int = 0) -> None:
        while len(self._decoded) > but:
            self._decoded.pop(next(iter(self._decoded)))[0].close()

    def _decode(self, original: str) -> tuple[ExitStack, Samples, Samples]:
        self.close(but=DECODED - 1)
        path, name, scaled = (
            self._files.path(original),
            "The original recording",
            self._finish.scaled,
        )
        with ExitStack() as stack:
            folder = stack.enter_context(self._files.scratch())
            usual = stack.enter_context(open_audio(path, name, folder=folder))
            first, last = speech_span(usual, name)
            fine, rate = usual, self._finish.rate
            if rate != SAMPLE_RATE:
                fine = stack.enter_context(open_audio(path, name, folder=folder, rate=rate))
            sounds = trimmed(usual, first, last), trimmed(fine, scaled(first), scaled(last))
            return self._decoded.setdefault(original, (stack.pop_all(), *sounds))


def turn_sound(
    placed: Placed, files: Files, finish: Finish, originals: Originals
) -> Iterator[Audio]:
    take, rate, speed = placed.take, finish.rate, placed.speed
    chunks: Iterable[Audio]
    if (original := originals.of(take)) is not None:
        chunks = blocks(original) if speed == 1 else at_speed(blocks(original), speed, rate)
    else:
        stored = files.audio(take.audio)
        chunks = blocks(levelled(stored) if finish.levelled else stored)
        if speed != 1:  # which can wipe a watermark out
            from csm_core.model.watermark.marker import marked

            chunks = marked(at_speed(chunks, speed)) if take.generation else at_speed(chunks, speed)
        chunks = chunks if rate == SAMPLE_RATE else at_rate(chunks, rate)
    left = finish.scaled(placed.start + placed.samples) - finish.scaled(placed.start)
    for chunk in chunks:
        yield amplified(chunk := chunk[:left], placed.gain)
        left -= len(chunk)
    yield from silence(left)


def silence(samples: int) -> Iterator[Audio]:
    for start in range(0, samples, 10 * SAMPLE_RATE):
        yield np.zeros(min(samples - start, 10 * SAMPLE_RATE), np.float32)

"""One turn as it is exported: levelled, at its speed and gain, and at the file's sample rate."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from typing import Literal, get_args

import numpy as np

from csm_core.audio.encoding import at_rate, at_speed
from csm_core.audio.files import open_audio
from csm_core.audio.level import amplified, levelled, speech_span, trimmed
from csm_core.audio.samples import Samples, blocks
from csm_core.errors import InputError, NotFoundError
from csm_core.model.watermark.marker import marked
from csm_core.rates import SAMPLE_RATE, Audio
from csm_core.studio.conversation.schema import Record, StoredTake
from csm_core.studio.conversation.timeline import Placed
from csm_core.studio.store.files import Files

Rate = Literal[24_000, 44_100, 48_000]
RATES: tuple[int, ...] = get_args(Rate)


class Finish(Record):
    """What an editor may want otherwise."""

    rate: Rate = 24_000
    levelled: bool = True
    markers: bool = False  # a cue point for each turn, in a WAV file

    def scaled(self, samples: int) -> int:
        return round(samples * self.rate / SAMPLE_RATE)


def turn_sound(placed: Placed, files: Files, finish: Finish) -> Iterator[Audio]:
    take, rate, speed = placed.take, finish.rate, placed.speed
    with ExitStack() as stack:
        chunks: Iterable[Audio]
        if (original := _original(take, files, finish, stack)) is not None:
            chunks = blocks(original) if speed == 1 else at_speed(blocks(original), speed, rate)
        else:
            stored = files.audio(take.audio)
            chunks = blocks(levelled(stored) if finish.levelled else stored)
            if speed != 1:  # which can wipe a watermark out
                chunks = (
                    marked(at_speed(chunks, speed)) if take.generation else at_speed(chunks, speed)
                )
            chunks = chunks if rate == SAMPLE_RATE else at_rate(chunks, rate)
        left = finish.scaled(placed.start + placed.samples) - finish.scaled(placed.start)
        for chunk in chunks:
            yield amplified(chunk := chunk[:left], placed.gain)
            left -= len(chunk)
    yield from silence(left)


def silence(samples: int) -> Iterator[Audio]:
    for start in range(0, samples, 10 * SAMPLE_RATE):
        yield np.zeros(min(samples - start, 10 * SAMPLE_RATE), np.float32)


def _original(take: StoredTake, files: Files, finish: Finish, stack: ExitStack) -> Samples | None:
    """The same stretch of the file that was uploaded, where that has more than the take kept."""
    if not take.original or (finish.rate == SAMPLE_RATE and finish.levelled):
        return None
    folder, name = stack.enter_context(files.scratch()), "The original recording"
    try:
        path = files.path(take.original)
        usual = stack.enter_context(open_audio(path, name, folder=folder))
        first, last = speech_span(usual, name)
        whole = stack.enter_context(open_audio(path, name, folder=folder, rate=finish.rate))
    except (InputError, NotFoundError):  # the take itself is whole
        return None
    if abs(last - first - take.samples) > SAMPLE_RATE // 10:
        return None
    audio = trimmed(whole, finish.scaled(first), finish.scaled(last))
    return levelled(audio, trimmed(usual, first, last)) if finish.levelled else audio

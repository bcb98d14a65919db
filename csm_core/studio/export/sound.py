"""One turn as it is exported: levelled, at its speed and gain, and at the file's sample rate."""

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
from csm_core.studio.conversation.timeline import Placed
from csm_core.studio.conversation.values import Record
from csm_core.studio.recordings.originals import open_original, samples_at_rate
from csm_core.studio.recordings.recorded import levelled_sound
from csm_core.studio.store.files import Files

Rate = Literal[24_000, 44_100, 48_000]
RATES: tuple[int, ...] = get_args(Rate)
DECODED = 3  # originals that stay decoded at once


class Finish(Record):
    """What an editor may want otherwise."""

    rate: Rate = 24_000
    levelled: bool = True
    markers: bool = False  # a cue point for each turn, in a WAV file

    @classmethod
    def checked(cls, rate: int, levelled: bool, markers: bool = False) -> "Finish":
        """Make one of what a caller has given, or say in words what is wrong with that."""
        if rate not in RATES:
            raise InputError(f"The sample rate may be {', '.join(map(str, RATES))}.")
        return Finish.model_validate({"rate": rate, "levelled": levelled, "markers": markers})

    def scaled(self, samples: int) -> int:
        return samples_at_rate(samples, self.rate)


class _Decoded(NamedTuple):
    files: ExitStack  # the temporary ones that hold the sound
    usual: Samples  # at the studio's rate, at which loudness is measured
    fine: Samples  # at the export's rate


class Originals:
    """The files that were uploaded, where those have more than their takes kept.

    The latest stay decoded, since one may hold hundreds of turns.
    """

    def __init__(self, files: Files, conversation: Conversation, finish: Finish) -> None:
        self._files = files
        self._recordings = conversation.recordings
        self._finish = finish
        self._decoded: dict[str, _Decoded] = {}  # by recording, the oldest first

    def of(self, take: StoredTake) -> Iterator[Audio] | None:
        """Return the take's sound at the export's rate, or None if its own file is as good."""
        finish = self._finish
        if finish.rate == SAMPLE_RATE and finish.levelled:
            return None
        if not any(self._recordings[section.recording].original for section in take.sections):
            return None
        return (block for section in take.sections for block in self._blocks(section))

    def close(self, keep: int = 0) -> None:
        while len(self._decoded) > keep:
            self._decoded.pop(next(iter(self._decoded))).files.close()

    def _blocks(self, section: Section) -> Iterator[Audio]:
        finish, recording = self._finish, self._recordings[section.recording]
        try:
            decoded = self._decoded.get(recording.id) or self._decode(recording)
        except (InputError, NotFoundError):  # the studio's own copy serves
            chunks = blocks(levelled_sound(self._files, self._recordings, [section]))
            return chunks if finish.rate == SAMPLE_RATE else at_rate(chunks, finish.rate)
        start = recording.offset_of(section) or 0
        stop = start + section.samples
        sound: Samples = between(decoded.fine, finish.scaled(start), finish.scaled(stop))
        if finish.levelled:
            sound = levelled(sound, between(decoded.usual, start, stop))
        return blocks(sound)

    def _decode(self, recording: Recording) -> _Decoded:
        self.close(keep=DECODED - 1)
        with ExitStack() as stack:
            usual = fine = stack.enter_context(open_original(self._files, recording, SAMPLE_RATE))
            if self._finish.rate != SAMPLE_RATE:
                fine = stack.enter_context(open_original(self._files, recording, self._finish.rate))
            self._decoded[recording.id] = _Decoded(stack.pop_all(), usual, fine)
        return self._decoded[recording.id]


def turn_sound(
    placed: Placed, files: Files, finish: Finish, originals: Originals
) -> Iterator[Audio]:
    take, rate, speed = placed.take, finish.rate, placed.speed
    chunks: Iterable[Audio]
    if (original := originals.of(take)) is not None:
        chunks = original if speed == 1 else at_speed(original, speed, rate)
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

"""A conversation as sound and captions: one mix, or a track for each speaker."""

import re
from collections.abc import Iterator
from shutil import copyfileobj
from tempfile import TemporaryFile
from typing import IO
from zipfile import ZipFile

import numpy as np

from csm_core.audio.encoding import write_audio
from csm_core.audio.level import levelled
from csm_core.audio.samples import blocks
from csm_core.errors import InputError, NotFoundError
from csm_core.rates import SAMPLE_RATE, Audio
from csm_core.studio.conversation.timeline import Placed, Timeline
from csm_core.studio.export.word_times import word_starts
from csm_core.studio.store.files import Files
from csm_core.text.captions import Utterance, captions

AUDIO_KINDS = ("wav", "flac", "mp3", "opus")
CAPTION_KINDS = ("srt", "vtt")


class Mix:
    def __init__(self, timeline: Timeline, files: Files) -> None:
        if timeline.unspoken:
            raise InputError(
                f"Turn {timeline.unspoken[0]} isn't spoken yet. "
                "Speak it, or leave it out of the export."
            )
        if not timeline.placed:
            raise InputError("There is nothing to export yet: none of the turns has a take.")
        self._timeline, self._files = timeline, files
        self._speakers = timeline.conversation.speakers

    def write(self, file: IO[bytes], kind: str) -> None:
        if kind in CAPTION_KINDS:
            file.write(captions(map(self._utterance, self._timeline.placed), kind).encode())
        else:
            write_audio(file, self._sound(None), kind)

    def write_tracks(self, file: IO[bytes], kind: str) -> None:
        """A zip of tracks that are all as long as the mix, and add up to it."""
        with ZipFile(file, "w") as archive:
            for speaker in sorted({placed.turn.speaker for placed in self._timeline.placed}):
                name = f"{speaker + 1} {file_name(self._speakers[speaker].name, kind)}"
                # An encoder goes back to finish its header, which it can't do inside a zip.
                with TemporaryFile() as track, archive.open(name, "w", force_zip64=True) as entry:
                    write_audio(track, self._sound(speaker), kind)
                    track.seek(0)
                    copyfileobj(track, entry)

    def _sound(self, speaker: int | None) -> Iterator[Audio]:
        at = 0
        for placed in self._timeline.placed:
            if speaker in (None, placed.turn.speaker):
                try:
                    audio = levelled(self._files.audio(placed.take.audio))
                except NotFoundError as error:
                    raise NotFoundError(f"Turn {placed.number}: {error}") from error
                yield from _silence(placed.start - at)
                yield from blocks(audio)
                at = placed.start + len(audio)
        yield from _silence(self._timeline.length - at)

    def _utterance(self, placed: Placed) -> Utterance:
        take, start = placed.take, placed.start / SAMPLE_RATE
        text = take.text if take.generation else self._timeline.conversation.text_of(placed.turn)
        words = text.split()
        starts = [start + offset for offset in word_starts(words, take)]
        stop = start + take.samples / SAMPLE_RATE
        return Utterance(self._speakers[placed.turn.speaker].name, words, starts, stop)


def file_name(title: str, suffix: str) -> str:
    stem = " ".join(re.sub(r"[^\w '(),&+-]", " ", title).split())
    return f"{stem[:60].strip(' -') or 'conversation'}.{suffix}"


def _silence(samples: int) -> Iterator[Audio]:
    for start in range(0, samples, 10 * SAMPLE_RATE):
        yield np.zeros(min(samples - start, 10 * SAMPLE_RATE), np.float32)

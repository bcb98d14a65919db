"""A conversation as sound and captions: one mix, or a track for each speaker."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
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
from csm_core.studio.records import Conversation, Take
from csm_core.studio.store.files import Files
from csm_core.text.captions import Utterance, captions

AUDIO_KINDS = ("wav", "flac", "mp3", "opus")
CAPTION_KINDS = ("srt", "vtt")
PAUSE = 0.3  # seconds between turns


@dataclass(frozen=True)
class Placed:
    number: int  # of the turn, from 1
    speaker: int
    text: str
    take: Take
    start: int  # in samples


class Timeline:
    def __init__(
        self,
        conversation: Conversation,
        files: Files,
        pause: float = PAUSE,
        only: str | None = None,
    ) -> None:
        """Of the whole conversation, or `only` of one turn."""
        self._conversation, self._files = conversation, files
        self.placed: list[Placed] = []
        self.length, gap = 0, 0
        for number, turn in enumerate(conversation.in_order(), start=1):
            take, text = conversation.chosen(turn), conversation.text_of(turn)
            if not (turn.id == only if only else turn.in_export):
                continue
            if turn.kind == "pause":  # in the place of the usual one
                self.length, gap = self.length + round(turn.seconds * SAMPLE_RATE), 0
            elif take:
                said = take.text if take.generation else text
                self.placed.append(Placed(number, turn.speaker, said, take, self.length + gap))
                self.length, gap = self.length + gap + take.samples, round(pause * SAMPLE_RATE)
            elif turn.kind == "speech" and any(map(str.isalnum, text)):
                raise InputError(
                    f"Turn {number} isn't spoken yet. Speak it, or leave it out of the export."
                )
        if not self.placed:
            raise InputError("There is nothing to export yet. Speak or record a turn first.")

    def write(self, file: IO[bytes], kind: str) -> None:
        if kind in CAPTION_KINDS:
            file.write(captions(self._utterances(), kind).encode())
        else:
            write_audio(file, self._sound(None), kind)

    def write_tracks(self, file: IO[bytes], kind: str) -> None:
        """A zip of tracks that are all as long as the mix, and add up to it."""
        with ZipFile(file, "w") as archive:
            for speaker in sorted({placed.speaker for placed in self.placed}):
                name = f"{speaker + 1} {file_name(self._conversation.speakers[speaker].name, kind)}"
                # An encoder goes back to finish its header, which it can't do inside a zip.
                with TemporaryFile() as track, archive.open(name, "w", force_zip64=True) as entry:
                    write_audio(track, self._sound(speaker), kind)
                    track.seek(0)
                    copyfileobj(track, entry)

    def _sound(self, speaker: int | None) -> Iterator[Audio]:
        at = 0
        for placed in self.placed:
            if speaker in (None, placed.speaker):
                try:
                    audio = levelled(self._files.audio(placed.take.audio))
                except NotFoundError as error:
                    raise NotFoundError(f"Turn {placed.number}: {error}") from error
                yield from _silence(placed.start - at)
                yield from blocks(audio)
                at = placed.start + len(audio)
        yield from _silence(self.length - at)

    def _utterances(self) -> Iterator[Utterance]:
        for placed in self.placed:
            name = self._conversation.speakers[placed.speaker].name
            start, seconds = placed.start / SAMPLE_RATE, placed.take.samples / SAMPLE_RATE
            yield Utterance(start, start + seconds, name, placed.text)


def file_name(title: str, suffix: str) -> str:
    stem = " ".join(re.sub(r"[^\w '(),&+-]", " ", title).split())
    return f"{stem[:60].strip(' -') or 'conversation'}.{suffix}"


def _silence(samples: int) -> Iterator[Audio]:
    for start in range(0, samples, 10 * SAMPLE_RATE):
        yield np.zeros(min(samples - start, 10 * SAMPLE_RATE), np.float32)

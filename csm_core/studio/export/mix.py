"""A conversation as sound and captions: one mix, or a track for each speaker."""

import re
from collections import defaultdict
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from functools import partial
from shutil import copyfileobj
from tempfile import TemporaryFile
from typing import IO
from zipfile import ZipFile

from csm_core.audio.encoding import add_markers, write_audio
from csm_core.errors import InputError, NotFoundError
from csm_core.rates import SAMPLE_RATE, Audio
from csm_core.studio.conversation.take import StoredTake
from csm_core.studio.conversation.timeline import Placed, Timeline
from csm_core.studio.conversation.word_times import word_starts
from csm_core.studio.export.sound import Finish, Originals, silence, turn_sound
from csm_core.studio.store.files import Files
from csm_core.text.asides import stretches
from csm_core.text.captions import Utterance, captions

CAPTION_KINDS = ("srt", "vtt", "txt")  # the last is Audacity's labels
MARKER_CHARACTERS = 60
WAV_BYTES = 2**32 - 10**6


class Mix:
    """Of the turns that are spoken so far."""

    def __init__(
        self,
        timeline: Timeline,
        files: Files,
        finish: Finish | None = None,
        originals: Originals | None = None,
    ) -> None:
        """Many mixes can share `originals`, which their owner then closes."""
        if not timeline.placed:
            raise InputError("There is nothing to export yet: none of the turns has a take.")
        self._timeline, self._files, self._finish = timeline, files, finish or Finish()
        self._originals = originals
        self._conversation = timeline.conversation

    def write(self, file: IO[bytes], kind: str, placed: list[Placed] | None = None) -> None:
        """Write all turns, or only those that are `placed`, with silence for the others."""
        placed, finish = placed or self._timeline.placed, self._finish
        if kind in CAPTION_KINDS:
            speech = [one for one in placed if one.turn.kind == "speech"]
            file.write(captions(map(self._utterance, speech), kind).encode())
            return
        if kind == "wav" and 2 * finish.scaled(self._timeline.length) > WAV_BYTES:
            raise InputError("This is more than a WAV file can hold. Choose FLAC, or fewer turns.")
        with closing(self.chunks(placed)) as chunks:
            write_audio(file, chunks, kind, finish.rate)
        if kind == "wav" and finish.markers:
            add_markers(file, [(finish.scaled(one.start), self._marker(one)) for one in placed])

    def chunks(self, placed: list[Placed] | None = None) -> Generator[Audio, None, None]:
        """Yield the sound that `write` encodes."""
        with closing(Originals(self._files, self._conversation, self._finish)) as own:
            yield from self._sound(placed or self._timeline.placed, self._originals or own)

    def write_tracks(self, file: IO[bytes], kind: str) -> None:
        """A zip of tracks that are all as long as the mix, and add up to it."""
        numbers = {one.id: number for number, one in enumerate(self._conversation.speakers, 1)}
        tracks = defaultdict(list)
        for placed in self._timeline.placed:
            # Track 0 is for what no speaker of the cast says.
            tracks[numbers.get(placed.take.speaker or "", 0)].append(placed)
        with ZipFile(file, "w") as archive:
            for number, turns in sorted(tracks.items()):
                name = f"{number} {file_name(self._name(turns[0]) or 'Others', kind)}"
                add_to_zip(archive, name, partial(self.write, kind=kind, placed=turns))

    def _sound(self, turns: list[Placed], originals: Originals) -> Iterator[Audio]:
        at, scaled = 0, self._finish.scaled
        for placed in turns:
            yield from silence(scaled(placed.start) - at)
            try:
                yield from turn_sound(placed, self._files, self._finish, originals)
            except NotFoundError as error:
                raise NotFoundError(f"Turn {placed.number}: {error}") from error
            at = scaled(placed.start + placed.samples)
        yield from silence(scaled(self._timeline.length) - at)

    def _name(self, placed: Placed) -> str:
        """Name whoever is heard in the take, even if its turn has since been given to another."""
        return self._conversation.speaker_name(placed.take.speaker)

    def _marker(self, placed: Placed) -> str:
        words = " ".join(_words_of(placed.take)[:MARKER_CHARACTERS])[:MARKER_CHARACTERS]
        return f"{placed.turn.line_id} {self._name(placed)}: {words}".strip()

    def _utterance(self, placed: Placed) -> Utterance:
        take, start, words = placed.take, placed.start / SAMPLE_RATE, _words_of(placed.take)
        starts = [start + offset / placed.speed for offset in word_starts(words, take)]
        end = take.pieces[-1].stop if take.generation and take.pieces else take.samples
        stop = start + end / placed.speed / SAMPLE_RATE
        return Utterance(self._name(placed), words, starts, stop)


def _words_of(take: StoredTake) -> list[str]:
    """List what a take says. A generated one's notes in brackets weren't said."""
    if not take.generation:
        return take.text.split()
    return " ".join(stretch.said for stretch in stretches(take.text)).split()


def add_to_zip(archive: ZipFile, name: str, write: Callable[[IO[bytes]], object]) -> None:
    # An encoder goes back to finish its header, which it can't do inside a zip.
    with TemporaryFile() as whole:
        write(whole)
        whole.seek(0)
        with archive.open(name, "w", force_zip64=True) as entry:
            copyfileobj(whole, entry)


def file_name(title: str, suffix: str) -> str:
    stem = " ".join(re.sub(r"[^\w '(),&+-]", " ", title).split())
    return f"{stem[:60].strip(' -') or 'conversation'}.{suffix}"

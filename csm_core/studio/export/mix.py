"""Writes a timeline as sound or captions: as one mix, or as a track for each speaker."""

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
from csm_core.jobs import in_portions, report_progress
from csm_core.rates import SAMPLE_RATE, Audio
from csm_core.studio.conversation.take import StoredTake
from csm_core.studio.conversation.timeline import PlacedTurn, Timeline
from csm_core.studio.conversation.word_times import word_starts
from csm_core.studio.export.sound import Originals, SoundOptions, silence, turn_sound
from csm_core.studio.store.files import Files
from csm_core.text.asides import split_into_phrases
from csm_core.text.captions import CAPTION_CHARACTERS, TimedWords, write_captions

CAPTION_KINDS = ("srt", "vtt", "txt")  # the last is Audacity's labels
MARKER_CHARACTERS = 60
WAV_SAMPLE_BYTES = 2
#: A WAV file stores its size in 32 bits. A megabyte of that is left for the header and markers.
MAX_WAV_BYTES = 2**32 - 10**6
OTHERS_TRACK = 0  # for what no speaker of the cast says; the speakers' tracks count from 1

UNSAFE_IN_TITLE = re.compile(r"[^\w '(),&+-]")  # any character that a file name shouldn't have
MAX_STEM_CHARACTERS = 60

#: Finds the second at which each word of a recorded take's transcript begins.
Aligner = Callable[[StoredTake], list[float]]


class Mix:
    """The sound and the captions of the turns on a timeline, which are those spoken so far."""

    def __init__(
        self,
        timeline: Timeline,
        files: Files,
        finish: SoundOptions | None = None,
        originals: Originals | None = None,
        align: Aligner | None = None,
    ) -> None:
        """Raise if the timeline is empty. Mixes can share `originals`, which the caller closes.

        Without `align`, the times of captions within a recorded turn are estimated.
        """
        if not timeline.placed:
            raise InputError("There is nothing to export yet: none of the turns has a take.")
        self._timeline = timeline
        self._conversation = timeline.conversation
        self._files = files
        self._finish = finish or SoundOptions()
        self._originals = originals
        self._align = align

    def write(self, file: IO[bytes], kind: str, placed: list[PlacedTurn] | None = None) -> None:
        """Write all turns, or only those in `placed`, with silence for the others."""
        turns = placed or self._timeline.placed
        if kind in CAPTION_KINDS:
            self._write_captions(file, kind, turns)
        else:
            self._write_sound(file, kind, turns)

    def chunks(self, placed: list[PlacedTurn] | None = None) -> Generator[Audio, None, None]:
        """Yield the sound that `write` encodes."""
        turns = placed or self._timeline.placed
        with closing(Originals(self._files, self._conversation, self._finish)) as own_originals:
            samples = 0
            for chunk in self._sound(turns, self._originals or own_originals):
                samples += len(chunk)
                report_progress(samples / max(self._finish.scaled(self._timeline.length), 1))
                yield chunk

    def write_tracks(self, file: IO[bytes], kind: str) -> None:
        """Write a zip with a track for each speaker. All are as long as the mix, and sum to it."""
        speakers = self._conversation.speakers
        track_numbers = {speaker.id: number for number, speaker in enumerate(speakers, start=1)}
        tracks: dict[int, list[PlacedTurn]] = defaultdict(list)
        for placed in self._timeline.placed:
            number = track_numbers.get(placed.take.speaker or "", OTHERS_TRACK)
            tracks[number].append(placed)
        with ZipFile(file, "w") as archive:
            for number, turns in in_portions(sorted(tracks.items())):
                title = self._speaker_name(turns[0]) or "Others"
                name = f"{number} {file_name(title, kind)}"
                add_to_zip(archive, name, partial(self.write, kind=kind, placed=turns))

    def _write_captions(self, file: IO[bytes], kind: str, turns: list[PlacedTurn]) -> None:
        speech = [placed for placed in turns if placed.turn.kind == "speech"]
        utterances = [self._utterance(placed, kind) for placed in in_portions(speech)]
        file.write(write_captions(utterances, kind).encode())

    def _write_sound(self, file: IO[bytes], kind: str, turns: list[PlacedTurn]) -> None:
        finish = self._finish
        size_as_wav = WAV_SAMPLE_BYTES * finish.scaled(self._timeline.length)
        if kind == "wav" and size_as_wav > MAX_WAV_BYTES:
            raise InputError("This is more than a WAV file can hold. Choose FLAC, or fewer turns.")
        with closing(self.chunks(turns)) as chunks:
            write_audio(file, chunks, kind, finish.rate)
        if kind == "wav" and finish.markers:
            markers = [(finish.scaled(placed.start), self._label(placed)) for placed in turns]
            add_markers(file, markers)

    def _sound(self, turns: list[PlacedTurn], originals: Originals) -> Iterator[Audio]:
        """Yield the turns' sound, with silence between them and up to the timeline's end."""
        finish = self._finish
        position = 0  # in samples at the export's rate
        for placed in turns:
            yield from silence(finish.scaled(placed.start) - position)
            try:
                yield from turn_sound(placed, self._files, finish, originals)
            except NotFoundError as error:
                raise NotFoundError(f"Turn {placed.number}: {error}") from error
            position = finish.scaled(placed.stop)
        yield from silence(finish.scaled(self._timeline.length) - position)

    def _speaker_name(self, placed: PlacedTurn) -> str:
        """Name whoever speaks in the take, even if its turn has another speaker now."""
        return self._conversation.speaker_name(placed.take.speaker)

    def _label(self, placed: PlacedTurn) -> str:
        """Return the label of a turn's marker: its line id, its speaker and its first words."""
        first_words = _words_of(placed.take)[:MARKER_CHARACTERS]  # no more than that can fit
        opening = " ".join(first_words)[:MARKER_CHARACTERS]
        return f"{placed.turn.line_id} {self._speaker_name(placed)}: {opening}".strip()

    def _utterance(self, placed: PlacedTurn, kind: str) -> TimedWords:
        """Return a turn's words for the captions, with their times in the mix, in seconds."""
        take = placed.take
        words = _words_of(take)
        start = placed.start / SAMPLE_RATE
        has_several_captions = kind != "txt" and len(take.text) > CAPTION_CHARACTERS
        if self._align and has_several_captions and not take.generation:
            offsets = self._align(take)
        else:  # A generated take has the times of its sentences, so an estimate is close.
            offsets = word_starts(words, take)
        starts = [start + offset / placed.speed for offset in offsets]
        # A generated take may end with a pause, which gets no caption.
        speech_samples = take.pieces[-1].stop if take.generation and take.pieces else take.samples
        stop = start + speech_samples / placed.speed / SAMPLE_RATE
        return TimedWords(self._speaker_name(placed), words, starts, stop)


def _words_of(take: StoredTake) -> list[str]:
    """List the words that a take says. A generated take's notes in brackets weren't said."""
    if not take.generation:
        return take.text.split()
    return " ".join(stretch.said for stretch in split_into_phrases(take.text)).split()


def add_to_zip(archive: ZipFile, name: str, write: Callable[[IO[bytes]], object]) -> None:
    """Add an entry whose content `write` produces."""
    # An encoder goes back to finish its header, which it can't do inside a zip.
    with TemporaryFile() as seekable:
        write(seekable)
        seekable.seek(0)
        with archive.open(name, "w", force_zip64=True) as entry:
            copyfileobj(seekable, entry)


def file_name(title: str, suffix: str) -> str:
    """Make a short and safe file name of a title."""
    words = UNSAFE_IN_TITLE.sub(" ", title).split()
    stem = " ".join(words)[:MAX_STEM_CHARACTERS].strip(" -")
    return f"{stem or 'conversation'}.{suffix}"

"""What a caller of the engine gets back: a stream of audio chunks, and at its end a take."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from queue import Empty
from typing import Self

import numpy as np

from csm_core.engine.prompt import Segment
from csm_core.engine.request import LineState, SpokenFrame, Stop
from csm_core.errors import CsmError, GenerationError
from csm_core.rates import Audio, Codes
from csm_core.scratch import replacing


@dataclass(frozen=True, eq=False)
class Take:
    """One reading of a line. It is empty if the model ended the line at once."""

    speaker: int
    text: str
    audio: Audio = field(repr=False)
    codes: Codes = field(repr=False)
    seed: int
    stop: Stop

    @property
    def segment(self) -> Segment:
        """The take as context, with its codes, so that it is never encoded."""
        return Segment(self.speaker, self.text, self.audio, codes=self.codes)

    def save(self, path: str | Path) -> None:
        """Write the audio as .wav, .flac, .mp3 or .opus, replacing an old file only when done."""
        # Imported here, since a host that runs only the engine may lack the audio libraries.
        from csm_core.audio.encoding import kind_of, write_audio

        path = Path(path).expanduser()
        kind = kind_of(path)
        with replacing(path) as file:
            write_audio(file, [self.audio], kind)


class Stream:
    """Iterates over float32 chunks at 24 kHz. Closing it, or dropping it, cancels the line."""

    def __init__(
        self, line: LineState, segment: Segment, place_in_queue: Callable[[LineState], int]
    ) -> None:
        # This is a method of the engine, so the engine stays open for as long as the stream lives.
        self._place_in_queue = place_in_queue
        self._line = line
        self._segment = segment
        self._frames: list[SpokenFrame] = []  # those that have been read
        self._stop: Stop | None = None

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Audio:
        if (chunk := self.read()) is None:
            raise StopIteration
        return chunk

    def read(self, timeout: float | None = None) -> Audio | None:
        """Return the next chunk: an empty one if none came in `timeout` seconds, None at the end.

        If the line has failed, this raises its error.
        """
        event = None
        if not self._line.cancelled:
            with suppress(Empty):
                event = self._line.events.get(timeout=timeout)
        if self._line.cancelled:  # another thread may have closed the stream during the wait
            return None
        if event is None:
            return np.zeros(0, np.float32)
        if isinstance(event, SpokenFrame):
            self._frames.append(event)
            return event.audio.copy()
        self.close()
        if isinstance(event, CsmError):
            raise event
        self._stop = event
        return None

    @property
    def take(self) -> Take:
        """The whole line, once the stream has been read to its end."""
        if self._stop is None:
            raise GenerationError("There is no take until the stream has been read to its end.")
        no_audio = np.zeros(0, np.float32)  # a take may have no frames
        chunks = [frame.audio for frame in self._frames]
        return Take(
            speaker=self._segment.speaker,
            text=self._segment.text,
            audio=np.concatenate([no_audio, *chunks]),
            codes=self.codes(),
            seed=self._line.request.sampling.seed,
            stop=self._stop,
        )

    def codes(self, start: int = 0, stop: int | None = None) -> Codes:
        """Return the codes of the frames that have been read, or of a range of those frames."""
        codes = [frame.codes for frame in self._frames[start:stop]]
        codebooks = len(self._line.request.rows[0]) - 1  # a row also has a text token
        return np.array(codes, np.int64).reshape(-1, codebooks)

    @property
    def place(self) -> int:
        """The line's place in the queue, from 1, or 0 once the line has begun."""
        return self._place_in_queue(self._line)

    @property
    def silent_frames(self) -> int:
        """How many frames in a row have been silent, up to the one that was read last."""
        if not self._frames:
            return 0
        return self._line.silent_frame_counts[len(self._frames) - 1]

    @property
    def prompt_rows(self) -> int:
        """How many rows the context and the line's text take."""
        return len(self._line.request.rows)

    @property
    def cached_rows(self) -> int:
        """How many of the prompt's rows were found in the cache. It is 0 until the line begins."""
        return self._line.cached_rows

    def close(self) -> None:
        """Cancel the line, which stops within a frame. Any thread may call this."""
        self._line.cancelled = True
        self._line.events.put("end")  # wakes a reader on another thread

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __del__(self) -> None:
        self.close()

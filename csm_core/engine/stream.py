"""What a caller gets back: a stream of chunks, and at its end a take."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from queue import Empty
from typing import Self

import numpy as np

from csm_core.engine.prompt import Segment
from csm_core.engine.request import Frame, Job, Stop
from csm_core.errors import CsmError, GenerationError
from csm_core.rates import Audio, Codes
from csm_core.scratch import replacing


@dataclass(frozen=True, eq=False)
class Take:
    """One reading of a line. It is empty if the model's first frame was its last."""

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
        """As .wav, .flac, .mp3 or .opus. It replaces an earlier file once it is whole."""
        from csm_core.audio.encoding import kind_of, write_audio  # which a bare host lacks

        kind = kind_of(path := Path(path).expanduser())
        with replacing(path) as file:
            write_audio(file, [self.audio], kind)


class Stream:
    """Iterates over float32 chunks at 24 kHz. Closing it, or dropping it, cancels the line."""

    def __init__(self, job: Job, line: Segment, place: Callable[[Job], int]) -> None:
        self._place = place  # a method of the engine, which closes when nothing refers to it
        self._job = job
        self._line = line
        self._frames: list[Frame] = []
        self._stop: Stop | None = None

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Audio:
        if (chunk := self.read()) is None:
            raise StopIteration
        return chunk

    def read(self, timeout: float | None = None) -> Audio | None:
        """The next chunk: an empty one if none came in `timeout` seconds, and None at the end."""
        event = None
        if not self._job.cancelled:
            with suppress(Empty):
                event = self._job.events.get(timeout=timeout)
        if self._job.cancelled:
            return None
        if event is None:
            return np.zeros(0, np.float32)
        if isinstance(event, Frame):
            self._frames.append(event)
            return event.audio.copy()
        self.close()
        if isinstance(event, CsmError):
            raise event
        self._stop = event
        return None

    @property
    def take(self) -> Take:
        if self._stop is None:
            raise GenerationError("There is no take until the stream has been read to its end.")
        return Take(
            self._line.speaker,
            self._line.text,
            np.concatenate([np.zeros(0, np.float32), *(frame.audio for frame in self._frames)]),
            self.codes(),
            self._job.request.sampling.seed,
            self._stop,
        )

    def codes(self, start: int = 0, stop: int | None = None) -> Codes:
        """Of the frames that have been read."""
        codes = [frame.codes for frame in self._frames[start:stop]]
        return np.array(codes, np.int64).reshape(-1, len(self._job.request.rows[0]) - 1)

    @property
    def place(self) -> int:
        """In the queue, from 1; or 0 once the line has begun."""
        return self._place(self._job)

    @property
    def silent_frames(self) -> int:
        """How many frames in a row have been silent, up to the one that was read last."""
        return self._job.silences[len(self._frames) - 1] if self._frames else 0

    @property
    def prompt_rows(self) -> int:
        return len(self._job.request.rows)

    @property
    def cached_rows(self) -> int:
        """How many of the prompt's rows didn't have to be read, once the line has begun."""
        return self._job.reused

    def close(self) -> None:
        self._job.cancelled = True
        self._job.events.put("end")  # wakes a reader on another thread

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __del__(self) -> None:
        self.close()

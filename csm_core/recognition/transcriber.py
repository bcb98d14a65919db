"""Transcripts and checks as jobs, with Whisper loaded when it is first needed."""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain, islice
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import numpy as np

from csm_core.audio.level import split_at_pauses
from csm_core.audio.samples import Samples
from csm_core.errors import LoadError
from csm_core.jobs import BackgroundJob, JobRunner, Steps
from csm_core.model.checkpoint.repository import downloading
from csm_core.rates import SAMPLE_RATE, Audio
from csm_core.recognition.download import RETRY_SECONDS, fetch
from csm_core.recognition.options import LONGEST, Clip, WhisperOptions

if TYPE_CHECKING:
    from csm_core.recognition.whisper import Whisper

log = logging.getLogger(__name__)
FILES = ("config.json", "generation_config.json", "tokenizer.json", "model.safetensors")
BATCH = 8  # clips
CPU_PIECES = 2  # of a recording in a step, which a check may have to wait for
T = TypeVar("T")


class Passage(NamedTuple):
    start: int  # in samples
    stop: int
    text: str


@dataclass(eq=False)
class _Asked:
    clip: Clip
    options: WhisperOptions
    text: str | None = None


class Transcriber:
    def __init__(self, device: Callable[[], str] = lambda: "cpu") -> None:
        """`device` names where Whisper should run now. If it fails there, the CPU takes over."""
        #: What is being downloaded, or why Whisper can't be had; else empty.
        self.status = ""
        self.jobs = JobRunner("csm-whisper")
        self._device, self._gpu_rests_until = device, 0.0
        self._loaded: dict[str, Whisper] = {}
        self._failed: dict[str, tuple[float, str]] = {}
        self._waiting: dict[object, list[_Asked]] = {}  # of each job that `hear` has made

    def transcribe(
        self, audio: Samples, options: WhisperOptions | None = None, owner: str = ""
    ) -> BackgroundJob[str]:
        return self.jobs.submit(owner, self.steps(audio, options or WhisperOptions()))

    def steps(self, audio: Samples, options: WhisperOptions) -> Steps[str]:
        """For a job of `jobs`: a recording of any length, a few pieces at a step."""
        return " ".join(passage.text for passage in (yield from self.passages(audio, options)))

    def passages(self, audio: Samples, options: WhisperOptions) -> Steps[list[Passage]]:
        """The same, by the pieces that have words."""
        found: list[Passage] = []
        pieces, done = split_at_pauses(audio, LONGEST) if len(audio) else iter(()), 0
        while batch := [*islice(pieces, CPU_PIECES if self._device() == "cpu" else BATCH)]:
            if done:
                yield done / len(audio)
            for piece, text in zip(batch, self._hear([*map(Clip, batch)], options), strict=True):
                found += [Passage(done, done + len(piece), text)] * bool(text)
                done += len(piece)
        return found

    def each(self, clips: list[Samples], options: WhisperOptions) -> Steps[list[str]]:
        """For a job of `jobs`: clips of at most LONGEST seconds, those of like length together."""
        waiting, texts = sorted(range(len(clips)), key=lambda n: len(clips[n])), dict[int, str]()
        while waiting:
            yield sum(len(clips[n]) for n in texts) / sum(map(len, clips))
            most = CPU_PIECES * LONGEST * SAMPLE_RATE // len(clips[waiting[:BATCH][-1]])
            size = int(np.clip(most, 1, BATCH)) if self._device() == "cpu" else BATCH
            batch, waiting = waiting[:size], waiting[size:]
            texts.update(
                zip(batch, self._hear([Clip(clips[n][:]) for n in batch], options), strict=True)
            )
        return [texts[n] for n in range(len(clips))]

    def hear(
        self, clips: list[Clip], options: WhisperOptions, owner: str
    ) -> BackgroundJob[list[str]]:
        """Short clips, which share a batch with those of any other job that waits."""
        own = [_Asked(clip, options) for clip in clips]

        def steps() -> Steps[list[str]]:
            while any(asked.text is None for asked in own):
                every = dict.fromkeys(chain(own, *self._waiting.copy().values()))
                batch = [one for one in every if one.text is None and one.options == options][
                    :BATCH
                ]
                texts = self._hear([asked.clip for asked in batch], options)
                for asked, text in zip(batch, texts, strict=True):
                    asked.text = text
                if left := sum(asked.text is None for asked in own):
                    yield 1 - left / len(own)
            return [asked.text or "" for asked in own]

        if not own:
            return BackgroundJob.finished([])
        self._waiting[key := object()] = own
        job = self.jobs.submit(owner, steps())
        job.future.add_done_callback(lambda _: self._waiting.pop(key))
        return job

    def retry(self) -> None:
        """Forget what has failed, since the next job may want another size."""
        if any(self.status == cause for _, cause in self._failed.values()):
            self.status = ""
        self._failed.clear()

    def close(self) -> None:
        self.jobs.close()

    def word_starts(
        self, clip: Audio, words: list[str], options: WhisperOptions
    ) -> Steps[list[int]]:
        """For a job of `jobs`. In samples; nothing, if the clip or its text is too long."""
        yield 0
        language = options.language or "en"
        return self._run(options, lambda whisper: whisper.word_starts(clip, words, language))

    def _hear(self, clips: list[Clip], options: WhisperOptions) -> list[str]:
        return self._run(options, lambda whisper: whisper.transcribe(clips, options))

    def _run(self, options: WhisperOptions, work: Callable[["Whisper"], T]) -> T:
        name, is_resting = (
            f"openai/whisper-{options.size}",
            time.monotonic() < self._gpu_rests_until,
        )
        device = "cpu" if is_resting else self._device()
        try:
            if name not in self._loaded or str(self._loaded[name].device) != device:
                self._load(name, device)
            self.status = ""
            return work(self._loaded[name])
        except RuntimeError as error:  # as when the GPU's memory is full
            if device == "cpu":
                raise
            log.warning("Whisper goes on without %s: %s", device, error)
        self._gpu_rests_until = time.monotonic() + RETRY_SECONDS
        return self._run(options, work)

    def _load(self, name: str, device: str) -> None:
        import torch

        from csm_core.recognition.whisper import Whisper

        if name in self._failed and time.monotonic() < self._failed[name][0]:
            raise LoadError(self._failed[name][1])
        self.status = f"Loading {name}"
        try:
            self._loaded[name] = Whisper(
                fetch(name, FILES, self._report, self.jobs), torch.device(device)
            )
        except Exception as error:  # a damaged file raises many kinds
            if isinstance(error, RuntimeError) and device != "cpu":
                raise
            self.status = f"Whisper can't be loaded, so nothing is transcribed or checked. {error}"
            self._failed[name] = time.monotonic() + RETRY_SECONDS, self.status
            log.warning("%s", self.status)
            raise LoadError(self.status) from error

    def _report(self, what: str, done: int, total: int) -> None:
        self.status = downloading(what, done, total)

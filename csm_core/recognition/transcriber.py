"""Transcripts and checks as jobs, with Whisper loaded when it is first needed."""

import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

import torch

from csm_core.audio.level import split_at_pauses
from csm_core.audio.samples import Samples
from csm_core.errors import LoadError
from csm_core.jobs import BackgroundJob, JobRunner, Steps
from csm_core.model.checkpoint.repository import Repository, downloading
from csm_core.recognition.options import WhisperOptions
from csm_core.recognition.whisper import LONGEST, Clip, Whisper

log = logging.getLogger(__name__)
FILES = ("config", "generation_config", "tokenizer")
BATCH = 8  # clips
CPU_PIECES = 2  # of a recording in a step, which a check may have to wait for
RETRY_SECONDS = 300  # after a download or the GPU has failed, so that not each line waits for it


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

    def _hear(self, clips: list[Clip], options: WhisperOptions) -> list[str]:
        name, is_resting = (
            f"openai/whisper-{options.size}",
            time.monotonic() < self._gpu_rests_until,
        )
        device = torch.device("cpu" if is_resting else self._device())
        try:
            if name not in self._loaded or self._loaded[name].device != device:
                self._load(name, device)
            self.status = ""
            return self._loaded[name].transcribe(clips, options)
        except RuntimeError as error:  # as when the GPU's memory is full
            if device.type == "cpu":
                raise
            log.warning("Whisper goes on without %s: %s", device, error)
        self._gpu_rests_until = time.monotonic() + RETRY_SECONDS
        return self._hear(clips, options)

    def _load(self, name: str, device: torch.device) -> None:
        if name in self._failed and time.monotonic() < self._failed[name][0]:
            raise LoadError(self._failed[name][1])
        self.status = f"Loading {name}"
        try:
            self._loaded[name] = Whisper(self._fetch(name), device)
        except Exception as error:  # a damaged file raises many kinds
            if isinstance(error, RuntimeError) and device.type != "cpu":
                raise
            self.status = f"Whisper can't be loaded, so nothing is transcribed or checked. {error}"
            self._failed[name] = time.monotonic() + RETRY_SECONDS, self.status
            log.warning("%s", self.status)
            raise LoadError(self.status) from error

    def _fetch(self, name: str) -> Path:
        """On a thread that needn't end first when the program does, as the jobs' must."""
        folder: Future[Path] = Future()

        def download() -> None:
            try:
                repository = Repository(name, self._report)
                for stem in FILES:
                    repository.file(f"{stem}.json")
                folder.set_result(repository.file("model.safetensors").parent)
            except Exception as error:
                folder.set_exception(error)

        threading.Thread(target=download, name="csm-whisper-download", daemon=True).start()
        while wait([folder], 0.2).not_done:
            if self.jobs.closed:
                raise LoadError("The download was interrupted.")
        return folder.result()

    def _report(self, what: str, done: int, total: int) -> None:
        self.status = downloading(what, done, total)

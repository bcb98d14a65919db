"""Transcripts and checks as jobs, with Whisper loaded when it is first needed."""

import logging
import threading
import time
from concurrent.futures import Future, wait
from pathlib import Path

from csm_core.audio.level import split_at_pauses
from csm_core.audio.samples import Samples
from csm_core.errors import LoadError
from csm_core.jobs import BackgroundJob, JobRunner, Steps
from csm_core.model.checkpoint.repository import Repository, downloading
from csm_core.rates import Audio
from csm_core.recognition.options import WhisperOptions
from csm_core.recognition.whisper import LONGEST, Whisper

log = logging.getLogger(__name__)
FILES = ("config", "generation_config", "preprocessor_config", "tokenizer", "tokenizer_config")
RETRY_SECONDS = 300  # after a failed download, so that each line doesn't wait for another


class Transcriber:
    def __init__(self) -> None:
        #: What is being downloaded, or why Whisper can't be had; else empty.
        self.status = ""
        self.jobs = JobRunner("csm-whisper")
        self._loaded: dict[str, Whisper] = {}
        self._failed: dict[str, tuple[float, str]] = {}

    def transcribe(
        self, audio: Samples, options: WhisperOptions | None = None, owner: str = ""
    ) -> BackgroundJob[str]:
        return self.jobs.submit(owner, self.steps(audio, options or WhisperOptions()))

    def steps(self, audio: Samples, options: WhisperOptions) -> Steps[str]:
        """For a job of `jobs`: a recording of any length, a piece at a step."""
        texts: list[str] = []
        done = 0
        for piece in split_at_pauses(audio, LONGEST):
            if texts:
                yield done / len(audio)
            texts.append(self._hear(options.size, piece, options.language, options.task))
            done += len(piece)
        return " ".join(filter(None, texts))

    def retry(self) -> None:
        """Forget what has failed, since the next job may want another size."""
        if any(self.status == cause for _, cause in self._failed.values()):
            self.status = ""
        self._failed.clear()

    def close(self) -> None:
        self.jobs.close()

    def _hear(self, size: str, audio: Audio, language: str | None, task: str) -> str:
        if (name := f"openai/whisper-{size}") not in self._loaded:
            self._load(name)
        self.status = ""
        return self._loaded[name].transcribe(audio, language, task)

    def _load(self, name: str) -> None:
        if name in self._failed and time.monotonic() < self._failed[name][0]:
            raise LoadError(self._failed[name][1])
        self.status = f"Loading {name}"
        try:
            self._loaded[name] = Whisper(self._fetch(name))
        except Exception as error:  # transformers raises many kinds for a damaged file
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

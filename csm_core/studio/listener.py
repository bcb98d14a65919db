"""The studio's ear: Whisper on a thread of its own, loaded when it is first needed."""

import logging
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor, wait
from pathlib import Path

from csm_core.audio.level import split_at_pauses
from csm_core.audio.samples import Samples
from csm_core.audio.whisper import LONGEST, Whisper
from csm_core.errors import LoadError
from csm_core.model.repository import Repository, downloading
from csm_core.rates import SAMPLE_RATE, Audio
from csm_core.studio.records import Settings

log = logging.getLogger(__name__)
FILES = ("config", "generation_config", "preprocessor_config", "tokenizer", "tokenizer_config")
RETRY_SECONDS = 300  # after a failed download, so that each line doesn't wait for another


class Listener:
    def __init__(self) -> None:
        #: What is being downloaded, or why Whisper can't be had; else empty.
        self.status = ""
        self._loaded: dict[str, Whisper] = {}
        self._failed: dict[str, tuple[float, str]] = {}
        self._closed = False
        self._thread = ThreadPoolExecutor(1, "csm-whisper")

    def check(self, take: Audio, settings: Settings) -> Future[str]:
        """Begin to listen to a piece of generated speech, which is always English."""
        audio = take[: int(LONGEST * SAMPLE_RATE)]
        return self._thread.submit(self._hear, settings.whisper, audio, "en", "transcribe")

    def transcribe(self, audio: Samples, settings: Settings) -> str:
        """A recording of any length, a piece at a time so that others get their turn."""
        how = settings.language or None, settings.task
        texts = (
            self._thread.submit(self._hear, settings.whisper, piece, *how).result()
            for piece in split_at_pauses(audio, LONGEST)
        )
        return " ".join(filter(None, texts))

    def retry(self) -> None:
        self._failed.clear()

    def close(self) -> None:
        self._closed = True
        self._thread.shutdown(cancel_futures=True)

    def _hear(self, size: str, audio: Audio, language: str | None, task: str) -> str:
        if (name := f"openai/whisper-{size}") not in self._loaded:
            self._load(name)
        return self._loaded[name].transcribe(audio, language, task)

    def _load(self, name: str) -> None:
        if name in self._failed and time.monotonic() < self._failed[name][0]:
            raise LoadError(self._failed[name][1])
        self.status = f"Loading {name}"
        try:
            self._loaded[name] = Whisper(self._fetch(name))
            self.status = ""
        except Exception as error:  # transformers raises many kinds for a damaged file
            self.status = f"Whisper can't be loaded, so nothing is transcribed or checked. {error}"
            self._failed[name] = time.monotonic() + RETRY_SECONDS, self.status
            log.warning("%s", self.status)
            raise LoadError(self.status) from error

    def _fetch(self, name: str) -> Path:
        """On a thread that needn't end first when the program does, as the pool's must."""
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
            if self._closed:
                raise LoadError("The download was interrupted.")
        return folder.result()

    def _report(self, what: str, done: int, total: int) -> None:
        self.status = downloading(what, done, total)

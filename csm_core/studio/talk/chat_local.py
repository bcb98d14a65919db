"""The ChatModel in this process: a small language model, fetched and loaded on first use."""

import logging
import threading
import time
from collections.abc import Generator, Sequence
from contextlib import closing
from functools import partial
from typing import TYPE_CHECKING

from csm_core.bundled import CHAT_MODEL, PRACTICE_CHAT_MODEL
from csm_core.errors import CsmError, GenerationError, LoadError
from csm_core.jobs import HEARTBEAT
from csm_core.model.checkpoint.repository import Repository, describe_download
from csm_core.studio.talk.chat import ChatMessage, ChatStatus
from csm_core.synthesis.loader import ModelLoader

if TYPE_CHECKING:
    from csm_core.studio.talk.chat_transformers import LanguageModel

log = logging.getLogger(__name__)
PARALLEL_ANSWERS = 2  # more would only slow each of them


class LocalChat:
    """Writes answers with the language model `name`. The default depends on the speech model.

    It runs on the speech model's card. If it doesn't fit there, or fails there, the CPU takes over.
    """

    def __init__(self, models: ModelLoader, name: str | None = None) -> None:
        self._models = models
        self._chosen_name = name
        self._loaded: LanguageModel | None = None
        self._failed_on_gpu: set[str] = set()  # the names of such models
        self._loading_detail = ""
        self._loading = threading.Lock()
        self._slots = threading.Semaphore(PARALLEL_ANSWERS)

    @property
    def name(self) -> str:
        if self._chosen_name:
            return self._chosen_name
        return PRACTICE_CHAT_MODEL if self._models.is_practising else CHAT_MODEL

    def status(self) -> ChatStatus:
        where = f"The words are written by {self.name}, in the studio itself, and are sent nowhere."
        if self.name in self._failed_on_gpu:
            where += " It runs on the CPU, since it didn't fit on the GPU or failed there."
        return ChatStatus(where, self._loading_detail)

    def prepare(self) -> None:
        self._load()

    def write(self, messages: Sequence[ChatMessage], cache_key: str) -> Generator[str, None, None]:
        # Wait until no other thread is loading the model, and then for a slot.
        while self._loading.locked() or not self._slots.acquire(timeout=HEARTBEAT):
            if self._loading.locked():
                time.sleep(HEARTBEAT)
            yield ""  # a heartbeat, so that the caller can discard the answer while it waits
        try:
            is_written = yield from self._try_to_write(messages, cache_key)
            if not is_written:
                yield from self._try_to_write(messages, cache_key)
        except RuntimeError as error:
            raise GenerationError(f"{self.name} failed ({error}). Try again.") from error
        finally:
            self._slots.release()

    def _try_to_write(
        self, messages: Sequence[ChatMessage], cache_key: str
    ) -> Generator[str, None, bool]:
        """Yield the answer. Return False if the GPU failed before its first word."""
        from csm_core.studio.talk.chat_transformers import write

        model = self._load()
        has_words = False
        try:
            with closing(write(model, messages, cache_key)) as pieces:
                for piece in pieces:
                    has_words = has_words or bool(piece)
                    yield piece
        except RuntimeError as error:
            if model.device == "cpu":
                raise
            self._leave_gpu(model.name, error)
            if has_words:
                raise
            return False
        return True

    def _load(self) -> "LanguageModel":
        """Return the model, after loading it if none is loaded or if that one no longer serves."""
        with self._loading:
            name = self.name
            if self._is_loaded(name):
                assert self._loaded
                return self._loaded
            self._loaded = None  # frees the old model first
            self._loading_detail = f"Loading {name}"
            try:
                self._loaded = self._load_on_best_device(name)
            except Exception as error:  # a damaged or foreign model raises many kinds
                cause = error if isinstance(error, CsmError) else f"{name}: {error}"
                raise LoadError(f"The language model can't be loaded. {cause}") from error
            finally:
                self._loading_detail = ""
            return self._loaded

    def _is_loaded(self, name: str) -> bool:
        """Tell whether this model is loaded, and on a device where it hasn't failed."""
        if not self._loaded or self._loaded.name != name:
            return False
        return self._loaded.device == "cpu" or name not in self._failed_on_gpu

    def _load_on_best_device(self, name: str) -> "LanguageModel":
        from csm_core.model.device import free_memory
        from csm_core.studio.talk.chat_transformers import load

        repository = Repository(name, partial(self._report_download, name))
        device = self._models.device_for_small_models()
        if device == "cpu":
            return load(repository, device)
        if name not in self._failed_on_gpu:
            try:
                return load(repository, device)
            except RuntimeError as error:
                self._leave_gpu(name, error)
        free_memory()  # so that the speech model has the card's memory back
        return load(repository, "cpu")

    def _leave_gpu(self, name: str, error: RuntimeError) -> None:
        # The log gets only the text, since the error's traceback would keep the weights alive.
        log.warning("%s goes on without the GPU: %s", name, str(error))
        self._failed_on_gpu.add(name)

    def _report_download(self, name: str, what: str, done: int, total: int) -> None:
        self._loading_detail = (
            describe_download(what, done, total) if done < total else f"Loading {name}"
        )

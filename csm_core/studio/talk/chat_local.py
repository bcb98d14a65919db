"""The ChatModel in this process: a small language model, fetched and loaded on first use."""

import threading
import time
from collections.abc import Generator, Sequence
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

PARALLEL_ANSWERS = 2  # more would only slow each of them


class LocalChat:
    """Writes answers with the language model `name`. The default depends on the speech model."""

    def __init__(self, models: ModelLoader, name: str | None = None) -> None:
        self._models = models
        self._chosen_name = name
        self._loaded: LanguageModel | None = None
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
        return ChatStatus(where, self._loading_detail)

    def prepare(self) -> None:
        self._load()

    def write(self, messages: Sequence[ChatMessage], cache_key: str) -> Generator[str, None, None]:
        from csm_core.studio.talk.chat_transformers import write

        # Wait until no other thread is loading the model, and then for a slot.
        while self._loading.locked() or not self._slots.acquire(timeout=HEARTBEAT):
            if self._loading.locked():
                time.sleep(HEARTBEAT)
            yield ""  # a heartbeat, so that the caller can discard the answer while it waits
        try:
            yield from write(self._load(), messages, cache_key)
        except RuntimeError as error:
            raise GenerationError(f"{self.name} failed ({error}). Try again.") from error
        finally:
            self._slots.release()

    def _load(self) -> "LanguageModel":
        """Return the model, after loading it if none is loaded or if its name has changed."""
        from csm_core.studio.talk.chat_transformers import load

        with self._loading:
            name = self.name
            if self._loaded and self._loaded.name == name:
                return self._loaded
            self._loaded = None  # frees the old model first
            self._loading_detail = f"Loading {name}"
            try:
                repository = Repository(name, partial(self._report_download, name))
                self._loaded = load(repository, self._models.device_for_small_models())
            except Exception as error:  # a damaged or foreign model raises many kinds
                cause = error if isinstance(error, CsmError) else f"{name}: {error}"
                raise LoadError(f"The language model can't be loaded. {cause}") from error
            finally:
                self._loading_detail = ""
            return self._loaded

    def _report_download(self, name: str, what: str, done: int, total: int) -> None:
        self._loading_detail = (
            describe_download(what, done, total) if done < total else f"Loading {name}"
        )

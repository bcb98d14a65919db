"""A small language model in this process, fetched and loaded on first use."""

import threading
import time
from collections.abc import Generator, Sequence
from typing import TYPE_CHECKING

from csm_core.bundled import CHAT_MODEL, PRACTICE_CHAT_MODEL
from csm_core.errors import CsmError, GenerationError, LoadError
from csm_core.jobs import HEARTBEAT
from csm_core.model.checkpoint.repository import Repository, downloading
from csm_core.studio.talk.chat import ChatMessage, ChatStatus
from csm_core.synthesis.loader import ModelLoader

if TYPE_CHECKING:
    from csm_core.studio.talk.chat_transformers import LanguageModel

AT_ONCE = 2  # answers; more would only slow each


class LocalChat:
    def __init__(self, models: ModelLoader, name: str | None = None) -> None:
        self._models, self._given = models, name
        self._loaded: LanguageModel | None = None
        self._detail = ""
        self._loading, self._turns = threading.Lock(), threading.Semaphore(AT_ONCE)

    @property
    def name(self) -> str:
        return self._given or (PRACTICE_CHAT_MODEL if self._models.is_practising else CHAT_MODEL)

    def status(self) -> ChatStatus:
        where = f"The words are written by {self.name}, in the studio itself, and are sent nowhere."
        return ChatStatus(where, self._detail)

    def prepare(self) -> None:
        self._load()

    def write(self, messages: Sequence[ChatMessage], cache_key: str) -> Generator[str, None, None]:
        from csm_core.studio.talk.chat_transformers import write

        while self._loading.locked() or not self._turns.acquire(timeout=HEARTBEAT):
            time.sleep(HEARTBEAT * self._loading.locked())
            yield ""  # so that a draft which is discarded meanwhile ends
        try:
            yield from write(self._load(), messages, cache_key)
        except RuntimeError as error:
            raise GenerationError(f"{self.name} failed ({error}). Try again.") from error
        finally:
            self._turns.release()

    def _load(self) -> "LanguageModel":
        from csm_core.studio.talk.chat_transformers import load

        def report(what: str, done: int, total: int) -> None:
            self._detail = downloading(what, done, total) if done < total else f"Loading {name}"

        with self._loading:
            if not self._loaded or self._loaded.name != self.name:
                name, self._loaded = self.name, None
                report(name, 0, 0)
                try:
                    self._loaded = load(Repository(name, report), self._models.helpers_device())
                except Exception as error:  # a damaged or foreign model raises many kinds
                    cause = error if isinstance(error, CsmError) else f"{name}: {error}"
                    raise LoadError(f"The language model can't be loaded. {cause}") from error
                finally:
                    self._detail = ""
            return self._loaded

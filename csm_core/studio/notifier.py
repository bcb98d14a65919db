"""Tells the pages that watch a workspace when it changes, and passes them live audio."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from csm_core.rates import Audio


@dataclass(frozen=True)
class LiveAudio:
    run: str  # the same for all chunks of one take
    offset: int  # in samples, so that a lost chunk would shift nothing
    audio: Audio  # empty at the take's end
    expected: float  # seconds in all, roughly


@dataclass(frozen=True, eq=False)
class Watcher:
    """Its functions are called on any thread, and must not block."""

    page: str
    conversation_id: str  # that the page has open
    on_change: Callable[[], None]
    on_message: Callable[[LiveAudio | str], None]  # audio, or an error that couldn't be stored


class Notifier:
    def __init__(self) -> None:
        self._watchers: dict[str, tuple[Watcher, ...]] = {}  # by workspace
        self._lock = threading.Lock()

    @contextmanager
    def watching(self, workspace_key: str, watcher: Watcher) -> Iterator[None]:
        with self._lock:
            self._watchers[workspace_key] = (*self._watchers.get(workspace_key, ()), watcher)
        try:
            yield
        finally:
            with self._lock:
                if rest := tuple(w for w in self._watchers.pop(workspace_key) if w is not watcher):
                    self._watchers[workspace_key] = rest

    def changed(self, workspace_key: str) -> None:
        for watcher in self._of(workspace_key):
            watcher.on_change()

    def send(
        self, workspace_key: str, message: LiveAudio | str, to: tuple[str, str] | None = None
    ) -> None:
        """To all pages, or to one while it has a certain conversation open."""
        for watcher in self._of(workspace_key):
            if to in (None, (watcher.page, watcher.conversation_id)):
                watcher.on_message(message)

    def _of(self, workspace_key: str) -> tuple[Watcher, ...]:
        with self._lock:
            return self._watchers.get(workspace_key, ())

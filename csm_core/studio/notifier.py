"""Tells the pages (browser tabs) that watch a workspace when it changes, and sends live audio."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from csm_core.rates import Audio


@dataclass(frozen=True)
class LiveAudio:
    """A chunk of a take that is still being spoken."""

    stream_id: str  # the same for all chunks of one take
    offset: int  # the chunk's first sample in the take, so a lost chunk doesn't shift later ones
    audio: Audio  # empty at the take's end
    expected_seconds: float  # roughly how many seconds the whole take will last


@dataclass(frozen=True, eq=False)
class Watcher:
    """Stands for one open page. Its functions are called on any thread, and must not block."""

    page: str  # the id of the browser tab
    conversation_id: str  # the conversation that the page has open
    on_change: Callable[[], None]
    on_message: Callable[[LiveAudio | str], None]  # audio, or an error that couldn't be stored


class Notifier:
    """Keeps each workspace's watchers. Any thread may use it."""

    def __init__(self) -> None:
        # By workspace. Each tuple is replaced whole, so that it can be read outside the lock.
        self._watchers: dict[str, tuple[Watcher, ...]] = {}
        self._lock = threading.Lock()

    @contextmanager
    def watching(self, workspace_key: str, watcher: Watcher) -> Iterator[None]:
        """Keep a watcher informed of a workspace until the end of the block."""
        with self._lock:
            self._watchers[workspace_key] = (*self._watchers.get(workspace_key, ()), watcher)
        try:
            yield
        finally:
            with self._lock:
                watchers = self._watchers.pop(workspace_key)
                others = tuple(other for other in watchers if other is not watcher)
                if others:
                    self._watchers[workspace_key] = others

    def changed(self, workspace_key: str) -> None:
        """Tell all of a workspace's pages that something in it has changed."""
        for watcher in self._watchers_of(workspace_key):
            watcher.on_change()

    def send(
        self, workspace_key: str, message: LiveAudio | str, to: tuple[str, str] | None = None
    ) -> None:
        """Send audio, or an error's message, to all of a workspace's pages.

        With `to`, which holds the ids of a page and a conversation, only that page gets the
        message, and only while it has that conversation open.
        """
        for watcher in self._watchers_of(workspace_key):
            if to is None or to == (watcher.page, watcher.conversation_id):
                watcher.on_message(message)

    def _watchers_of(self, workspace_key: str) -> tuple[Watcher, ...]:
        with self._lock:
            return self._watchers.get(workspace_key, ())

"""Lets long background work pause while someone waits for a short job, since they share cores."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

#: Background work pauses for at most this long. It then runs for half as long as it has paused.
MAX_PAUSE_SECONDS = 2


class RightOfWay:
    def __init__(self) -> None:
        self._urgent = 0  # pieces of work under way that someone is waiting for
        self._changed = threading.Condition()
        self._undisturbed_until = 0.0

    @contextmanager
    def urgent(self) -> Iterator[None]:
        """Have background work pause while the block runs."""
        with self._changed:
            self._urgent += 1
        try:
            yield
        finally:
            with self._changed:
                self._urgent -= 1
                self._changed.notify_all()

    def give_way(self) -> None:
        """Pause background work here until nothing is urgent, but never so long that it starves."""
        if not self._urgent or time.monotonic() < self._undisturbed_until:
            return
        paused_at = time.monotonic()
        with self._changed:
            self._changed.wait_for(lambda: not self._urgent, MAX_PAUSE_SECONDS)
            now = time.monotonic()
            self._undisturbed_until = max(self._undisturbed_until, now + (now - paused_at) / 2)

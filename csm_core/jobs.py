"""Long work on one thread, a step at a time: fair among its owners, and cancellable."""

import threading
from collections import deque
from collections.abc import Callable, Generator
from concurrent.futures import CancelledError, Future, wait
from typing import Any, Generic, TypeVar

T = TypeVar("T")
Steps = Generator[float, None, T]  # yields the fraction that is done, after each step
HEARTBEAT = 0.25  # seconds after which whoever waits gets a chance to give up


class BackgroundJob(Generic[T]):
    def __init__(self, steps: Steps[T]) -> None:
        self.steps = steps
        self.fraction = 0.0
        self.future: Future[T] = Future()
        self._cancelled = False

    @classmethod
    def finished(cls, result: T) -> "BackgroundJob[T]":
        """For work that turns out to need no thread."""

        def no_steps() -> Steps[T]:
            yield from ()
            return result

        (job := cls(no_steps())).step()
        return job

    def cancel(self) -> None:
        """It takes no further step."""
        self._cancelled = True

    def result(self) -> T:
        return finish(self.waiting())

    def waiting(self) -> Generator[None, None, T]:
        """Yields until there is a result. Closing this cancels the job."""
        try:
            while wait([self.future], HEARTBEAT).not_done:
                yield
            return self.future.result()
        finally:
            self.cancel()

    def step(self) -> None:
        try:
            if self._cancelled:
                self.steps.close()
                raise CancelledError
            self.fraction = next(self.steps)
        except StopIteration as stop:
            self.future.set_result(stop.value)
        except Exception as error:  # it is raised to whoever waits
            self.future.set_exception(error)


class JobRunner:
    """Owners take turns, and so do each owner's jobs, so a short job never waits for a long one."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._owners: dict[str, deque[BackgroundJob[Any]]] = {}  # the next to be served first
        self._lock = threading.Lock()
        self._thread: threading.Thread | None = None  # there is one only while there is work
        self.closed = False

    def submit(self, owner: str, steps: Steps[T]) -> BackgroundJob[T]:
        with self._lock:
            self._owners.setdefault(owner, deque()).append(job := BackgroundJob(steps))
            if self._thread is None:
                self._thread = threading.Thread(target=self._serve, name=self._name, daemon=True)
                self._thread.start()
        return job

    def close(self) -> None:
        """Cancel every job, and wait for the step that is under way."""
        self.closed = True
        if thread := self._thread:
            thread.join()

    def _serve(self) -> None:
        while True:
            with self._lock:
                if not self._owners:
                    self._thread = None
                    return
                owner, jobs = next(iter(self._owners.items()))
            if self.closed:
                jobs[0].cancel()
            jobs[0].step()
            with self._lock:
                if not (job := jobs.popleft()).future.done():
                    jobs.append(job)
                del self._owners[owner]
                if jobs:
                    self._owners[owner] = jobs


def within(
    steps: Steps[T], first: float, last: float, check: Callable[[], object] = object
) -> Steps[T]:
    """The steps, as that part of a larger job. Before each, `check` can end it by raising."""
    while True:
        check()
        try:
            yield first + next(steps) * (last - first)
        except StopIteration as stop:
            return stop.value


def finish(work: Generator[Any, None, T]) -> T:
    """Run a generator to its end, for what it returns."""
    while True:
        try:
            next(work)
        except StopIteration as stop:
            return stop.value

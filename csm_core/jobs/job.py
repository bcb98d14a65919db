"""One piece of long work: its progress, its result, and the way to cancel it."""

import secrets
import time
from collections.abc import Callable, Generator
from concurrent import futures
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar

from csm_core.errors import JobCancelledError
from csm_core.jobs.kinds import STUDIO, JobKind, Owner
from csm_core.jobs.time_left import TimeLeft

if TYPE_CHECKING:
    from csm_core.jobs.registry import Jobs

T = TypeVar("T")
HEARTBEAT = 0.25  # seconds after which whoever waits gets a chance to give up

#: The job whose step this thread is taking, if any.
current_job: ContextVar["Job[Any] | None"] = ContextVar("current_job", default=None)


@dataclass(frozen=True)
class JobStatus:
    """What the page and the commands show of a job."""

    id: str
    kind: str
    label: str
    title: str
    conversation: str
    page: str
    fraction: float | None
    seconds_left: int | None
    is_waiting: bool  # for its first turn
    is_shared: bool  # by everybody, so that only the studio's owner may cancel it


@dataclass(eq=False)
class Job(Generic[T]):
    """A job is made by `Jobs`. As a context manager, it is cancelled or ended with the block."""

    registry: "Jobs"
    kind: JobKind
    owner: Owner
    title: str = ""  # the name of the file, the conversation or the model that it works on
    conversation: str = ""  # the id of the conversation that it belongs to, if any
    subject: str = ""  # such as a take's id. A subject has only one job of each kind at a time.

    id: str = field(default_factory=lambda: secrets.token_hex(6))
    future: futures.Future[T] = field(default_factory=futures.Future)
    opened_at: float = field(default_factory=time.monotonic)
    has_started: bool = False  # whether its first step has begun
    fraction: float | None = None
    #: The part of the whole that progress reports are about at the moment. See `portion`.
    portion: tuple[float, float] = (0, 1)
    #: The job's own estimate. Without one, the time left is worked out from the fraction.
    seconds_left: int | None = None
    _time_left: TimeLeft = field(default_factory=TimeLeft)
    #: The browser tab that is waiting for the result, if it would be lost without that tab.
    page: str = ""
    disk_bytes: int = 0  # in temporary files
    is_cancelled: bool = False
    gives_way: bool = False  # as the resource of its present step does
    has_steps: bool = False  # If it has, the registry's threads do its work and end it.
    on_cancel: Callable[[], object] | None = None
    on_end: Callable[[], object] | None = None  # is called before anyone learns of the end

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self.has_steps:
            self.cancel()
        else:
            self.end()

    @property
    def is_done(self) -> bool:
        return self.future.done()

    def is_twin_of(self, other: "Job[Any]") -> bool:
        """Tell whether another job of the same owner does the same work."""
        is_alike = self.kind == other.kind and self.conversation == other.conversation
        return is_alike and bool(self.subject) and self.subject == other.subject

    def report(self, fraction: float) -> None:
        """Note how much of the present portion is done. Progress never goes backwards."""
        first, last = self.portion
        self.fraction = max(self.fraction or 0, first + min(fraction, 1) * (last - first))
        self._time_left.note(time.monotonic(), self.fraction)

    def cancel(self) -> None:
        """Ask the job to stop. A step that is under way stops when it next reports progress."""
        if self.is_done:
            return
        self.is_cancelled = True
        if self.on_cancel:
            self.on_cancel()

    def check_not_cancelled(self) -> None:
        if self.is_cancelled:
            work = f"{self.kind.label} {self.title}" if self.kind.label else "The work"
            raise JobCancelledError(f"{work} was cancelled.")

    def end(self, result: Any = None, error: Exception | None = None) -> None:
        """Take the job off the registry, and then wake whoever waits for it."""
        try:
            if self.on_end:
                self.on_end()
        finally:
            self.registry.remove(self)
            if error:
                self.future.set_exception(error)
            else:
                self.future.set_result(result)

    def wait(self, seconds: float | None = None) -> bool:
        """Wait at most so long for the job's end, and return whether it has come."""
        return bool(futures.wait([self.future], seconds).done)

    def heartbeats(self) -> Generator[None, None, T]:
        """Yield at each heartbeat until there is a result. Closing this cancels the job."""
        try:
            while not self.wait(HEARTBEAT):
                yield
            return self.future.result()
        finally:
            self.cancel()

    def result(self) -> T:
        """Wait for the result. If the waiter is interrupted or cancelled, so is this job."""
        waiter = current_job.get()
        try:
            while not self.wait(HEARTBEAT):
                if waiter:
                    waiter.check_not_cancelled()
            return self.future.result()
        finally:
            self.cancel()

    def status(self) -> JobStatus:
        return JobStatus(
            id=self.id,
            kind=self.kind.name,
            label=self.kind.label,
            title=self.title,
            conversation=self.conversation,
            page=self.page,
            fraction=None if self.fraction is None else round(self.fraction, 3),
            seconds_left=self.seconds_left or self._time_left.seconds(time.monotonic()),
            is_waiting=self.has_steps and not self.has_started,
            is_shared=self.owner == STUDIO,
        )

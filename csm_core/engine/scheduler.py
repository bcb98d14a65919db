"""Decides what runs next and in which slot of the cache. It holds no tensors."""

from collections import deque
from dataclasses import dataclass, field, replace

from csm_core.engine.request import Job, Row
from csm_core.errors import BusyError

WORTH_WAITING = 4  # rows that a job would rather copy from another than read beside it


@dataclass(frozen=True)
class Limits:
    slots: int  # lines that are spoken together, and conversations that stay cached
    queue: int  # lines that may wait for a slot
    prefill: int  # prompt rows read in one round while nothing is being spoken
    prefill_beside_speech: int


@dataclass
class Slot:
    rows: list[Row] = field(default_factory=list)  # those whose keys and values it holds
    cache_key: str = ""
    job: Job | None = None
    last_used: int = 0


@dataclass(frozen=True)
class Admission:
    """Give the job its slot, with the first `job.reused` rows of the slot `source`."""

    job: Job
    source: int


@dataclass(frozen=True)
class Prefill:
    job: Job
    start: int
    stop: int


class Scheduler:
    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self.slots = [Slot() for _ in range(limits.slots)]
        self.waiting: deque[Job] = deque()
        self._clock = 0

    @property
    def running(self) -> list[Job]:
        return [slot.job for slot in self.slots if slot.job]

    def submit(self, job: Job) -> None:
        self.waiting = deque(other for other in self.waiting if not other.cancelled)
        ahead = len(self.waiting) + sum(not other.cancelled for other in self.running)
        if ahead >= self.limits.slots + self.limits.queue:
            raise BusyError(f"The queue is full, with {ahead} lines ahead. Try again in a moment.")
        self.waiting.append(job)

    def admit(self) -> Admission | None:
        """Free the slots of cancelled jobs, and seat the next job that needn't wait for rows."""
        for job in self.running:
            if job.cancelled:
                self.release(job)
        self.waiting = deque(job for job in self.waiting if not job.cancelled)
        free = [index for index, slot in enumerate(self.slots) if slot.job is None]
        for job in self.waiting if free else ():
            key = job.request.cache_key
            # The last row is always read anew, since the first frame comes of reading it.
            wanted = job.rows[:-1]
            shared = [_shared_rows(s.rows, wanted) if s.cache_key == key else 0 for s in self.slots]
            if self._being_read(wanted, key) < max(shared) + WORTH_WAITING:
                break
        else:
            return None
        self.waiting.remove(job)
        source = max(range(len(shared)), key=lambda index: (shared[index], index in free))
        job.reused = shared[source]
        if source in free and 2 * job.reused >= len(self.slots[source].rows):
            job.slot = source
        else:  # it is in use, or mostly holds another conversation: copy to the stalest slot
            job.slot = min(free, key=lambda index: self.slots[index].last_used)
        self.slots[job.slot] = Slot(wanted[: job.reused], key, job)
        return Admission(job, source)

    def prefills(self) -> list[Prefill]:
        """This round's pieces of prompts, the nearest to speaking first."""
        limits = self.limits
        playing = any(job.frames for job in self.running)
        budget = limits.prefill_beside_speech if playing else limits.prefill
        pieces: list[Prefill] = []
        for job in sorted(self.running, key=self._unread):
            size = min(self._unread(job), budget)
            if size and (size == self._unread(job) or playing or not pieces):
                start = len(self.slots[job.slot].rows)
                pieces.append(Prefill(job, start, start + size))
                budget -= size
        return pieces

    def speaking(self) -> list[Job]:
        return [job for job in self.running if not self._unread(job) and not job.cancelled]

    def has_read(self, job: Job, stop: int) -> None:
        held = self.slots[job.slot].rows
        held += job.rows[len(held) : stop]

    def release(self, job: Job, *, keep_rows: bool = True) -> None:
        self._clock += 1
        idle = replace(self.slots[job.slot], job=None, last_used=self._clock)
        self.slots[job.slot] = idle if keep_rows else Slot()

    def _being_read(self, wanted: list[Row], key: str) -> int:
        """How many of these rows another job's prompt will bring into the cache."""
        reading = (
            job for job in self.running if job.request.cache_key == key and self._unread(job)
        )
        return max((_shared_rows(job.rows[:-1], wanted) for job in reading), default=0)

    def _unread(self, job: Job) -> int:
        return len(job.rows) - 1 - len(self.slots[job.slot].rows)


def _shared_rows(held: list[Row], wanted: list[Row]) -> int:
    pairs = enumerate(zip(held, wanted, strict=False))
    return next((index for index, (a, b) in pairs if a != b), min(len(held), len(wanted)))

"""The registry of all jobs, which also holds each visitor to their shares."""

import math
import threading
import time
from collections.abc import Callable
from typing import Any, TypeVar

from csm_core import limits
from csm_core.errors import BusyError
from csm_core.jobs.job import Job, JobStatus
from csm_core.jobs.kinds import STUDIO, JobKind, Owner, Share
from csm_core.jobs.resources import Resource
from csm_core.jobs.right_of_way import RightOfWay
from csm_core.jobs.steps import Steps
from csm_core.jobs.task import Task
from csm_core.jobs.workers import Workers

T = TypeVar("T")
SHOWN_AFTER_SECONDS = 0.7  # so that quick work doesn't flicker past


class Jobs:
    """Knows every job from its opening to its end."""

    def __init__(self, on_change: Callable[[str], None] | None = None) -> None:
        """`on_change` gets the owner's key when a job with a label is queued or ends."""
        #: Names this process in the stored jobs, so that no other server takes them over.
        self.server = ""
        self.is_closed = False
        self.right_of_way = RightOfWay()
        self._on_change = on_change
        self._workers = Workers()
        self._jobs: dict[str, list[Job[Any]]] = {}  # by owner, the oldest first
        self._lock = threading.Lock()  # guards that table

    def submit(
        self,
        kind: JobKind,
        owner: Owner,
        resource: Resource,
        steps: Steps[T],
        *,
        title: str = "",
        conversation: str = "",
        subject: str = "",
        on_end: Callable[[], object] | None = None,
    ) -> Job[T]:
        """Have these steps taken in the background, the first of them on `resource`.

        If the owner has a job of this kind about the same `subject`, that one is returned instead.
        """
        job: Job[T] = Job(self, kind, owner, title, conversation, subject, on_end=on_end)
        registered = self._register(job)
        return self.run(job, resource, steps) if registered is job else registered

    def open(
        self, kind: JobKind, owner: Owner, *, title: str = "", conversation: str = ""
    ) -> Job[Any]:
        """Register work that the caller does itself. The caller ends it, or hands it to `run`."""
        return self._register(Job(self, kind, owner, title, conversation))

    def run(self, job: Job[Any], resource: Resource, steps: Steps[T]) -> Job[T]:
        """Have an open job go on in the background, with these steps."""
        job.has_steps = True
        if self.is_closed:
            job.cancel()
        self._workers.run(Task(job, steps, resource))
        self._announce(job)
        return job

    def remove(self, job: Job[Any]) -> None:
        """Forget a job. `Job.end` calls this."""
        with self._lock:
            owned = self._jobs[job.owner.key]
            owned.remove(job)
            if not owned:
                del self._jobs[job.owner.key]
        self._announce(job)

    def find(self, owner: Owner | None = None, kind: JobKind | None = None) -> list[Job[Any]]:
        """List the jobs of one owner or of all, and of one kind or of all."""
        with self._lock:
            owners = [owner.key] if owner else list(self._jobs)
            jobs = [job for key in owners for job in self._jobs.get(key, ())]
        return [job for job in jobs if kind in (None, job.kind)]

    def shown_to(self, owner: Owner | None = None) -> list[JobStatus]:
        """Describe the jobs that a person should see: their own, and those for everybody."""
        jobs = [*self.find(STUDIO), *self.find(owner)] if owner else self.find()
        opened_before = time.monotonic() - SHOWN_AFTER_SECONDS
        return [job.status() for job in jobs if job.kind.label and job.opened_at < opened_before]

    def room(self, owner: Owner, share: Share) -> float:
        """Return how many more jobs the owner may have within this share."""
        with self._lock:
            return self._room(owner, share)

    def claim_disk(self, job: Job[Any], size: int) -> None:
        """Count bytes of temporary files to a job, or refuse them if a visitor has too many."""
        with self._lock:
            claimed = sum(other.disk_bytes for other in self._jobs.get(job.owner.key, ()))
            if job.owner.is_visitor and claimed + size > limits.VISITOR_WORK_BYTES:
                raise BusyError(
                    f"Your work under way may take {limits.VISITOR_WORK_BYTES / 1e9:g} GB of the "
                    "disk. Wait for some of it to end, or use a shorter recording."
                )
            job.disk_bytes += size

    def close(self) -> None:
        """Cancel every job, and wait for the steps that are under way."""
        self.is_closed = True
        for job in self.find():
            job.cancel()
        self._workers.wait_for_steps()

    def _register(self, job: Job[T]) -> Job[T]:
        """Add a job and return it, or return the job that already has its subject."""
        share = job.kind.share
        with self._lock:
            for other in self._jobs.get(job.owner.key, ()):
                if job.is_twin_of(other):
                    return other
            if share and self._room(job.owner, share) < 1:
                raise BusyError(f"You have {share.jobs} {share.noun} under way. Wait for one.")
            self._jobs.setdefault(job.owner.key, []).append(job)
        return job

    def _room(self, owner: Owner, share: Share) -> float:
        if not owner.is_visitor:
            return math.inf
        return share.jobs - sum(job.kind.share == share for job in self._jobs.get(owner.key, ()))

    def _announce(self, job: Job[Any]) -> None:
        if self._on_change and job.kind.label:
            self._on_change(job.owner.key)

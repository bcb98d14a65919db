"""A listening model that is downloaded and loaded by a job, when it is first needed."""

import logging
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Generic, TypeVar

from csm_core.errors import LoadError
from csm_core.jobs import STUDIO, Job, JobKind, Jobs, Steps
from csm_core.jobs.job import current_job
from csm_core.jobs.resources import NETWORK, READING
from csm_core.model.checkpoint.repository import Repository

log = logging.getLogger(__name__)
T = TypeVar("T")
LOADING = JobKind("loading", "Loading")
RETRY_SECONDS = 300  # after a failure, so that not every line has to wait for it again
LARGE_FILE_BYTES = 1_000_000  # A model's progress is that of its weights, and not of its settings.


class ModelOnDemand(Generic[T]):
    """All jobs that need the model wait for one download, and hold no thread meanwhile."""

    def __init__(
        self,
        jobs: Jobs,
        name: str,
        files: Sequence[str],
        build: Callable[[Path], T],
        consequence: str,
    ) -> None:
        """`build` makes the model from its folder. `consequence` opens a failure's message."""
        self.loaded: T | None = None
        #: Why the model can't be had. It is empty unless the last attempt failed.
        self.failure = ""
        self._jobs = jobs
        self._name = name
        self._files = files
        self._build = build
        self._consequence = consequence
        self._next_attempt = 0.0

    def get(self) -> Steps[T]:
        """Return the model once it is loaded, or raise `LoadError`."""
        if self.loaded is None and time.monotonic() >= self._next_attempt:
            name = self._name
            yield self._jobs.submit(
                LOADING, STUDIO, NETWORK, self._load(), title=name, subject=name
            )
        if self.loaded is None:
            raise LoadError(self.failure or f"{self._consequence} Its download was cancelled.")
        return self.loaded

    def retry(self) -> None:
        """Let the next job try again at once."""
        self._next_attempt = 0

    def _load(self) -> Steps[None]:
        if self.loaded is not None:  # by a job that ended just before this one was submitted
            return
        job = current_job.get()
        assert job
        try:
            folder = self._download(job)
            yield READING  # for which the studio waits as it closes: Python can't end inside torch
            self.loaded = self._build(folder)
            self.failure = ""
        except Exception as error:  # A damaged file raises many kinds.
            cause = "Its download was cancelled." if job.is_cancelled else str(error)
            if not (self.failure or job.is_cancelled):
                log.warning("%s %s", self._consequence, cause)
            self.failure = f"{self._consequence} {cause}"
            self._next_attempt = time.monotonic() + RETRY_SECONDS

    def _download(self, job: Job[None]) -> Path:
        """Fetch the files that aren't on the disk yet, and return their folder."""

        def report(_file: str, done: int, total: int) -> None:  # on the hub client's threads
            job.check_not_cancelled()
            if total > LARGE_FILE_BYTES:
                job.report(done / total)

        repository = Repository(self._name, report)
        paths = [repository.file(name) for name in self._files]
        return paths[-1].parent

"""The two places where speech is made: on the studio's threads, or in a visitor's own request."""

from collections.abc import Callable, Generator, Iterator
from contextlib import closing, suppress
from functools import partial
from typing import Any, Protocol

from csm_core.jobs import PART, Job, Jobs, Owner, finish, one_step
from csm_core.jobs.resources import SPEECH

#: Work that speaks. It yields at each heartbeat, and may be closed there.
Speaking = Generator[None, None, None]


class Executor(Protocol):
    """Decides on which thread, and when, speech is made."""

    def offer(self, rounds: Iterator[tuple[Owner, Speaking]]) -> None:
        """Run the speech queue's rounds. Each one that is taken from the iterator has begun."""

    def run(self, owner: Owner, speaking: Speaking) -> Job[Any]:
        """Run speech that doesn't pass the queue. Cancelling drops it unless it has begun."""


class ThreadExecutor:
    """Runs speech at once, on threads of the job system."""

    def __init__(self, jobs: Jobs) -> None:
        self._jobs = jobs

    def offer(self, rounds: Iterator[tuple[Owner, Speaking]]) -> None:
        for owner, speaking in rounds:
            self.run(owner, speaking)

    def run(self, owner: Owner, speaking: Speaking) -> Job[Any]:
        return self._jobs.submit(PART, owner, SPEECH, one_step(partial(finish, speaking)))


class VisitorExecutor:
    """Runs speech only when a visitor's page asks, since on ZeroGPU its event carries their quota.

    An event does one round. The token that comes with it is good for only a few minutes, so a long
    render needs a new event for each round.
    """

    def __init__(self, jobs: Jobs) -> None:
        self._jobs = jobs
        self._waiting: dict[Job[Any], Speaking] = {}  # speech that doesn't pass the queue

    def offer(self, rounds: Iterator[tuple[Owner, Speaking]]) -> None:
        """Leave the rounds where they are, until `work` is called."""

    def run(self, owner: Owner, speaking: Speaking) -> Job[Any]:
        job = self._jobs.open(PART, owner)
        self._waiting[job] = speaking
        job.on_cancel = partial(self._drop, job)
        return job

    def work(
        self, owner: Owner, begin_round: Callable[[], Speaking | None]
    ) -> Generator[None, None, bool]:
        """Do one piece of a visitor's speech on this thread, and return whether there was one."""
        speaking = self._take_waiting(owner) or begin_round()
        if not speaking:
            return False
        with closing(speaking):
            yield from speaking
        return True

    def _take_waiting(self, owner: Owner) -> Speaking | None:
        for job in list(self._waiting):
            if job.owner == owner and (speaking := self._drop(job)):
                return speaking
        return None

    def _drop(self, job: Job[Any]) -> Speaking | None:
        """End a waiting job and return its work, unless another thread has just done so."""
        with suppress(KeyError):
            speaking = self._waiting.pop(job)
            job.end()
            return speaking
        return None

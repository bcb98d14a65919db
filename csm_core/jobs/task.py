"""A job together with its steps, and the rule for taking one of them."""

from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

from csm_core.jobs.job import Job, current_job
from csm_core.jobs.resources import Resource
from csm_core.jobs.steps import Steps


@dataclass(eq=False)
class Task:
    job: Job[Any]
    steps: Steps[Any]
    resource: Resource  # on which its next step is taken
    waits_for: Job[Any] | None = None

    @property
    def is_ready(self) -> bool:
        return self.waits_for is None or self.waits_for.is_done

    def step(self) -> None:
        """Take the next step. If it is the last, or the job is cancelled, end the job."""
        try:
            self._advance()
        except StopIteration as stop:
            self.job.end(stop.value)
        except Exception as error:  # Whoever waits for the job gets it.
            self.job.end(error=error)

    def _advance(self) -> None:
        job = self.job
        job.has_started = True
        self.waits_for = None
        job.gives_way = self.resource.gives_way
        urgency = job.registry.right_of_way.urgent() if self.resource.is_urgent else nullcontext()
        token = current_job.set(job)
        try:
            if job.is_cancelled:
                self.steps.close()
                job.check_not_cancelled()
            with urgency:
                step_end = next(self.steps)
        finally:
            current_job.reset(token)
        if isinstance(step_end, Resource):
            self.resource = step_end
        elif isinstance(step_end, Job):
            self.waits_for = step_end
        else:
            job.report(step_end)

"""A job's work is a generator. Other jobs get their turn at each `yield`."""

from collections.abc import Callable, Generator
from contextlib import closing
from typing import Any, TypeAlias, TypeVar

from csm_core.jobs.job import Job
from csm_core.jobs.resources import Resource

T = TypeVar("T")

#: A step ends by yielding the fraction of the work that is done, or a resource on which to go on,
#: or another job to wait for. A job that waits holds no thread.
StepEnd: TypeAlias = float | Resource | Job[Any]
Steps = Generator[StepEnd, None, T]


def one_step(function: Callable[[], T]) -> Steps[T]:
    """Make a job's work of a plain function, which keeps its thread until it returns."""
    yield from ()
    return function()


def guarded(steps: Steps[T], check: Callable[[], object]) -> Steps[T]:
    """Call `check` before each of the steps. It ends them early by raising an error."""
    with closing(steps):
        while True:
            check()
            try:
                step_end = next(steps)
            except StopIteration as stop:
                return stop.value
            yield step_end


def finish(work: Generator[Any, None, T]) -> T:
    """Run a generator to its end on this thread, and return its result."""
    while True:
        try:
            next(work)
        except StopIteration as stop:
            return stop.value

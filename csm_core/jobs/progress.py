"""How code deep inside a job's work reaches that job. Outside a job these functions do nothing."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from typing import TypeVar

from csm_core.jobs.job import current_job

T = TypeVar("T")


def report_progress(fraction: float | None = None) -> None:
    """Say how much of the work is done, and raise `JobCancelledError` if it should stop.

    Background work may pause here, so call this often, and with no lock or transaction held.
    """
    if job := current_job.get():
        if job.gives_way:
            job.registry.right_of_way.give_way()
        job.check_not_cancelled()
        if fraction is not None:
            job.report(fraction)


@contextmanager
def portion(first: float, last: float) -> Iterator[None]:
    """Count the progress of the block, from 0 to 1, as this part of the surrounding work."""
    job = current_job.get()
    if not job:
        yield
        return
    start, stop = job.portion
    job.portion = start + first * (stop - start), start + last * (stop - start)
    try:
        yield
    finally:
        job.portion = start, stop


def in_portions(items: Collection[T]) -> Iterator[T]:
    """Yield the items, and count the work on each as an equal portion of the surrounding work."""
    for index, item in enumerate(items):
        with portion(index / len(items), (index + 1) / len(items)):
            report_progress(0)
            yield item


@contextmanager
def claimed_disk() -> Iterator[Callable[[int], None]]:
    """Give the block a function to call with the size of each write to a temporary file.

    The function raises if a visitor's share of the disk is used up. The bytes count until the block
    ends.
    """
    job = current_job.get()
    claimed = 0

    def claim(size: int) -> None:
        nonlocal claimed
        if job:
            job.registry.claim_disk(job, size)
            claimed += size

    try:
        yield claim
    finally:
        if job:
            job.disk_bytes -= claimed

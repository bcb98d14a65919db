"""Lets a request wait for a job. It holds no thread meanwhile, so edits never wait for one."""

import asyncio
from typing import TypeVar

from starlette.requests import Request

from csm_core.jobs import HEARTBEAT, Job

T = TypeVar("T")


async def result_of(job: Job[T], cancel_with: Request | None = None) -> T:
    """Return a job's result. If the caller of the request `cancel_with` leaves, cancel the job.

    Even a cancelled job is waited for, so that the files which it reads can then be removed.
    """
    ended = asyncio.wrap_future(job.future)
    while not ended.done():
        await asyncio.wait([ended], timeout=HEARTBEAT)
        if cancel_with and not ended.done() and await cancel_with.is_disconnected():
            job.cancel()
    return ended.result()

"""Shows a command's jobs as progress bars on standard error."""

import threading
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any

from tqdm import tqdm

from csm_core.jobs import HEARTBEAT, JobKind, Jobs, JobStatus

BAR_FORMAT = "{l_bar}{bar}| {elapsed}{postfix}"


@contextmanager
def showing_jobs(jobs: Jobs, without: Collection[JobKind] = ()) -> Iterator[None]:
    """Draw a bar for each job that takes long enough to be noticed, while the block runs."""
    hidden = {kind.name for kind in without}
    bars: dict[str, Any] = {}  # by the jobs' ids
    ended = threading.Event()

    def draw() -> None:
        while not ended.wait(HEARTBEAT):
            _update(bars, [status for status in jobs.shown_to() if status.kind not in hidden])

    drawer = threading.Thread(target=draw, name="csm-bars", daemon=True)
    drawer.start()
    try:
        yield
    finally:
        ended.set()
        drawer.join()
        _update(bars, [])


def _update(bars: dict[str, Any], statuses: list[JobStatus]) -> None:
    """Remove the bars of jobs that have ended, and draw the others."""
    for job_id in bars.keys() - {status.id for status in statuses}:
        bars.pop(job_id).close()
    for status in statuses:
        if status.id not in bars:
            description = f"{status.label} {status.title}"
            bars[status.id] = tqdm(desc=description, total=1, bar_format=BAR_FORMAT, leave=False)
        bar = bars[status.id]
        bar.n = status.fraction or 0
        bar.set_postfix_str(f"about {status.seconds_left} s left" if status.seconds_left else "")

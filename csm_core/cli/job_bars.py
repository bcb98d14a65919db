"""Shows a command's jobs as progress bars on standard error."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from tqdm import tqdm

from csm_core.jobs import HEARTBEAT, Jobs, JobStatus, one_step
from csm_core.jobs.resources import WRITING
from csm_core.studio.export.jobs import EXPORTING
from csm_core.studio.export.outputs import OutputFiles
from csm_core.studio.export.rendered import Speech
from csm_core.studio.speech.queued_lines import SPEAKING
from csm_core.studio.studio import Studio

BAR_FORMAT = "{l_bar}{bar}| {elapsed}{postfix}"


@contextmanager
def showing_jobs(jobs: Jobs) -> Iterator[None]:
    """Draw a bar for each job that takes long enough to be noticed, while the block runs."""
    bars: dict[str, Any] = {}  # by the jobs' ids
    ended = threading.Event()

    def draw() -> None:
        while not ended.wait(HEARTBEAT):
            # Speech has a bar of its own, which counts lines.
            statuses = [status for status in jobs.shown_to() if status.kind != SPEAKING.name]
            _update(bars, statuses)

    drawer = threading.Thread(target=draw, name="csm-bars", daemon=True)
    drawer.start()
    try:
        yield
    finally:
        ended.set()
        drawer.join()
        _update(bars, [])


def write_as_a_job(studio: Studio, speech: Speech, outputs: OutputFiles) -> list[str]:
    """Write a command's files, and return what the person should know of them."""
    steps = one_step(partial(speech.write, outputs))
    title = str(outputs.mix or outputs.each)
    workspace = studio.owner()
    job = studio.jobs.submit(EXPORTING, workspace.job_owner, WRITING, steps, title=title)
    return job.result()


def _update(bars: dict[str, Any], statuses: list[JobStatus]) -> None:
    """Remove the bars of jobs that have ended, and draw the others."""
    ended_ids = bars.keys() - {status.id for status in statuses}
    for job_id in ended_ids:
        bars.pop(job_id).close()
    for status in statuses:
        if status.id not in bars:
            description = f"{status.label} {status.title}"
            bars[status.id] = tqdm(desc=description, total=1, bar_format=BAR_FORMAT, leave=False)
        bar = bars[status.id]
        bar.n = status.fraction or 0
        left = status.seconds_left
        bar.set_postfix_str(f"about {tqdm.format_interval(left)} left" if left else "")

"""Holds back the studio's work on recordings, so that a test can act while it is under way."""

import threading
from contextlib import contextmanager

from csm_core.jobs import PART, one_step
from csm_core.jobs.resources import QUICK_RECOGNITION, RECOGNITION
from harness.server import eventually


@contextmanager
def resources_held(jobs, owner, *resources):
    """The owner's jobs on these resources take no step until the block ends."""
    gate = threading.Event()
    for resource in resources:
        for _ in range(resource.threads_per_owner):
            jobs.submit(PART, owner, resource, one_step(lambda: gate.wait(60)))
    try:
        yield
    finally:
        gate.set()


@contextmanager
def listening_held(desk):
    """Whatever is to be split or transcribed waits until the block ends, and is then waited for."""
    with resources_held(desk.studio.jobs, desk.workspace.job_owner, RECOGNITION, QUICK_RECOGNITION):
        yield
    eventually(lambda: not desk.transcribing)

"""Holds back the studio's work on recordings, so that a test can act while it is under way."""

import threading
from contextlib import contextmanager

from harness.server import eventually


@contextmanager
def listening_held(desk):
    """Whatever is to be split or transcribed waits until the block ends, and is then waited for."""
    gate = threading.Event()

    def blocking():
        gate.wait(60)
        yield 0

    desk.studio.transcriber.jobs.submit("the test", blocking())
    try:
        yield
    finally:
        gate.set()
    eventually(lambda: not desk.transcribing)

"""Prints a command's messages on standard error, so that standard output holds only results."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from csm_core.studio.export.rendered import Speech

REMINDER_SECONDS = 10  # seconds between the messages that a model is still loading


def tell(*lines: str) -> None:
    """Print these lines on standard error."""
    for line in lines:
        print(line, file=sys.stderr, flush=True)


@contextmanager
def loading(model: str) -> Iterator[None]:
    """Say that the model is loading, and say so again from time to time until the block ends."""
    loaded = threading.Event()
    started = time.monotonic()

    def remind() -> None:
        while not loaded.wait(REMINDER_SECONDS):
            seconds = time.monotonic() - started
            tell(f"Still loading, after {seconds:.0f} s. The first start takes longest.")

    tell(f"Loading {model}...")
    threading.Thread(target=remind, daemon=True).start()
    try:
        yield
    finally:
        loaded.set()


def tell_doubts(speech: "Speech") -> None:
    """Name the lines whose takes may be bad, so that the person can listen to them."""
    for doubt in speech.doubts:
        tell(f"Listen to this: {doubt}")

"""Shows on standard error that a command is getting on."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from csm_core.studio.export.rendered import Speech

SIGN_OF_LIFE = 10  # seconds


def tell(*lines: str) -> None:
    for line in lines:
        print(line, file=sys.stderr, flush=True)


@contextmanager
def loading(model: str) -> Iterator[None]:
    def go_on_telling() -> None:
        while not loaded.wait(SIGN_OF_LIFE):
            seconds = time.monotonic() - started
            tell(f"Still loading, after {seconds:.0f} s. The first start takes longest.")

    loaded, started = threading.Event(), time.monotonic()
    tell(f"Loading {model}...")
    threading.Thread(target=go_on_telling, daemon=True).start()
    try:
        yield
    finally:
        loaded.set()


def tell_doubts(speech: "Speech") -> None:
    tell(*(f"Listen to this: {doubt}" for doubt in speech.doubts))

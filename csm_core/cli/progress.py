"""Shows on standard error that a command is getting on."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from functools import cache, partial
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from csm_core.studio.speech.render import Render
    from csm_core.studio.store.workspace import Workspace
    from csm_core.studio.studio import Studio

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


def show_render(studio: "Studio", workspace: "Workspace", asked: "Render") -> None:
    from tqdm import tqdm

    from csm_core.studio.speech.render import render_to_files

    with ExitStack() as shown:

        @cache
        def bar(total: int) -> Any:
            return shown.enter_context(tqdm(desc="Speaking", total=total, unit="line"))

        def report(done: int, total: int) -> None:
            if total:
                bar(total).update(done - bar(total).n)
            else:
                tell("Every line has its take already.")

        try:
            is_elsewhere = studio.models.status().engine
            waiting = nullcontext if is_elsewhere else partial(loading, studio.models.spec.model)
            doubts = render_to_files(studio, workspace, asked, report, waiting)
        except KeyboardInterrupt:
            shown.close()
            tell("Stopped. The same command goes on from the finished lines.")
            raise
    tell(*doubts)

"""Shows on standard error the progress of the lines of `say` and `render`."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

from tqdm import tqdm

from csm_core.cli.progress import loading, tell
from csm_core.studio.speech.render import RenderProgress
from csm_core.synthesis.loader import ModelLoader


class LoadingNotice(RenderProgress):
    """Says that the model is loading, unless it is ready or remote, and shows nothing else."""

    def __init__(self, models: ModelLoader) -> None:
        self._models = models

    def loading(self) -> AbstractContextManager[object]:
        if self._models.ready or self._models.status().engine:
            return nullcontext()
        return loading(self._models.spec.model)


class ProgressBar(LoadingNotice):
    """Says that the model is loading, and then counts the spoken lines in a bar."""

    _bar: Any = None  # made at the first report

    @contextmanager
    def shown(self) -> Iterator["ProgressBar"]:
        """Close the bar at the end of the block, and after Ctrl-C say how to go on."""
        try:
            try:
                yield self
            finally:
                if self._bar is not None:
                    self._bar.close()
        except KeyboardInterrupt:
            tell("Stopped. The same command goes on from the finished lines.")
            raise

    def report(self, done: int, total: int) -> None:
        if not total:
            tell("Every line has its take already.")
            return
        if self._bar is None:
            self._bar = tqdm(desc="Speaking", total=total, unit="line")
        self._bar.total = total
        self._bar.update(done - self._bar.n)

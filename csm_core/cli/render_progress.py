"""Shows on standard error how the lines of `say` and `render` are getting on."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

from tqdm import tqdm

from csm_core.cli.progress import loading, tell
from csm_core.studio.speech.render import RenderProgress
from csm_core.synthesis.loader import ModelLoader


class LoadingNotice(RenderProgress):
    """Says only that the model is loading, and only if it is."""

    def __init__(self, models: ModelLoader) -> None:
        self._models = models

    def loading(self) -> AbstractContextManager[object]:
        if self._models.ready or self._models.status().engine:
            return nullcontext()
        return loading(self._models.spec.model)


class ProgressBar(LoadingNotice):
    """Also counts the lines, within a `shown` block."""

    _bar: Any = None

    @contextmanager
    def shown(self) -> Iterator["ProgressBar"]:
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

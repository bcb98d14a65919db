"""Loads the chosen model in the background, with the practice model to work with meanwhile."""

import logging
import threading
import time
import weakref
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from csm_core.bundled import DEFAULT_MODEL, PRACTICE, locate
from csm_core.engine.engine import Engine
from csm_core.errors import BusyError, CsmError, InputError, LoadError, NotReadyError
from csm_core.model.device import choose_devices, free_memory
from csm_core.model.repository import Repository, downloading

log = logging.getLogger(__name__)
BASE_MODELS = (PRACTICE, DEFAULT_MODEL, "sesame/csm-1b")
DRAIN_SECONDS = 120  # for which a model that must make room may go on with its lines
# Sesame's repository has these, without transcripts.
PROMPTS = [f"conversational_{x}" for x in "ab"] + [f"read_speech_{x}" for x in "abcd"]


@dataclass(frozen=True)
class Choice:
    model: str
    device: str = "auto"
    precision: str = "auto"
    lora: str | None = None
    tokenizer: str | None = None

    @property
    def is_tuned(self) -> bool:
        """Whether it may have a voice of its own."""
        return bool(self.lora) or self.model not in BASE_MODELS


@dataclass(frozen=True)
class ModelStatus:
    model: str
    state: Literal["loading", "ready", "failed"]
    detail: str  # what is being done, or the cause and the remedy of a failure
    fraction: float | None  # of the download that is under way
    speaking_with: str | None = None
    device: str | None = None
    precision: str | None = None
    slots: int | None = None
    notice: str = ""  # why the GPU isn't in use, and how to mend that


class Models:
    def __init__(self, choice: Choice, *, slots: int | None = None, shared: bool = False) -> None:
        choose_devices(choice.device, choice.precision)  # no retry mends these
        self._sizes: dict[str, Any] = {"slots": slots, "shared": shared}
        self.choice = choice
        #: The voice clips in the chosen model's repository, by name.
        self.prompts: dict[str, Path] = {}
        self._engine: Engine | None = None
        self._loaded: Choice | None = None
        self._failure: str | None = None
        self._download: tuple[str, int, int] | None = None
        self._for_good = False
        self._loading = threading.Lock()

    def start(self) -> None:
        """Begin to load, or try again after a failure."""
        if not (self.ready or self._for_good) and self._loading.acquire(blocking=False):
            self._failure = self._download = None
            threading.Thread(
                target=self._load_in_background, name="csm-loader", daemon=True
            ).start()

    def switch(self, model: str, lora: str | None) -> None:
        """The model that speaks now goes on doing so until the other is downloaded."""
        if self._for_good:
            raise InputError("Here the model is loaded only at the start. Restart with another.")
        if self._loading.locked():
            raise BusyError("A model is still loading. Switch when it has finished.")
        tokenizer = self.choice.tokenizer if model == self.choice.model else None
        self.choice = replace(self.choice, model=model, lora=lora, tokenizer=tokenizer)
        self.start()

    def load(self) -> None:
        """Have the chosen model ready, loading it on this thread, or raise."""
        if not self.ready:
            self._load(self.choice)

    def load_for_good(self, **options: Any) -> None:
        """Load the chosen model on this thread, or else the practice model; and then no other."""
        self._for_good = True
        try:
            self._load(self.choice, **options)
        except CsmError as error:
            self._failure = f"{error} Then restart the studio."
            log.warning("%s", error)
            self._load(Choice(PRACTICE, self.choice.device, self.choice.precision), **options)

    @property
    def ready(self) -> bool:
        return self._loaded == self.choice

    def engine(self) -> Engine:
        """For the page, which says what it speaks with: the chosen model, or else another."""
        if (engine := self._engine) is None:
            raise self._not_ready()
        return engine

    def chosen_engine(self) -> Engine:
        if not self.ready:
            raise self._not_ready()
        return self.engine()

    def status(self) -> ModelStatus:
        status = ModelStatus(self.choice.model, "loading", "Preparing the weights", None)
        if engine := self._engine:
            status = replace(
                status,
                speaking_with=engine.name,
                device=str(engine.device),
                precision=engine.precision,
                slots=engine.limits.slots,
                notice=engine.notice,
            )
        if self.ready:
            return replace(status, state="ready", detail="")
        if self._failure:
            return replace(status, state="failed", detail=self._failure)
        what, done, total = self._download or ("", 0, 0)
        if done < total:
            return replace(status, detail=downloading(what, done, total), fraction=done / total)
        return status

    def close(self) -> None:
        if self._engine:
            self._engine.close()

    def _not_ready(self) -> NotReadyError:
        return NotReadyError(self._failure or "The model is still loading. Try again in a moment.")

    def _load_in_background(self) -> None:
        choice, failure = self.choice, None
        try:
            if self._engine is None and choice.model != PRACTICE:
                with suppress(CsmError):  # what stops it will stop the chosen model too
                    practice = Choice(PRACTICE, choice.device, choice.precision)
                    self._load(practice, progress=self._report)
            self._replace(choice)
        except CsmError as error:
            log.warning("%s", failure := str(error))
        except Exception as error:  # the page must not say "loading" for ever
            log.exception("Loading failed")
            failure = f"Loading failed ({type(error).__name__}: {error}). The log has more."
        finally:
            self._failure = failure
            self._loading.release()

    def _load(self, choice: Choice, **options: Any) -> None:
        engine = Engine.load(**vars(choice), **self._sizes | options)
        log.info("%s speaks on %s in %s.", engine.name, engine.device, engine.precision)
        # The engine that this replaces closes itself when its last line has been spoken.
        self._engine, self.prompts, self._loaded = engine, _prompts(choice.model), choice

    def _replace(self, choice: Choice) -> None:
        """If it fails after the old model has made room for it, that comes back."""
        old = self._loaded
        try:
            return self._load(choice, progress=self._report, make_room=self._make_room)
        except CsmError as error:
            failure = type(error)(str(error))  # without the frames, which hold what was loaded
        if old and self._engine is None:
            free_memory()
            self._load(old)
        raise failure

    def _make_room(self) -> None:
        """Two models may not fit, and a machine that runs out of memory gives no error."""
        if self._engine is None or self._engine.name == PRACTICE:
            return
        leaving, deadline = weakref.ref(self._engine), time.monotonic() + DRAIN_SECONDS
        self._engine = self._loaded = None
        while leaving() and time.monotonic() < deadline:
            free_memory()
            time.sleep(0.25)
        if engine := leaving():
            engine.close()
        free_memory()

    def _report(self, what: str, done: int, total: int) -> None:
        self._download = what, done, total


def _prompts(model: str) -> dict[str, Path]:
    repository, found = Repository(locate(model), lambda *_: None), {}
    with suppress(LoadError):  # the model speaks without them
        for stem in PROMPTS:
            if path := repository.find(f"prompts/{stem}.wav"):
                found[stem.replace("_", " ").title()] = path
    return found

"""Loads the chosen model in the background, with the practice model to work with meanwhile."""

import logging
import threading
import time
import weakref
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

from csm_core.bundled import PRACTICE
from csm_core.errors import CsmError, InputError, LoadError, NotReadyError
from csm_core.model.checkpoint.repository import describe_download
from csm_core.synthesis.model_spec import ModelSpec
from csm_core.synthesis.synthesizer import Capabilities, ModelId, ModelInfo, Synthesizer

log = logging.getLogger(__name__)
DRAIN_SECONDS = 120  # for which a model that must make room may go on with its lines

Load = Callable[..., Synthesizer]  # with the arguments of `Engine.load`


def load_here(**options: Any) -> Synthesizer:
    from csm_core.synthesis.local import LocalSynthesizer

    return LocalSynthesizer.load(**options)


@dataclass(frozen=True)
class ModelStatus:
    model: str  # that is being loaded, or has failed to be; else the chosen one
    state: Literal["loading", "ready", "failed", "away"]  # the last, of an engine elsewhere
    detail: str  # what is being done, or the cause and the remedy of a failure
    fraction: float | None = None  # of the download that is under way
    speaking_with: str | None = None
    device: str | None = None
    precision: str | None = None
    slots: int | None = None
    notice: str = ""  # why the GPU isn't in use, and how to mend that
    engine: str = ""  # its host, if it is elsewhere


@dataclass
class _Attempt:
    spec: ModelSpec
    is_switch: bool = False
    download: tuple[str, int, int] = ("", 0, 0)
    failure: str | None = None


class ModelLoader:
    def __init__(self, spec: ModelSpec, load: Load = load_here) -> None:
        spec.check()
        #: The chosen model. A switch changes it only once the other has loaded.
        self.spec = spec
        #: The voice clips in the chosen model's repository, by name.
        self.prompts: dict[str, Path] = {}
        #: Called when a model has loaded, and when the owner has chosen another.
        self.on_loaded: Callable[[], None] = lambda: None
        self.on_chosen: Callable[[ModelSpec], None] = lambda _: None
        self._load = load
        self._synthesizer: Synthesizer | None = None
        self._loaded: ModelSpec | None = None  # it stays while its synthesizer makes room
        self._attempt: _Attempt | None = None  # any other has been given up, and ends by itself
        self._for_good = False
        self._placing = threading.Lock()  # held from making room until the weights are in it

    def start(self) -> None:
        """Begin to load, or try again after a failure."""
        attempt = self._attempt
        if attempt and attempt.failure and not self._for_good:
            self._begin(_Attempt(attempt.spec, attempt.is_switch))
        elif not (attempt or self.ready):
            self._begin(_Attempt(self.spec))

    def switch(self, model: str, lora: str | None) -> None:
        """The model that speaks now goes on doing so until the other is downloaded."""
        self._check_switchable()
        tokenizer = self.spec.tokenizer if model == self.spec.model else None
        spec = replace(self.spec, model=model, lora=lora, tokenizer=tokenizer)
        self._begin(_Attempt(spec, is_switch=True))

    def keep(self) -> None:
        """Give up what is loading or has failed, and choose the model that speaks."""
        self._check_switchable()
        if self._loaded is None:
            raise self._not_ready()
        self._attempt = None
        if self._synthesizer is None:
            self._begin(_Attempt(self._loaded, is_switch=True))
        elif self.spec != self._loaded:
            self._choose(self._loaded)

    def load(self) -> None:
        """Have the chosen model ready, loading it on this thread, or raise."""
        if not self.ready:
            self._adopt(self.spec, self._load(**vars(self.spec)))

    def load_for_good(self) -> None:
        """Load the chosen model on this thread, or else the practice model; and then no other."""
        self._for_good = True
        try:
            self.load()
        except CsmError as error:
            self._attempt = _Attempt(self.spec, failure=f"{error} Then restart the studio.")
            log.warning("%s", error)
            self._adopt(practice := self.spec.practice(), self._load(**vars(practice)))

    @property
    def ready(self) -> bool:
        return self._synthesizer is not None and self._loaded == self.spec

    @property
    def info(self) -> ModelInfo | None:
        """Of the model that speaks now."""
        return synthesizer.info if (synthesizer := self._synthesizer) else None

    @property
    def capabilities(self) -> Capabilities:
        """What may be done with the model that speaks now."""
        info = self.info
        return info.capabilities if info else Capabilities()

    @property
    def chosen_id(self) -> ModelId | None:
        """None until it is ready, so that a stand-in makes no take stale."""
        return info.id if (info := self.info) and self.ready else None

    @property
    def is_practising(self) -> bool:
        """Whether it is the practice model that speaks."""
        return (info.id.name if (info := self.info) else self.spec.model) == PRACTICE

    def helpers_device(self) -> str:
        """The device for smaller models: its GPU, if that is ours. Apple's serves one thread."""
        info = self.info
        is_ours = info and info.device.startswith("cuda") and self.capabilities.shares_its_device
        return info.device if info and is_ours else "cpu"

    def synthesizer(self) -> Synthesizer:
        """For the page, which says what it speaks with: the chosen model, or else a stand-in."""
        if (synthesizer := self._synthesizer) is None:
            raise self._not_ready()
        return synthesizer

    def chosen_synthesizer(self) -> Synthesizer:
        if not self.ready:
            raise self._not_ready()
        return self.synthesizer()

    def status(self) -> ModelStatus:
        attempt = self._attempt or _Attempt(self.spec)
        status, (what, done, total) = ModelStatus(attempt.spec.model, "ready", ""), attempt.download
        if attempt.failure:
            status = replace(status, state="failed", detail=attempt.failure)
        elif done < total:
            detail = describe_download(what, done, total)
            status = replace(status, state="loading", detail=detail, fraction=done / total)
        elif self._attempt or not self.ready:
            status = replace(status, state="loading", detail="Preparing the weights")
        if not (info := self.info):
            return status
        facts = {name: getattr(info, name) for name in ("device", "precision", "slots", "notice")}
        return replace(status, speaking_with=info.id.name, **facts)

    def close(self) -> None:
        self._attempt = None
        if self._synthesizer:
            self._synthesizer.close()

    def _check_switchable(self) -> None:
        if self._for_good:
            raise InputError("Here the model is loaded only at the start. Restart with another.")

    def _not_ready(self) -> NotReadyError:
        failure = self._attempt and self._attempt.failure
        return NotReadyError(failure or "The model is still loading. Try again in a moment.")

    def _begin(self, attempt: _Attempt) -> None:
        self._attempt = attempt
        threading.Thread(target=self._try, args=[attempt], name="csm-loader", daemon=True).start()

    def _try(self, attempt: _Attempt) -> None:
        if self._loaded is None and attempt.spec.model != PRACTICE:
            self._place(attempt, attempt.spec.practice())  # what stops it stops the chosen one too
        failure = self._place(attempt, attempt.spec)
        if self._attempt is not attempt:
            return
        if failure is None:
            self._attempt = None
            return
        log.warning("%s", failure)
        with self._placing:  # if the old model has made room in vain, it comes back
            old = None if self._synthesizer else self._loaded
        if old:
            self._place(attempt, old)
        attempt.failure = failure

    def _place(self, attempt: _Attempt, spec: ModelSpec) -> str | None:
        """Returns why it failed."""

        def go_on() -> None:
            if self._attempt is not attempt:
                raise LoadError("Another model has been chosen.")

        def report(what: str, done: int, total: int) -> None:
            go_on()
            attempt.download = what, done, total

        def make_room(held: ExitStack) -> None:
            held.enter_context(self._placing)
            go_on()
            self._unload()

        try:
            with ExitStack() as held:
                made = self._load(**vars(spec), progress=report, make_room=partial(make_room, held))
                go_on()
                self._adopt(spec, made, chosen=attempt.is_switch and spec is attempt.spec)
        except CsmError as error:
            return str(error)
        except Exception as error:  # the page must not say "loading" for ever
            log.exception("Loading failed")
            return f"Loading failed ({type(error).__name__}: {error}). The log has more."
        return None

    def _adopt(self, spec: ModelSpec, synthesizer: Synthesizer, chosen: bool = False) -> None:
        info = synthesizer.info
        log.info("%s speaks on %s in %s.", info.id.name, info.device, info.precision)
        self.prompts = spec.prompts()
        # The one that this replaces closes itself when its last line has been spoken.
        self._synthesizer, self._loaded = synthesizer, spec
        if chosen:
            self._choose(spec)
        self.on_loaded()

    def _choose(self, spec: ModelSpec) -> None:
        self.spec = spec
        with suppress(CsmError):  # it speaks even where the choice can't be saved
            self.on_chosen(spec)
        self.on_loaded()

    def _unload(self) -> None:
        """Two models may not fit, and a machine that runs out of memory gives no error."""
        from csm_core.model.device import free_memory

        if self._synthesizer and self._synthesizer.info.id.name != PRACTICE:
            leaving, deadline = weakref.ref(self._synthesizer), time.monotonic() + DRAIN_SECONDS
            self._synthesizer = None
            while leaving() and time.monotonic() < deadline:
                free_memory()
                time.sleep(0.25)
            if synthesizer := leaving():
                synthesizer.close()
        free_memory()

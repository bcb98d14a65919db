"""Loads the chosen model in the background, while the small practice model stands in for it."""

import logging
import threading
import time
import weakref
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal, NamedTuple

from csm_core.bundled import PRACTICE
from csm_core.errors import CsmError, InputError, LoadError, NotReadyError
from csm_core.model.checkpoint.repository import describe_download
from csm_core.synthesis.model_spec import ModelSpec
from csm_core.synthesis.synthesizer import Capabilities, ModelId, ModelInfo, Synthesizer

log = logging.getLogger(__name__)
DRAIN_SECONDS = 120  # how long a model may go on with its lines before it is unloaded
DRAIN_POLL_SECONDS = 0.25

#: A function that loads a model. It takes the arguments of `Engine.load`.
Load = Callable[..., Synthesizer]


def load_here(**options: Any) -> Synthesizer:
    """Load a model into this process. Only now is torch imported."""
    from csm_core.synthesis.local import LocalSynthesizer

    # The practice model speaks while another is being loaded. Its graphs would bring a tuner, whose
    # captures and waits for the whole device can break that other model's capture.
    return LocalSynthesizer.load(graphs=options["model"] != PRACTICE, **options)


@dataclass(frozen=True)
class ModelStatus:
    """What the page and /health say of the model."""

    model: str  # the one that is being loaded, or has failed to be; else the chosen one
    state: Literal["loading", "ready", "failed", "away"]  # "away": a remote engine is unusable
    detail: str  # what is being done, or the cause and the remedy of a failure
    fraction: float | None = None  # of the download that is under way
    speaking_with: str | None = None  # the name of the model that speaks now, which may be another
    device: str | None = None
    precision: str | None = None
    slots: int | None = None
    notice: str = ""  # why the GPU is unused or slow, and how to mend that
    engine: str = ""  # the host of a remote engine


class _Download(NamedTuple):
    """The latest report of a download's progress."""

    what: str = ""
    done_bytes: int = 0
    total_bytes: int = 0


@dataclass
class _Attempt:
    """One try at loading a model in the background."""

    spec: ModelSpec
    is_switch: bool = False  # If so, the model becomes the chosen one when it has loaded.
    download: _Download = field(default_factory=_Download)
    failure: str | None = None


class ModelLoader:
    """Holds the model that speaks, and loads the chosen one in its place.

    The two differ while the chosen model is loading, or after it has failed to. The practice
    model then stands in for it.
    """

    def __init__(self, spec: ModelSpec, load: Load = load_here) -> None:
        spec.check()
        #: The chosen model. A switch changes it only once the other has loaded.
        self.spec = spec
        #: The voice clips in the chosen model's repository, by name.
        self.prompts: dict[str, Path] = {}
        #: Is called when a model has loaded.
        self.on_loaded: Callable[[], None] = lambda: None
        #: Is called when the owner has chosen another model.
        self.on_chosen: Callable[[ModelSpec], None] = lambda _: None
        self._load = load
        self._synthesizer: Synthesizer | None = None
        # The spec of that synthesizer. It stays while the synthesizer is unloaded to make room.
        self._loaded: ModelSpec | None = None
        # The attempt that is under way or has failed. A replaced attempt notices and stops.
        self._attempt: _Attempt | None = None
        self._is_final = False  # whether no model may be loaded any more
        # Held from unloading the old model until the new one has loaded or failed.
        self._placing = threading.Lock()

    def start(self) -> None:
        """Begin to load in the background, or try again after a failure."""
        attempt = self._attempt
        if attempt and attempt.failure and not self._is_final:
            self._begin(_Attempt(attempt.spec, attempt.is_switch))
        elif not (attempt or self.ready):
            self._begin(_Attempt(self.spec))

    def switch(self, model: str, lora: str | None) -> None:
        """Begin to load another model. The present one speaks until the other is downloaded."""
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
        if self._synthesizer is None:  # It has already been unloaded to make room.
            self._begin(_Attempt(self._loaded, is_switch=True))
        elif self.spec != self._loaded:
            self._choose(self._loaded)

    def load(self) -> None:
        """Have the chosen model ready, loading it on this thread, or raise."""
        if not self.ready:
            self._adopt(self.spec, self._load(**vars(self.spec)))

    def load_once(self) -> None:
        """Load the chosen model on this thread, or else the practice model, and never another."""
        self._is_final = True
        try:
            self.load()
        except CsmError as error:
            self._attempt = _Attempt(self.spec, failure=f"{error} Then restart the studio.")
            log.warning("%s", error)
            practice = self.spec.practice()
            self._adopt(practice, self._load(**vars(practice)))

    @property
    def ready(self) -> bool:
        """Whether the chosen model is the one that speaks."""
        return self._synthesizer is not None and self._loaded == self.spec

    @property
    def info(self) -> ModelInfo | None:
        """The description of the model that speaks now, if one does."""
        synthesizer = self._synthesizer  # read once, since another thread may unload it
        return synthesizer.info if synthesizer else None

    @property
    def capabilities(self) -> Capabilities:
        """What may be done with the model that speaks now."""
        info = self.info
        return info.capabilities if info else Capabilities()

    @property
    def chosen_id(self) -> ModelId | None:
        """The chosen model's id, or None until it is ready.

        It is never a stand-in's id, which would make the chosen model's takes look stale.
        """
        info = self.info
        return info.id if info and self.ready else None

    @property
    def is_practising(self) -> bool:
        """Whether it is the practice model that speaks, or that is about to."""
        info = self.info
        name = info.id.name if info else self.spec.model
        return name == PRACTICE

    def device_for_small_models(self) -> str:
        """Return the device for smaller models, such as Whisper: the model's GPU, or the CPU.

        Only a CUDA device is shared, since Apple's GPU can be used from only one thread.
        """
        info = self.info
        if info and info.device.startswith("cuda") and self.capabilities.shares_its_device:
            return info.device
        return "cpu"

    def synthesizer(self) -> Synthesizer:
        """Return the chosen model, or else a stand-in. The page tells the person which it is."""
        synthesizer = self._synthesizer
        if synthesizer is None:
            raise self._not_ready()
        return synthesizer

    def chosen_synthesizer(self) -> Synthesizer:
        """Return the chosen model and never a stand-in, or raise if it isn't ready."""
        if not self.ready:
            raise self._not_ready()
        return self.synthesizer()

    def status(self) -> ModelStatus:
        """Describe how far loading has come, and the model that speaks now."""
        status = self._loading_status()
        info = self.info
        if not info:
            return status
        return replace(
            status,
            speaking_with=info.id.name,
            device=info.device,
            precision=info.precision,
            slots=info.slots,
            notice=info.notice,
        )

    def close(self) -> None:
        """Give up any loading, and close the model that speaks."""
        self._attempt = None
        if self._synthesizer:
            self._synthesizer.close()

    def _loading_status(self) -> ModelStatus:
        attempt = self._attempt or _Attempt(self.spec)
        model = attempt.spec.model
        what, done_bytes, total_bytes = attempt.download
        if attempt.failure:
            return ModelStatus(model, "failed", attempt.failure)
        if done_bytes < total_bytes:
            detail = describe_download(what, done_bytes, total_bytes)
            return ModelStatus(model, "loading", detail, fraction=done_bytes / total_bytes)
        if self._attempt or not self.ready:
            return ModelStatus(model, "loading", "Preparing the weights")
        return ModelStatus(model, "ready", "")

    def _check_switchable(self) -> None:
        if self._is_final:
            raise InputError("Here the model is loaded only at the start. Restart with another.")

    def _not_ready(self) -> NotReadyError:
        failure = self._attempt and self._attempt.failure
        return NotReadyError(failure or "The model is still loading. Try again in a moment.")

    def _begin(self, attempt: _Attempt) -> None:
        """Start an attempt on a thread of its own, and thereby give up any earlier one."""
        self._attempt = attempt
        threading.Thread(target=self._run, args=[attempt], name="csm-loader", daemon=True).start()

    def _run(self, attempt: _Attempt) -> None:
        """Load the attempt's model, after the practice model if nothing has been loaded yet."""
        if self._loaded is None and attempt.spec.model != PRACTICE:
            # A failure is ignored here, since its cause will stop the chosen model too.
            self._try_to_load(attempt, attempt.spec.practice())
        failure = self._try_to_load(attempt, attempt.spec)
        if self._attempt is not attempt:
            return
        if failure is None:
            self._attempt = None
            return

        log.warning("%s", failure)
        # If the old model was unloaded to make room for the one that failed, load it again.
        with self._placing:
            unloaded = None if self._synthesizer else self._loaded
        if unloaded:
            self._try_to_load(attempt, unloaded)
        attempt.failure = failure

    def _try_to_load(self, attempt: _Attempt, spec: ModelSpec) -> str | None:
        """Load a model as part of an attempt. Return why that failed, or None if it didn't."""

        def check_still_wanted() -> None:
            if self._attempt is not attempt:
                raise LoadError("Another model has been chosen.")

        def report(what: str, done_bytes: int, total_bytes: int) -> None:
            check_still_wanted()
            attempt.download = _Download(what, done_bytes, total_bytes)

        def make_room(locks: ExitStack) -> None:
            """Unload the old model. The lock is held until the new one is adopted or has failed."""
            locks.enter_context(self._placing)
            check_still_wanted()
            self._unload()

        try:
            with ExitStack() as locks:
                synthesizer = self._load(
                    **vars(spec), progress=report, make_room=partial(make_room, locks)
                )
                check_still_wanted()
                self._adopt(spec, synthesizer, is_chosen=attempt.is_switch and spec is attempt.spec)
        except CsmError as error:
            return str(error)
        except Exception as error:  # the page must not say "loading" for ever
            log.exception("Loading failed")
            return f"Loading failed ({type(error).__name__}: {error}). The log has more."
        return None

    def _adopt(self, spec: ModelSpec, synthesizer: Synthesizer, is_chosen: bool = False) -> None:
        """Make a loaded model the one that speaks."""
        info = synthesizer.info
        log.info("%s speaks on %s in %s.", info.id.name, info.device, info.precision)
        self.prompts = spec.prompts()
        # The synthesizer that this replaces closes itself when its last line has been spoken.
        self._synthesizer = synthesizer
        self._loaded = spec
        if is_chosen:
            self._choose(spec)
        self.on_loaded()

    def _choose(self, spec: ModelSpec) -> None:
        """Make the model that speaks the chosen one."""
        self.spec = spec
        with suppress(CsmError):  # it speaks even where the choice can't be saved
            self.on_chosen(spec)
        self.on_loaded()

    def _unload(self) -> None:
        """Free the memory of the model that speaks, unless that is the small practice model.

        Two models may not fit, and a machine that runs out of memory gives no error.
        """
        from csm_core.model.device import free_memory

        if self._synthesizer and self._synthesizer.info.id.name != PRACTICE:
            # From here on only the lines under way reference it, so it is freed when they end.
            leaving = weakref.ref(self._synthesizer)
            deadline = time.monotonic() + DRAIN_SECONDS
            self._synthesizer = None
            while leaving() and time.monotonic() < deadline:
                free_memory()
                time.sleep(DRAIN_POLL_SECONDS)
            if synthesizer := leaving():
                synthesizer.close()
        free_memory()

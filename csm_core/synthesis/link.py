"""Takes the loader's place when the model is a remote engine's, and watches that engine."""

import logging
import threading
from dataclasses import dataclass, replace
from pathlib import Path

from csm_core.errors import BusyError, CsmError, InputError, LoadError, NotReadyError
from csm_core.synthesis.connection import Connection
from csm_core.synthesis.loader import ModelLoader, ModelStatus
from csm_core.synthesis.model_spec import ModelSpec
from csm_core.synthesis.remote import RemoteSynthesizer
from csm_core.synthesis.synthesizer import ModelInfo, Synthesizer
from csm_core.synthesis.wire import Description

log = logging.getLogger(__name__)
WATCH_SECONDS = 1.5  # the interval at which the engine is polled


@dataclass(frozen=True)
class RemoteSpec(ModelSpec):
    """Names a remote engine's model, of which no file or device is on this machine."""

    def check(self) -> None:
        pass

    def prompts(self) -> dict[str, Path]:
        return {}


class EngineLink(ModelLoader):
    """A ModelLoader that loads nothing, and is ready while the engine answers with its model."""

    def __init__(self, address: str, model: str | None = None, lora: str | None = None) -> None:
        """With no `model`, accept the model that the engine has at first contact, and no other."""
        super().__init__(RemoteSpec(model or "the engine's model", lora=lora))
        self._connection = Connection(address)
        self._wanted_model = model
        self._wanted_lora = lora
        # Why the engine can't be used now, or None if it can.
        self._absence: str | None = "Connecting to the engine."
        self._closed = threading.Event()
        self._watcher = threading.Thread(target=self._watch, name="csm-link", daemon=True)

    def start(self) -> None:
        """Begin to watch the engine, unless that has begun."""
        if not self._watcher.ident:
            self._watcher.start()

    def load(self) -> None:
        """Reach the engine on this thread, or raise, and then watch it."""
        if not self.ready:
            self._connect()
        self.start()

    @property
    def ready(self) -> bool:
        return self._absence is None

    def device_for_small_models(self) -> str:
        return "cpu"

    def synthesizer(self) -> Synthesizer:
        if not self.ready:
            raise self._not_ready()
        return super().synthesizer()

    def status(self) -> ModelStatus:
        if absence := self._absence:
            return ModelStatus(self.spec.model, "away", absence, engine=self._connection.host)
        return replace(super().status(), engine=self._connection.host)

    def close(self) -> None:
        self._closed.set()
        self._connection.close()

    def _check_switchable(self) -> None:
        raise InputError("The model is the engine's. Start that with another, and then the studio.")

    def _not_ready(self) -> NotReadyError:
        return NotReadyError(self._absence or "The engine has only just come back. Try again.")

    def _watch(self) -> None:
        """Poll the engine until this link is closed, and record whether it can be used."""
        # While not ready, wait after a failed poll and not before, so the first poll is immediate.
        while not self._closed.wait(WATCH_SECONDS if self.ready else 0):
            try:
                self._connect()
            except BusyError:  # A busy engine is still reachable.
                self._closed.wait(WATCH_SECONDS)
            except (CsmError, RuntimeError) as error:  # RuntimeError: the HTTP client is closed
                if str(error) != self._absence and not self._closed.is_set():
                    log.warning("%s Lines wait for it.", error)
                self._absence = str(error)
                self._closed.wait(WATCH_SECONDS)

    def _connect(self) -> None:
        """Ask the engine for its model. Become ready if it is the expected one, or else raise."""
        description = self._connection.describe()
        known = self.info
        self._check_model(description, known)
        if not known:
            self.spec = RemoteSpec(description.model, lora=description.lora)
            self._adopt(self.spec, RemoteSynthesizer(self._connection, description))

        slots = int(description.facts["slots"])  # which change when the engine scales
        if self._synthesizer and self._synthesizer.info.slots != slots:
            self._synthesizer.info = replace(self._synthesizer.info, slots=slots)
        if self._absence:
            self._absence = None
            self.on_loaded()

    def _check_model(self, description: Description, known: ModelInfo | None) -> None:
        """Refuse a model that wasn't asked for, or weights other than those `known` so far."""
        opening = f"The engine at {self._connection.host} speaks with {description.name}"
        has_other_model = _differs(self._wanted_model, description.model)
        has_other_lora = _differs(self._wanted_lora, description.lora)
        if has_other_model or has_other_lora:
            wanted = " + ".join(name for name in (self._wanted_model, self._wanted_lora) if name)
            raise LoadError(
                f"{opening}, and not with {wanted}. Name no model, or start it with that."
            )
        if known and known.id.fingerprint != description.fingerprint:
            raise LoadError(
                f"{opening} now, and not with the weights of {known.id.name} that this studio "
                "began with. Start it with those again, or restart the studio."
            )


def _differs(wanted: str | None, found: str | None) -> bool:
    """Tell whether a name is asked for, and isn't the one found. "a/b/" is the same as "a/b"."""
    if not wanted:
        return False
    return Path(wanted) != Path(found or "")

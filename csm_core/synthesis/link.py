"""Stands in the loader's place when the model is an engine's elsewhere, and watches over that."""

import logging
import threading
from dataclasses import dataclass, replace
from pathlib import Path

from csm_core.errors import BusyError, CsmError, InputError, LoadError, NotReadyError
from csm_core.synthesis.connection import Connection
from csm_core.synthesis.loader import ModelLoader, ModelStatus
from csm_core.synthesis.model_spec import ModelSpec
from csm_core.synthesis.remote import RemoteSynthesizer
from csm_core.synthesis.synthesizer import Synthesizer

log = logging.getLogger(__name__)
WATCH_SECONDS = 1.5


@dataclass(frozen=True)
class EnginesSpec(ModelSpec):
    """None of its files is here."""

    def check(self) -> None:
        pass

    def prompts(self) -> dict[str, Path]:
        return {}


class EngineLink(ModelLoader):
    def __init__(self, address: str, model: str | None = None, lora: str | None = None) -> None:
        """With no `model`, the first that the engine is found to have. It is never another."""
        super().__init__(EnginesSpec(model or "the engine's model", lora=lora))
        self._connection, self._wanted = Connection(address), (model, lora)
        self._absence: str | None = "Connecting to the engine."
        self._closed = threading.Event()
        self._watcher = threading.Thread(target=self._watch, name="csm-link", daemon=True)

    def start(self) -> None:
        if not self._watcher.ident:
            self._watcher.start()

    def load(self) -> None:
        if not self.ready:
            self._connect()
        self.start()

    @property
    def ready(self) -> bool:
        return self._absence is None

    def helpers_device(self) -> str:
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
        while not self._closed.wait(WATCH_SECONDS * self.ready):
            try:
                self._connect()
            except BusyError:  # so it is there
                self._closed.wait(WATCH_SECONDS)
            except (CsmError, RuntimeError) as error:  # the latter, once the client is closed
                if str(error) != self._absence and not self._closed.is_set():
                    log.warning("%s Lines wait for it.", error)
                self._absence = str(error)
                self._closed.wait(WATCH_SECONDS)

    def _connect(self) -> None:
        found, (model, lora), known = self._connection.describe(), self._wanted, self.info
        at = f"The engine at {self._connection.host} speaks with {found.name}"
        if any(
            ours and Path(ours) != Path(its or "")
            for ours, its in ((model, found.model), (lora, found.lora))
        ):
            asked = " + ".join(filter(None, (model, lora)))
            raise LoadError(f"{at}, and not with {asked}. Name no model, or start it with that.")
        if known and known.id.fingerprint != found.fingerprint:
            raise LoadError(
                f"{at} now, and not with the weights of {known.id.name} that this studio began "
                "with. Start it with those again, or restart the studio."
            )
        if not known:
            self.spec = EnginesSpec(found.model, lora=found.lora)
            self._adopt(self.spec, RemoteSynthesizer(self._connection, found))
        if (
            self._synthesizer
            and (slots := int(found.facts["slots"])) != self._synthesizer.info.slots
        ):
            self._synthesizer.info = replace(self._synthesizer.info, slots=slots)  # it has scaled
        if self._absence:
            self._absence = None
            self.on_loaded()

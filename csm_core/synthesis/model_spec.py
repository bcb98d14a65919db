"""Which model to load and how, and what its files say without loading it."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from csm_core.bundled import DEFAULT_MODEL, PRACTICE, locate
from csm_core.errors import LoadError
from csm_core.model.checkpoint.repository import Repository
from csm_core.synthesis.synthesizer import ModelId

BASE_MODELS = (PRACTICE, DEFAULT_MODEL, "sesame/csm-1b")
# Sesame's repository has these, without transcripts.
PROMPTS = [f"conversational_{x}" for x in "ab"] + [f"read_speech_{x}" for x in "abcd"]


@dataclass(frozen=True)
class ModelSpec:
    model: str
    device: str = "auto"
    precision: str = "auto"
    lora: str | None = None
    tokenizer: str | None = None

    @property
    def is_tuned(self) -> bool:
        """Whether it may have a voice of its own."""
        return bool(self.lora) or self.model not in BASE_MODELS

    def practice(self) -> "ModelSpec":
        return ModelSpec(PRACTICE, self.device, self.precision)

    def check(self) -> None:
        """Raises for what no retry would mend."""
        from csm_core.model.device import choose_devices

        choose_devices(self.device, self.precision)

    def identify(self) -> ModelId:
        from csm_core.model.checkpoint.fingerprint import fingerprint
        from csm_core.model.checkpoint.reader import model_name, open_checkpoint

        adapter = Repository(self.lora) if self.lora else None
        _, stored = open_checkpoint(Repository(locate(self.model)), adapter)
        return ModelId(model_name(self.model, self.lora), fingerprint(stored.files))

    def prompts(self) -> dict[str, Path]:
        repository, found = Repository(locate(self.model), lambda *_: None), {}
        with suppress(LoadError):  # the model speaks without them
            for stem in PROMPTS:
                if path := repository.find(f"prompts/{stem}.wav"):
                    found[stem.replace("_", " ").title()] = path
        return found

"""Says which model to load and how, and reads what its files tell without loading it."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from csm_core.bundled import DEFAULT_MODEL, PRACTICE, locate
from csm_core.errors import LoadError
from csm_core.model.checkpoint.repository import Repository
from csm_core.synthesis.synthesizer import ModelId

BASE_MODELS = (PRACTICE, DEFAULT_MODEL, "sesame/csm-1b")
# The voice clips in the prompts/ folder of Sesame's repository. They have no transcripts.
PROMPT_STEMS = (
    "conversational_a",
    "conversational_b",
    "read_speech_a",
    "read_speech_b",
    "read_speech_c",
    "read_speech_d",
)


@dataclass(frozen=True)
class ModelSpec:
    """The options that choose a model. Each field is an argument of `Engine.load`."""

    model: str
    device: str = "auto"
    precision: str = "auto"
    lora: str | None = None
    tokenizer: str | None = None

    @property
    def is_tuned(self) -> bool:
        """Whether the model is a fine-tune, and so may have a voice of its own."""
        return bool(self.lora) or self.model not in BASE_MODELS

    def practice(self) -> "ModelSpec":
        """Return the spec of the practice model, on the same device and in the same precision."""
        return ModelSpec(PRACTICE, self.device, self.precision)

    def check(self) -> None:
        """Raise if the device or the precision can't be used, which no retry would mend."""
        from csm_core.model.device import choose_devices

        choose_devices(self.device, self.precision)

    def identify(self) -> ModelId:
        """Return the model's name and fingerprint, from its files alone."""
        from csm_core.model.checkpoint.fingerprint import fingerprint
        from csm_core.model.checkpoint.reader import model_name, open_checkpoint

        adapter = Repository(self.lora) if self.lora else None
        _, stored = open_checkpoint(Repository(locate(self.model)), adapter)
        return ModelId(model_name(self.model, self.lora), fingerprint(stored.files))

    def prompts(self) -> dict[str, Path]:
        """Return the voice clips in the model's repository, by names such as "Read Speech A"."""
        repository = Repository(locate(self.model), lambda *_: None)  # which shows no progress
        clips: dict[str, Path] = {}
        with suppress(LoadError):  # the model speaks without them
            for stem in PROMPT_STEMS:
                if path := repository.find(f"prompts/{stem}.wav"):
                    clips[stem.replace("_", " ").title()] = path
        return clips

"""Where the files that ship with the app are, and its default models and port."""

from pathlib import Path

PRACTICE = "practice"
SPEAKER_MODEL = "ResembleAI/chatterbox"  # of which only the voice encoder is fetched
DEFAULT_MODEL = "unsloth/csm-1b"
CHAT_MODEL = (
    "Qwen/Qwen3-0.6B"  # ungated, Apache 2.0, and small enough to run beside CSM on a laptop
)
PRACTICE_CHAT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
ENGINE_PORT = 7870


def asset(name: str) -> Path:
    """A folder of assets/, which a wheel carries inside the package and a checkout beside it."""
    package = Path(__file__).parent
    installed = package / "assets" / name
    return installed if installed.exists() else package.parent / "assets" / name


def locate(model: str | Path) -> str | Path:
    """The folder or hub name that a `model` option stands for."""
    return asset(PRACTICE) if model == PRACTICE else model

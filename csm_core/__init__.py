"""CSM Studio: Sesame's Conversational Speech Model, as a library and as an app."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from csm_core.errors import CsmError

if TYPE_CHECKING:
    from csm_core.audio.files import load_audio
    from csm_core.engine.engine import Engine
    from csm_core.engine.prompt import Segment
    from csm_core.engine.stream import Take
    from csm_core.engine.tokenizer import Tokenizer
    from csm_core.studio.studio import Studio
    from csm_core.text.script.speakers import SpeakerCorrections
    from csm_core.text.spoken.spoken_form import spoken_form

__version__ = "0.3.0"
__all__ = [
    "CsmError",
    "Engine",
    "Segment",
    "SpeakerCorrections",
    "Studio",
    "Take",
    "Tokenizer",
    "load_audio",
    "spoken_form",
]

# The module of each name, which is imported on first use. So `--help` does not wait for torch, and
# the engine needs no audio library.
_LAZY_MODULES = {
    "Engine": "engine.engine",
    "Segment": "engine.prompt",
    "SpeakerCorrections": "text.script.speakers",
    "Studio": "studio.studio",
    "Take": "engine.stream",
    "Tokenizer": "engine.tokenizer",
    "load_audio": "audio.files",
    "spoken_form": "text.spoken.spoken_form",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY_MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = import_module(f"{__name__}.{_LAZY_MODULES[name]}")
    return getattr(module, name)

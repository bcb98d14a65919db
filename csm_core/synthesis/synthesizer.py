"""The Synthesizer protocol, which is all that the studio knows of a model, wherever it runs."""

from collections.abc import Generator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Protocol

from csm_core.rates import Audio, Codes
from csm_core.synthesis.request import Event, SynthesisRequest

if TYPE_CHECKING:
    from csm_core.engine.tokenizer import Tokenizer


@dataclass(frozen=True)
class ModelId:
    """Identifies the model that has made a take."""

    name: str
    fingerprint: str  # of its weights and its adapter


@dataclass(frozen=True)
class Capabilities:
    """What the studio may do with a model. The defaults suit a model on a dedicated device."""

    may_retake: bool = True  # may speak a bad take again without being asked
    may_work_ahead: bool = True  # may make speech that could turn out not to be wanted
    speaks_side_by_side: bool = True  # sending several requests at once saves time
    shares_its_device: bool = True  # Whisper and the language model may use the same device
    #: Whether speech can be made only within a request from the visitor who wants it.
    needs_visitors_request: bool = False
    #: If calls cost quota, lines are batched into calls of up to this many characters. Otherwise 0.
    characters_per_call: int = 0


@dataclass(frozen=True)
class ModelInfo:
    """The facts about a loaded model that are needed to plan its requests."""

    id: ModelId
    tokenizer: "Tokenizer" = field(repr=False)
    codebooks: int
    max_rows: int  # of a prompt and its speech together; a row is a text token or a frame
    span_tokens: int  # the most text tokens that a span may have
    # The rows left for context beside that span and its speech. The number is the same for every
    # line, so that the cached prefix is too.
    context_rows: int
    device: str
    precision: str
    slots: int  # how many lines can be spoken at the same time
    notice: str = ""  # why the GPU is unused or slow, and how to mend that
    capabilities: Capabilities = Capabilities()

    def tokens(self, text: str) -> int:
        """Count a text's tokens, without the special ones."""
        return len(self.tokenizer.encode(text, add_special_tokens=False))

    def rows(self, text: str, frames: int) -> int:
        """Count the rows that a turn with this text and so many frames takes as context."""
        text_rows = len(self.tokenizer.encode(f"[0]{text}"))  # with a speaker id before it
        return text_rows + frames + 1  # and the frame that ends the turn


class Synthesizer(Protocol):
    """A loaded model: in this process, on ZeroGPU, or behind a remote engine."""

    info: ModelInfo

    def encode(self, audio: Audio, cache_key: str) -> Codes:
        """Turn audio into codes. Only calls with the same `cache_key` share cached codes."""
        ...

    def synthesize(self, request: SynthesisRequest) -> Generator[Event, None, None]:
        """Yield each span's chunks and then its result. Closing the generator cancels the rest."""
        ...

    def close(self) -> None: ...

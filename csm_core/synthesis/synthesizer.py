"""All that the studio knows of a model, wherever that runs."""

from collections.abc import Generator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Protocol

from csm_core.rates import Audio, Codes
from csm_core.synthesis.request import Event, SynthesisRequest

if TYPE_CHECKING:
    from csm_core.engine.tokenizer import Tokenizer


@dataclass(frozen=True)
class ModelId:
    name: str
    fingerprint: str  # of its weights and its adapter


@dataclass(frozen=True)
class Capabilities:
    """What the studio may do with a model. The defaults are those of a device of its own."""

    may_retake: bool = True  # a bad take, without being asked
    may_work_ahead: bool = True  # on speech that may turn out not to be wanted
    speaks_side_by_side: bool = True  # so that it pays to send several requests at once
    shares_its_device: bool = True  # with Whisper and the language model
    #: Whether speech can be made only within a request from the visitor who wants it.
    needs_visitors_request: bool = False
    #: Where each call has a price, lines share one up to so many characters. Elsewhere it is 0.
    characters_per_call: int = 0


@dataclass(frozen=True)
class ModelInfo:
    id: ModelId
    tokenizer: "Tokenizer" = field(repr=False)
    codebooks: int
    max_rows: int
    span_tokens: int  # in the longest span
    # The rows left beside that span and its speech. It doesn't depend on the line, so that neither
    # does the cached prefix.
    context_rows: int
    device: str
    precision: str
    slots: int
    notice: str = ""  # why the GPU isn't in use, and how to mend that
    capabilities: Capabilities = Capabilities()

    def tokens(self, text: str) -> int:
        return len(self.tokenizer.encode(text, add_special_tokens=False))

    def rows(self, text: str, frames: int) -> int:
        """That a turn takes as context."""
        return len(self.tokenizer.encode(f"[0]{text}")) + frames + 1


class Synthesizer(Protocol):
    info: ModelInfo

    def encode(self, audio: Audio, cache_key: str) -> Codes: ...

    def synthesize(self, request: SynthesisRequest) -> Generator[Event, None, None]:
        """Chunks, and a result after each span's. Closing the generator cancels the request."""
        ...

    def close(self) -> None: ...

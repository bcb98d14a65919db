"""A Synthesizer's requests and events as JSON, with the limits on them. Arrays are in base64."""

from typing import Annotated, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, model_validator

from csm_core import errors, limits
from csm_core.rates import Codes
from csm_core.synthesis.request import ContextTurn, Frames, SpanRequest, SynthesisRequest
from csm_core.text.asides import Silence

VERSION, MODEL, AFFINITY, CACHE_KEY = "csm-version", "csm-model", "csm-affinity", "csm-cache-key"
ERRORS: dict[str, type[errors.CsmError]] = {
    kind.__name__: kind
    for kind in (
        errors.InputError,
        errors.BusyError,
        errors.NotReadyError,
        errors.LoadError,
        errors.GenerationError,
    )
}

Number = Annotated[int, Field(gt=-(2**63), lt=2**63)]
Said = Annotated[str, Field(max_length=limits.SPOKEN_CHARACTERS)]
Seconds = Annotated[float, Field(ge=0, le=limits.PAUSE_SECONDS)]


class Wire(BaseModel):
    model_config = ConfigDict(
        extra="forbid", allow_inf_nan=False, ser_json_bytes="base64", val_json_bytes="base64"
    )


class Description(Wire):
    version: str
    model: str
    lora: str | None
    name: str
    fingerprint: str
    tokenizer: Annotated[str, Field(pattern="^[0-9a-f]{64}$")]  # its digest
    facts: dict[str, int | str]  # the rest of a ModelInfo


class PackedCodes(Wire):
    codebooks: Annotated[int, Field(ge=1, le=1024)]
    codes: bytes  # 16-bit, a frame after another

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if len(self.codes) % (2 * self.codebooks):
            raise ValueError("the codes aren't whole frames")
        return self

    @classmethod
    def of(cls, codes: Codes) -> Self:
        return cls(codebooks=codes.shape[1], codes=codes.astype("<u2").tobytes())

    @property
    def array(self) -> Codes:
        return np.frombuffer(self.codes, "<u2").astype(np.int64).reshape(-1, self.codebooks)


class PackedFrames(Wire):
    codes: PackedCodes
    attempt: Annotated[int, Field(ge=0)]

    @classmethod
    def of(cls, frames: Frames | None) -> Self | None:
        return cls(codes=PackedCodes.of(frames.codes), attempt=frames.attempt) if frames else None

    @property
    def plain(self) -> Frames:
        return Frames(self.codes.array, self.attempt)


class PackedTurn(Wire):
    kind: Literal["context"] = "context"
    speaker: Number
    text: Said
    codes: PackedCodes
    rank: Number


class PackedSpan(Wire):
    kind: Literal["span"] = "span"
    speaker: Number
    text: Said
    seed: Number
    ends_line: bool
    lead: Seconds
    pause: Seconds
    is_relative: bool
    opening: PackedCodes | None
    resumed: PackedFrames | None


class PackedRequest(Wire):
    turns: Annotated[
        list[Annotated[PackedTurn | PackedSpan, Field(discriminator="kind")]],
        Field(max_length=limits.TURNS),
    ]
    temperature: float
    top_k: Number
    fixed_ids: Annotated[dict[Number, Number], Field(max_length=limits.SPEAKERS)]
    watermark: bool

    @model_validator(mode="after")
    def _is_one_line(self) -> Self:
        if sum(len(t.text) for t in self.turns if t.kind == "span") > limits.SPOKEN_CHARACTERS:
            raise ValueError(f"at most {limits.SPOKEN_CHARACTERS:,} characters can be spoken")
        return self

    @classmethod
    def of(cls, request: SynthesisRequest) -> Self:
        return cls(
            turns=[*map(_packed, request.turns)],
            temperature=request.temperature,
            top_k=request.top_k,
            fixed_ids=request.fixed_ids,
            watermark=request.watermark,
        )

    def plain(self, cache_key: str) -> SynthesisRequest:
        how = self.temperature, self.top_k, cache_key, self.fixed_ids, self.watermark
        return SynthesisRequest((*map(_plain, self.turns),), *how)


class PackedChunk(Wire):
    kind: Literal["chunk"] = "chunk"
    pcm: bytes = b""
    place: int = 0
    frames: PackedFrames | None = None


class PackedResult(Wire):
    """Its sound is that of the chunks before it."""

    kind: Literal["result"] = "result"
    samples: int
    codes: PackedCodes
    ending: Literal["end", "limit", "silence"]
    prompt_rows: int
    cached_rows: int
    process: int  # which tells replicas apart


class Failure(Wire):
    kind: Literal["failure"] = "failure"
    error: str
    message: str

    @classmethod
    def of(cls, error: errors.CsmError) -> Self:
        names = (name for name, kind in ERRORS.items() if isinstance(error, kind))
        return cls(error=next(names, "GenerationError"), message=str(error))

    @property
    def raised(self) -> errors.CsmError:
        return ERRORS.get(self.error, errors.GenerationError)(self.message)


class End(Wire):
    """Without it, the stream has broken off."""

    kind: Literal["end"] = "end"


Event = PackedChunk | PackedResult | Failure | End
EVENT = TypeAdapter[Event](Annotated[Event, Field(discriminator="kind")])


def line(event: Event) -> bytes:
    return EVENT.dump_json(event) + b"\n"


def _packed(turn: ContextTurn | SpanRequest) -> PackedTurn | PackedSpan:
    if isinstance(turn, ContextTurn):
        codes = PackedCodes.of(turn.codes)
        return PackedTurn(speaker=turn.speaker, text=turn.text, codes=codes, rank=turn.rank)
    return PackedSpan(
        speaker=turn.speaker,
        text=turn.text,
        seed=turn.seed,
        ends_line=turn.ends_line,
        lead=turn.lead,
        pause=turn.pause.amount,
        is_relative=turn.pause.is_relative,
        opening=None if turn.opening is None else PackedCodes.of(turn.opening),
        resumed=PackedFrames.of(turn.resumed),
    )


def _plain(turn: PackedTurn | PackedSpan) -> ContextTurn | SpanRequest:
    if isinstance(turn, PackedTurn):
        return ContextTurn(turn.speaker, turn.text, turn.codes.array, turn.rank)
    return SpanRequest(
        turn.speaker,
        turn.text,
        turn.seed,
        turn.ends_line,
        turn.lead,
        Silence(turn.pause, turn.is_relative),
        turn.opening.array if turn.opening else None,
        turn.resumed.plain if turn.resumed else None,
    )

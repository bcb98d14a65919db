"""A Synthesizer's requests and events as JSON, with the limits on them. Arrays are in base64.

Most "packed" records mirror one in request.py, which explains the fields. `of` packs that record,
and `plain` gives it back.
"""

from typing import Annotated, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, model_validator

from csm_core import errors, limits
from csm_core.rates import Codes
from csm_core.synthesis.request import ContextTurn, Frames, SpanRequest, SynthesisRequest
from csm_core.text.asides import Silence

# The names of HTTP headers.
VERSION = "csm-version"  # the client's, which must be the engine's too
MODEL = "csm-model"  # the fingerprint and the name of the model that the client expects
AFFINITY = "csm-affinity"  # a salted hash of the request's cache key and affinity
CACHE_KEY = "csm-cache-key"  # a salted hash of the request's cache key

#: The errors that keep their class on the way to the client, by name.
ERRORS: dict[str, type[errors.CsmError]] = {
    error_class.__name__: error_class
    for error_class in (
        errors.InputError,
        errors.BusyError,
        errors.NotReadyError,
        errors.LoadError,
        errors.GenerationError,
    )
}
BYTES_PER_CODE = 2

Int64 = Annotated[int, Field(gt=-(2**63), lt=2**63)]
SpokenText = Annotated[str, Field(max_length=limits.SPOKEN_CHARACTERS)]
PauseSeconds = Annotated[float, Field(ge=0, le=limits.PAUSE_SECONDS)]


class WireModel(BaseModel):
    """A record that refuses unknown fields and numbers that aren't finite."""

    model_config = ConfigDict(
        extra="forbid", allow_inf_nan=False, ser_json_bytes="base64", val_json_bytes="base64"
    )


class Description(WireModel):
    """What an engine says of itself and of its model."""

    version: str
    model: str
    lora: str | None
    name: str
    fingerprint: str
    tokenizer: Annotated[str, Field(pattern="^[0-9a-f]{64}$")]  # the SHA-256 of its JSON
    facts: dict[str, int | str]  # the other fields of a ModelInfo


class PackedCodes(WireModel):
    """A (frames, codebooks) array of codes."""

    codebooks: Annotated[int, Field(ge=1, le=1024)]
    codes: bytes  # little-endian 16-bit, frame after frame

    @model_validator(mode="after")
    def _check_whole_frames(self) -> Self:
        if len(self.codes) % (BYTES_PER_CODE * self.codebooks):
            raise ValueError("the codes aren't whole frames")
        return self

    @classmethod
    def of(cls, codes: Codes) -> Self:
        return cls(codebooks=codes.shape[1], codes=codes.astype("<u2").tobytes())

    @property
    def array(self) -> Codes:
        return np.frombuffer(self.codes, "<u2").astype(np.int64).reshape(-1, self.codebooks)


class PackedFrames(WireModel):
    """The packed form of `Frames`."""

    codes: PackedCodes
    attempt: Annotated[int, Field(ge=0)]

    @classmethod
    def of(cls, frames: Frames | None) -> Self | None:
        if frames is None:
            return None
        return cls(codes=PackedCodes.of(frames.codes), attempt=frames.attempt)

    @property
    def plain(self) -> Frames:
        return Frames(self.codes.array, self.attempt)


class PackedTurn(WireModel):
    """The packed form of a `ContextTurn`."""

    kind: Literal["context"] = "context"
    speaker: Int64
    text: SpokenText
    codes: PackedCodes
    rank: Int64


class PackedSpan(WireModel):
    """The packed form of a `SpanRequest`."""

    kind: Literal["span"] = "span"
    speaker: Int64
    text: SpokenText
    seed: Int64
    ends_line: bool
    lead: PauseSeconds
    pause: PauseSeconds  # this and `is_relative` are the fields of a Silence
    is_relative: bool
    opening: PackedCodes | None
    resumed: PackedFrames | None


class PackedRequest(WireModel):
    """The packed form of a `SynthesisRequest`. Its cache key and affinity travel as headers."""

    turns: Annotated[
        list[Annotated[PackedTurn | PackedSpan, Field(discriminator="kind")]],
        Field(max_length=limits.TURNS),
    ]
    temperature: float
    top_k: Int64
    fixed_ids: Annotated[dict[Int64, Int64], Field(max_length=limits.SPEAKERS)]
    watermark: bool

    @model_validator(mode="after")
    def _check_spoken_length(self) -> Self:
        characters = sum(len(turn.text) for turn in self.turns if turn.kind == "span")
        if characters > limits.SPOKEN_CHARACTERS:
            raise ValueError(f"at most {limits.SPOKEN_CHARACTERS:,} characters can be spoken")
        return self

    @classmethod
    def of(cls, request: SynthesisRequest) -> Self:
        return cls(
            turns=[_pack_turn(turn) for turn in request.turns],
            temperature=request.temperature,
            top_k=request.top_k,
            fixed_ids=request.fixed_ids,
            watermark=request.watermark,
        )

    def plain(self, cache_key: str) -> SynthesisRequest:
        return SynthesisRequest(
            turns=tuple(_unpack_turn(turn) for turn in self.turns),
            temperature=self.temperature,
            top_k=self.top_k,
            cache_key=cache_key,
            fixed_ids=self.fixed_ids,
            watermark=self.watermark,
        )


class PackedChunk(WireModel):
    """The packed form of a `Chunk`, with its audio as 16-bit samples."""

    kind: Literal["chunk"] = "chunk"
    pcm: bytes = b""
    place: int = 0
    frames: PackedFrames | None = None


class PackedResult(WireModel):
    """The packed form of a `SpanResult`. The client takes its audio from the chunks before it."""

    kind: Literal["result"] = "result"
    samples: int  # of that audio
    codes: PackedCodes
    ending: Literal["end", "limit", "silence"]
    prompt_rows: int
    cached_rows: int
    process: int  # the engine's process id, which tells replicas apart


class PackedError(WireModel):
    """An error in the engine, which the client raises again."""

    kind: Literal["failure"] = "failure"
    error: str  # a key of ERRORS
    message: str

    @classmethod
    def of(cls, error: errors.CsmError) -> Self:
        names = (name for name, error_class in ERRORS.items() if isinstance(error, error_class))
        return cls(error=next(names, "GenerationError"), message=str(error))

    @property
    def raised(self) -> errors.CsmError:
        """The exception that this failure stands for."""
        error_class = ERRORS.get(self.error, errors.GenerationError)
        return error_class(self.message)


class End(WireModel):
    """The last event of a whole stream. A stream that stops without it has broken off."""

    kind: Literal["end"] = "end"


Event = PackedChunk | PackedResult | PackedError | End
EVENT_ADAPTER = TypeAdapter[Event](Annotated[Event, Field(discriminator="kind")])


def json_line(event: Event) -> bytes:
    """Return an event as one line of JSON."""
    return EVENT_ADAPTER.dump_json(event) + b"\n"


def _pack_turn(turn: ContextTurn | SpanRequest) -> PackedTurn | PackedSpan:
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


def _unpack_turn(turn: PackedTurn | PackedSpan) -> ContextTurn | SpanRequest:
    if isinstance(turn, PackedTurn):
        return ContextTurn(turn.speaker, turn.text, turn.codes.array, turn.rank)
    return SpanRequest(
        speaker=turn.speaker,
        text=turn.text,
        seed=turn.seed,
        ends_line=turn.ends_line,
        lead=turn.lead,
        pause=Silence(turn.pause, turn.is_relative),
        opening=turn.opening.array if turn.opening else None,
        resumed=turn.resumed.plain if turn.resumed else None,
    )

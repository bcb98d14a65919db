"""The shape of a CSM checkpoint, read from its config.json."""

from dataclasses import dataclass, field
from typing import Any

from csm_core.errors import LoadError

# transformers' defaults. Its own reader takes longer to import than a short line takes to speak.
_COMMON = {"intermediate_size": 8192, "rms_norm_eps": 1e-5, "hidden_act": "silu"}
BACKBONE_DEFAULTS = _COMMON | {
    "num_hidden_layers": 16,
    "hidden_size": 2048,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "max_position_embeddings": 2048,
    "num_codebooks": 32,
    "vocab_size": 2051,
    "text_vocab_size": 128_256,
}
DEPTH_DEFAULTS = _COMMON | {
    "num_hidden_layers": 4,
    "hidden_size": 1024,
    "num_attention_heads": 8,
    "num_key_value_heads": 2,
}
LLAMA3_ROPE = ("factor", "low_freq_factor", "high_freq_factor", "original_max_position_embeddings")


def published_settings() -> dict[str, Any]:
    """CSM-1B's config: transformers' defaults, but for the rope."""

    def rope(low: float, high: float, original: int) -> dict[str, Any]:
        scaling = {"low_freq_factor": low, "high_freq_factor": high, "factor": 32.0}
        scaling |= {"original_max_position_embeddings": original}
        return {"rope_theta": 500_000, "rope_scaling": {"rope_type": "llama3", **scaling}}

    depth = rope(0.001953125, 0.0078125, 16)
    return {"model_type": "csm", **rope(0.125, 0.5, 1024), "depth_decoder_config": depth}


@dataclass(frozen=True)
class StackConfig:
    """One Llama stack: the backbone or the depth decoder."""

    layers: int
    width: int
    ffn: int
    heads: int
    kv_heads: int
    head_dim: int
    norm_eps: float
    max_rows: int
    rope: dict[str, Any]

    def cache_shape(self, slots: int) -> tuple[int, ...]:
        return slots, self.layers, 2 * self.kv_heads, self.max_rows, self.head_dim

    @classmethod
    def parse(cls, settings: dict[str, Any], max_rows: int) -> "StackConfig":
        if settings["hidden_act"] != "silu":
            raise ValueError(f"the activation {settings['hidden_act']} is not supported")
        width, heads = _count(settings, "hidden_size"), _count(settings, "num_attention_heads")
        return cls(
            layers=_count(settings, "num_hidden_layers"),
            width=width,
            ffn=_count(settings, "intermediate_size"),
            heads=heads,
            kv_heads=_count(settings, "num_key_value_heads", heads),
            head_dim=_count(settings, "head_dim", width // heads),
            norm_eps=float(settings["rms_norm_eps"]),
            max_rows=max_rows,
            rope=_rope(settings),
        )


def _count(settings: dict[str, Any], name: str, otherwise: int | None = None) -> int:
    value = otherwise if settings.get(name) is None else settings[name]
    if not isinstance(value, int) or value < 1:
        raise ValueError(f"{name} is {value!r}, and not a whole number from 1 up")
    return value


def _rope(settings: dict[str, Any]) -> dict[str, Any]:
    """transformers 4 has `rope_theta` beside `rope_scaling`, and 5 has `rope_parameters`."""
    given = dict(settings.get("rope_scaling") or settings.get("rope_parameters") or {})
    kind = given.get("rope_type", given.get("type", "default"))
    if kind not in ("default", "llama3"):
        raise ValueError(f"rope of type {kind} is not supported")
    theta = float(given.get("rope_theta", settings.get("rope_theta", 500_000)))
    scaling = {name: float(given[name]) for name in LLAMA3_ROPE if kind == "llama3"}
    return {"rope_type": kind, "rope_theta": theta, **scaling}


@dataclass(frozen=True)
class ModelConfig:
    backbone: StackConfig
    depth: StackConfig
    codebooks: int
    audio_vocab: int  # Mimi's codes, then ids that only training uses
    text_vocab: int
    settings: dict[str, Any] = field(repr=False)  # all of config.json

    @classmethod
    def parse(cls, settings: dict[str, Any], source: str) -> "ModelConfig":
        if settings.get("model_type") != "csm":
            raise LoadError(
                f"{source} is not a CSM checkpoint: its config.json has "
                f"model_type {settings.get('model_type')!r}. Choose one such as unsloth/csm-1b."
            )
        try:
            backbone = BACKBONE_DEFAULTS | settings
            depth = DEPTH_DEFAULTS | (settings.get("depth_decoder_config") or {})
            codebooks = _count(backbone, "num_codebooks")
            return cls(
                backbone=StackConfig.parse(backbone, _count(backbone, "max_position_embeddings")),
                depth=StackConfig.parse(depth, codebooks),
                codebooks=codebooks,
                audio_vocab=_count(backbone, "vocab_size"),
                text_vocab=_count(backbone, "text_vocab_size"),
                settings=settings,
            )
        except (KeyError, TypeError, ValueError) as error:
            raise LoadError(
                f"The config.json of {source} can't be used: {error}. Restore the published one."
            ) from error

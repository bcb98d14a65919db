"""Reads the shape of a CSM checkpoint from its config.json.

The repr of a ModelConfig is part of the weight cache's key, so a renamed field empties that cache.
"""

from dataclasses import dataclass, field
from typing import Any

from csm_core.errors import LoadError

# transformers' defaults. We don't use its config reader, which takes longer to import than a short
# line takes to speak.
_COMMON_DEFAULTS = {"intermediate_size": 8192, "rms_norm_eps": 1e-5, "hidden_act": "silu"}
BACKBONE_DEFAULTS = _COMMON_DEFAULTS | {
    "num_hidden_layers": 16,
    "hidden_size": 2048,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "max_position_embeddings": 2048,
    "num_codebooks": 32,
    "vocab_size": 2051,
    "text_vocab_size": 128_256,
}
DEPTH_DEFAULTS = _COMMON_DEFAULTS | {
    "num_hidden_layers": 4,
    "hidden_size": 1024,
    "num_attention_heads": 8,
    "num_key_value_heads": 2,
}
DEFAULT_ROPE_THETA = 500_000
LLAMA3_ROPE_KEYS = (
    "factor",
    "low_freq_factor",
    "high_freq_factor",
    "original_max_position_embeddings",
)


def published_settings() -> dict[str, Any]:
    """Return CSM-1B's config.json, which differs from transformers' defaults only in the rope."""
    backbone = _llama3_rope_settings(low=0.125, high=0.5, original_positions=1024)
    depth = _llama3_rope_settings(low=0.001953125, high=0.0078125, original_positions=16)
    return {"model_type": "csm", **backbone, "depth_decoder_config": depth}


def _llama3_rope_settings(low: float, high: float, original_positions: int) -> dict[str, Any]:
    scaling = {
        "rope_type": "llama3",
        "low_freq_factor": low,
        "high_freq_factor": high,
        "factor": 32.0,
        "original_max_position_embeddings": original_positions,
    }
    return {"rope_theta": DEFAULT_ROPE_THETA, "rope_scaling": scaling}


@dataclass(frozen=True)
class StackConfig:
    """Holds the shape of one Llama stack: the backbone or the depth decoder."""

    layers: int
    width: int
    ffn: int  # the width inside the feed-forward network
    heads: int
    kv_heads: int
    head_dim: int
    norm_eps: float
    max_rows: int  # the longest sequence that it reads
    rope: dict[str, Any]  # rope_type and rope_theta, and for "llama3" the LLAMA3_ROPE_KEYS

    def cache_shape(self, slots: int) -> tuple[int, ...]:
        """Return the shape of all layers' keys and values, for `slots` lines at once."""
        return slots, self.layers, 2 * self.kv_heads, self.max_rows, self.head_dim

    @classmethod
    def parse(cls, settings: dict[str, Any], max_rows: int) -> "StackConfig":
        """Read a stack's part of config.json, in which the defaults have been filled in."""
        if settings["hidden_act"] != "silu":
            raise ValueError(f"the activation {settings['hidden_act']} is not supported")
        width = _positive_integer(settings, "hidden_size")
        heads = _positive_integer(settings, "num_attention_heads")
        return cls(
            layers=_positive_integer(settings, "num_hidden_layers"),
            width=width,
            ffn=_positive_integer(settings, "intermediate_size"),
            heads=heads,
            kv_heads=_positive_integer(settings, "num_key_value_heads", default=heads),
            head_dim=_positive_integer(settings, "head_dim", default=width // heads),
            norm_eps=float(settings["rms_norm_eps"]),
            max_rows=max_rows,
            rope=_parse_rope(settings),
        )


def _positive_integer(settings: dict[str, Any], name: str, default: int | None = None) -> int:
    """Return a setting that must be 1 or more. A null counts as left out."""
    value = settings.get(name)
    if value is None:
        value = default
    if not isinstance(value, int) or value < 1:
        raise ValueError(f"{name} is {value!r}, and not a whole number from 1 up")
    return value


def _parse_rope(settings: dict[str, Any]) -> dict[str, Any]:
    """Read the rope's settings, in either of the forms that checkpoints store them in.

    transformers 4 wrote `rope_theta` beside `rope_scaling`, and 5 writes `rope_parameters`.
    """
    given = dict(settings.get("rope_scaling") or settings.get("rope_parameters") or {})
    rope_type = given.get("rope_type", given.get("type", "default"))
    if rope_type not in ("default", "llama3"):
        raise ValueError(f"rope of type {rope_type} is not supported")
    theta = given.get("rope_theta", settings.get("rope_theta", DEFAULT_ROPE_THETA))
    rope: dict[str, Any] = {"rope_type": rope_type, "rope_theta": float(theta)}
    if rope_type == "llama3":
        for name in LLAMA3_ROPE_KEYS:
            rope[name] = float(given[name])
    return rope


@dataclass(frozen=True)
class ModelConfig:
    """Holds the shape of a whole CSM: its two stacks and its vocabularies."""

    backbone: StackConfig
    depth: StackConfig
    codebooks: int
    audio_vocab: int  # the ids of one codebook: Mimi's codes, then ids that only training uses
    text_vocab: int
    settings: dict[str, Any] = field(repr=False)  # all of config.json

    @classmethod
    def parse(cls, settings: dict[str, Any], source: str) -> "ModelConfig":
        """Read the contents of config.json. `source` names the model in error messages."""
        if settings.get("model_type") != "csm":
            raise LoadError(
                f"{source} is not a CSM checkpoint: its config.json has "
                f"model_type {settings.get('model_type')!r}. Choose one such as unsloth/csm-1b."
            )
        try:
            backbone = BACKBONE_DEFAULTS | settings
            depth = DEPTH_DEFAULTS | (settings.get("depth_decoder_config") or {})
            codebooks = _positive_integer(backbone, "num_codebooks")
            max_rows = _positive_integer(backbone, "max_position_embeddings")
            return cls(
                backbone=StackConfig.parse(backbone, max_rows=max_rows),
                depth=StackConfig.parse(depth, max_rows=codebooks),
                codebooks=codebooks,
                audio_vocab=_positive_integer(backbone, "vocab_size"),
                text_vocab=_positive_integer(backbone, "text_vocab_size"),
                settings=settings,
            )
        except (KeyError, TypeError, ValueError) as error:
            raise LoadError(
                f"The config.json of {source} can't be used: {error}. Restore the published one."
            ) from error

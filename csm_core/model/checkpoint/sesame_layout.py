"""Sesame's original layout, in which many fine-tunes come, as a view in transformers' layout."""

import re
from functools import partial
from typing import Any

from torch import Tensor

from csm_core.model.checkpoint.tensors import TensorFiles
from csm_core.model.config import published_settings

RENAMES = {
    r"^(?:module\.|_orig_mod\.|model\.)+": "",  # left by training wrappers
    r"^text_embeddings": "embed_text_tokens",
    r"^audio_embeddings": "depth_decoder.model.embed_tokens",
    r"^codebook0_head": "lm_head",
    r"^projection": "depth_decoder.model.inputs_embeds_projector",
    r"^audio_head": "depth_decoder.codebooks_head.weight",
    r"^backbone\.": "backbone_model.",
    r"^decoder\.": "depth_decoder.model.",
    r"\.attn\.output_proj": ".attn.o_proj",
    r"\.attn\.": ".self_attn.",
    r"\.w1\.": ".gate_proj.",
    r"\.w2\.": ".down_proj.",
    r"\.w3\.": ".up_proj.",
    r"sa_norm": "input_layernorm",
    r"mlp_norm": "post_attention_layernorm",
    r"\.scale$": ".weight",
}
HEAD_SIZES = {"backbone_model.": 64, "depth_decoder.model.": 128}  # no shape tells them


def is_sesame_layout(tensors: TensorFiles) -> bool:
    return any(name.endswith("codebook0_head.weight") for name in tensors)


def adapt(tensors: TensorFiles, settings: dict[str, Any]) -> dict[str, Any]:
    """Rename and reorder the tensors, and return a full config for them."""
    for old in list(tensors):
        name = old
        for pattern, replacement in RENAMES.items():
            name = re.sub(pattern, replacement, name)
        tensors.rename(old, name)
    if "hidden_size" not in settings:
        settings = _from_shapes(tensors.shapes)
    configs = settings, settings.get("depth_decoder_config", {})
    for (prefix, size), config in zip(HEAD_SIZES.items(), configs, strict=True):
        for name in tensors:
            if name.startswith(prefix) and re.search(r"[qk]_proj", name):
                tensors.transform(
                    name, partial(_pairs_to_halves, size=config.get("head_dim") or size)
                )
    return settings


def _pairs_to_halves(weight: Tensor, size: int) -> Tensor:
    """The original rotates neighbouring rows of a head together; transformers, its two halves."""
    return weight.unflatten(0, (-1, size // 2, 2)).transpose(1, 2).flatten(0, 2)


def _from_shapes(shapes: dict[str, tuple[int, ...]]) -> dict[str, Any]:
    """The published config, with the sizes that the tensors have."""
    settings = published_settings()
    depth = settings["depth_decoder_config"]
    try:
        later_codebooks, _, vocab = shapes["depth_decoder.codebooks_head.weight"]
        for (prefix, size), config in zip(HEAD_SIZES.items(), (settings, depth), strict=True):
            layer = f"{prefix}layers.0."
            config |= {
                "num_hidden_layers": sum(n.startswith(prefix) and "q_proj" in n for n in shapes),
                "intermediate_size": shapes[f"{layer}mlp.up_proj.weight"][0],
                "hidden_size": shapes[f"{layer}mlp.up_proj.weight"][1],
                "num_attention_heads": shapes[f"{layer}self_attn.q_proj.weight"][0] // size,
                "num_key_value_heads": shapes[f"{layer}self_attn.k_proj.weight"][0] // size,
                "head_dim": size,
                "num_codebooks": later_codebooks + 1,
                "vocab_size": vocab,
            }
        depth["backbone_hidden_size"] = settings["hidden_size"]
        return settings | {"text_vocab_size": shapes["embed_text_tokens.weight"][0]}
    except (LookupError, ValueError):  # checking against the published shape will name the tensor
        return published_settings()

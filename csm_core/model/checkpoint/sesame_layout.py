"""Presents Sesame's original layout, in which many fine-tunes come, as transformers' layout."""

import re
from functools import partial
from typing import Any

from torch import Tensor

from csm_core.model.checkpoint.tensors import Shapes, TensorFiles
from csm_core.model.config import published_settings

#: Patterns in Sesame's names and their replacements, which are applied in this order.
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
#: The published head_dim of each stack, by its prefix. No tensor's shape tells it.
HEAD_DIMS = {"backbone_model.": 64, "depth_decoder.model.": 128}


def is_sesame_layout(tensors: TensorFiles) -> bool:
    return any(name.endswith("codebook0_head.weight") for name in tensors)


def adapt(tensors: TensorFiles, settings: dict[str, Any]) -> dict[str, Any]:
    """Rename and reorder the tensors in place, and return a full config.json for them."""
    for name in list(tensors):
        tensors.rename(name, _name_in_transformers(name))
    if "hidden_size" not in settings:  # there is no config, or only Sesame's own
        settings = _settings_from_shapes(tensors.shapes)

    stacks = (settings, settings.get("depth_decoder_config", {}))
    for (prefix, published_head_dim), stack in zip(HEAD_DIMS.items(), stacks, strict=True):
        for name in tensors:
            if name.startswith(prefix) and re.search(r"[qk]_proj", name):
                head_dim = stack.get("head_dim") or published_head_dim
                tensors.transform(name, partial(_pairs_to_halves, head_dim=head_dim))
    return settings


def _name_in_transformers(name: str) -> str:
    for pattern, replacement in RENAMES.items():
        name = re.sub(pattern, replacement, name)
    return name


def _pairs_to_halves(weight: Tensor, head_dim: int) -> Tensor:
    """Reorder the outputs of each query or key head for transformers' rope.

    The original rotates neighbouring outputs together, and transformers a head's two halves.
    """
    pairs = weight.unflatten(0, (-1, head_dim // 2, 2))  # (heads, head_dim / 2, 2, inputs)
    return pairs.transpose(1, 2).flatten(0, 2)


def _settings_from_shapes(shapes: Shapes) -> dict[str, Any]:
    """Return the published config.json, with the sizes that the renamed tensors have."""
    settings = published_settings()
    depth_settings = settings["depth_decoder_config"]
    stacks = (settings, depth_settings)
    try:
        later_codebooks, _, audio_vocab = shapes["depth_decoder.codebooks_head.weight"]
        for (prefix, head_dim), stack in zip(HEAD_DIMS.items(), stacks, strict=True):
            stack |= _stack_sizes(shapes, prefix, head_dim)
            stack["num_codebooks"] = later_codebooks + 1
            stack["vocab_size"] = audio_vocab
        depth_settings["backbone_hidden_size"] = settings["hidden_size"]
        settings["text_vocab_size"] = shapes["embed_text_tokens.weight"][0]
    except (LookupError, ValueError):  # the caller's shape check will then name the faulty tensor
        return published_settings()
    return settings


def _stack_sizes(shapes: Shapes, prefix: str, head_dim: int) -> dict[str, int]:
    layers = sum(name.startswith(prefix) and "q_proj" in name for name in shapes)
    up_shape = shapes[f"{prefix}layers.0.mlp.up_proj.weight"]
    query_shape = shapes[f"{prefix}layers.0.self_attn.q_proj.weight"]
    key_shape = shapes[f"{prefix}layers.0.self_attn.k_proj.weight"]
    return {
        "num_hidden_layers": layers,
        "intermediate_size": up_shape[0],
        "hidden_size": up_shape[1],
        "num_attention_heads": query_shape[0] // head_dim,
        "num_key_value_heads": key_shape[0] // head_dim,
        "head_dim": head_dim,
    }

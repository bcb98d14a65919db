"""Rearranges a checkpoint's tensors into the fewer, larger ones that inference multiplies by."""

from collections.abc import Iterator, Mapping

import torch
from torch import Tensor

from csm_core.model.backend import backend_for
from csm_core.model.checkpoint import reader as names
from csm_core.model.checkpoint.tensors import TensorFiles
from csm_core.model.checkpoint.weight_cache import cached
from csm_core.model.config import ModelConfig

FUSED = {
    "attention_norm": ("input_layernorm",),
    "qkv": ("self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"),
    "out": ("self_attn.o_proj",),
    "mlp_norm": ("post_attention_layernorm",),
    "gate_up": ("mlp.gate_proj", "mlp.up_proj"),
    "down": ("mlp.down_proj",),
}


def arrange(
    config: ModelConfig, stored: Mapping[str, Tensor], device: torch.device
) -> Iterator[tuple[str, Tensor]]:
    """Each weight by our name for it, one at a time so that only one is held twice."""
    yield "text_table", stored[names.TEXT_TABLE].to(device)
    yield "audio_table", stored[names.AUDIO_TABLE].to(device)
    yield "first_head", stored[names.FIRST_HEAD].to(device)
    for index, head in enumerate(stored[names.DEPTH_HEADS], start=1):
        yield f"head.{index}", head.to(device).T.contiguous()
    projection = stored[names.PROJECTION].to(device)
    yield "projection", projection
    # The depth decoder projects each code's embedding, so look up the projected one instead.
    tables = stored[names.DEPTH_TABLE].split(config.audio_vocab)
    for index, table in enumerate(tables[:-1]):
        yield f"depth_table.{index}", table.to(device).float() @ projection.float().T
    del tables, table
    yield from arrange_stack(stored, names.BACKBONE, "backbone", config.backbone.layers, device)
    yield from arrange_stack(stored, names.DEPTH, "depth", config.depth.layers, device)


def arrange_stack(
    stored: Mapping[str, Tensor], theirs: str, ours: str, layers: int, device: torch.device
) -> Iterator[tuple[str, Tensor]]:
    for index in range(layers):
        for name, parts in FUSED.items():
            tensors = [stored[f"{theirs}layers.{index}.{part}.weight"].to(device) for part in parts]
            yield f"{ours}.{index}.{name}", torch.cat(tensors)
    yield f"{ours}.norm", stored[f"{theirs}norm.weight"].to(device)


def load_weights(
    config: ModelConfig, stored: TensorFiles, device: torch.device, precision: str
) -> dict[str, Tensor]:
    backend, arranged = backend_for(precision, device), arrange(config, stored, device)
    if backend.converts_slowly:
        return cached(stored.files, config, lambda: backend.convert(arranged))
    return backend.convert(arranged)

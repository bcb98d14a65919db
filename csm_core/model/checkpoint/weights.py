"""Rearranges a checkpoint's tensors into the fewer, larger ones that inference multiplies by."""

from collections.abc import Iterator, Mapping

import torch
from torch import Tensor

from csm_core.model.backend import backend_for
from csm_core.model.checkpoint import reader as names
from csm_core.model.checkpoint.tensors import TensorFiles
from csm_core.model.checkpoint.weight_cache import cached
from csm_core.model.config import ModelConfig

#: Our name for each weight of a layer, and the stored tensors that are joined to make it.
LAYER_WEIGHTS = {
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
    """Yield each weight under our name for it, lazily, so that only one is in memory twice."""
    yield "text_table", stored[names.TEXT_TABLE].to(device)
    yield "audio_table", stored[names.AUDIO_TABLE].to(device)
    yield "first_head", stored[names.FIRST_HEAD].to(device)
    # These heads are stored as (inputs, outputs), unlike every other matrix.
    for codebook, head in enumerate(stored[names.DEPTH_HEADS], start=1):
        yield f"head.{codebook}", head.to(device).T.contiguous()
    projection = stored[names.PROJECTION].to(device)
    yield "projection", projection
    # The depth decoder projects each code's embedding, so look up the projected one instead.
    tables = stored[names.DEPTH_TABLE].split(config.audio_vocab)
    for codebook, table in enumerate(tables[:-1]):  # the last codebook's code is never fed back
        yield f"depth_table.{codebook}", table.to(device).float() @ projection.float().T
    del tables, table  # or they would stay in memory while the stacks are read
    yield from arrange_stack(stored, names.BACKBONE, "backbone", config.backbone.layers, device)
    yield from arrange_stack(stored, names.DEPTH, "depth", config.depth.layers, device)


def arrange_stack(
    stored: Mapping[str, Tensor],
    stored_prefix: str,
    our_prefix: str,
    layers: int,
    device: torch.device,
) -> Iterator[tuple[str, Tensor]]:
    """Yield the weights of one Llama stack, in the order in which the stack uses them."""
    for index in range(layers):
        stored_layer = f"{stored_prefix}layers.{index}"
        for name, parts in LAYER_WEIGHTS.items():
            tensors = [stored[f"{stored_layer}.{part}.weight"].to(device) for part in parts]
            yield f"{our_prefix}.{index}.{name}", torch.cat(tensors)
    yield f"{our_prefix}.norm", stored[f"{stored_prefix}norm.weight"].to(device)


def load_weights(
    config: ModelConfig, stored: TensorFiles, device: torch.device, precision: str
) -> dict[str, Tensor]:
    """Return the weights that `Csm` takes, on the device and converted to the precision."""
    backend = backend_for(precision, device)
    arranged = arrange(config, stored, device)  # a generator: nothing is read on a cache hit
    if backend.converts_slowly:
        return cached(stored.files, config, lambda: backend.convert(arranged))
    return backend.convert(arranged)

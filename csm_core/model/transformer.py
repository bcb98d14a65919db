"""A Llama stack for inference, which CSM has twice: as its backbone and as its depth decoder."""

from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import linear, rms_norm, silu

from csm_core.model.attention import (
    AttentionMetadata,
    additive_mask,
    attend,
    rope_frequencies,
    rotate_and_cache,
    rotations_at,
)
from csm_core.model.config import StackConfig
from csm_core.model.regions import region

KVCache = list[Tensor]  # each has lines as its first axis, and rows as its last but one


def to_int8(matrix: Tensor) -> tuple[Tensor, Tensor]:
    """(outputs, inputs) to whole numbers, and a scale for each output."""
    scales = matrix.abs().amax(1).float() / 127
    return (matrix / scales.clamp(min=1e-30)[:, None]).round_().to(torch.int8), scales


class Matrix:
    def __init__(
        self, weights: Mapping[str, Tensor], name: str, outputs: int | None = None
    ) -> None:
        """The first `outputs` of a matrix. One in int8 has a scale for each."""
        self.weight = weights[name][:outputs]
        scales = weights.get(f"{name}.scales")
        self.scales = None if scales is None else scales[:outputs]

    def __call__(self, x: Tensor) -> Tensor:
        if self.scales is None:
            return linear(x, self.weight)
        return linear(x, self.weight.to(x.dtype)) * self.scales  # the compiler fuses the cast


class Layer(NamedTuple):
    attention_norm: Tensor
    qkv: Matrix
    out: Matrix
    mlp_norm: Tensor
    gate_up: Matrix
    down: Matrix


class Transformer:
    def __init__(
        self, config: StackConfig, weights: Mapping[str, Tensor], prefix: str, dtype: torch.dtype
    ) -> None:
        def layer(index: int) -> Layer:
            names = (f"{prefix}.{index}.{field}" for field in Layer._fields)
            return Layer._make(weights[n] if "norm" in n else Matrix(weights, n) for n in names)

        self.config = config
        self.dtype = dtype  # of products; the residual stream has the norms'
        self.norm = weights[f"{prefix}.norm"]
        self.layers = [layer(index) for index in range(config.layers)]
        frequencies = rope_frequencies(config.head_dim, config.rope)
        rotations = rotations_at(torch.arange(config.max_rows), frequencies)
        # Not `.to(self.norm)`, which ZeroGPU takes to mean the CPU.
        self.rotations = rotations.to(self.norm.device, dtype)

    def new_cache(self, lines: int) -> KVCache:
        _, _, *shape = self.config.cache_shape(lines)
        return [self.rotations.new_zeros(lines, *shape) for _ in self.layers]

    def place(self, positions: Tensor, span: int) -> AttentionMetadata:
        """`positions` is (B, T), or (T,) for all lines. Only the first `span` rows are seen."""
        visible = torch.arange(span, device=positions.device) <= positions[..., None]
        group = self.config.heads // self.config.kv_heads
        return AttentionMetadata(
            positions, self.rotations[positions], additive_mask(visible, group, self.dtype)
        )

    def __call__(self, x: Tensor, cache: KVCache, positions: Tensor, span: int) -> Tensor:
        """(B, T, D) inputs to normed states, with their keys and values left in the cache."""
        return self.run(x, cache, self.place(positions, span))

    def run(self, x: Tensor, cache: KVCache, place: AttentionMetadata) -> Tensor:
        x = x.to(self.norm.dtype)
        for layer, layer_cache in zip(self.layers, cache, strict=True):
            x = self._layer(layer, x, layer_cache, place)
        return self._normed(x, self.norm)

    def prefill(self, x: Tensor, cache: KVCache, positions: Tensor, span: int) -> None:
        """Only fill the cache, for which most of the last layer isn't needed."""
        x, place = x.to(self.norm.dtype), self.place(positions, span)
        *earlier, last = self.layers
        for layer, layer_cache in zip(earlier, cache, strict=False):
            x = self._layer(layer, x, layer_cache, place)
        rotate_and_cache(last.qkv(self._normed(x, last.attention_norm)), cache[-1], place)

    @region
    def _layer(self, layer: Layer, x: Tensor, cache: Tensor, place: AttentionMetadata) -> Tensor:
        query = rotate_and_cache(layer.qkv(self._normed(x, layer.attention_norm)), cache, place)
        x = x + layer.out(attend(query, cache, place))
        gate, up = layer.gate_up(self._normed(x, layer.mlp_norm)).chunk(2, -1)
        return x + layer.down(silu(gate) * up)

    def _normed(self, x: Tensor, weight: Tensor) -> Tensor:
        return rms_norm(x, weight.shape, weight, self.config.norm_eps).to(self.dtype)

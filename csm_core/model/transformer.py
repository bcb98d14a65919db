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

#: A stack's keys and values. In any backend, each tensor is (lines, ..., rows, head_dim).
KVCache = list[Tensor]

INT8_MAX = 127


def to_int8(matrix: Tensor) -> tuple[Tensor, Tensor]:
    """Quantise an (outputs, inputs) matrix, and return it with a scale for each output."""
    scales = matrix.abs().amax(1).float() / INT8_MAX
    divisors = scales.clamp(min=1e-30)[:, None]  # an output may be all zeros
    quantised = (matrix / divisors).round_().to(torch.int8)
    return quantised, scales


class Matrix:
    """A linear layer without a bias. Its weights are floats, or int8 with a scale per output."""

    def __init__(
        self, weights: Mapping[str, Tensor], name: str, outputs: int | None = None
    ) -> None:
        """Take the matrix of this name from the weights: all of it, or its first `outputs`."""
        self.weight = weights[name][:outputs]
        scales = weights.get(f"{name}.scales")
        self.scales = None if scales is None else scales[:outputs]

    def __call__(self, x: Tensor) -> Tensor:
        if self.scales is None:
            return linear(x, self.weight)
        return linear(x, self.weight.to(x.dtype)) * self.scales  # the compiler fuses the cast


class LayerWeights(NamedTuple):
    """Holds the weights of one Llama layer, in the order of their use."""

    attention_norm: Tensor
    qkv: Matrix
    out: Matrix
    mlp_norm: Tensor
    gate_up: Matrix
    down: Matrix


def _layer_weights(weights: Mapping[str, Tensor], prefix: str) -> LayerWeights:
    return LayerWeights(
        attention_norm=weights[f"{prefix}.attention_norm"],
        qkv=Matrix(weights, f"{prefix}.qkv"),
        out=Matrix(weights, f"{prefix}.out"),
        mlp_norm=weights[f"{prefix}.mlp_norm"],
        gate_up=Matrix(weights, f"{prefix}.gate_up"),
        down=Matrix(weights, f"{prefix}.down"),
    )


class Transformer:
    """Runs the stack whose weights are named with `prefix`, on torch's kernels."""

    def __init__(
        self, config: StackConfig, weights: Mapping[str, Tensor], prefix: str, dtype: torch.dtype
    ) -> None:
        self.config = config
        self.dtype = dtype  # of the matrix products; the residual stream has the norms' dtype
        self.norm = weights[f"{prefix}.norm"]
        self.layers = [
            _layer_weights(weights, f"{prefix}.{index}") for index in range(config.layers)
        ]
        frequencies = rope_frequencies(config.head_dim, config.rope)
        rotations = rotations_at(torch.arange(config.max_rows), frequencies)
        # Name the device: on Hugging Face's ZeroGPU, `.to(self.norm)` would move it to the CPU.
        self.rotations = rotations.to(self.norm.device, dtype)  # (max_rows, 2, head_dim)

    def new_cache(self, lines: int) -> KVCache:
        """Return an empty cache, with a (lines, 2 * kv heads, rows, head_dim) tensor per layer."""
        shape_of_line = self.config.cache_shape(lines)[2:]
        return [self.rotations.new_zeros(lines, *shape_of_line) for _ in self.layers]

    def attention_metadata(self, positions: Tensor, visible_rows: int) -> AttentionMetadata:
        """Set up causal attention over the cache's first `visible_rows`.

        `positions` is (B, T), or (T,) if all lines are at the same positions.
        """
        visible = torch.arange(visible_rows, device=positions.device) <= positions[..., None]
        group_size = self.config.heads // self.config.kv_heads
        rotations = self.rotations[positions]
        mask = additive_mask(visible, group_size, self.dtype)
        return AttentionMetadata(positions, rotations, mask)

    def __call__(self, x: Tensor, cache: KVCache, positions: Tensor, visible_rows: int) -> Tensor:
        """Map (B, T, D) inputs to normed states, and leave their keys and values in the cache."""
        return self.run(x, cache, self.attention_metadata(positions, visible_rows))

    def run(self, x: Tensor, cache: KVCache, metadata: AttentionMetadata) -> Tensor:
        """Do what calling the stack does, with metadata that was made beforehand."""
        x = x.to(self.norm.dtype)
        for layer, layer_cache in zip(self.layers, cache, strict=True):
            x = self._run_layer(layer, x, layer_cache, metadata)
        return self._rms_norm(x, self.norm)

    def prefill(self, x: Tensor, cache: KVCache, positions: Tensor, visible_rows: int) -> None:
        """Only write the keys and values of (B, T, D) inputs to the cache."""
        x = x.to(self.norm.dtype)
        metadata = self.attention_metadata(positions, visible_rows)
        *earlier_layers, last_layer = self.layers
        for layer, layer_cache in zip(earlier_layers, cache, strict=False):
            x = self._run_layer(layer, x, layer_cache, metadata)
        # Nothing reads the last layer's output, so its attention and its MLP are skipped.
        qkv = last_layer.qkv(self._rms_norm(x, last_layer.attention_norm))
        rotate_and_cache(qkv, cache[-1], metadata)

    @region
    def _run_layer(
        self, layer: LayerWeights, x: Tensor, cache: Tensor, metadata: AttentionMetadata
    ) -> Tensor:
        qkv = layer.qkv(self._rms_norm(x, layer.attention_norm))
        query = rotate_and_cache(qkv, cache, metadata)  # (B, T, H, head_dim)
        x = x + layer.out(attend(query, cache, metadata))
        gate, up = layer.gate_up(self._rms_norm(x, layer.mlp_norm)).chunk(2, -1)  # (B, T, ffn)
        return x + layer.down(silu(gate) * up)

    def _rms_norm(self, x: Tensor, weight: Tensor) -> Tensor:
        """Norm the residual stream, and cast it to the dtype of the products."""
        return rms_norm(x, weight.shape, weight, self.config.norm_eps).to(self.dtype)

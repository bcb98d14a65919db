"""A Llama stack for inference, which CSM has twice: as its backbone and as its depth decoder."""

from collections.abc import Mapping
from dataclasses import dataclass, fields

import torch
from torch import Tensor
from torch.nn.functional import linear, rms_norm, silu

from csm_core.model.attention import Place, attend, rope_frequencies, rotate, rotations_at
from csm_core.model.config import StackConfig


@dataclass(frozen=True)
class Layer:
    attention_norm: Tensor
    qkv: Tensor
    out: Tensor
    mlp_norm: Tensor
    gate_up: Tensor
    down: Tensor


class Matrix:
    def __init__(self, weights: Mapping[str, Tensor], name: str, outputs: int) -> None:
        """The first `outputs` of a matrix."""
        self.weight = weights[name][:outputs]

    def __call__(self, x: Tensor) -> Tensor:
        return linear(x, self.weight)


class Transformer:
    def __init__(self, config: StackConfig, weights: Mapping[str, Tensor], prefix: str) -> None:
        self.config = config
        self.norm = weights[f"{prefix}.norm"]
        self.layers = [
            Layer(*(weights[f"{prefix}.{index}.{field.name}"] for field in fields(Layer)))
            for index in range(config.layers)
        ]
        self.dtype = self.layers[0].qkv.dtype  # of products; the residual stream has the norms'
        frequencies = rope_frequencies(config.head_dim, config.rope)
        rotations = rotations_at(torch.arange(config.max_rows), frequencies)
        # Not `.to(self.norm)`, which ZeroGPU takes to mean the CPU.
        self.rotations = rotations.to(self.norm.device, self.dtype)

    def new_cache(self, slots: int) -> Tensor:
        return self.layers[0].qkv.new_zeros(self.config.cache_shape(slots))

    def __call__(self, x: Tensor, cache: Tensor, place: Place) -> Tensor:
        """(B, T, D) inputs to normed states, with their keys and values left in the cache."""
        x, rotation = x.to(self.norm.dtype), self.rotations[place.positions]
        for layer, layer_cache in zip(self.layers, cache, strict=True):
            query = self._remember(layer, x, rotation, layer_cache, place)
            x = self._mix(layer, x, attend(query, place.read(layer_cache), place.visible))
        return self._normed(x, self.norm)

    def prefill(self, x: Tensor, cache: Tensor, place: Place) -> None:
        """Only fill the cache, for which most of the last layer isn't needed."""
        x, rotation = x.to(self.norm.dtype), self.rotations[place.positions]
        for layer, layer_cache in zip(self.layers, cache, strict=True):
            query = self._remember(layer, x, rotation, layer_cache, place)
            if layer is not self.layers[-1]:
                x = self._mix(layer, x, attend(query, place.read(layer_cache), place.visible))

    def _remember(
        self, layer: Layer, x: Tensor, rotation: Tensor, cache: Tensor, place: Place
    ) -> Tensor:
        """Write the rows' keys and values to the cache, and return their queries."""
        config = self.config
        heads = linear(self._normed(x, layer.attention_norm), layer.qkv)
        heads = heads.unflatten(-1, (-1, config.head_dim))
        rotate(heads[:, :, : config.heads + config.kv_heads], rotation)
        place.write(cache, heads[:, :, config.heads :])
        return heads[:, :, : config.heads]

    def _mix(self, layer: Layer, x: Tensor, attended: Tensor) -> Tensor:
        x = x + linear(attended, layer.out)
        gate, up = linear(self._normed(x, layer.mlp_norm), layer.gate_up).chunk(2, -1)
        return x + linear(silu(gate) * up, layer.down)

    def _normed(self, x: Tensor, weight: Tensor) -> Tensor:
        return rms_norm(x, weight.shape, weight, self.config.norm_eps).to(self.dtype)

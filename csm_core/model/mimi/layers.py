"""The parts that Mimi's encoder and decoder share.

Weights are read by their names on disk, which stay put in every release of transformers.
"""

from collections.abc import Callable, Mapping
from functools import partial

import torch
from torch import Tensor
from torch.nn.functional import gelu, layer_norm

from csm_core.model.attention import (
    AttentionMetadata,
    additive_mask,
    rope_frequencies,
    rotate_and_cache,
    rotations_at,
)
from csm_core.model.mimi.config import MimiConfig
from csm_core.model.streams import Convolution, Product, StateLayout, StreamOperations, StreamState

STEPS = 2  # of the transformers, in a frame


class Builder:
    """Makes a network's parts from the stored weights, and notes the state that they need."""

    def __init__(
        self,
        config: MimiConfig,
        stored: Mapping[str, Tensor],
        device: torch.device,
        operations: StreamOperations,
    ) -> None:
        self.config, self.device = config, device
        self.prepare, self.elu, self.attend = operations
        self.layout = StateLayout(device)
        self._stored = stored

    def weight(self, name: str) -> Tensor:
        return self._stored[name].to(self.device, torch.float32)

    def convolution(
        self, name: str, arrange: Callable[[Tensor], Tensor] = lambda weight: weight.mT
    ) -> Convolution:
        """`arrange` may put several steps side by side, and each gets the bias."""
        kernel, bias = arrange(self.weight(f"{name}.conv.weight")), self.weight(f"{name}.conv.bias")
        return Convolution(kernel, bias.repeat(len(kernel) // len(bias)), self.layout, self.prepare)

    def codebook(self, quantizer: str, index: int) -> Tensor:
        prefix = f"{quantizer}layers.{index}.codebook."
        usage = self.weight(f"{prefix}cluster_usage").clamp(min=1e-5)
        return self.weight(f"{prefix}embed_sum") / usage[:, None]


class Residual:
    def __init__(self, builder: Builder, name: str) -> None:
        self.inner, self.outer = (builder.convolution(f"{name}.block.{n}") for n in (1, 3))
        self.elu = builder.elu

    def __call__(self, x: Tensor, state: StreamState) -> Tensor:
        """With the activation that follows it."""
        inner = self.inner(self.elu(x), state)
        return self.elu(self.outer(self.elu(inner), state).add_(x))


class Layer:
    """A transformer layer, with a ring of keys and values."""

    def __init__(self, builder: Builder, prefix: str, ring: int) -> None:
        def weight(name: str) -> Tensor:
            return builder.weight(prefix + name)

        def scaled(name: str, part: str) -> Product:
            scale = weight(f"{part}_layer_scale.scale")
            return prepare(weight(f"{part}.{name}.weight") * scale[:, None], None)

        config, prepare = builder.config, builder.prepare
        self.norms = [
            partial(
                layer_norm,
                normalized_shape=(config.hidden_size,),
                weight=weight(f"{name}.weight"),
                bias=weight(f"{name}.bias"),
                eps=config.norm_eps,
            )
            for name in ("input_layernorm", "post_attention_layernorm")
        ]
        qkv = torch.cat([weight(f"self_attn.{name}_proj.weight") for name in "qkv"])
        self.qkv, self.out = prepare(qkv, None), scaled("o_proj", "self_attn")
        self.up, self.down = prepare(weight("mlp.fc1.weight"), None), scaled("fc2", "mlp")
        self.attend = builder.attend
        self.ring = builder.layout.add(2 * config.num_attention_heads, ring, config.head_dim)

    def __call__(self, x: Tensor, state: StreamState, place: AttentionMetadata) -> Tensor:
        query = rotate_and_cache(self.qkv(self.norms[0](x)), state[self.ring], place)
        x = x + self.out(self.attend(query, state[self.ring], place))
        return x + self.down(gelu(self.up(self.norms[1](x))))


class WindowedTransformer:
    def __init__(self, builder: Builder, name: str, most_frames: int) -> None:
        config = builder.config
        self.window = config.sliding_window
        # The oldest key that a pass's first step sees must outlive the writing of its last step.
        ring = self.window - 1 + STEPS * most_frames
        ring += -ring % 16  # a GPU's attention would copy a mask of another length
        self.ring_rows = torch.arange(ring).to(builder.device)
        rope = {"rope_type": "default", "rope_theta": config.rope_theta}
        self.frequencies = rope_frequencies(config.head_dim, rope).to(builder.device)
        self.steps = builder.layout.add(1, dtype=torch.int64)
        self.layers = [
            Layer(builder, f"{name}.layers.{n}.", ring) for n in range(config.num_hidden_layers)
        ]

    def __call__(self, x: Tensor, state: StreamState) -> Tensor:
        positions = state[self.steps] + self.ring_rows[: x.shape[1]]  # (B, T)
        state[self.steps].add_(x.shape[1])
        newest, ring = positions[:, -1:], len(self.ring_rows)
        held = (newest - (newest - self.ring_rows) % ring)[:, None]  # the step in each row
        age = positions[..., None] - held
        mask = additive_mask((held >= 0) & (age >= 0) & (age < self.window), 1, x.dtype)
        place = AttentionMetadata(positions % ring, rotations_at(positions, self.frequencies), mask)
        for layer in self.layers:
            x = layer(x, state, place)
        return x

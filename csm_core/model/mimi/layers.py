"""The layers that Mimi's encoder and decoder share.

Weights are read by their names on disk, which are the same in every release of transformers.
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
from csm_core.model.mimi.config import MimiConfig, Quantizer
from csm_core.model.streams import Convolution, Product, StateLayout, StreamOperations, StreamState

STEPS_PER_FRAME = 2  # the transformers run at twice the frame rate
RING_ALIGNMENT = 16  # a GPU's attention would copy a mask whose length isn't a multiple of this


def _plain_kernel(weight: Tensor) -> Tensor:
    """Turn the stored (outputs, inputs, taps) into (outputs, taps, inputs)."""
    return weight.mT


class LayerBuilder:
    """Makes a network's layers from the stored weights, and notes the state that they need."""

    def __init__(
        self,
        config: MimiConfig,
        stored: Mapping[str, Tensor],
        device: torch.device,
        operations: StreamOperations,
    ) -> None:
        self.config = config
        self.device = device
        self.prepare = operations.prepare
        self.elu = operations.elu
        self.attend = operations.attend
        self.layout = StateLayout(device)
        self._stored = stored

    def weight(self, name: str) -> Tensor:
        """Read a stored tensor, and put it on the device in float32."""
        return self._stored[name].to(self.device, torch.float32)

    def convolution(
        self, name: str, arrange: Callable[[Tensor], Tensor] = _plain_kernel
    ) -> Convolution:
        """Build a convolution. `arrange` turns its stored weight into (outputs, taps, inputs)."""
        kernel = arrange(self.weight(f"{name}.conv.weight"))
        bias = self.weight(f"{name}.conv.bias")
        # `arrange` may put several output steps side by side, and each of them gets the bias.
        output_steps = len(kernel) // len(bias)
        return Convolution(kernel, bias.repeat(output_steps), self.layout, self.prepare)

    def codebooks(self, quantizer: Quantizer) -> list[Tensor]:
        """Return the (V, codebook_dim) vectors of each codebook that the quantizer uses."""
        codebooks = []
        for index in range(quantizer.codebooks):
            # A vector is the mean of its cluster, which is stored as a sum and a count.
            prefix = f"{quantizer.prefix}layers.{index}.codebook."
            usage = self.weight(f"{prefix}cluster_usage").clamp(min=1e-5)
            codebooks.append(self.weight(f"{prefix}embed_sum") / usage[:, None])
        return codebooks

    def norm(self, name: str) -> Callable[[Tensor], Tensor]:
        return partial(
            layer_norm,
            normalized_shape=(self.config.hidden_size,),
            weight=self.weight(f"{name}.weight"),
            bias=self.weight(f"{name}.bias"),
            eps=self.config.norm_eps,
        )


class ResidualBlock:
    """Adds the result of two convolutions to its input, and applies the ELU that follows it."""

    def __init__(self, builder: LayerBuilder, name: str) -> None:
        self.first = builder.convolution(f"{name}.block.1")
        self.second = builder.convolution(f"{name}.block.3")
        self.elu = builder.elu

    def __call__(self, x: Tensor, state: StreamState) -> Tensor:
        hidden = self.first(self.elu(x), state)
        change = self.second(self.elu(hidden), state)
        return self.elu(change.add_(x))


class MimiTransformerLayer:
    """A transformer layer that keeps its keys and values in a ring buffer of `ring_size` steps."""

    def __init__(self, builder: LayerBuilder, prefix: str, ring_size: int) -> None:
        def weight(name: str) -> Tensor:
            return builder.weight(prefix + name)

        def with_layer_scale(block: str, name: str) -> Product:
            """Fold the scale of a block's output into the block's last matrix."""
            scale = weight(f"{block}_layer_scale.scale")
            return builder.prepare(weight(f"{block}.{name}.weight") * scale[:, None], None)

        config = builder.config
        self.attention_norm = builder.norm(f"{prefix}input_layernorm")
        self.mlp_norm = builder.norm(f"{prefix}post_attention_layernorm")
        qkv = torch.cat([weight(f"self_attn.{letter}_proj.weight") for letter in "qkv"])
        self.qkv = builder.prepare(qkv, None)
        self.out = with_layer_scale("self_attn", "o_proj")
        self.up = builder.prepare(weight("mlp.fc1.weight"), None)
        self.down = with_layer_scale("mlp", "fc2")
        self.attend = builder.attend
        cached_heads = 2 * config.num_attention_heads  # keys, then values
        self.cache_index = builder.layout.reserve(cached_heads, ring_size, config.head_dim)

    def __call__(self, x: Tensor, state: StreamState, metadata: AttentionMetadata) -> Tensor:
        cache = state[self.cache_index]
        qkv = self.qkv(self.attention_norm(x))
        query = rotate_and_cache(qkv, cache, metadata)  # (B, T, H, head_dim)
        x = x + self.out(self.attend(query, cache, metadata))
        return x + self.down(gelu(self.up(self.mlp_norm(x))))


class WindowedTransformer:
    """A transformer whose steps see only a sliding window, so that it runs on any length."""

    def __init__(self, builder: LayerBuilder, name: str, max_frames: int) -> None:
        """`max_frames` is the most frames that one call may be given. It sizes the ring buffer."""
        config = builder.config
        self.window = config.sliding_window
        # A call writes all its keys before it attends, so the ring needs room for them without
        # overwriting the oldest key in its first step's window.
        ring_size = self.window - 1 + STEPS_PER_FRAME * max_frames
        ring_size += -ring_size % RING_ALIGNMENT
        self.ring_rows = torch.arange(ring_size).to(builder.device)
        rope = {"rope_type": "default", "rope_theta": config.rope_theta}
        self.frequencies = rope_frequencies(config.head_dim, rope).to(builder.device)
        self.step_count_index = builder.layout.reserve(1, dtype=torch.int64)
        self.layers = [
            MimiTransformerLayer(builder, f"{name}.layers.{index}.", ring_size)
            for index in range(config.num_hidden_layers)
        ]

    def __call__(self, x: Tensor, state: StreamState) -> Tensor:
        """Map the next (B, T, D) steps of each line to as many steps."""
        steps = x.shape[1]
        step_count = state[self.step_count_index]  # (B, 1): the steps that each line has had
        positions = step_count + self.ring_rows[:steps]  # (B, T)
        step_count.add_(steps)
        metadata = self._attention_metadata(positions, x.dtype)
        for layer in self.layers:
            x = layer(x, state, metadata)
        return x

    def _attention_metadata(self, positions: Tensor, dtype: torch.dtype) -> AttentionMetadata:
        ring_size = len(self.ring_rows)
        newest = positions[:, -1:]  # (B, 1)
        # (B, 1, ring): the position that each row of the ring holds once this call's keys are
        # written. It is negative for a row that is still empty.
        cached_positions = (newest - (newest - self.ring_rows) % ring_size)[:, None]
        age = positions[..., None] - cached_positions  # (B, T, ring)
        visible = (cached_positions >= 0) & (age >= 0) & (age < self.window)
        mask = additive_mask(visible, group_size=1, dtype=dtype)
        cache_rows = positions % ring_size
        return AttentionMetadata(cache_rows, rotations_at(positions, self.frequencies), mask)

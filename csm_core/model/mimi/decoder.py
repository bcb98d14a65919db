"""Mimi's decoder as an exact stream: frames in, audio out, for any of a fixed set of slots.

Signals are (B, T, channels), so that every convolution is one matrix product. Weights are read by
their names on disk, which stay put from one release of transformers to the next.
"""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import elu, embedding, gelu, layer_norm, linear

from csm_core.model.attention import attend, rope_frequencies, rotate, rotations_at

MOST_FRAMES = 3  # in one pass, which sets how far the attention ring exceeds its window

Product = Callable[[Tensor], Tensor]
Prepare = Callable[[Tensor], Product]  # from an (outputs, inputs) matrix


def torch_product(matrix: Tensor) -> Product:
    return partial(linear, weight=matrix.contiguous())


class History:
    """The last steps of a signal in each slot, which a causal convolution needs again."""

    def __init__(self, slots: int, steps: int, channels: int, like: Tensor) -> None:
        self.state = like.new_zeros(slots, steps, channels)

    def windows(self, x: Tensor, slots: Tensor) -> Tensor:
        """(B, T, C) to (B, T, steps + 1, C): each step after those before it."""
        whole = torch.cat([self.state.index_select(0, slots), x], dim=1)
        self.state[slots] = whole[:, x.shape[1] :]
        return whole.unfold(1, self.state.shape[1] + 1, 1).mT


class Convolution:
    def __init__(self, kernel: Tensor, bias: Tensor, slots: int, prepare: Prepare) -> None:
        """`kernel` is (stride * out, taps, in): each step in gives `stride` steps out."""
        self.history = History(slots, kernel.shape[1] - 1, kernel.shape[2], kernel)
        self.product = prepare(kernel.flatten(1))
        self.bias = bias

    def __call__(self, x: Tensor, slots: Tensor) -> Tensor:
        windows = self.history.windows(x, slots).flatten(2).contiguous()
        return self.product(windows).reshape(len(x), -1, len(self.bias)) + self.bias


def _transposed_kernel(weight: Tensor) -> Tensor:
    # Each output is a kernel's first half on this step, plus its second half on the last.
    return weight.unflatten(2, (2, -1)).flip(2).permute(3, 1, 2, 0).flatten(0, 1)


class Layer:
    """A transformer layer, with a ring of keys and values."""

    def __init__(
        self, weight: Callable[[str], Tensor], config: Any, slots: int, ring: int, prepare: Prepare
    ) -> None:
        def scaled(name: str, part: str) -> Product:
            scale = weight(f"{part}_layer_scale.scale")
            return prepare(weight(f"{part}.{name}.weight") * scale[:, None])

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
        self.qkv, self.out = prepare(qkv), scaled("o_proj", "self_attn")
        self.up, self.down = prepare(weight("mlp.fc1.weight")), scaled("fc2", "mlp")
        self.heads, self.kv_heads = config.num_attention_heads, config.num_key_value_heads
        self.ring = qkv.new_zeros(slots, 2 * self.kv_heads, ring, config.head_dim)

    def __call__(
        self, x: Tensor, slots: Tensor, places: Tensor, rotation: Tensor, visible: Tensor
    ) -> Tensor:
        heads = self.qkv(self.norms[0](x)).unflatten(-1, (-1, self.ring.shape[-1]))
        rotate(heads[:, :, : self.heads + self.kv_heads], rotation)
        self.ring[slots[:, None], :, places] = heads[:, :, self.heads :]
        attended = attend(heads[:, :, : self.heads], self.ring.index_select(0, slots), visible)
        x = x + self.out(attended)
        return x + self.down(gelu(self.up(self.norms[1](x))))


class MimiStream:
    def __init__(
        self,
        config: Any,
        stored: Mapping[str, Tensor],
        codebooks: int,
        slots: int,
        device: torch.device,
        prepare: Prepare,
    ) -> None:
        def weight(name: str, prefix: str = "") -> Tensor:
            return stored[prefix + name].to(device, torch.float32)

        def convolution(
            name: str, kernel: Callable[[Tensor], Tensor] = lambda w: w.mT
        ) -> Convolution:
            prefix = f"decoder.layers.{name}.conv."
            made = Convolution(
                kernel(weight("weight", prefix)), weight("bias", prefix), slots, prepare
            )
            self.histories.append(made.history)
            return made

        self.semantic = config.num_semantic_quantizers
        self.table, self.projection = _codebooks(weight, self.semantic, codebooks)
        self.offsets = (torch.arange(codebooks) * config.codebook_size).to(device)
        # (steps out, taps, channels), the earlier tap first
        self.upsample = weight("upsample.conv.weight").view(-1, 2, 2).flip(1).permute(2, 1, 0)
        self.histories = [History(slots, 1, config.hidden_size, self.table)]

        self.window = config.sliding_window
        # The oldest key that a pass's first step sees must outlive the writing of its last step.
        ring = self.window - 1 + MOST_FRAMES * len(self.upsample)
        self.ring_places = torch.arange(ring).to(device)
        self.frequencies = rope_frequencies(config.head_dim, config.rope_parameters).to(device)
        self.steps = torch.zeros(slots, dtype=torch.int64).to(device)
        self.layers = [
            Layer(
                partial(weight, prefix=f"decoder_transformer.layers.{n}."),
                config,
                slots,
                ring,
                prepare,
            )
            for n in range(config.num_hidden_layers)
        ]

        stages = len(config.upsampling_ratios)
        self.first = convolution("0")
        self.stages = [
            (
                convolution(f"{3 * n + 2}", _transposed_kernel),
                convolution(f"{3 * n + 3}.block.1"),
                convolution(f"{3 * n + 3}.block.3"),
            )
            for n in range(stages)
        ]
        self.last = convolution(f"{3 * stages + 2}")

    def reset(self, slot: int) -> None:
        """Begin a new clip in the slot."""
        self.steps[slot] = 0
        for history in self.histories:
            history.state[slot] = 0

    def __call__(self, frames: Tensor, slots: Tensor) -> Tensor:
        """The next (B, frames, K) codes of the (B,) slots, to (B, samples)."""
        return torch.cat([self._decode(part, slots) for part in frames.split(MOST_FRAMES, 1)], 1)

    def _decode(self, frames: Tensor, slots: Tensor) -> Tensor:
        vectors = embedding(frames + self.offsets, self.table)
        sums = [vectors[:, :, : self.semantic].sum(2), vectors[:, :, self.semantic :].sum(2)]
        x = linear(torch.cat(sums, dim=2), self.projection)
        x = (self.histories[0].windows(x, slots)[:, :, None] * self.upsample).sum(3).flatten(1, 2)
        x = self.first(self._transform(x, slots), slots)
        for widen, inner, outer in self.stages:
            x = widen(elu(x), slots)
            x = x + outer(elu(inner(elu(x), slots)), slots)
        return self.last(elu(x), slots)[..., 0]

    def _transform(self, x: Tensor, slots: Tensor) -> Tensor:
        positions = self.steps[slots, None] + self.ring_places[: x.shape[1]]  # (B, T)
        newest = positions[:, -1:]
        self.steps[slots] = newest[:, 0] + 1
        ring = len(self.ring_places)
        held = (newest - (newest - self.ring_places) % ring)[:, None]  # the step at each place
        age = positions[..., None] - held
        visible = ((held >= 0) & (age >= 0) & (age < self.window))[:, None]
        places, rotation = positions % ring, rotations_at(positions, self.frequencies)
        for layer in self.layers:
            x = layer(x, slots, places, rotation, visible)
        return x


def _codebooks(weight: Callable[[str], Tensor], semantic: int, total: int) -> tuple[Tensor, Tensor]:
    """All the codebooks as one table, and the two quantizers' output projections side by side."""
    books, projections = [], []
    for kind, count in (("semantic", semantic), ("acoustic", total - semantic)):
        prefix = f"quantizer.{kind}_residual_vector_quantizer"
        projections.append(weight(f"{prefix}.output_proj.weight")[..., 0])
        for n in range(count):
            usage = weight(f"{prefix}.layers.{n}.codebook.cluster_usage").clamp(min=1e-5)
            books.append(weight(f"{prefix}.layers.{n}.codebook.embed_sum") / usage[:, None])
    return torch.cat(books), torch.cat(projections, dim=1)

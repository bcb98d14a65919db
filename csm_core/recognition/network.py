"""Whisper's encoder and decoder, for windows of any length and on the CPU's own kernels.

Weights are read by their names in transformers' files, whose model is the reference in tests.
"""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import embedding, gelu, layer_norm, pad, scaled_dot_product_attention

from csm_core.model.backend import Backend
from csm_core.model.streams import Product, windows

Pair = tuple[Tensor, Tensor]  # keys and values: (B, heads, T, head size)


class Weights:
    def __init__(
        self, stored: Mapping[str, Tensor], convert: Callable[[Tensor], Tensor], backend: Backend
    ) -> None:
        self._stored, self._convert = stored, convert
        self.prepare, self.shared_map = backend.streams.prepare, backend.shared_map

    def __getitem__(self, name: str) -> Tensor:
        return self._convert(self._stored[f"model.{name}"])

    def product(self, name: str) -> Product:
        """Of a linear layer, or of a convolution's `windows`."""
        weight = self[f"{name}.weight"]
        bias = None if name.endswith("k_proj") else self[f"{name}.bias"]
        return self.prepare(weight.mT.flatten(1) if weight.ndim == 3 else weight, bias)

    def norm(self, name: str) -> Product:
        weight, bias = self[f"{name}.weight"], self[f"{name}.bias"]
        return partial(layer_norm, normalized_shape=weight.shape, weight=weight, bias=bias)


class Attention:
    def __init__(self, weights: Weights, name: str, heads: int) -> None:
        self.norm, self.heads = weights.norm(f"{name}_layer_norm"), heads
        parts = (weights.product(f"{name}.{part}_proj") for part in ("q", "k", "v", "out"))
        self.query, self.key, self.value, self.out = parts
        self._map = weights.shared_map

    def pair(self, x: Tensor) -> Pair:
        return self._split(self.key(x)), self._split(self.value(x))

    def __call__(self, normed: Tensor, pair: Pair, is_causal: bool = False) -> Tensor:
        parts = self._split(self.query(normed)), *pair
        if self._map and normed.shape[1] > 1 and not is_causal:
            heads = (part.split(1, dim=1) for part in parts)
            mixed = torch.cat(self._map(scaled_dot_product_attention, *heads), dim=1)
        else:
            mixed = scaled_dot_product_attention(*parts, is_causal=is_causal)
        return self.out(mixed.transpose(1, 2).flatten(2))

    def focus(self, normed: Tensor, pair: Pair) -> Tensor:
        """(B, heads, T, keys): where each head looks."""
        queries, keys = self._split(self.query(normed)).float(), pair[0].float()
        return (queries @ keys.mT / keys.shape[-1] ** 0.5).softmax(-1)

    def _split(self, x: Tensor) -> Tensor:
        return x.unflatten(2, (self.heads, -1)).transpose(1, 2).contiguous()


class Layer:
    def __init__(self, weights: Weights, name: str, heads: int) -> None:
        self.attention = Attention(weights, f"{name}.self_attn", heads)
        self.norm = weights.norm(f"{name}.final_layer_norm")
        self.up, self.down = weights.product(f"{name}.fc1"), weights.product(f"{name}.fc2")

    def mix(self, x: Tensor) -> Tensor:
        return x + self.down(gelu(self.up(self.norm(x))))


class Encoder:
    def __init__(self, config: dict[str, Any], weights: Weights) -> None:
        self.convolutions = [weights.product(f"encoder.conv{n}") for n in (1, 2)]
        self.positions = weights["encoder.embed_positions.weight"]
        names = [f"encoder.layers.{n}" for n in range(config["encoder_layers"])]
        self.layers = [Layer(weights, name, config["encoder_attention_heads"]) for name in names]
        self.norm = weights.norm("encoder.layer_norm")

    def __call__(self, x: Tensor) -> Tensor:
        """(B, T, mel bands) to (B, T / 2, width)."""
        for stride, convolution in enumerate(self.convolutions, start=1):
            x = gelu(convolution(windows(pad(x, (0, 0, 1, 1)), 3)[:, ::stride]))
        x = x + self.positions[: x.shape[1]]
        for layer in self.layers:
            normed = layer.attention.norm(x)
            x = layer.mix(x + layer.attention(normed, layer.attention.pair(normed)))
        return self.norm(x)


class Decoder:
    def __init__(self, config: dict[str, Any], weights: Weights) -> None:
        names = [f"decoder.layers.{n}" for n in range(config["decoder_layers"])]
        heads, table = config["decoder_attention_heads"], weights["decoder.embed_tokens.weight"]
        self.layers = [Layer(weights, name, heads) for name in names]
        self.crossings = [Attention(weights, f"{name}.encoder_attn", heads) for name in names]
        self.positions = weights["decoder.embed_positions.weight"]
        self.norm = weights.norm("decoder.layer_norm")
        self.head, self.table = weights.prepare(table, None), table.half()  # as it was trained

    def focus(self, encoded: Tensor, tokens: Tensor) -> Tensor:
        """(layers, heads, tokens, moments): where in one clip it looks while it reads a text."""
        x, found = (embedding(tokens, self.table) + self.positions[: len(tokens)])[None], []
        for layer, cross in zip(self.layers, self.crossings, strict=True):
            normed, sound = layer.attention.norm(x), cross.pair(encoded)
            x = x + layer.attention(normed, layer.attention.pair(normed), is_causal=True)
            found.append(cross.focus(normed := cross.norm(x), sound)[0])
            x = layer.mix(x + cross(normed, sound))
        return torch.stack(found)

    def reader(self, encoded: Tensor) -> Callable[[Tensor], Tensor]:
        """A function that reads each clip's next (B,) token, and gives (B, V) logits."""
        sounds = [cross.pair(encoded) for cross in self.crossings]
        pasts = [(keys[:, :, :0], values[:, :, :0]) for keys, values in sounds]

        def read(tokens: Tensor) -> Tensor:
            x = embedding(tokens[:, None], self.table) + self.positions[pasts[0][0].shape[2]]
            for n, (layer, cross) in enumerate(zip(self.layers, self.crossings, strict=True)):
                keys, values = layer.attention.pair(normed := layer.attention.norm(x))
                pasts[n] = torch.cat([pasts[n][0], keys], 2), torch.cat([pasts[n][1], values], 2)
                x = x + layer.attention(normed, pasts[n])
                x = layer.mix(x + cross(cross.norm(x), sounds[n]))
            return self.head(self.norm(x))[:, 0].float()

        return read

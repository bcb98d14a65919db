"""Whisper's encoder and decoder, for windows of any length and on the CPU's own kernels.

Weights are read by their names in transformers' files, whose model is the reference in tests.
In shapes, B is the batch and T is time: frames of audio, or tokens.
"""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import embedding, gelu, layer_norm, pad, scaled_dot_product_attention

from csm_core.jobs import report_progress
from csm_core.model.backend import Backend
from csm_core.model.streams import Product, windows

KeysValues = tuple[Tensor, Tensor]  # each (B, heads, T, head size)
DecodeStep = Callable[[Tensor], Tensor]  # from each clip's next token (B,) to logits (B, V)

CONVOLUTION_TAPS = 3
CONVOLUTION_STRIDES = (1, 2)


class WhisperWeights:
    """Builds layers from a checkpoint's tensors, for the kernels of one backend."""

    def __init__(
        self, stored: Mapping[str, Tensor], convert: Callable[[Tensor], Tensor], backend: Backend
    ) -> None:
        self._stored = stored
        self._convert = convert
        self.backend = backend

    def __getitem__(self, name: str) -> Tensor:
        return self._convert(self._stored[f"model.{name}"])

    def linear(self, name: str) -> Product:
        """Return a linear layer. A convolution becomes one too, over its input's `windows`."""
        weight = self[f"{name}.weight"]
        bias = None if name.endswith("k_proj") else self[f"{name}.bias"]
        if weight.ndim == 3:
            weight = weight.mT.flatten(1)  # (out, in, taps) to (out, taps * in)
        return self.backend.streams.prepare(weight, bias)

    def norm(self, name: str) -> Callable[[Tensor], Tensor]:
        weight = self[f"{name}.weight"]
        bias = self[f"{name}.bias"]
        return partial(layer_norm, normalized_shape=weight.shape, weight=weight, bias=bias)


class WhisperAttention:
    """Self-attention or cross-attention. The caller applies `norm` to its input first."""

    def __init__(self, weights: WhisperWeights, name: str, heads: int) -> None:
        self.heads = heads
        self.norm = weights.norm(f"{name}_layer_norm")
        self.query = weights.linear(f"{name}.q_proj")
        self.key = weights.linear(f"{name}.k_proj")
        self.value = weights.linear(f"{name}.v_proj")
        self.out = weights.linear(f"{name}.out_proj")
        self._parallel_map = weights.backend.shared_map

    def keys_values(self, x: Tensor) -> KeysValues:
        return self._split_heads(self.key(x)), self._split_heads(self.value(x))

    def __call__(self, normed: Tensor, keys_values: KeysValues, is_causal: bool = False) -> Tensor:
        queries = self._split_heads(self.query(normed))
        keys, values = keys_values
        if self._parallel_map and normed.shape[1] > 1 and not is_causal:
            # Long attention is shared among the backend's threads, a head at a time.
            by_head = self._parallel_map(
                scaled_dot_product_attention,
                queries.split(1, dim=1),
                keys.split(1, dim=1),
                values.split(1, dim=1),
            )
            attended = torch.cat(by_head, dim=1)
        else:
            attended = scaled_dot_product_attention(queries, keys, values, is_causal=is_causal)
        return self.out(attended.transpose(1, 2).flatten(2))

    def probabilities(self, normed: Tensor, keys_values: KeysValues) -> Tensor:
        """Return how much each query attends to each key, as (B, heads, T, keys)."""
        queries = self._split_heads(self.query(normed)).float()
        keys = keys_values[0].float()
        return (queries @ keys.mT / keys.shape[-1] ** 0.5).softmax(-1)

    def _split_heads(self, x: Tensor) -> Tensor:
        """Reshape (B, T, width) to (B, heads, T, head size)."""
        return x.unflatten(2, (self.heads, -1)).transpose(1, 2).contiguous()


class WhisperLayer:
    """The parts that the encoder's and the decoder's layers have in common."""

    def __init__(self, weights: WhisperWeights, name: str, heads: int) -> None:
        self.attention = WhisperAttention(weights, f"{name}.self_attn", heads)
        self.norm = weights.norm(f"{name}.final_layer_norm")
        self.up = weights.linear(f"{name}.fc1")
        self.down = weights.linear(f"{name}.fc2")

    def self_attend(self, x: Tensor, is_causal: bool = False) -> Tensor:
        """Return what self-attention over a whole sequence adds to it."""
        normed = self.attention.norm(x)
        return self.attention(normed, self.attention.keys_values(normed), is_causal)

    def feed_forward(self, x: Tensor) -> Tensor:
        return self.down(gelu(self.up(self.norm(x))))


class WhisperEncoder:
    """Encodes a log-mel spectrogram as one vector for each 20 ms."""

    def __init__(self, config: dict[str, Any], weights: WhisperWeights) -> None:
        heads = config["encoder_attention_heads"]
        self.convolutions = [weights.linear("encoder.conv1"), weights.linear("encoder.conv2")]
        self.positions = weights["encoder.embed_positions.weight"]
        self.layers = [
            WhisperLayer(weights, f"encoder.layers.{index}", heads)
            for index in range(config["encoder_layers"])
        ]
        self.norm = weights.norm("encoder.layer_norm")

    def __call__(self, x: Tensor) -> Tensor:
        """Encode (B, T, mel bands) as (B, T / 2, width)."""
        for convolution, stride in zip(self.convolutions, CONVOLUTION_STRIDES, strict=True):
            x = pad(x, (0, 0, 1, 1))  # a frame at each end
            x = gelu(convolution(windows(x, CONVOLUTION_TAPS)[:, ::stride]))
        x = x + self.positions[: x.shape[1]]
        for layer in self.layers:
            report_progress()
            x = x + layer.self_attend(x)
            x = x + layer.feed_forward(x)
        return self.norm(x)


class WhisperDecoder:
    """Predicts a transcript's tokens from the encoded audio."""

    def __init__(self, config: dict[str, Any], weights: WhisperWeights) -> None:
        names = [f"decoder.layers.{index}" for index in range(config["decoder_layers"])]
        heads = config["decoder_attention_heads"]
        token_embeddings = weights["decoder.embed_tokens.weight"]
        self.layers = [WhisperLayer(weights, name, heads) for name in names]
        self.cross_attentions = [
            WhisperAttention(weights, f"{name}.encoder_attn", heads) for name in names
        ]
        self.positions = weights["decoder.embed_positions.weight"]
        self.norm = weights.norm("decoder.layer_norm")
        self.head = weights.backend.streams.prepare(token_embeddings, None)
        self.token_embeddings = token_embeddings.half()  # the precision that they were trained in

    def cross_attention(self, encoded: Tensor, tokens: Tensor) -> Tensor:
        """Return where in one clip the decoder attends while it reads a text.

        The result is (layers, heads, tokens, frames).
        """
        x = embedding(tokens, self.token_embeddings) + self.positions[: len(tokens)]
        x = x[None]
        by_layer: list[Tensor] = []
        for layer, cross in zip(self.layers, self.cross_attentions, strict=True):
            x = x + layer.self_attend(x, is_causal=True)
            audio = cross.keys_values(encoded)
            normed = cross.norm(x)
            by_layer.append(cross.probabilities(normed, audio)[0])
            x = x + cross(normed, audio)
            x = x + layer.feed_forward(x)
        return torch.stack(by_layer)

    def start_decoding(self, encoded: Tensor) -> DecodeStep:
        """Return a function that decodes these clips a token at a time, with its own KV cache."""
        audio = [cross.keys_values(encoded) for cross in self.cross_attentions]
        cache = [(keys[:, :, :0], values[:, :, :0]) for keys, values in audio]  # empty, by layer

        def step(tokens: Tensor) -> Tensor:
            position = cache[0][0].shape[2]  # as many tokens as the cache has keys for
            x = embedding(tokens[:, None], self.token_embeddings) + self.positions[position]
            for index, layer in enumerate(self.layers):
                normed = layer.attention.norm(x)
                cache[index] = _appended(cache[index], layer.attention.keys_values(normed))
                x = x + layer.attention(normed, cache[index])
                cross = self.cross_attentions[index]
                x = x + cross(cross.norm(x), audio[index])
                x = x + layer.feed_forward(x)
            return self.head(self.norm(x))[:, 0].float()

        return step


def _appended(past: KeysValues, new: KeysValues) -> KeysValues:
    past_keys, past_values = past
    keys, values = new
    return torch.cat([past_keys, keys], dim=2), torch.cat([past_values, values], dim=2)

"""The Llama stack as one compiled kernel, for single frames and whole prompts alike.

In torch, the small operations between a layer's products cost a third as much as the products.
"""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from csm_core.model.attention import ContiguousRows, Place, rope_frequencies, rotations_at
from csm_core.model.config import StackConfig
from csm_core.model.kernels.matrix import multiply, round_row, rounded_rows
from csm_core.model.kernels.parallel import CHUNK, Array, compiled, kernel, member, run, take
from csm_core.model.kernels.rows import add_and_norm, attend, gate, narrow, rotate

MATRICES = ("qkv", "out", "gate_up", "down")
PHASES = 10  # in a layer


class Int8Transformer:
    """Used as `Transformer` is. Each kind of weight is one tensor, with a first axis of layers."""

    def __init__(self, config: StackConfig, weights: Mapping[str, Tensor], prefix: str) -> None:
        self.config = config
        self._panels = tuple(weights[f"{prefix}.{name}"].numpy() for name in MATRICES)
        self._scales = tuple(weights[f"{prefix}.{name}.scales"].numpy() for name in MATRICES)
        self._norms = weights[f"{prefix}.norms"].numpy()  # in the order of their use
        frequencies = rope_frequencies(config.head_dim, config.rope)
        self._rotations = rotations_at(torch.arange(config.max_rows), frequencies).numpy()
        self._size = sum(panels.size for panels in self._panels)

    def new_cache(self, slots: int) -> Tensor:
        # The bits of bfloat16. numpy's zeros take no memory until they are written to.
        return torch.from_numpy(np.zeros(self.config.cache_shape(slots), np.int16))

    def __call__(self, x: Tensor, cache: Tensor, place: Place) -> Tensor:
        return torch.from_numpy(self._run(x, cache, place, whole=True).reshape(x.shape))

    def prefill(self, x: Tensor, cache: Tensor, place: Place) -> None:
        self._run(x, cache, place, whole=False)

    def _run(self, x: Tensor, cache: Tensor, place: Place, whole: bool) -> Array:
        config, rows = self.config, x.shape[0] * x.shape[1]
        if isinstance(place, ContiguousRows):
            slots = np.arange(cache.shape[1])[place.slots].repeat(x.shape[1])
            positions = np.arange(rows) % x.shape[1] + place.start
        else:
            slots, positions = place.slots.numpy().copy(), place.positions.numpy().flatten()
        attended = np.empty((rows, config.heads, config.head_dim), np.float32)
        normed = np.empty((rows, config.width), np.float32)
        products = tuple(np.empty((rows, scales.shape[1]), np.float32) for scales in self._scales)
        products[-1][:] = 0  # what the first layer adds to its input
        run(
            _stack,
            PHASES * config.layers + 1,
            rows * self._size,
            x.numpy().reshape(rows, -1).copy(),
            (slots, positions, cache.numpy(), self._rotations),
            (self._panels, self._scales, self._norms, np.float32(config.norm_eps), config.ffn),
            (*rounded_rows(rows, max(config.width, config.ffn, attended[0].size)), attended),
            products,
            normed,
            whole,
        )
        return normed


Places = tuple[Array, Array, Array, Array]  # each row's slot and position; the cache; rotations
Weights = tuple[tuple[Array, ...], tuple[Array, ...], Array, np.float32, int]


@kernel
def _stack(
    board: Array,
    x: Array,
    places: Places,
    weights: Weights,
    scratch: tuple[Array, Array, Array],
    products: tuple[Array, ...],
    normed: Array,
    whole: bool,
) -> None:
    panels, scales, norms, eps, ffn = weights
    rounded, steps, attended = scratch
    me = member()
    layers = len(panels[0])
    for layer in range(layers):
        # Each of the four products reads what the one before it wrote, after a step of its own.
        for kind in range(4):
            before = products[(kind + 3) % 4]
            if kind == 1:
                _remember(board, me, before, attended.shape[1], places, layer)
                if layer == layers - 1 and not whole:
                    return
                _attend(board, me, before, attended, places, layer)
            while take(board, me, len(x)):
                row = me[CHUNK]
                if kind == 1:
                    inputs = attended[row].ravel()
                elif kind == 3:
                    inputs = before[row, :ffn]
                    gate(inputs, before[row, ffn:])
                else:
                    inputs = normed[row]
                    add_and_norm(x[row], before[row], norms[2 * layer + kind // 2], eps, inputs)
                steps[row] = round_row(inputs, rounded[row])
            matrix = panels[kind][layer], scales[kind][layer]
            multiply(board, me, rounded, steps, matrix[0], matrix[1], products[kind])
    while take(board, me, len(x)):
        row = me[CHUNK]
        add_and_norm(x[row], products[3][row], norms[-1], eps, normed[row])


@compiled
def _remember(board: Array, me: Array, qkv: Array, heads: int, places: Places, layer: int) -> None:
    """One phase: rotate queries and keys, and write keys and values to the cache."""
    slots, positions, cache, rotations = places
    stored, size = cache.shape[2], cache.shape[4]
    while take(board, me, len(qkv)):
        row = me[CHUNK]
        for index in range(heads + stored):
            head = qkv[row, index * size : (index + 1) * size]
            if index < heads + stored // 2:
                rotate(head, rotations[positions[row]])
            if index >= heads:
                for i in range(size):
                    cache[layer, slots[row], index - heads, positions[row], i] = narrow(head[i])


@compiled
def _attend(board: Array, me: Array, qkv: Array, out: Array, places: Places, layer: int) -> None:
    """One phase, with a chunk for each row and head of keys."""
    slots, positions, cache, _ = places
    rows, heads, size = out.shape
    kv_heads = cache.shape[2] // 2
    group = heads // kv_heads
    scores = np.empty((group, cache.shape[3] + 4), np.float32)
    while take(board, me, rows * kv_heads):
        chunk = me[CHUNK]
        head, row = divmod(chunk, rows)
        past, stop, first = cache[layer, slots[row]], positions[row] + 1, head * group
        queries = qkv[row, first * size : (first + group) * size].reshape(group, size)
        keys, values = past[head, :stop], past[kv_heads + head, :stop]
        attend(queries, keys, values, scores, out[row, first : first + group])

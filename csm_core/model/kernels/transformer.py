"""The Llama stack as one compiled kernel, for single frames and whole prompts alike.

In torch, the small operations between a layer's products cost a third as much as the products.
"""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from csm_core.model.attention import rope_frequencies, rotations_at
from csm_core.model.config import StackConfig
from csm_core.model.kernels.matrix import multiply, round_row, rounded_rows
from csm_core.model.kernels.parallel import CHUNK, Array, compiled, kernel, member, run, take
from csm_core.model.kernels.rows import add_and_norm, attend, gate, narrow, rotate
from csm_core.model.transformer import KVCache

MATRICES = ("qkv", "out", "gate_up", "down")
PHASES = 10  # in a layer

Places = tuple[Array, Array, Array, Array]  # each row's line and position; the cache; rotations
Weights = tuple[tuple[Array, ...], tuple[Array, ...], Array, np.float32, int]
# Rounded rows and their scales; what attention gives; the normed rows; each matrix's product.
Scratch = tuple[Array, Array, Array, Array, tuple[Array, ...]]


class Int8Transformer:
    """Used as `Transformer` is. Each kind of weight is one tensor, with a first axis of layers."""

    def __init__(
        self, config: StackConfig, weights: Mapping[str, Tensor], prefix: str, _: torch.dtype
    ) -> None:
        self.config = config
        panels = tuple(weights[f"{prefix}.n.{name}"].numpy() for name in MATRICES)
        scales = tuple(weights[f"{prefix}.n.{name}.scales"].numpy() for name in MATRICES)
        norms = weights[f"{prefix}.norms"].numpy()  # in the order of their use
        self.weights: Weights = panels, scales, norms, np.float32(config.norm_eps), config.ffn
        frequencies = rope_frequencies(config.head_dim, config.rope)
        self.rotations = rotations_at(torch.arange(config.max_rows), frequencies).numpy()
        self.size = sum(matrix.size for matrix in panels)
        self.phases = PHASES * config.layers + 1

    def new_cache(self, lines: int) -> KVCache:
        # The bits of bfloat16. numpy's zeros take no memory until they are written to.
        return [torch.from_numpy(np.zeros(self.config.cache_shape(lines), np.int16))]

    def new_scratch(self, rows: int) -> Scratch:
        config = self.config
        attended = np.empty((rows, config.heads, config.head_dim), np.float32)
        normed = np.empty((rows, config.width), np.float32)
        products = tuple(np.empty((rows, s.shape[1]), np.float32) for s in self.weights[1])
        widest = max(config.width, config.ffn, attended[0].size)
        return *rounded_rows(rows, widest), attended, normed, products

    def __call__(self, x: Tensor, cache: KVCache, positions: Tensor, _span: int) -> Tensor:
        return torch.from_numpy(self._run(x, cache, positions, whole=True).reshape(x.shape))

    def prefill(self, x: Tensor, cache: KVCache, positions: Tensor, _span: int) -> None:
        self._run(x, cache, positions, whole=False)

    def _run(self, x: Tensor, cache: KVCache, positions: Tensor, whole: bool) -> Array:
        rows = x.numpy().reshape(-1, x.shape[2]).copy()
        lines = np.arange(len(x)).repeat(x.shape[1])
        each = np.broadcast_to(positions.numpy(), x.shape[:2]).flatten()
        places, scratch = (
            (lines, each, cache[0].numpy(), self.rotations),
            self.new_scratch(len(rows)),
        )
        run(_stack, self.phases, len(rows) * self.size, rows, places, self.weights, scratch, whole)
        return scratch[3]


@kernel
def _stack(
    board: Array, x: Array, places: Places, weights: Weights, scratch: Scratch, whole: bool
) -> None:
    run_layers(board, member(), x, places, weights, scratch, whole)


@compiled
def run_layers(
    board: Array,
    me: Array,
    x: Array,
    places: Places,
    weights: Weights,
    scratch: Scratch,
    whole: bool,
) -> None:
    """Leaves the normed states in the scratch, which may have more rows than `x`."""
    panels, scales, norms, eps, ffn = weights
    rounded, steps, attended, normed, products = scratch
    rows, layers = len(x), len(panels[0])
    for layer in range(layers):
        # Each of the four products reads what the one before it wrote, after a step of its own.
        for kind in range(4):
            before = products[(kind + 3) % 4]
            if kind == 1:
                _remember(board, me, before[:rows], attended.shape[1], places, layer)
                if layer == layers - 1 and not whole:
                    return
                _attend(board, me, before, attended[:rows], places, layer)
            while take(board, me, rows):
                row = me[CHUNK]
                if kind == 1:
                    inputs = attended[row].ravel()
                elif kind == 3:
                    inputs = before[row, :ffn]
                    gate(inputs, before[row, ffn:])
                else:
                    if layer == kind == 0:
                        before[row] = 0  # nothing is added to the input
                    inputs = normed[row]
                    add_and_norm(x[row], before[row], norms[2 * layer + kind // 2], eps, inputs)
                steps[row] = round_row(inputs, rounded[row])
            matrix = panels[kind][layer], scales[kind][layer]
            multiply(board, me, rounded[:rows], steps, matrix[0], matrix[1], products[kind])
    while take(board, me, rows):
        row = me[CHUNK]
        add_and_norm(x[row], products[3][row], norms[-1], eps, normed[row])


@compiled
def _remember(board: Array, me: Array, qkv: Array, heads: int, places: Places, layer: int) -> None:
    """One phase: rotate queries and keys, and write keys and values to the cache."""
    lines, positions, cache, rotations = places
    stored, size = cache.shape[2], cache.shape[4]
    while take(board, me, len(qkv)):
        row = me[CHUNK]
        for index in range(heads + stored):
            head = qkv[row, index * size : (index + 1) * size]
            if index < heads + stored // 2:
                rotate(head, rotations[positions[row]])
            if index >= heads:
                for i in range(size):
                    cache[lines[row], layer, index - heads, positions[row], i] = narrow(head[i])


@compiled
def _attend(board: Array, me: Array, qkv: Array, out: Array, places: Places, layer: int) -> None:
    """One phase, with a chunk for each row and head of keys."""
    lines, positions, cache, _ = places
    rows, heads, size = out.shape
    kv_heads = cache.shape[2] // 2
    group = heads // kv_heads
    scores = np.empty((group, cache.shape[3] + 4), np.float32)
    while take(board, me, rows * kv_heads):
        chunk = me[CHUNK]
        head, row = divmod(chunk, rows)
        past, stop, first = cache[lines[row], layer], positions[row] + 1, head * group
        queries = qkv[row, first * size : (first + group) * size].reshape(group, size)
        keys, values = past[head, :stop], past[kv_heads + head, :stop]
        attend(queries, keys, values, scores, out[row, first : first + group])

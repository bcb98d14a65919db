"""The Llama stack as one compiled kernel, for single frames and whole prompts alike.

In torch, the small operations between a layer's products cost a third as much as the products.
The kernel takes a flat list of rows, each of which has its own line and position.
"""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from csm_core.model.attention import rope_frequencies, rotations_at
from csm_core.model.config import StackConfig
from csm_core.model.kernels.matrix import multiply, new_quantised_rows, quantise_row
from csm_core.model.kernels.parallel import (
    CHUNK,
    Array,
    inlined,
    kernel,
    new_cursor,
    next_chunk,
    run_kernel,
)
from csm_core.model.kernels.rows import add_and_norm, attend, rotate, swiglu, to_bfloat16
from csm_core.model.transformer import KVCache

MATRICES = ("qkv", "out", "gate_up", "down")  # of a layer, in the order of their use
QKV, OUT, GATE_UP, DOWN = range(len(MATRICES))
PHASES_PER_LAYER = 10  # two for each matrix, and two for attention

# The kernels' arguments come in plain tuples, which the kernels unpack by name.
AttentionInputs = tuple[
    Array,  # lines: (rows,), the line of each row
    Array,  # positions: (rows,), the position of each row in its line
    Array,  # cache: (B, layers, 2 * kv heads, max_rows, head_dim), as the bits of bfloat16
    Array,  # rotations: (max_rows, 2, head_dim)
]
StackWeights = tuple[
    tuple[Array, ...],  # panels: for each of MATRICES, with a first axis of layers
    tuple[Array, ...],  # scales: likewise
    Array,  # norms: (2 * layers + 1, D), in the order of their use
    np.float32,  # eps, of the norms
    int,  # ffn, the width inside the feed-forward network
]
Scratch = tuple[
    Array,  # quantised: the rows that go into a product, in int16
    Array,  # row_scales: (rows,), their scales
    Array,  # attended: (rows, H, head_dim), what attention gives
    Array,  # normed: (rows, D), what the latest norm gives
    tuple[Array, ...],  # products: for each of MATRICES, its latest (rows, padded outputs)
]


class Int8Transformer:
    """Stands in for `Transformer`, on the int8 kernels and with the weights that `convert` makes.

    The kernels always compute in float32, and each row attends only as far as its own position. So
    the dtype and the `visible_rows` that `Transformer` takes are ignored.
    """

    def __init__(
        self, config: StackConfig, weights: Mapping[str, Tensor], prefix: str, _dtype: torch.dtype
    ) -> None:
        self.config = config
        panels = tuple(weights[f"{prefix}.n.{name}"].numpy() for name in MATRICES)
        scales = tuple(weights[f"{prefix}.n.{name}.scales"].numpy() for name in MATRICES)
        norms = weights[f"{prefix}.norms"].numpy()
        eps = np.float32(config.norm_eps)
        self.weights: StackWeights = (panels, scales, norms, eps, config.ffn)
        frequencies = rope_frequencies(config.head_dim, config.rope)
        self.rotations = rotations_at(torch.arange(config.max_rows), frequencies).numpy()
        self.weight_count = sum(matrix.size for matrix in panels)
        self.phases = PHASES_PER_LAYER * config.layers + 1  # the last is the final norm

    def new_cache(self, lines: int) -> KVCache:
        """Return an empty cache, which is a single tensor for all layers."""
        # numpy's zeros take no memory until they are written to.
        return [torch.from_numpy(np.zeros(self.config.cache_shape(lines), np.int16))]

    def new_scratch(self, rows: int) -> Scratch:
        """Return the working memory that `run_layers` needs for `rows` rows."""
        config = self.config
        attended = np.empty((rows, config.heads, config.head_dim), np.float32)
        normed = np.empty((rows, config.width), np.float32)
        all_scales = self.weights[1]  # each is (layers, padded outputs)
        products = tuple(np.empty((rows, scales.shape[1]), np.float32) for scales in all_scales)
        max_inputs = max(config.width, config.ffn, attended[0].size)
        quantised, row_scales = new_quantised_rows(rows, max_inputs)
        return quantised, row_scales, attended, normed, products

    def __call__(self, x: Tensor, cache: KVCache, positions: Tensor, _visible_rows: int) -> Tensor:
        """Map (B, T, D) inputs to normed states, and leave their keys and values in the cache."""
        states = self._run(x, cache, positions, needs_states=True)
        return torch.from_numpy(states.reshape(x.shape))

    def prefill(self, x: Tensor, cache: KVCache, positions: Tensor, _visible_rows: int) -> None:
        """Only write the keys and values of (B, T, D) inputs to the cache."""
        self._run(x, cache, positions, needs_states=False)

    def _run(self, x: Tensor, cache: KVCache, positions: Tensor, needs_states: bool) -> Array:
        lines, rows_per_line, width = x.shape
        rows = x.numpy().reshape(-1, width).copy()  # the kernel adds to them in place
        row_lines = np.arange(lines).repeat(rows_per_line)
        row_positions = np.broadcast_to(positions.numpy(), (lines, rows_per_line)).flatten()
        attention_inputs = (row_lines, row_positions, cache[0].numpy(), self.rotations)
        scratch = self.new_scratch(len(rows))
        run_kernel(
            _stack_kernel,
            rows,
            attention_inputs,
            self.weights,
            scratch,
            needs_states,
            phases=self.phases,
            multiplications=len(rows) * self.weight_count,
        )
        _, _, _, normed, _ = scratch
        return normed


@kernel
def _stack_kernel(
    counters: Array,
    x: Array,
    attention_inputs: AttentionInputs,
    weights: StackWeights,
    scratch: Scratch,
    needs_states: bool,
) -> None:
    run_layers(counters, new_cursor(), x, attention_inputs, weights, scratch, needs_states)


@inlined
def run_layers(
    counters: Array,
    cursor: Array,
    x: Array,
    attention_inputs: AttentionInputs,
    weights: StackWeights,
    scratch: Scratch,
    needs_states: bool,
) -> None:
    """Run the stack on the (rows, D) residual stream `x`, and leave the states in `normed`.

    The scratch may have more rows than `x`. Without `needs_states`, the work ends as soon as the
    last layer's keys and values are in the cache.
    """
    panels, scales, norms, eps, ffn = weights
    quantised, row_scales, attended, normed, products = scratch
    rows = len(x)
    layers = len(panels[0])
    for layer in range(layers):
        # A layer is a loop over its four matrices. Each one's input is made from the product
        # before it, which for QKV is the DOWN of the layer before.
        for matrix in range(4):
            previous = products[(matrix + 3) % 4]
            if matrix == OUT:
                heads = attended.shape[1]
                _rotate_and_cache(counters, cursor, previous[:rows], heads, attention_inputs, layer)
                if layer == layers - 1 and not needs_states:
                    return
                _attend(counters, cursor, previous, attended[:rows], attention_inputs, layer)

            # Make each row's input to the matrix, and quantise it.
            while next_chunk(counters, cursor, rows):
                row = cursor[CHUNK]
                if matrix == OUT:
                    inputs = attended[row].ravel()
                elif matrix == DOWN:
                    inputs = previous[row, :ffn]
                    swiglu(inputs, previous[row, ffn:])
                else:  # QKV, GATE_UP: add the previous product to the residual stream, and norm it
                    if layer == 0 and matrix == QKV:
                        previous[row] = 0  # the first layer has no previous product to add
                    inputs = normed[row]
                    add_and_norm(x[row], previous[row], norms[2 * layer + matrix // 2], eps, inputs)
                row_scales[row] = quantise_row(inputs, quantised[row])

            multiply(
                counters,
                cursor,
                quantised[:rows],
                row_scales,
                panels[matrix][layer],
                scales[matrix][layer],
                products[matrix],
            )

    while next_chunk(counters, cursor, rows):
        row = cursor[CHUNK]
        add_and_norm(x[row], products[DOWN][row], norms[-1], eps, normed[row])


@inlined
def _rotate_and_cache(
    counters: Array,
    cursor: Array,
    qkv: Array,
    query_heads: int,
    attention_inputs: AttentionInputs,
    layer: int,
) -> None:
    """In one phase, rotate queries and keys in place, and write keys and values to the cache."""
    lines, positions, cache, rotations = attention_inputs
    cached_heads = cache.shape[2]  # 2 * kv heads
    head_dim = cache.shape[4]
    while next_chunk(counters, cursor, len(qkv)):
        row = cursor[CHUNK]
        # A row of `qkv` is the query heads, then the key heads, then the value heads.
        for index in range(query_heads + cached_heads):
            head = qkv[row, index * head_dim : (index + 1) * head_dim]
            if index < query_heads + cached_heads // 2:
                rotate(head, rotations[positions[row]])
            if index >= query_heads:
                for i in range(head_dim):
                    bits = to_bfloat16(head[i])
                    cache[lines[row], layer, index - query_heads, positions[row], i] = bits


@inlined
def _attend(
    counters: Array,
    cursor: Array,
    qkv: Array,
    out: Array,
    attention_inputs: AttentionInputs,
    layer: int,
) -> None:
    """Write attention's result to `out`, in one phase with a chunk for each row and key head."""
    lines, positions, cache, _ = attention_inputs
    rows, heads, head_dim = out.shape
    kv_heads = cache.shape[2] // 2
    group_size = heads // kv_heads  # query heads that share a key head
    scores = np.empty((group_size, cache.shape[3] + 4), np.float32)  # `attend` takes rows in fours
    while next_chunk(counters, cursor, rows * kv_heads):
        chunk = cursor[CHUNK]
        kv_head, row = divmod(chunk, rows)
        layer_cache = cache[lines[row], layer]
        visible_rows = positions[row] + 1
        first_head = kv_head * group_size
        stop_head = first_head + group_size
        flat_queries = qkv[row, first_head * head_dim : stop_head * head_dim]
        queries = flat_queries.reshape(group_size, head_dim)
        keys = layer_cache[kv_head, :visible_rows]
        values = layer_cache[kv_heads + kv_head, :visible_rows]
        attend(queries, keys, values, scores, out[row, first_head:stop_head])

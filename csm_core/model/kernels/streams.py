"""The codec's and the watermark's costly operations, in float32, on our threads.

A line's result is the same to the bit whatever lines are beside it, which BLAS doesn't promise.
"""

import numpy as np
import torch
from numpy import float32
from numpy.lib.stride_tricks import as_strided
from torch import Tensor

from csm_core.model.attention import AttentionMetadata
from csm_core.model.kernels.matrix import ROW_BLOCK, multiply, pad_matrix, to_panels
from csm_core.model.kernels.parallel import CHUNK, Array, kernel, new_cursor, next_chunk, run_kernel
from csm_core.model.kernels.rows import exp, softmax
from csm_core.model.kernels.tile import PANEL_OUTPUTS
from csm_core.model.streams import StreamOperations

FLOAT_BYTES = 4
ELU_CHUNK = 16_384  # elements
ELU_MULTIPLICATIONS = 16  # the rough cost of one element, as `run_kernel` measures work


class FloatMatrix:
    """A float32 linear layer that uses tile.py's loop. On a few rows it beats BLAS threefold."""

    def __init__(self, matrix: Tensor, bias: Tensor | None = None) -> None:
        outputs, inputs = matrix.shape
        self.outputs = outputs
        padded = pad_matrix(matrix)[:, :inputs]  # only int8 needs its inputs in pairs
        self.panels = to_panels(padded, inputs_per_step=1).numpy()
        self.bias = np.zeros(0, float32) if bias is None else bias.numpy().copy()

    def __call__(self, x: Tensor) -> Tensor:
        """Map (B, T, inputs) to (B, T, outputs)."""
        lines, steps, inputs = x.shape
        # The kernel takes flat signals, in which a row of inputs begins every `row_stride` floats.
        if steps >= ROW_BLOCK and x.stride(2) == 1 and not x.is_contiguous():
            # `x` is a view of overlapping windows of long signals. Pass the signals themselves, so
            # that the windows aren't each copied out.
            row_stride = x.stride(1)
            signal_length = (steps - 1) * row_stride + inputs
            signals = x.as_strided((lines, signal_length), (x.stride(0), 1)).contiguous()
            rows = steps
        else:
            # The rows of all lines become one signal, so that the weights are read only once.
            row_stride = inputs
            signals = x.reshape(1, -1).contiguous()
            rows = lines * steps
        out = np.empty((len(signals), rows, len(self.panels) * PANEL_OUTPUTS), float32)
        ones = np.ones(max(out.shape), float32)  # `multiply` needs row and output scales
        run_kernel(
            _product_kernel,
            signals.numpy(),
            row_stride,
            ones,
            self.panels,
            self.bias,
            out,
            phases=len(signals) + 1,
            multiplications=lines * steps * self.panels.nbytes,
        )
        return torch.from_numpy(out.reshape(lines, steps, -1)[..., : self.outputs])


@kernel
def _product_kernel(
    counters: Array,
    signals: Array,
    row_stride: int,
    ones: Array,
    panels: Array,
    bias: Array,
    out: Array,
) -> None:
    """Multiply each signal's rows in a phase of its own, and then add the bias, if there is one."""
    cursor = new_cursor()
    for signal in range(len(signals)):
        shape = (out.shape[1], panels.shape[1])  # (rows, inputs)
        x = as_strided(signals[signal], shape, (FLOAT_BYTES * row_stride, FLOAT_BYTES))
        multiply(counters, cursor, x, ones, panels, ones, out[signal])

    rows = out.reshape(-1, out.shape[2])
    while next_chunk(counters, cursor, -(-len(rows) // ROW_BLOCK) if len(bias) else 0):
        block = cursor[CHUNK]
        for row in range(block * ROW_BLOCK, min((block + 1) * ROW_BLOCK, len(rows))):
            for i in range(len(bias)):
                rows[row, i] += bias[i]


def elu(x: Tensor) -> Tensor:
    out = np.empty(x.numel(), float32)
    flat = x.contiguous().numpy().ravel()
    run_kernel(_elu_kernel, flat, out, phases=1, multiplications=ELU_MULTIPLICATIONS * len(out))
    return torch.from_numpy(out.reshape(x.shape))


@kernel
def _elu_kernel(counters: Array, x: Array, out: Array) -> None:
    cursor = new_cursor()
    while next_chunk(counters, cursor, -(-len(x) // ELU_CHUNK)):
        start = cursor[CHUNK] * ELU_CHUNK
        inputs = x[start : start + ELU_CHUNK]
        outputs = out[start : start + ELU_CHUNK]
        for i in range(len(inputs)):
            # One of the two terms is always zero, so no branch is needed.
            outputs[i] = max(inputs[i], float32(0)) + (exp(min(inputs[i], float32(0))) - float32(1))


def attend(query: Tensor, cache: Tensor, metadata: AttentionMetadata) -> Tensor:
    """Do what `attention.attend` does, for a stack in which each head has keys of its own.

    It reads only the rows that the mask shows, since most of a short line's ring buffer is empty.
    """
    out = np.zeros(query.shape, float32)
    run_kernel(
        _attend_kernel,
        query.contiguous().numpy(),
        cache.numpy(),
        metadata.mask.numpy(),
        out,
        phases=1,
        multiplications=4 * cache.numel(),
    )
    return torch.from_numpy(out).flatten(2)


@kernel
def _attend_kernel(counters: Array, queries: Array, cache: Array, mask: Array, out: Array) -> None:
    """Add the attended values to `out`, in one phase with a chunk for each head of each line."""
    cursor = new_cursor()
    lines, steps, heads, head_dim = queries.shape
    scores = np.empty(cache.shape[2], float32)
    visible_rows = np.empty(cache.shape[2], np.int64)  # the cache row of each score
    while next_chunk(counters, cursor, lines * heads):
        line, head = divmod(cursor[CHUNK], heads)
        keys = cache[line, head]
        values = cache[line, heads + head]
        for step in range(steps):
            query = queries[line, step, head]
            attended = out[line, step, head]
            visible_count = 0
            for row in range(len(keys)):
                if mask[line, 0, step, row] == 0:
                    score = float32(0)
                    for i in range(head_dim):
                        score += query[i] * keys[row, i]
                    scores[visible_count] = score
                    visible_rows[visible_count] = row
                    visible_count += 1
            softmax(scores[:visible_count], float32(head_dim**-0.5))
            for index in range(visible_count):
                weight = scores[index]
                value = values[visible_rows[index]]
                for i in range(head_dim):
                    attended[i] += weight * value[i]


KERNEL_OPERATIONS = StreamOperations(prepare=FloatMatrix, elu=elu, attend=attend)

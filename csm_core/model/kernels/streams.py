"""The codec's and the watermark's costly operations, in float32, on our threads.

A line's result is the same to the bit whatever lines are beside it, which BLAS doesn't promise.
"""

import numpy as np
import torch
from numpy.lib.stride_tricks import as_strided
from torch import Tensor

from csm_core.model.attention import AttentionMetadata
from csm_core.model.kernels.matrix import ROW_BLOCK, multiply, padded, to_panels
from csm_core.model.kernels.parallel import CHUNK, Array, kernel, member, run, take
from csm_core.model.kernels.rows import F, exp, softmax
from csm_core.model.kernels.tile import PANEL
from csm_core.model.streams import StreamOperations

ELU_CHUNK = 16_384


class FloatMatrix:
    """An exact product by the int8 kernels' loop: for a few rows, three times as fast as BLAS."""

    def __init__(self, matrix: Tensor, bias: Tensor | None = None) -> None:
        self.outputs, inputs = matrix.shape
        self.panels = to_panels(padded(matrix)[:, :inputs], 1).numpy()
        self.bias = np.zeros(0, np.float32) if bias is None else bias.numpy().copy()

    def __call__(self, x: Tensor) -> Tensor:
        """(B, T, inputs). The windows of a long signal are read where they overlap."""
        lines, steps, inputs = x.shape
        if steps >= ROW_BLOCK and x.stride(2) == 1 and not x.is_contiguous():
            step = x.stride(1)
            signals = x.as_strided((lines, (steps - 1) * step + inputs), (x.stride(0), 1))
            signals, rows = signals.contiguous(), steps
        else:
            signals, rows, step = x.reshape(1, -1).contiguous(), lines * steps, inputs
        out = np.empty((len(signals), rows, len(self.panels) * PANEL), np.float32)
        arguments = signals.numpy(), step, np.ones(max(out.shape), F), self.panels, self.bias, out
        run(_product, len(signals) + 1, lines * steps * self.panels.nbytes, *arguments)
        return torch.from_numpy(out.reshape(lines, steps, -1)[..., : self.outputs])


@kernel
def _product(
    board: Array, signals: Array, step: int, ones: Array, panels: Array, bias: Array, out: Array
) -> None:
    me = member()
    for line in range(len(signals)):
        x = as_strided(signals[line], (out.shape[1], panels.shape[1]), (4 * step, 4))
        multiply(board, me, x, ones, panels, ones, out[line])
    rows = out.reshape(-1, out.shape[2])
    while take(board, me, -(-len(rows) // ROW_BLOCK) if len(bias) else 0):
        for row in range(me[CHUNK] * ROW_BLOCK, min((me[CHUNK] + 1) * ROW_BLOCK, len(rows))):
            for i in range(len(bias)):
                rows[row, i] += bias[i]


def elu(x: Tensor) -> Tensor:
    out = np.empty(x.numel(), np.float32)
    run(_elu, 1, 16 * len(out), x.contiguous().numpy().ravel(), out)
    return torch.from_numpy(out.reshape(x.shape))


@kernel
def _elu(board: Array, x: Array, out: Array) -> None:
    me = member()
    while take(board, me, -(-len(x) // ELU_CHUNK)):
        start = me[CHUNK] * ELU_CHUNK
        inputs, outputs = x[start : start + ELU_CHUNK], out[start : start + ELU_CHUNK]
        for i in range(len(inputs)):
            outputs[i] = max(inputs[i], F(0)) + (exp(min(inputs[i], F(0))) - F(1))


def attend(query: Tensor, cache: Tensor, place: AttentionMetadata) -> Tensor:
    """Reads only the rows that the mask shows: most of a short line's ring is empty."""
    out = np.zeros(query.shape, np.float32)
    arguments = query.contiguous().numpy(), cache.numpy(), place.mask.numpy(), out
    run(_attend, 1, 4 * cache.numel(), *arguments)
    return torch.from_numpy(out).flatten(2)


@kernel
def _attend(board: Array, query: Array, cache: Array, mask: Array, out: Array) -> None:
    me = member()
    lines, steps, heads, size = query.shape
    scores, seen = np.empty(cache.shape[2], np.float32), np.empty(cache.shape[2], np.int64)
    while take(board, me, lines * heads):
        line, head = divmod(me[CHUNK], heads)
        keys, values = cache[line, head], cache[line, heads + head]
        for step in range(steps):
            asking, mixed, count = query[line, step, head], out[line, step, head], 0
            for row in range(len(keys)):
                if mask[line, 0, step, row] == 0:
                    score = F(0)
                    for i in range(size):
                        score += asking[i] * keys[row, i]
                    scores[count], seen[count] = score, row
                    count += 1
            softmax(scores[:count], F(size**-0.5))
            for index in range(count):
                share, value = scores[index], values[seen[index]]
                for i in range(size):
                    mixed[i] += share * value[i]


KERNEL_OPERATIONS = StreamOperations(FloatMatrix, elu, attend)

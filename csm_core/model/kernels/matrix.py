"""Matrices in int8 with a scale for each output, and their products with float rows.

The sums are integers, so a row's result is the same to the bit whatever rows are beside it.
"""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from csm_core.model.kernels.parallel import CHUNK, Array, compiled, kernel, member, run, take
from csm_core.model.kernels.tile import GROUP, MOST_ROWS, PANEL, PANELS, tile
from csm_core.model.transformer import to_int8

SUM_LIMIT = 1.6e7  # of a row's magnitudes: times 127, it still fits a sum's 32 bits
CHUNK_BYTES = 256 * 1024
ROW_BLOCK = 96  # rows that pass over a chunk of weights in one go
_tile1, _tile2, _tile3, _tile4, _tile5, _tile6 = map(tile, range(1, 7))


def pack(matrix: Tensor) -> tuple[Tensor, Tensor]:
    """(outputs, inputs) to panels and their scales, both padded with zeros."""
    whole, scales = to_int8(padded(matrix))
    return to_panels(whole, 2), scales


def padded(matrix: Tensor) -> Tensor:
    return pad(matrix.float(), (0, matrix.shape[1] % 2, 0, -len(matrix) % (GROUP * PANEL)))


def to_panels(matrix: Tensor, together: int) -> Tensor:
    return matrix.reshape(len(matrix) // PANEL, PANEL, -1, together).transpose(1, 2).contiguous()


def rounded_rows(rows: int, inputs: int) -> tuple[Array, Array]:
    """Room for what `round_row` makes. The margin keeps rows out of each other's cache sets."""
    return np.zeros((rows, inputs + 32), np.int16), np.empty(rows, np.float32)


@compiled
def round_row(x: Array, whole: Array) -> np.float32:
    """Write the row as int16, and return its scale, which isn't finite if the row isn't."""
    bits = x.view(np.int32)  # magnitudes order as their bits do, and integers vectorise
    largest, total = np.int32(0), np.float32(0)
    for i in range(len(x)):
        largest = max(largest, np.int32(bits[i] & 0x7FFFFFFF))
        total += abs(x[i])
    by_largest = float(np.int32(largest).view(np.float32)) / 32767
    scale = np.float32(max(by_largest, float(total) / SUM_LIMIT, 1e-30) + 0 * total)
    inverse = np.float32(1) / scale
    for i in range(len(x)):
        whole[i] = np.int32(np.rint(x[i] * inverse))
    return scale


@compiled
def multiply(
    board: Array, me: Array, x: Array, x_scales: Array, panels: Array, scales: Array, out: Array
) -> None:
    """One phase: out = rounded rows times the matrix, transposed."""
    size = GROUP * max(1, CHUNK_BYTES // (GROUP * panels[0].nbytes))
    across = -(-len(panels) // size)
    while take(board, me, across * -(-len(x) // ROW_BLOCK)):
        chunk = me[CHUNK]
        first_row, first = chunk // across * ROW_BLOCK, chunk % across * size
        for panel in range(first, min(first + size, len(panels)), PANELS):
            for row in range(first_row, min(first_row + ROW_BLOCK, len(x)), MOST_ROWS):
                rows = min(len(x) - row, MOST_ROWS)
                if rows == 1:
                    _tile1(x, x_scales, panels, scales, out, row, panel)
                elif rows == 2:
                    _tile2(x, x_scales, panels, scales, out, row, panel)
                elif rows == 3:
                    _tile3(x, x_scales, panels, scales, out, row, panel)
                elif rows == 4:
                    _tile4(x, x_scales, panels, scales, out, row, panel)
                elif rows == 5:
                    _tile5(x, x_scales, panels, scales, out, row, panel)
                else:
                    _tile6(x, x_scales, panels, scales, out, row, panel)


@kernel
def _product(
    board: Array, x: Array, whole: Array, x_scales: Array, panels: Array, scales: Array, out: Array
) -> None:
    me = member()
    while take(board, me, len(x)):
        row = me[CHUNK]
        x_scales[row] = round_row(x[row], whole[row])
    multiply(board, me, whole, x_scales, panels, scales, out)


class Int8Matrix:
    def __init__(self, weights: Mapping[str, Tensor], name: str, outputs: int) -> None:
        """The first `outputs` of a matrix that `pack` made."""
        kept = -(-outputs // (GROUP * PANEL)) * GROUP
        self.panels = weights[name][:kept].numpy()
        self.scales = weights[f"{name}.scales"][: kept * PANEL].numpy()
        self.outputs = outputs

    def __call__(self, x: Tensor) -> Tensor:
        rows = np.ascontiguousarray(x.numpy()).reshape(-1, x.shape[-1])
        out = np.empty((len(rows), len(self.scales)), np.float32)
        arguments = (rows, *rounded_rows(*rows.shape), self.panels, self.scales, out)
        run(_product, 2, len(rows) * self.panels.size, *arguments)
        return torch.from_numpy(out[:, : self.outputs].reshape(*x.shape[:-1], -1))

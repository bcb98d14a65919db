"""Matrices in int8 with a scale for each output, and their products with float rows.

Each row is first quantised to int16, with a scale of its own. The sums are then integers, so a
row's result is the same to the bit whatever rows are beside it.

See tile.py for panels, groups and tiles, and parallel.py for phases, chunks and `cursor`.
"""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from csm_core.model.kernels.parallel import (
    CHUNK,
    Array,
    inlined,
    kernel,
    new_cursor,
    next_chunk,
    run_kernel,
)
from csm_core.model.kernels.tile import (
    GROUP_OUTPUTS,
    GROUP_PANELS,
    MOST_ROWS,
    PANEL_OUTPUTS,
    PANELS,
    make_tile,
)
from csm_core.model.transformer import to_int8

INT16_MAX = 32767
# The most that a quantised row's absolute values may add up to. Times 127, the largest weight, this
# still fits the 32 bits of a sum.
SUM_LIMIT = 1.6e7
CHUNK_BYTES = 256 * 1024  # roughly how many bytes of weights one chunk of a product covers
ROW_BLOCK = 96  # the most rows that one chunk of a product covers
ROW_MARGIN = 32  # int16s after each quantised row, which keep rows out of each other's cache sets
_tile1, _tile2, _tile3, _tile4, _tile5, _tile6 = map(make_tile, range(1, 7))  # _tileN does N rows


def pack(matrix: Tensor) -> tuple[Tensor, Tensor]:
    """Turn an (outputs, inputs) matrix into int8 panels and a scale for each output.

    Both are padded with zeros, as `pad_matrix` pads.
    """
    quantised, scales = to_int8(pad_matrix(matrix))
    return to_panels(quantised, inputs_per_step=2), scales


def pad_matrix(matrix: Tensor) -> Tensor:
    """Pad a matrix with zeros to whole groups of outputs and to whole pairs of inputs."""
    extra_inputs = matrix.shape[1] % 2
    extra_outputs = -len(matrix) % GROUP_OUTPUTS
    return pad(matrix.float(), (0, extra_inputs, 0, extra_outputs))


def to_panels(matrix: Tensor, inputs_per_step: int) -> Tensor:
    """Lay a padded matrix out as (panels, steps, 16, inputs_per_step), as a tile reads it."""
    panel_count = len(matrix) // PANEL_OUTPUTS
    by_output = matrix.reshape(panel_count, PANEL_OUTPUTS, -1, inputs_per_step)
    return by_output.transpose(1, 2).contiguous()


def groups_for(outputs: int) -> int:
    """Return how many groups of panels it takes to hold `outputs` outputs."""
    return -(-outputs // GROUP_OUTPUTS)


def new_quantised_rows(rows: int, inputs: int) -> tuple[Array, Array]:
    """Allocate the int16 rows that `quantise_row` writes to, and an array for their scales."""
    return np.zeros((rows, inputs + ROW_MARGIN), np.int16), np.empty(rows, np.float32)


@inlined
def quantise_row(x: Array, out: Array) -> np.float32:
    """Write the row to `out` as int16, and return its scale: not finite if the row is not."""
    bits = x.view(np.int32)  # magnitudes order as their bits do, and integers vectorise
    largest_bits = np.int32(0)
    total = np.float32(0)
    for i in range(len(x)):
        largest_bits = max(largest_bits, np.int32(bits[i] & 0x7FFFFFFF))  # without the sign
        total += abs(x[i])
    # The largest value must fit an int16, and the sum of all must stay within its limit.
    scale_for_largest = float(np.int32(largest_bits).view(np.float32)) / INT16_MAX
    scale_for_total = float(total) / SUM_LIMIT
    # `max` can drop a NaN, and `0 * total` brings it back.
    scale = np.float32(max(scale_for_largest, scale_for_total, 1e-30) + 0 * total)
    inverse = np.float32(1) / scale
    for i in range(len(x)):
        out[i] = np.int32(np.rint(x[i] * inverse))
    return scale


@inlined
def multiply(
    counters: Array,
    cursor: Array,
    x: Array,
    x_scales: Array,
    panels: Array,
    scales: Array,
    out: Array,
) -> None:
    """In one phase, write the scaled product `x @ matrix.T` to `out`, for a matrix in panels.

    A chunk is a block of rows times about CHUNK_BYTES of the panels.
    """
    chunk_panels = GROUP_PANELS * max(1, CHUNK_BYTES // (GROUP_PANELS * panels[0].nbytes))
    chunks_per_block = -(-len(panels) // chunk_panels)
    while next_chunk(counters, cursor, chunks_per_block * -(-len(x) // ROW_BLOCK)):
        chunk = cursor[CHUNK]
        first_row = chunk // chunks_per_block * ROW_BLOCK
        first_panel = chunk % chunks_per_block * chunk_panels
        for panel in range(first_panel, min(first_panel + chunk_panels, len(panels)), PANELS):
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
def _product_kernel(
    counters: Array,
    x: Array,
    quantised: Array,
    x_scales: Array,
    panels: Array,
    scales: Array,
    out: Array,
) -> None:
    cursor = new_cursor()
    while next_chunk(counters, cursor, len(x)):
        row = cursor[CHUNK]
        x_scales[row] = quantise_row(x[row], quantised[row])
    multiply(counters, cursor, quantised, x_scales, panels, scales, out)


class Int8Matrix:
    """A linear layer without a bias, which runs on the int8 kernels."""

    def __init__(self, weights: Mapping[str, Tensor], name: str, outputs: int) -> None:
        """Take the first `outputs` of the matrix of this name, which `pack` must have made."""
        panel_count = groups_for(outputs) * GROUP_PANELS
        self.panels = weights[name][:panel_count].numpy()
        self.scales = weights[f"{name}.scales"][: panel_count * PANEL_OUTPUTS].numpy()
        self.outputs = outputs

    def __call__(self, x: Tensor) -> Tensor:
        """Map (..., inputs) to (..., outputs), in float32."""
        rows = np.ascontiguousarray(x.numpy()).reshape(-1, x.shape[-1])
        out = np.empty((len(rows), len(self.scales)), np.float32)  # with the padded outputs
        quantised, x_scales = new_quantised_rows(*rows.shape)
        run_kernel(
            _product_kernel,
            rows,
            quantised,
            x_scales,
            self.panels,
            self.scales,
            out,
            phases=2,
            multiplications=len(rows) * self.panels.size,
        )
        return torch.from_numpy(out[:, : self.outputs].reshape(*x.shape[:-1], -1))

"""Checks the products at awkward shapes. A script, so that it can be run as on another CPU."""

import torch

from csm_core.model.kernels import tile
from csm_core.model.kernels.matrix import Int8Matrix, pack
from csm_core.model.kernels.streams import FloatMatrix

SHAPES = [(1, 1, 1), (2, 63, 7), (3, 65, 130), (5, 2051, 33), (13, 17, 8192), (100, 200, 300)]


def unpacked(matrix):
    """The matrix as its int8 values stand for it."""
    panels, scales = pack(matrix)
    whole = panels.transpose(1, 2).reshape(len(scales), -1) * scales[:, None]
    return whole[: len(matrix), : matrix.shape[1]]


def int8_matrix(matrix):
    return Int8Matrix(dict(zip(["m", "m.scales"], pack(matrix), strict=True)), "m", len(matrix))


def check_products():
    torch.manual_seed(0)
    for rows, outputs, inputs in SHAPES:
        x, matrix = torch.randn(rows, inputs), torch.randn(outputs, inputs) * inputs**-0.5
        assert (unpacked(matrix) - matrix).abs().max() <= matrix.abs().max() / 253
        assert (int8_matrix(matrix)(x) - x @ unpacked(matrix).T).abs().max() < 1e-3
        bias = torch.randn(outputs)
        overlapping = torch.randn(2, rows + inputs - 1).unfold(1, inputs, 1)
        for signals in (x[None], overlapping):
            expected = signals @ matrix.T + bias
            assert (FloatMatrix(matrix, bias)(signals) - expected).abs().max() < 1e-4


if __name__ == "__main__":
    check_products()
    print(tile.MOST_ROWS, tile.PANELS)

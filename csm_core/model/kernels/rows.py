"""What a layer does to one row between its matrix products, in float32 loops that vectorise.

Constants are wrapped in `float32`, since numba would otherwise compute in float64.
"""

import numpy as np
from numpy import float32

from csm_core.model.kernels.parallel import Array, inlined

LOG2_E = 1.442695041
LN_2 = 0.6931471806
BFLOAT16_NAN = 0x7FC0


@inlined
def exp(x: float32) -> float32:
    """Return e ** x, within 3 parts in 10 million.

    The C library's `exp` takes one number per call, so a loop around it wouldn't vectorise.
    """
    x = min(max(x, float32(-87)), float32(87))  # the result stays a normal float32
    # e ** x is 2 ** exponent * e ** r, where r is small enough for a short Taylor series.
    exponent = np.rint(x * float32(LOG2_E))
    r = x - exponent * float32(LN_2)
    high_terms = float32(1 / 24) + r * (float32(1 / 120) + r * float32(1 / 720))
    terms_from_square = float32(1 / 2) + r * (float32(1 / 6) + r * high_terms)
    series = float32(1) + r * (float32(1) + r * terms_from_square)
    # A float32 has its exponent, plus 127, above its 23 bits of mantissa.
    power_of_two = np.int32((np.int32(exponent) + 127) << 23).view(float32)
    return series * power_of_two


@inlined
def to_bfloat16(x: float32) -> np.int16:
    """Return the bits of the nearest bfloat16, in which keys and values take half the room."""
    bits = float32(x).view(np.int32)
    # A bfloat16 is a float32's upper 16 bits. Ties round to even. `x == x` is false only for NaN.
    return np.int16((bits + 0x7FFF + ((bits >> 16) & 1)) >> 16 if x == x else BFLOAT16_NAN)


@inlined
def from_bfloat16(bits: np.int16) -> float32:
    return np.int32(np.int32(bits) << 16).view(float32)


@inlined
def add_and_norm(x: Array, addend: Array, weight: Array, eps: float32, out: Array) -> None:
    """Add to the residual stream `x` in place, and write its RMS norm to `out`."""
    squares = float32(0)
    for i in range(len(x)):
        x[i] += addend[i]
        squares += x[i] * x[i]
    factor = float32(1) / np.sqrt(squares / float32(len(x)) + eps)
    for i in range(len(x)):
        out[i] = x[i] * factor * weight[i]


@inlined
def swiglu(gates: Array, ups: Array) -> None:
    """Overwrite `gates` with silu(gates) * ups."""
    for i in range(len(gates)):
        gates[i] = gates[i] * ups[i] / (float32(1) + exp(-gates[i]))


@inlined
def rotate(head: Array, rotation: Array) -> None:
    """Rotate a head in place, by the (2, head_dim) cosines and sines from `rotations_at`."""
    half = len(head) // 2
    low = head[:half]
    high = head[half:]
    cos = rotation[0]
    sin = rotation[1, half:]  # the half of the signed sines that isn't negated
    for i in range(half):
        rotated_low = low[i] * cos[i] - high[i] * sin[i]
        rotated_high = high[i] * cos[i] + low[i] * sin[i]
        low[i] = rotated_low
        high[i] = rotated_high


@inlined
def attend(queries: Array, keys: Array, values: Array, scores: Array, out: Array) -> None:
    """Attend with (heads, head_dim) queries over the keys that they share, into `out`.

    Keys and values are (rows, head_dim), in bfloat16. `scores` is scratch space of at least
    (heads, rows + 3).
    """
    rows, head_dim = keys.shape
    last = rows - 1
    # Take four rows at a time, so that each query is loaded once per four keys. If the rows aren't
    # a multiple of four, the last row is repeated to fill the group.
    for row in range(0, rows, 4):
        row1, row2, row3 = min(row + 1, last), min(row + 2, last), min(row + 3, last)
        for head in range(len(queries)):
            score0 = score1 = score2 = score3 = float32(0)
            for i in range(head_dim):
                query = queries[head, i]
                score0 += query * from_bfloat16(keys[row, i])
                score1 += query * from_bfloat16(keys[row1, i])
                score2 += query * from_bfloat16(keys[row2, i])
                score3 += query * from_bfloat16(keys[row3, i])
            scores[head, row] = score0
            scores[head, row + 1] = score1
            scores[head, row + 2] = score2
            scores[head, row + 3] = score3

    for head in range(len(queries)):
        softmax(scores[head, :rows], float32(head_dim**-0.5))
        scores[head, rows : rows + 3] = 0  # the repeats of the last row get no weight

    out[:] = 0
    for row in range(0, rows, 4):
        row1, row2, row3 = min(row + 1, last), min(row + 2, last), min(row + 3, last)
        for head in range(len(queries)):
            weight0 = scores[head, row]
            weight1 = scores[head, row + 1]
            weight2 = scores[head, row + 2]
            weight3 = scores[head, row + 3]
            for i in range(head_dim):
                term0 = weight0 * from_bfloat16(values[row, i])
                term1 = weight1 * from_bfloat16(values[row1, i])
                first_two = term0 + term1
                out[head, i] += (
                    first_two
                    + weight2 * from_bfloat16(values[row2, i])
                    + weight3 * from_bfloat16(values[row3, i])
                )


@inlined
def softmax(scores: Array, scale: float32) -> None:
    """Overwrite the scores with the softmax of scores * scale."""
    highest = scores[0]
    total = float32(0)
    for i in range(len(scores)):
        highest = max(highest, scores[i])
    for i in range(len(scores)):
        scores[i] = exp((scores[i] - highest) * scale)
        total += scores[i]
    inverse_total = float32(1) / total
    for i in range(len(scores)):
        scores[i] *= inverse_total

"""What a layer does to one row between its products, in float32 loops that vectorise."""

import numpy as np

from csm_core.model.kernels.parallel import Array, compiled

F = np.float32


@compiled
def exp(x: np.float32) -> np.float32:
    """Within 3 parts in 10 million; the C library's is called a number at a time."""
    x = min(max(x, F(-87)), F(87))
    twos = np.rint(x * F(1.442695041))
    r = x - twos * F(0.6931471806)
    high = F(1 / 24) + r * (F(1 / 120) + r * F(1 / 720))
    series = F(1) + r * (F(1) + r * (F(1 / 2) + r * (F(1 / 6) + r * high)))
    return series * np.int32((np.int32(twos) + 127) << 23).view(np.float32)


@compiled
def narrow(x: np.float32) -> np.int16:
    """The bits of the nearest bfloat16, in which keys and values take half the room."""
    bits = F(x).view(np.int32)
    return np.int16((bits + 0x7FFF + (bits >> 16 & 1)) >> 16 if x == x else 0x7FC0)


@compiled
def widen(bits: np.int16) -> np.float32:
    return np.int32(np.int32(bits) << 16).view(np.float32)


@compiled
def add_and_norm(x: Array, addend: Array, weight: Array, eps: np.float32, out: Array) -> None:
    squares = F(0)
    for i in range(len(x)):
        x[i] += addend[i]
        squares += x[i] * x[i]
    factor = F(1) / np.sqrt(squares / F(len(x)) + eps)
    for i in range(len(x)):
        out[i] = x[i] * factor * weight[i]


@compiled
def gate(gates: Array, ups: Array) -> None:
    """SwiGLU, into `gates`."""
    for i in range(len(gates)):
        gates[i] = gates[i] * ups[i] / (F(1) + exp(-gates[i]))


@compiled
def rotate(head: Array, rotation: Array) -> None:
    half = len(head) // 2
    low, high, cos, sin = head[:half], head[half:], rotation[0], rotation[1, half:]
    for i in range(half):
        low[i], high[i] = low[i] * cos[i] - high[i] * sin[i], high[i] * cos[i] + low[i] * sin[i]


@compiled
def attend(queries: Array, keys: Array, values: Array, scores: Array, out: Array) -> None:
    """(heads, size) queries over the (rows, size) keys that they share, into `out`."""
    rows, size = keys.shape
    last = rows - 1
    # Four rows at a time, so that a query is loaded once for four. Past the end, the last repeats.
    for t in range(0, rows, 4):
        t1, t2, t3 = min(t + 1, last), min(t + 2, last), min(t + 3, last)
        for h in range(len(queries)):
            a = b = c = d = F(0)
            for i in range(size):
                q = queries[h, i]
                a += q * widen(keys[t, i])
                b += q * widen(keys[t1, i])
                c += q * widen(keys[t2, i])
                d += q * widen(keys[t3, i])
            scores[h, t], scores[h, t + 1], scores[h, t + 2], scores[h, t + 3] = a, b, c, d
    for h in range(len(queries)):
        softmax(scores[h, :rows], F(size**-0.5))
        scores[h, rows : rows + 3] = 0
    out[:] = 0
    for t in range(0, rows, 4):
        t1, t2, t3 = min(t + 1, last), min(t + 2, last), min(t + 3, last)
        for h in range(len(queries)):
            a, b, c, d = scores[h, t], scores[h, t + 1], scores[h, t + 2], scores[h, t + 3]
            for i in range(size):
                first = a * widen(values[t, i]) + b * widen(values[t1, i])
                out[h, i] += first + c * widen(values[t2, i]) + d * widen(values[t3, i])


@compiled
def softmax(scores: Array, scale: np.float32) -> None:
    top, total = scores[0], F(0)
    for i in range(len(scores)):
        top = max(top, scores[i])
    for i in range(len(scores)):
        scores[i] = exp((scores[i] - top) * scale)
        total += scores[i]
    total = F(1) / total
    for i in range(len(scores)):
        scores[i] *= total

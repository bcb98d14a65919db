"""The sampler's rule as one compiled loop, which makes noise only for the codes in the running."""

import numpy as np

from csm_core.model.kernels.parallel import Array, compiled
from csm_core.model.sampling import random_bits

_random_bits = compiled(random_bits)


@compiled
def draw(logits: Array, temperature: np.float32, top_k: int, key: int, codebook: int) -> int:
    least = _cut(logits, min(top_k, len(logits)))
    best, chosen = -np.inf, 0
    for code in range(len(logits)):
        if logits[code] >= least:
            uniform = (_random_bits(key, codebook * len(logits) + code) + 0.5) / 2**23
            score = logits[code] - np.log(-np.log(uniform)) * temperature
            if score > best:
                best, chosen = score, code
    return chosen


@compiled
def _cut(scores: Array, kept: int) -> np.float32:
    """The highest value that `kept` scores reach, found a bit at a time."""
    order = 0  # floats in rising order are numbered by the unsigned 32-bit integers
    for bit in range(31, -1, -1):
        if _count_from(scores, _numbered(order | 1 << bit)) >= kept:
            order |= 1 << bit
    return _numbered(order)


@compiled
def _numbered(order: int) -> np.float32:
    return np.uint32(order ^ 1 << 31 if order >> 31 else ~order).view(np.float32)


@compiled
def _count_from(scores: Array, least: np.float32) -> int:
    count = 0
    for i in range(len(scores)):
        count += scores[i] >= least
    return count

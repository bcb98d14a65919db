"""The rule of model/sampling.py as one compiled loop, which makes noise only for the top k."""

import numpy as np

from csm_core.model.kernels.parallel import Array, inlined
from csm_core.model.sampling import random_bits

_random_bits = inlined(random_bits)


@inlined
def sample_code(
    logits: Array, temperature: np.float32, top_k: int, noise_key: int, codebook: int
) -> int:
    """Return the code with the highest logit + temperature * Gumbel noise, among the top k."""
    threshold = _kth_largest(logits, min(top_k, len(logits)))
    best_score = -np.inf
    best_code = 0
    for code in range(len(logits)):
        if logits[code] >= threshold:
            uniform = (_random_bits(noise_key, codebook * len(logits) + code) + 0.5) / 2**23
            score = logits[code] - np.log(-np.log(uniform)) * temperature
            if score > best_score:
                best_score = score
                best_code = code
    return best_code


@inlined
def _kth_largest(scores: Array, k: int) -> np.float32:
    """Return the k-th largest score: the highest value that at least `k` scores reach.

    It is a binary search over all float32s, which settles one bit of the value's ordinal at a time.
    """
    ordinal = 0
    for bit in range(31, -1, -1):
        if _count_at_least(scores, _float_at(ordinal | (1 << bit))) >= k:
            ordinal |= 1 << bit
    return _float_at(ordinal)


@inlined
def _float_at(ordinal: int) -> np.float32:
    """Return the float32 at this place, if all are numbered in rising order from 0 to 2**32 - 1."""
    # Ordinals from 2**31 up are the positive floats. Negative floats sort in the reverse order of
    # their bit patterns, so their bits are inverted.
    return np.uint32(ordinal ^ (1 << 31) if ordinal >> 31 else ~ordinal).view(np.float32)


@inlined
def _count_at_least(scores: Array, threshold: np.float32) -> int:
    count = 0
    for i in range(len(scores)):
        count += scores[i] >= threshold  # with no branch, so that the loop vectorises
    return count

"""`Sampler` as one compiled loop, since its dozen torch operations run 32 times a frame."""

import numpy as np
import torch
from torch import Tensor

from csm_core.model.kernels.parallel import Array, compiled, kernel
from csm_core.model.sampling import BELOW_ONE, Sampler


class CompiledSampler(Sampler):
    def __call__(self, logits: Tensor, codebook: int) -> Tensor:
        codes = np.zeros(len(logits), np.int64)
        inputs = (logits, self.temperature, self.top_k, self.draws)
        _sample(*(np.ascontiguousarray(tensor.numpy()) for tensor in inputs), codebook, codes)
        return torch.from_numpy(codes)


@kernel
def _sample(
    logits: Array, temperature: Array, top_k: Array, draws: Array, codebook: int, codes: Array
) -> None:
    sums = np.empty(logits.shape[1])
    for row in range(len(logits)):
        scores, kept = logits[row], min(top_k[row, 0], len(sums))
        cut, best, total = _cut(scores, kept), scores.max(), 0.0
        ties = kept - _count_from(scores, np.nextafter(cut, np.float32(np.inf)))
        for code in range(len(sums)):
            if scores[code] > cut or (scores[code] == cut and ties > 0):
                ties -= scores[code] == cut
                total += np.exp((scores[code] - best) / temperature[row, 0])
            sums[code] = total
        for code in range(len(sums)):
            if sums[code] > draws[row, codebook] * BELOW_ONE * total:
                codes[row] = code
                break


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

"""Temperature and top-k sampling, as the largest of logit + temperature * Gumbel noise.

The noise depends only on the frame's key, the codebook and the id. So a code is the same whenever
and beside whatever it is drawn, which batching and speculation both rest on.
"""

from typing import NamedTuple, TypeVar

import torch
from torch import Tensor

from csm_core.model.regions import region

Bits = TypeVar("Bits", int, Tensor)


class Sampler(NamedTuple):
    """Each line's own settings for one frame."""

    temperature: Tensor  # (B,); zero takes the likeliest code
    top_k: Tensor  # (B,); codes that tie with the last of them count too
    keys: Tensor  # (B,) random numbers of 32 bits
    widest: int  # no less than any top_k
    forced: Tensor | None = None  # (B, K) codes to take instead, so that logits can be compared

    @classmethod
    def forcing(cls, frames: Tensor) -> "Sampler":
        ones = frames.new_ones(len(frames))
        return cls(ones.float(), ones, ones, 1, frames)

    def drawing(self, codebooks: int, codes: int) -> tuple[Tensor, Tensor, int]:
        """What `pick` takes beside the logits, with the noise of every codebook."""
        widest = min(self.widest, codes)
        # Made outside the region: Triton would hash an arange in 32 bits, which the factors exceed.
        indices = torch.arange(codebooks * codes, device=self.keys.device).view(codebooks, 1, codes)
        noise = _noise(self.keys, self.temperature, indices)
        return noise, self.top_k.clamp(max=widest)[:, None] - 1, widest

    def codes_for(self, logits: Tensor) -> Tensor:
        """(B, K, V) logits to (B, K) codes."""
        noise, last, widest = self.drawing(*logits.shape[1:])
        return torch.cat([pick(logits[:, k], n, last, widest) for k, n in enumerate(noise)], dim=1)


def random_bits(key: Bits, index: Bits) -> Bits:
    """23 bits, by Chris Wellons's integer hash. The CPU's kernel compiles this same function."""
    x = (key + index * 0x9E3779B9) & 0xFFFFFFFF
    x = (x ^ x >> 16) * 0x21F0AAAD & 0xFFFFFFFF
    x = (x ^ x >> 15) * 0x735A2D97 & 0xFFFFFFFF
    return (x ^ x >> 15) >> 9


@region
def _noise(keys: Tensor, temperature: Tensor, indices: Tensor) -> Tensor:
    """(K, B, V)."""
    uniform = (random_bits(keys[:, None], indices).float() + 0.5) / 2**23
    return -(-uniform.log()).log() * temperature[:, None]


def pick(logits: Tensor, noise: Tensor, last: Tensor, widest: int) -> Tensor:
    """(B, V) logits to (B, 1) codes. `last` is (B, 1): the rank of the last that may be drawn."""
    least = logits.topk(widest).values.gather(1, last)
    return (logits + noise).masked_fill_(logits < least, -torch.inf).argmax(1, keepdim=True)


def kl_divergence(truth: Tensor, logits: Tensor) -> float:
    """The mean KL divergence of some logits from the true ones."""
    expected, found = (x.float().log_softmax(-1) for x in (truth, logits))
    return float((expected.exp() * (expected - found)).sum(-1).mean())

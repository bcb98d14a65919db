"""Temperature and top-k sampling, as the largest of logit + temperature * Gumbel noise.

The noise depends only on the frame's noise key, the codebook and the candidate code. So the result
doesn't depend on when a code is sampled, or on what else is in the batch. Batching and speculation
both rely on that.
"""

from typing import NamedTuple, TypeVar

import torch
from torch import Tensor

from csm_core.model.regions import region

Bits = TypeVar("Bits", int, Tensor)


class Sampler(NamedTuple):
    """Holds each line's own sampling settings for one frame."""

    temperature: Tensor  # (B,); zero takes the likeliest code
    top_k: Tensor  # (B,); codes that tie with the k-th count too
    noise_keys: Tensor  # (B,) random numbers of 32 bits
    max_top_k: int  # at least every `top_k`; a plain int, since it sets a tensor's shape
    forced: Tensor | None = None  # (B, K) codes to take instead, so that logits can be compared

    @classmethod
    def forcing(cls, frames: Tensor) -> "Sampler":
        """Return a sampler that takes these (B, K) codes, whatever the logits are."""
        ones = frames.new_ones(len(frames))
        return cls(ones.float(), top_k=ones, noise_keys=ones, max_top_k=1, forced=frames)

    def prepare(self, codebooks: int, codebook_size: int) -> tuple[Tensor, Tensor, int]:
        """Return what `sample` takes beside the logits: `noise`, `last_rank` and `max_top_k`.

        The noise is (K, B, V), since it is made for all codebooks at once.
        """
        max_top_k = min(self.max_top_k, codebook_size)
        # Make the indices outside the compiled region. Inside it, Triton would treat the arange as
        # 32-bit, and the multipliers in `random_bits` would overflow it.
        indices = torch.arange(codebooks * codebook_size, device=self.noise_keys.device)
        indices = indices.view(codebooks, 1, codebook_size)
        noise = _gumbel_noise(self.noise_keys, self.temperature, indices)
        last_rank = self.top_k.clamp(max=max_top_k)[:, None] - 1
        return noise, last_rank, max_top_k

    def codes_for(self, logits: Tensor) -> Tensor:
        """Sample (B, K) codes from (B, K, V) logits."""
        _, codebooks, codebook_size = logits.shape
        noise, last_rank, max_top_k = self.prepare(codebooks, codebook_size)
        codes = [
            sample(logits[:, codebook], noise[codebook], last_rank, max_top_k)
            for codebook in range(codebooks)
        ]
        return torch.cat(codes, dim=1)


def random_bits(key: Bits, index: Bits) -> Bits:
    """Hash a key and an index to 23 random bits, by Chris Wellons's integer hash.

    The CPU's kernel compiles this same function with numba.
    """
    x = (key + index * 0x9E3779B9) & 0xFFFFFFFF
    x = ((x ^ (x >> 16)) * 0x21F0AAAD) & 0xFFFFFFFF
    x = ((x ^ (x >> 15)) * 0x735A2D97) & 0xFFFFFFFF
    return (x ^ (x >> 15)) >> 9


@region
def _gumbel_noise(keys: Tensor, temperature: Tensor, indices: Tensor) -> Tensor:
    """Return (K, B, V) noise, scaled by the temperature, for (B,) keys and (K, 1, V) indices."""
    uniform = (random_bits(keys[:, None], indices).float() + 0.5) / 2**23  # never 0 or 1
    return -(-uniform.log()).log() * temperature[:, None]


def sample(logits: Tensor, noise: Tensor, last_rank: Tensor, max_top_k: int) -> Tensor:
    """Sample (B, 1) codes from (B, V) logits and their noise.

    `last_rank` is (B, 1): the rank, from 0, of the least likely code that each line may take.
    """
    threshold = logits.topk(max_top_k).values.gather(1, last_rank)  # (B, 1)
    scores = (logits + noise).masked_fill_(logits < threshold, -torch.inf)
    return scores.argmax(1, keepdim=True)


def kl_divergence(true_logits: Tensor, logits: Tensor) -> float:
    """Return the mean KL divergence of some logits from the true ones."""
    true_logprobs = true_logits.float().log_softmax(-1)
    logprobs = logits.float().log_softmax(-1)
    divergences = (true_logprobs.exp() * (true_logprobs - logprobs)).sum(-1)
    return float(divergences.mean())

"""The depth decoder, which samples the codes of a frame one after another.

Each frame is a short sequence of its own. Position 0 holds the backbone's state. Position k holds
the code of codebook k - 1, and gives the logits of codebook k.
"""

from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import embedding

from csm_core.model.attention import AttentionMetadata
from csm_core.model.config import ModelConfig
from csm_core.model.regions import region
from csm_core.model.sampling import Sampler, sample
from csm_core.model.transformer import KVCache, Matrix, Transformer


class SampledFrames(NamedTuple):
    """Holds the next frame of each line, and the logits that its codes were sampled from."""

    codes: Tensor  # (B, K)
    logits: Tensor  # (B, K, V)


class DepthDecoder:
    """Runs on torch's kernels, with one pass of its stack for each codebook after the first."""

    speculation = None  # only the CPU's kernels guess ahead

    def __init__(
        self,
        config: ModelConfig,
        weights: Mapping[str, Tensor],
        codebook_size: int,
        dtype: torch.dtype,
    ) -> None:
        codebooks = config.codebooks
        self.stack = Transformer(config.depth, weights, "depth", dtype)
        self.projection = Matrix(weights, "projection")  # from the backbone's width to the stack's
        # One for each codebook. The first reads the backbone's state, and the rest the stack's.
        self.heads = [Matrix(weights, "first_head", codebook_size)]
        for codebook in range(1, codebooks):
            self.heads.append(Matrix(weights, f"head.{codebook}", codebook_size))
        # The last codebook has no embeddings here, since its code is never fed back.
        self.tables = [weights[f"depth_table.{codebook}"] for codebook in range(codebooks - 1)]

        # The first pass reads two positions, the state and the first code. Later passes read one.
        pass_positions = [[0, 1]] + [[position] for position in range(2, codebooks)]
        device = self.stack.norm.device
        # Every pass's mask spans the whole cache, so that the passes share one compilation.
        self.pass_metadata = [
            self.stack.attention_metadata(torch.tensor(positions).to(device), codebooks)
            for positions in pass_positions
        ]

    def __call__(self, state: Tensor, sampler: Sampler) -> SampledFrames:
        """Sample a frame for each line from the backbone's (B, 1, D) state."""
        first_logits = self.heads[0](state[:, 0])  # (B, V)
        noise, last_rank, max_top_k = sampler.prepare(len(self.heads), first_logits.shape[1])
        all_logits = [first_logits]
        all_codes = [sample(first_logits, noise[0], last_rank, max_top_k)]  # each is (B, 1)

        cache = self.stack.new_cache(len(state))
        projected_state = self.projection(state)
        for codebook in range(1, len(self.heads)):
            previous = codebook - 1
            if sampler.forced is None:
                previous_code = all_codes[-1]
            else:
                previous_code = sampler.forced[:, previous, None]
            logits, code = self._run_pass(
                projected_state if codebook == 1 else None,
                self.tables[previous],
                previous_code,
                cache,
                self.pass_metadata[previous],
                self.heads[codebook],
                noise[codebook],
                last_rank,
                max_top_k,
            )
            all_logits.append(logits)
            all_codes.append(code)

        codes = torch.cat(all_codes, dim=1) if sampler.forced is None else sampler.forced
        return SampledFrames(codes, torch.stack(all_logits, dim=1))

    @region
    def _run_pass(
        self,
        projected_state: Tensor | None,
        table: Tensor,
        previous_code: Tensor,
        cache: KVCache,
        metadata: AttentionMetadata,
        head: Matrix,
        noise: Tensor,
        last_rank: Tensor,
        max_top_k: int,
    ) -> tuple[Tensor, Tensor]:
        """Feed a (B, 1) code, and return the next codebook's (B, V) logits and its (B, 1) code.

        Only the first pass has a `projected_state`, which it feeds before the code.
        """
        x = embedding(previous_code, table)  # (B, 1, D)
        if projected_state is not None:
            x = torch.cat([projected_state, x], dim=1)
        last_state = self.stack.run(x, cache, metadata)[:, -1]  # (B, D)
        logits = head(last_state)
        return logits, sample(logits, noise, last_rank, max_top_k)

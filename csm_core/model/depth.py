"""The depth decoder: from the backbone's state to the codes of a frame, one after another.

Position 0 holds the state, and position k the code before codebook k, whose logits it gives.
"""

from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import embedding

from csm_core.model.attention import AttentionMetadata
from csm_core.model.config import ModelConfig
from csm_core.model.regions import region
from csm_core.model.sampling import Sampler, pick
from csm_core.model.transformer import KVCache, Matrix, Transformer


class SampledFrames(NamedTuple):
    codes: Tensor  # (B, K)
    logits: Tensor  # (B, K, V)


class DepthDecoder:
    speculation = None  # only the CPU's kernels guess ahead

    def __init__(
        self, config: ModelConfig, weights: Mapping[str, Tensor], codes: int, dtype: torch.dtype
    ) -> None:
        count = config.codebooks
        self.stack = Transformer(config.depth, weights, "depth", dtype)
        self.projection = Matrix(weights, "projection")
        names = ["first_head", *(f"head.{k}" for k in range(1, count))]
        self.heads = [Matrix(weights, name, codes) for name in names]
        self.tables = [weights[f"depth_table.{k}"] for k in range(count - 1)]
        device = self.stack.norm.device
        # Every pass sees all of the rows through its mask, so that one compilation serves them.
        passes = [[0, 1], *([k] for k in range(2, count))]
        self.places = [self.stack.place(torch.tensor(p).to(device), count) for p in passes]

    def __call__(self, state: Tensor, sampler: Sampler) -> SampledFrames:
        """`state` is (B, 1, backbone's width)."""
        logits = [self.heads[0](state[:, 0])]
        noise, last, widest = sampler.drawing(len(self.heads), logits[0].shape[1])
        codes = [pick(logits[0], noise[0], last, widest)]
        cache, before = self.stack.new_cache(len(state)), self.projection(state)
        for k, (table, place) in enumerate(zip(self.tables, self.places, strict=False), start=1):
            code = codes[-1] if sampler.forced is None else sampler.forced[:, k - 1, None]
            inputs = before if k == 1 else None, table, code
            scores, code = self._pass(*inputs, cache, place, self.heads[k], noise[k], last, widest)
            logits.append(scores)
            codes.append(code)
        drawn = torch.cat(codes, dim=1) if sampler.forced is None else sampler.forced
        return SampledFrames(drawn, torch.stack(logits, dim=1))

    @region
    def _pass(
        self,
        before: Tensor | None,
        table: Tensor,
        code: Tensor,
        cache: KVCache,
        place: AttentionMetadata,
        head: Matrix,
        noise: Tensor,
        last: Tensor,
        widest: int,
    ) -> tuple[Tensor, Tensor]:
        x = embedding(code, table)
        if before is not None:
            x = torch.cat([before, x], dim=1)
        logits = head(self.stack.run(x, cache, place)[:, -1])
        return logits, pick(logits, noise, last, widest)

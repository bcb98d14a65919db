"""CSM: the backbone reads rows and gives a frame's first code; the depth decoder gives the rest.

A row is K codes and then a text token, with UNUSED in the part that it doesn't have.
"""

from collections.abc import Callable, Mapping

import torch
from torch import Tensor
from torch.nn.functional import embedding

from csm_core.model.attention import ContiguousRows, Place
from csm_core.model.backend import backend_for
from csm_core.model.config import ModelConfig

UNUSED = -1
BROKEN = -1  # every code of a frame whose logits were not finite

Pick = Callable[[Tensor, int], Tensor]  # (B, V) logits and their codebook, to (B,) codes


class Csm:
    def __init__(self, config: ModelConfig, weights: Mapping[str, Tensor], codes: int) -> None:
        """`codes` is how many the codec can decode: the ids above them get no logit at all."""
        self.config = config
        self.backend = backend_for(str(weights["projection"].dtype).removeprefix("torch."))
        self.dtype, self.precision = self.backend.dtype, self.backend.precision
        stack, matrix = self.backend.transformer, self.backend.matrix
        self.backbone = stack(config.backbone, weights, "backbone")
        self.depth = stack(config.depth, weights, "depth")
        self.text_table = weights["text_table"]
        self.audio_table = weights["audio_table"]
        self.projection = matrix(weights, "projection", config.depth.width)
        self.heads = [matrix(weights, f"head.{k}", codes) for k in range(config.codebooks)]
        self.depth_tables = [weights[f"depth_table.{k}"] for k in range(config.codebooks - 1)]
        self.device = self.text_table.device
        self.offsets = (torch.arange(config.codebooks) * config.audio_vocab).to(self.device)

    def embed(self, rows: Tensor) -> Tensor:
        """(B, T, K + 1) rows to (B, T, D)."""
        known = rows.clamp(min=0)
        audio = embedding(known[..., :-1] + self.offsets, self.audio_table).to(self.dtype).sum(-2)
        text = embedding(known[..., -1], self.text_table)
        return torch.where(rows[..., -1:] == UNUSED, audio, text)

    def prefill(self, rows: Tensor, cache: Tensor, place: Place) -> None:
        self.backbone.prefill(self.embed(rows), cache, place)

    def step(self, rows: Tensor, cache: Tensor, place: Place, pick: Pick) -> Tensor:
        """Read (B, 1, K + 1) rows and give the (B, K) frames that follow them.

        No shape here depends on a value, and no value is read by the host.
        """
        state = self.backbone(self.embed(rows), cache, place)
        logits = [self.heads[0](state[:, -1])]
        codes = [pick(logits[0], 0)]
        depth_cache = self.depth.new_cache(len(rows))
        for codebook, table in enumerate(self.depth_tables, start=1):
            x = embedding(codes[-1][:, None], table).to(self.dtype)
            if codebook == 1:
                x = torch.cat([self.projection(state), x], dim=1)
            run = ContiguousRows(slice(None), codebook + 1 - x.shape[1], codebook + 1, self.device)
            logits.append(self.heads[codebook](self.depth(x, depth_cache, run)[:, -1]))
            codes.append(pick(logits[-1], codebook))
        sound = torch.cat(logits, dim=1).sum(1, keepdim=True, dtype=torch.float32).isfinite()
        return torch.stack(codes, dim=1).where(sound, BROKEN)

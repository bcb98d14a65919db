"""CSM: the backbone reads rows and gives a frame's first code; the depth decoder gives the rest.

A row is K codes and then a text token, with UNUSED in the part that it doesn't have.
"""

from collections.abc import Mapping

import torch
from torch import Tensor
from torch.nn.functional import embedding

from csm_core.model.backend import backend_for
from csm_core.model.config import ModelConfig
from csm_core.model.depth import SampledFrames
from csm_core.model.regions import region
from csm_core.model.sampling import Sampler
from csm_core.model.transformer import KVCache

UNUSED = -1
BROKEN = -1  # every code of a frame whose logits were not finite


class Csm:
    def __init__(self, config: ModelConfig, weights: Mapping[str, Tensor], codes: int) -> None:
        """`codes` is how many the codec can decode: the ids above them get no logit at all."""
        self.config, self.codebook_size = config, codes
        self.text_table = weights["text_table"]
        self.audio_table = weights["audio_table"]
        self.device = self.text_table.device
        self.precision = str(weights["projection"].dtype).removeprefix("torch.")
        self.backend = backend_for(self.precision, self.device)
        self.dtype = self.backend.dtype
        self.backbone = self.backend.transformer(config.backbone, weights, "backbone", self.dtype)
        self.depth = self.backend.depth(config, weights, codes, self.dtype)
        self.offsets = (torch.arange(config.codebooks) * config.audio_vocab).to(self.device)

    @region
    def embed(self, rows: Tensor) -> Tensor:
        """(B, T, K + 1) rows to (B, T, D)."""
        known = rows.clamp(min=0)
        audio = embedding(known[..., :-1] + self.offsets, self.audio_table).to(self.dtype).sum(-2)
        text = embedding(known[..., -1], self.text_table)
        return torch.where(rows[..., -1:] == UNUSED, audio, text)

    def prefill(self, rows: Tensor, cache: KVCache, start: int) -> None:
        """Read (B, T, K + 1) rows, the first of which is at the position `start`."""
        stop = start + rows.shape[1]
        positions = torch.arange(start, stop, device=self.device)
        self.backbone.prefill(self.embed(rows), cache, positions, stop)

    def step(
        self, rows: Tensor, cache: KVCache, positions: Tensor, span: int, sampler: Sampler
    ) -> SampledFrames:
        """Read (B, 1, K + 1) rows at (B, 1) positions, and give the frames that follow them.

        No shape here depends on a value, and no value is read by the host.
        """
        state = self.backbone(self.embed(rows), cache, positions, span)
        codes, logits = self.depth(state, sampler)
        sound = logits.flatten(1).sum(1, keepdim=True, dtype=torch.float32).isfinite()
        return SampledFrames(codes.where(sound, BROKEN), logits)

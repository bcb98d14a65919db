"""CSM, the speech model: a backbone that reads rows, and a depth decoder that completes frames.

A row is K codes and then a text token, with UNUSED in the part that it doesn't have. The backbone's
state after a row gives the next frame's first code, and the depth decoder gives the rest.

In shapes, B counts the lines, T the rows of each, and K the codebooks. D is a stack's width.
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
BROKEN = -1  # replaces every code of a frame whose logits were not finite


class Csm:
    """Runs the model on the device and in the precision that its weights have.

    It holds no state of any line: the caller owns the cache of keys and values.
    """

    def __init__(
        self, config: ModelConfig, weights: Mapping[str, Tensor], codebook_size: int
    ) -> None:
        """`codebook_size` is how many codes the codec can decode. Higher ids get no logit."""
        self.config = config
        self.codebook_size = codebook_size
        self.text_table = weights["text_table"]  # (text_vocab, D)
        self.audio_table = weights["audio_table"]  # (K * audio_vocab, D)
        self.device = self.text_table.device
        self.precision = str(weights["projection"].dtype).removeprefix("torch.")
        self.backend = backend_for(self.precision, self.device)
        self.dtype = self.backend.dtype
        self.backbone = self.backend.transformer(config.backbone, weights, "backbone", self.dtype)
        self.depth = self.backend.depth(config, weights, codebook_size, self.dtype)
        offsets = torch.arange(config.codebooks) * config.audio_vocab
        self.codebook_offsets = offsets.to(self.device)  # (K,) each codebook's start in the table

    @region
    def embed(self, rows: Tensor) -> Tensor:
        """Embed (B, T, K + 1) rows as (B, T, D). A frame is the sum of its codes' embeddings."""
        ids = rows.clamp(min=0)  # UNUSED is looked up as 0, and the result is dropped
        audio_ids = ids[..., :-1] + self.codebook_offsets  # (B, T, K)
        audio = embedding(audio_ids, self.audio_table).to(self.dtype).sum(-2)
        text = embedding(ids[..., -1], self.text_table)
        is_frame = rows[..., -1:] == UNUSED
        return torch.where(is_frame, audio, text)

    def prefill(self, rows: Tensor, cache: KVCache, start: int) -> None:
        """Read (B, T, K + 1) rows into the cache. The first of them is at the position `start`."""
        stop = start + rows.shape[1]
        positions = torch.arange(start, stop, device=self.device)
        self.backbone.prefill(self.embed(rows), cache, positions, stop)

    def step(
        self, rows: Tensor, cache: KVCache, positions: Tensor, visible_rows: int, sampler: Sampler
    ) -> SampledFrames:
        """Read (B, 1, K + 1) rows at (B, 1) positions, and sample the frames that follow them.

        Attention reads only the first `visible_rows` of the cache. No shape here depends on a
        value, and no value is read by the host, so the step can be captured as a CUDA graph.
        """
        state = self.backbone(self.embed(rows), cache, positions, visible_rows)  # (B, 1, D)
        codes, logits = self.depth(state, sampler)
        # One NaN or infinity among a line's logits spoils their sum.
        is_finite = logits.flatten(1).sum(1, keepdim=True, dtype=torch.float32).isfinite()  # (B, 1)
        return SampledFrames(codes.where(is_finite, BROKEN), logits)

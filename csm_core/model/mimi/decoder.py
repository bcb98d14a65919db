"""Mimi's decoder as an exact stream: frames in, audio out."""

import torch
from torch import Tensor
from torch.nn.functional import embedding

from csm_core.model.mimi.layers import STEPS, Builder, Residual, WindowedTransformer
from csm_core.model.regions import region
from csm_core.model.streams import StreamState, prepend_history

MOST_FRAMES = 3  # in one pass, which sets how far the attention ring exceeds its window


class MimiDecoder:
    def __init__(self, builder: Builder, codebooks: int) -> None:
        config, weight = builder.config, builder.weight
        quantizers = config.quantizers(codebooks)
        self.semantic = config.num_semantic_quantizers
        self.table = torch.cat([builder.codebook(q, n) for q, k in quantizers for n in range(k)])
        self.offsets = (torch.arange(codebooks) * config.codebook_size).to(builder.device)
        projections = [weight(f"{prefix}output_proj.weight")[..., 0] for prefix, _ in quantizers]
        self.projection = builder.prepare(torch.cat(projections, dim=1), None)
        # (taps, steps out, channels), the earlier tap first
        self.upsample = weight("upsample.conv.weight").view(-1, 2, STEPS).flip(1).permute(1, 2, 0)
        self.before = builder.layout.add(1, config.hidden_size)
        self.transformer = WindowedTransformer(builder, "decoder_transformer", MOST_FRAMES)
        self.first = builder.convolution("decoder.layers.0")
        self.stages = [
            (
                ratio,
                builder.convolution(f"decoder.layers.{3 * n + 2}", _transposed_kernel),
                Residual(builder, f"decoder.layers.{3 * n + 3}"),
            )
            for n, ratio in enumerate(config.upsampling_ratios)
        ]
        self.last = builder.convolution(f"decoder.layers.{3 * len(self.stages) + 2}")
        self.elu, self.new_state = builder.elu, builder.layout.new

    def __call__(self, frames: Tensor, state: StreamState) -> Tensor:
        """The next (B, frames, K) codes of the state's lines, to (B, samples)."""
        return torch.cat([self._decode(part, state) for part in frames.split(MOST_FRAMES, 1)], 1)

    @region
    def _decode(self, frames: Tensor, state: StreamState) -> Tensor:
        vectors = embedding(frames + self.offsets, self.table)
        sums = [vectors[:, :, : self.semantic].sum(2), vectors[:, :, self.semantic :].sum(2)]
        x = prepend_history(state[self.before], self.projection(torch.cat(sums, dim=2)))[:, :, None]
        x = (x[:, :-1] * self.upsample[0] + x[:, 1:] * self.upsample[1]).flatten(1, 2)
        x = self.elu(self.first(self.transformer(x, state), state))
        for ratio, widen, residual in self.stages:
            x = residual(widen(x, state).unflatten(2, (ratio, -1)).flatten(1, 2), state)
        return self.last(x, state)[..., 0]


def _transposed_kernel(weight: Tensor) -> Tensor:
    # Each output is a kernel's first half on this step, plus its second half on the last.
    return weight.unflatten(2, (2, -1)).flip(2).permute(3, 1, 2, 0).flatten(0, 1)

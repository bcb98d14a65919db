"""Mimi's decoder as a stream: frames in, audio out, the same as if a clip were decoded whole."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import embedding

from csm_core.model.mimi.config import LAYERS_PER_STAGE
from csm_core.model.mimi.layers import (
    STEPS_PER_FRAME,
    LayerBuilder,
    ResidualBlock,
    WindowedTransformer,
)
from csm_core.model.regions import region
from csm_core.model.streams import Convolution, StreamState, prepend_history

#: Longer input is decoded in several passes. The attention's ring buffer holds its window plus the
#: steps of one pass, so a larger number needs a larger buffer.
MAX_FRAMES_PER_PASS = 3


class _UpsamplingStage(NamedTuple):
    """Multiplies the number of steps by `ratio`, and halves the channels."""

    ratio: int
    convolution: Convolution  # outputs `ratio` steps per input step, joined along the channels
    residual: ResidualBlock


class MimiDecoder:
    """Decodes the frames of several lines at once. `new_state` makes the state that it needs."""

    def __init__(self, builder: LayerBuilder, codebooks: int) -> None:
        config = builder.config
        quantizers = config.quantizers(codebooks)
        self.semantic_codebooks = config.num_semantic_quantizers
        tables: list[Tensor] = []
        for quantizer in quantizers:
            tables += builder.codebooks(quantizer)
        self.table = torch.cat(tables)  # (K * V, codebook_dim)
        self.codebook_offsets = (torch.arange(codebooks) * config.codebook_size).to(builder.device)
        # Both quantizers' projections are one product, which also adds their results.
        projections = [
            builder.weight(f"{quantizer.prefix}output_proj.weight")[..., 0]
            for quantizer in quantizers
        ]
        self.projection = builder.prepare(torch.cat(projections, dim=1), None)

        # This transposed convolution, from frames to steps, treats each channel by itself.
        upsample = builder.weight("upsample.conv.weight").view(-1, 2, STEPS_PER_FRAME)
        self.upsample = upsample.flip(1).permute(1, 2, 0)  # (2 taps, steps, D), the earlier first
        self.previous_frame_index = builder.layout.reserve(1, config.hidden_size)

        self.transformer = WindowedTransformer(builder, "decoder_transformer", MAX_FRAMES_PER_PASS)
        self.first_convolution = builder.convolution("decoder.layers.0")
        self.stages: list[_UpsamplingStage] = []
        for stage, ratio in enumerate(config.upsampling_ratios):
            before = LAYERS_PER_STAGE * stage
            convolution = builder.convolution(f"decoder.layers.{before + 2}", _transposed_kernel)
            residual = ResidualBlock(builder, f"decoder.layers.{before + 3}")
            self.stages.append(_UpsamplingStage(ratio, convolution, residual))
        self.last_convolution = builder.convolution(f"decoder.layers.{config.last_convolution}")
        self.elu = builder.elu
        self.new_state = builder.layout.new_state

    def __call__(self, frames: Tensor, state: StreamState) -> Tensor:
        """Decode the next (B, frames, K) codes of the state's lines to (B, samples)."""
        pieces = [self._decode(piece, state) for piece in frames.split(MAX_FRAMES_PER_PASS, 1)]
        return torch.cat(pieces, 1)

    @region
    def _decode(self, frames: Tensor, state: StreamState) -> Tensor:
        vectors = embedding(frames + self.codebook_offsets, self.table)  # (B, frames, K, dim)
        semantic = vectors[:, :, : self.semantic_codebooks].sum(2)
        acoustic = vectors[:, :, self.semantic_codebooks :].sum(2)
        x = self.projection(torch.cat([semantic, acoustic], dim=2))  # (B, frames, D)

        # A frame's steps are a mix of that frame and the one before it.
        x = prepend_history(state[self.previous_frame_index], x)[:, :, None]
        x = x[:, :-1] * self.upsample[0] + x[:, 1:] * self.upsample[1]  # (B, frames, steps, D)
        x = self.transformer(x.flatten(1, 2), state)  # (B, T, D)

        x = self.elu(self.first_convolution(x, state))
        for stage in self.stages:
            x = stage.convolution(x, state)  # (B, T, ratio * channels)
            x = x.unflatten(2, (stage.ratio, -1)).flatten(1, 2)  # (B, T * ratio, channels)
            x = stage.residual(x, state)
        return self.last_convolution(x, state)[..., 0]


def _transposed_kernel(weight: Tensor) -> Tensor:
    """Rewrite a transposed convolution as a plain one of two taps, with its steps side by side.

    The stored (inputs, outputs, 2 * stride) becomes (stride * outputs, 2, inputs). Each output is
    the kernel's first half on this step, plus its second half on the step before.
    """
    return weight.unflatten(2, (2, -1)).flip(2).permute(3, 1, 2, 0).flatten(0, 1)

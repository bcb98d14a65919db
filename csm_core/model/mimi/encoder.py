"""Mimi's encoder: audio to codes, a piece at a time, so that its memory is that of one piece."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import elu, linear

from csm_core.model.mimi.config import LAYERS_PER_STAGE
from csm_core.model.mimi.layers import (
    STEPS_PER_FRAME,
    LayerBuilder,
    ResidualBlock,
    WindowedTransformer,
)
from csm_core.model.streams import Convolution, StreamState, windows
from csm_core.rates import FRAME_SAMPLES

FRAMES_PER_PIECE = 25


class _DownsamplingStage(NamedTuple):
    """Divides the number of steps by `ratio`, and doubles the channels."""

    ratio: int
    residual: ResidualBlock
    convolution: Convolution  # reads `ratio` steps per output step, joined along the channels


class _QuantizerWeights(NamedTuple):
    projection: Tensor  # (codebook_dim, D)
    codebooks: list[Tensor]  # each is (V, codebook_dim)


class MimiEncoder:
    """Encodes one whole clip in each call."""

    def __init__(self, builder: LayerBuilder, codebooks: int) -> None:
        config = builder.config
        self.first_convolution = builder.convolution("encoder.layers.0")
        self.stages: list[_DownsamplingStage] = []
        for stage, ratio in enumerate(reversed(config.upsampling_ratios)):
            before = LAYERS_PER_STAGE * stage
            residual = ResidualBlock(builder, f"encoder.layers.{before + 1}")
            convolution = builder.convolution(f"encoder.layers.{before + 3}", _strided_kernel)
            self.stages.append(_DownsamplingStage(ratio, residual, convolution))
        self.last_convolution = builder.convolution(f"encoder.layers.{config.last_convolution}")
        self.transformer = WindowedTransformer(builder, "encoder_transformer", FRAMES_PER_PIECE)
        self.downsample = _strided_kernel(builder.weight("downsample.conv.weight")).flatten(1)
        self.quantizers = [
            _QuantizerWeights(
                projection=builder.weight(f"{quantizer.prefix}input_proj.weight")[..., 0],
                codebooks=builder.codebooks(quantizer),
            )
            for quantizer in config.quantizers(codebooks)
        ]
        self._layout = builder.layout

    def __call__(self, audio: Tensor) -> Tensor:
        """Encode (samples,) of audio, which must be whole frames, as (frames, K) codes."""
        state = self._layout.new_state(1)
        pieces = audio.split(FRAMES_PER_PIECE * FRAME_SAMPLES)
        x = torch.cat([self._encode_piece(piece, state) for piece in pieces], dim=1)  # (1, T, D)

        # Downsample steps to frames. This convolution pads by repeating the first step, while all
        # the others pad with zeros.
        padding = x[:, :1].expand(-1, STEPS_PER_FRAME, -1)
        x = _side_by_side(torch.cat([padding, x], dim=1), STEPS_PER_FRAME)
        latents = linear(windows(x, taps=2)[0], self.downsample)  # (frames, D)
        return self._quantize(latents)

    def _encode_piece(self, audio: Tensor, state: StreamState) -> Tensor:
        """Map the next (samples,) of the clip to the transformer's (1, T, D) steps."""
        x = self.first_convolution(audio[None, :, None], state)
        for stage in self.stages:
            x = stage.residual(x, state)
            x = stage.convolution(_side_by_side(x, stage.ratio), state)
        x = self.last_convolution(elu(x), state)
        return self.transformer(x, state)

    def _quantize(self, latents: Tensor) -> Tensor:
        """From each codebook, pick the vector nearest to the residual of the earlier codebooks."""
        codes = []
        for quantizer in self.quantizers:
            remainder = linear(latents, quantizer.projection)  # (frames, codebook_dim)
            for codebook in quantizer.codebooks:
                nearest = torch.cdist(remainder, codebook).argmin(1)  # (frames,)
                codes.append(nearest)
                remainder = remainder - codebook[nearest]
        return torch.stack(codes, dim=1)


def _side_by_side(x: Tensor, steps: int) -> Tensor:
    """Reshape (B, T, channels) to (B, T / steps, steps * channels)."""
    return x.unflatten(1, (-1, steps)).flatten(2)


def _strided_kernel(weight: Tensor) -> Tensor:
    """Rewrite a strided convolution as a plain one of two taps, for input from `_side_by_side`.

    The stored (outputs, inputs, 2 * stride) becomes (outputs, 2, stride * inputs).
    """
    return weight.mT.unflatten(1, (2, -1)).flatten(2)

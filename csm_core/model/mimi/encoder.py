"""Mimi's encoder: audio to codes, a piece at a time, so that its memory is that of one piece."""

import torch
from torch import Tensor
from torch.nn.functional import elu, linear

from csm_core.model.mimi.layers import STEPS, Builder, Residual, WindowedTransformer
from csm_core.model.streams import StreamState, windows
from csm_core.rates import FRAME_SAMPLES

PIECE = 25  # frames


class MimiEncoder:
    def __init__(self, builder: Builder, codebooks: int) -> None:
        config, weight = builder.config, builder.weight
        self.first = builder.convolution("encoder.layers.0")
        self.stages = [
            (
                ratio,
                Residual(builder, f"encoder.layers.{3 * n + 1}"),
                builder.convolution(f"encoder.layers.{3 * n + 3}", _strided_kernel),
            )
            for n, ratio in enumerate(reversed(config.upsampling_ratios))
        ]
        self.last = builder.convolution(f"encoder.layers.{3 * len(self.stages) + 2}")
        self.transformer = WindowedTransformer(builder, "encoder_transformer", PIECE)
        self.downsample = _strided_kernel(weight("downsample.conv.weight")).flatten(1)
        self.quantizers = [
            (weight(f"{q}input_proj.weight")[..., 0], [builder.codebook(q, n) for n in range(k)])
            for q, k in config.quantizers(codebooks)
        ]
        self._layout = builder.layout

    def __call__(self, audio: Tensor) -> Tensor:
        """Whole frames of samples to (frames, K)."""
        state = self._layout.new(1)
        x = torch.cat([self._steps(p, state) for p in audio.split(PIECE * FRAME_SAMPLES)], dim=1)
        x = torch.cat([x[:, :1].expand(-1, STEPS, -1), x], dim=1)  # it alone pads by repeating
        latents = linear(windows(_side_by_side(x, STEPS), 2)[0], self.downsample)
        codes = []
        for projection, books in self.quantizers:
            left = linear(latents, projection)
            for book in books:
                codes.append(torch.cdist(left, book).argmin(1))
                left = left - book[codes[-1]]
        return torch.stack(codes, dim=1)

    def _steps(self, audio: Tensor, state: StreamState) -> Tensor:
        x = self.first(audio[None, :, None], state)
        for ratio, residual, narrow in self.stages:
            x = narrow(_side_by_side(residual(x, state), ratio), state)
        return self.transformer(self.last(elu(x), state), state)


def _side_by_side(x: Tensor, steps: int) -> Tensor:
    return x.unflatten(1, (-1, steps)).flatten(2)


def _strided_kernel(weight: Tensor) -> Tensor:
    """A kernel is twice its stride: two taps, on a stride of steps side by side."""
    return weight.mT.unflatten(1, (2, -1)).flatten(2)

"""Marks streams of audio a frame at a time, on the device, by matrix products alone.

The spectrum has a column every HOP samples, counted from the start of the frames that are heard.
Only the columns that reach the frame being marked are made, and only the change is synthesised.
"""

import math
from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import leaky_relu, pad

from csm_core.model.regions import region
from csm_core.model.streams import (
    TORCH_OPERATIONS,
    PrepareProduct,
    StateLayout,
    StreamState,
    prepend_history,
    windows,
)
from csm_core.model.watermark import perth
from csm_core.model.watermark.perth import BINS, FFT, HOP, RANGE_DB
from csm_core.rates import FRAME_SAMPLES, Audio

BEFORE, AFTER = 3, 1  # frames that are heard around the one being marked
TAPS = 8  # columns whose windows reach a hop: three before its start, and four after
FIRST = BEFORE * FRAME_SAMPLES // HOP - 3  # of the columns that are changed
CHANGED = FRAME_SAMPLES // HOP + TAPS  # one hop more, over which its mark gives way to the next's


class Marker:
    def __init__(
        self, device: torch.device, prepare: PrepareProduct = TORCH_OPERATIONS.prepare
    ) -> None:
        self.layers = [
            (kernel.shape[2], prepare(kernel.mT.flatten(1).to(device), bias.clone().to(device)))
            for kernel, bias in perth.layers("encoder.layers")
        ]
        self.reach = sum(taps // 2 for taps, _ in self.layers)  # of the network, in columns
        self.analyse, self.synthesise = (prepare(matrix.to(device), None) for matrix in _bases())
        self.rising = torch.linspace(0, 1, HOP).to(device)
        layout = StateLayout(device)
        layout.add((BEFORE + AFTER) * FRAME_SAMPLES)
        layout.add(HOP)
        self.new_state = layout.new

    @region
    def __call__(self, frames: Tensor, state: StreamState) -> Tensor:
        """Take each line's next (B, samples) frame, and give the one before it, marked."""
        history, overlap = state
        audio = prepend_history(history, frames)
        start = (FIRST - self.reach) * HOP - FFT // 2
        heard = pad(audio[:, start:], (0, FFT // 2), mode="reflect")
        spectrum = self.analyse(heard.unfold(1, FFT, HOP)).unflatten(2, (2, BINS))
        gains = self._gains(perth.levels(torch.hypot(spectrum[:, :, 0], spectrum[:, :, 1])))
        change = spectrum[:, self.reach :][:, :CHANGED] * (gains[:, :, None] - 1)
        added = self.synthesise(windows(change.flatten(2), TAPS)).flatten(1)
        opening = overlap.lerp(added[:, :HOP], self.rising)
        overlap.copy_(added[:, FRAME_SAMPLES:])
        added = torch.cat([opening, added[:, HOP:FRAME_SAMPLES]], dim=1)
        return audio[:, BEFORE * FRAME_SAMPLES :][:, :FRAME_SAMPLES] + added

    def _gains(self, x: Tensor) -> Tensor:
        reach = self.reach
        for index, (taps, product) in enumerate(self.layers):
            x, reach = leaky_relu(x) if index else x, reach - taps // 2
            # Zeros follow the newest column, and later layers need only so many.
            x = product(windows(pad(x, (0, 0, 0, taps // 2)), taps)[:, : CHANGED + 2 * reach])
        return (x * (RANGE_DB / 20 * math.log(10))).exp()


def _bases() -> tuple[Tensor, Tensor]:
    """From a window to its low bins, real then imaginary; and from TAPS of those to a hop."""
    window = torch.hann_window(FFT, dtype=torch.float64)
    angles = (
        torch.arange(BINS)[:, None] * torch.arange(FFT, dtype=torch.float64) * 2 * math.pi / FFT
    )
    analysis = torch.cat([angles.cos(), -angles.sin()]) * window
    inverse = analysis * 2 / FFT
    inverse[0] /= 2  # the only bin without a mirror image

    def by_tap(x: Tensor) -> Tensor:
        margin = (TAPS * HOP - FFT) // 2
        return pad(x, (margin, margin)).unflatten(-1, (TAPS, HOP)).flip(-2)

    synthesis = by_tap(inverse) / by_tap(window**2).sum(0)
    return analysis.float(), synthesis.permute(2, 1, 0).flatten(1).float()


def marked(chunks: Iterable[Audio]) -> Iterator[Audio]:
    """Mark audio on the CPU, in chunks of any size. The engine marks its own as it makes it."""
    marker = Marker(torch.device("cpu"))
    state = marker.new_state(1)
    left, skipped = np.zeros(0, np.float32), FRAME_SAMPLES
    for chunk in chain(chunks, [None]):
        if chunk is None:  # fill the last frame, and add the silence after it
            chunk = np.zeros(-len(left) % FRAME_SAMPLES + FRAME_SAMPLES, np.float32)
        left = np.concatenate([left, chunk], dtype=np.float32)
        whole, left = np.split(left, [len(left) // FRAME_SAMPLES * FRAME_SAMPLES])
        frames = torch.from_numpy(whole).view(-1, 1, FRAME_SAMPLES)
        out = np.concatenate([whole[:0], *(marker(frame, state)[0].numpy() for frame in frames)])
        yield out[skipped:]
        skipped = 0 if len(out) else skipped

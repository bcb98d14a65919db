"""Watermarks streams of audio a frame at a time, on the device, by matrix products alone.

A frame is marked within an excerpt that has FRAMES_BEFORE frames before it and FRAMES_AFTER after
it. The excerpt's spectrum has a column every HOP samples, counted from its start. Perth's network
gives a gain for each low bin of each column. Gains are computed only for the columns whose windows
overlap the frame. The change that they cause, the *mark*, is synthesised and added to the frame.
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
    Product,
    StateLayout,
    StreamState,
    prepend_history,
    windows,
)
from csm_core.model.watermark import perth
from csm_core.model.watermark.perth import BINS, FFT, HOP, RANGE_DB
from csm_core.rates import FRAME_SAMPLES, Audio

FRAMES_BEFORE = 3
FRAMES_AFTER = 1
#: How many columns' windows overlap one hop of samples: three columns before the hop's start, one
#: at it, and four after it.
COLUMNS_PER_HOP = 8
FIRST_CHANGED_COLUMN = FRAMES_BEFORE * FRAME_SAMPLES // HOP - 3
#: Enough for the frame and one hop more, over which its mark fades into the next frame's.
CHANGED_COLUMNS = FRAME_SAMPLES // HOP + COLUMNS_PER_HOP


class Marker:
    """Watermarks several lines at once, one frame late. `new_state` makes the state it needs."""

    def __init__(
        self, device: torch.device, prepare: PrepareProduct = TORCH_OPERATIONS.prepare
    ) -> None:
        self.layers: list[tuple[int, Product]] = []  # each convolution's taps and its product
        for kernel, bias in perth.layers("encoder.layers"):
            product = prepare(kernel.mT.flatten(1).to(device), bias.clone().to(device))
            self.layers.append((kernel.shape[2], product))
        #: How many columns to each side the network reads for one column of gains.
        self.reach = sum(taps // 2 for taps, _ in self.layers)

        analysis, synthesis = _fourier_matrices()
        self.analyse = prepare(analysis.to(device), None)
        self.synthesise = prepare(synthesis.to(device), None)
        self.fade_in = torch.linspace(0, 1, HOP).to(device)

        layout = StateLayout(device)
        layout.reserve((FRAMES_BEFORE + FRAMES_AFTER) * FRAME_SAMPLES)  # the latest audio
        layout.reserve(HOP)  # the last frame's mark, where it ran on past that frame's end
        self.new_state = layout.new_state

    @region
    def __call__(self, frames: Tensor, state: StreamState) -> Tensor:
        """Take each line's next (B, samples) frame, and return the frame before it, marked."""
        history, overlap = state
        excerpt = prepend_history(history, frames)

        # A column's window is centred on it, so the last windows reach past the excerpt's end.
        first_sample = (FIRST_CHANGED_COLUMN - self.reach) * HOP - FFT // 2
        padded = pad(excerpt[:, first_sample:], (0, FFT // 2), mode="reflect")
        # (B, columns, 2, BINS), with the real parts and then the imaginary ones
        spectrum = self.analyse(padded.unfold(1, FFT, HOP)).unflatten(2, (2, BINS))
        levels = perth.levels(torch.hypot(spectrum[:, :, 0], spectrum[:, :, 1]))
        gains = self._gains(levels)  # (B, CHANGED_COLUMNS, BINS)

        change = spectrum[:, self.reach :][:, :CHANGED_COLUMNS] * (gains[:, :, None] - 1)
        # (B, samples + HOP)
        mark = self.synthesise(windows(change.flatten(2), COLUMNS_PER_HOP)).flatten(1)
        crossfade = overlap.lerp(mark[:, :HOP], self.fade_in)
        overlap.copy_(mark[:, FRAME_SAMPLES:])
        mark = torch.cat([crossfade, mark[:, HOP:FRAME_SAMPLES]], dim=1)
        unmarked = excerpt[:, FRAMES_BEFORE * FRAME_SAMPLES :][:, :FRAME_SAMPLES]
        return unmarked + mark

    def _gains(self, levels: Tensor) -> Tensor:
        """Run Perth's network on (B, columns, BINS) levels, for the changed columns' gains."""
        x = levels
        remaining_reach = self.reach
        for index, (taps, product) in enumerate(self.layers):
            if index > 0:
                x = leaky_relu(x)
            remaining_reach = remaining_reach - taps // 2
            # Pad with zeros after the newest column, and compute only the columns that the
            # remaining layers need.
            x = pad(x, (0, 0, 0, taps // 2))
            x = product(windows(x, taps)[:, : CHANGED_COLUMNS + 2 * remaining_reach])
        # The network gives a change of level, which is RANGE_DB decibels for each unit.
        return (x * (RANGE_DB / 20 * math.log(10))).exp()


def _fourier_matrices() -> tuple[Tensor, Tensor]:
    """Return the short-time Fourier transform of the low bins, and its inverse, as matrices.

    The first maps a window of samples to its bins, the real parts and then the imaginary ones. The
    second maps the bins of COLUMNS_PER_HOP columns to the hop in which their windows overlap.
    """
    window = torch.hann_window(FFT, dtype=torch.float64)
    bins = torch.arange(BINS)[:, None]
    samples = torch.arange(FFT, dtype=torch.float64)
    angles = bins * samples * 2 * math.pi / FFT
    analysis = torch.cat([angles.cos(), -angles.sin()]) * window  # (2 * BINS, FFT)

    inverse = analysis * 2 / FFT
    inverse[0] /= 2  # the only bin without a mirror image
    synthesis = _split_into_hops(inverse) / _split_into_hops(window**2).sum(0)
    synthesis = synthesis.permute(2, 1, 0).flatten(1)  # (HOP, COLUMNS_PER_HOP * 2 * BINS)
    return analysis.float(), synthesis.float()


def _split_into_hops(x: Tensor) -> Tensor:
    """Split (..., FFT) into (..., COLUMNS_PER_HOP, HOP), with the window's last hop first.

    That is the order of the columns: the earliest one reaches a hop with the end of its window.
    """
    margin = (COLUMNS_PER_HOP * HOP - FFT) // 2
    return pad(x, (margin, margin)).unflatten(-1, (COLUMNS_PER_HOP, HOP)).flip(-2)


def watermark_chunks(chunks: Iterable[Audio]) -> Iterator[Audio]:
    """Watermark audio on the CPU, in chunks of any size, and pad it to whole frames.

    The engine doesn't use this: it marks its own frames as it makes them.
    """
    marker = Marker(torch.device("cpu"))
    state = marker.new_state(1)
    pending = np.zeros(0, np.float32)  # the start of a frame, which waits for the next chunk
    samples_to_skip = FRAME_SAMPLES  # the marker is a frame late, so its first output is no audio
    for chunk in chain(chunks, [None]):
        if chunk is None:  # the end: pad the last frame, and flush it with a frame of silence
            chunk = np.zeros(-len(pending) % FRAME_SAMPLES + FRAME_SAMPLES, np.float32)
        pending = np.concatenate([pending, chunk], dtype=np.float32)
        whole_frames, pending = np.split(pending, [len(pending) // FRAME_SAMPLES * FRAME_SAMPLES])
        frames = torch.from_numpy(whole_frames).view(-1, 1, FRAME_SAMPLES)
        marked_frames = (marker(frame, state)[0].numpy() for frame in frames)
        output = np.concatenate([whole_frames[:0], *marked_frames])  # there may be no frames
        yield output[samples_to_skip:]
        if len(output):
            samples_to_skip = 0

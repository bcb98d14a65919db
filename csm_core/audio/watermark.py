"""Resemble's Perth watermark: a small network that shapes the spectrum below 2 kHz.

Only the weights come from its package, whose own code needs torchaudio and librosa. It works at
32 kHz with windows of 2048; 1536 at our 24 kHz have the same bins and times, with no resampling.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from importlib.metadata import PackageNotFoundError, distribution
from itertools import chain, pairwise
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import conv1d, interpolate, leaky_relu

from csm_core.audio.samples import Samples
from csm_core.errors import LoadError
from csm_core.rates import FRAME_SAMPLES, SAMPLE_RATE, Audio

WEIGHTS = "perth/perth_net/pretrained/implicit/perth_net_250000.pth.tar"
NOT_INSTALLED = "The watermark needs its weights. Run `pip install resemble-perth`."
FFT, HOP, BINS = 1536, 240, 128
FLOOR_DB, RANGE_DB = -180, 195  # of the levels that the network takes as 0 to 1
BEFORE, AFTER = 3, 1  # frames that are heard around the one being marked
FADE = 240  # samples over which one frame's mark gives way to the next's
PASSAGE = 4 * SAMPLE_RATE  # that the detector judges at once


def installed() -> bool:
    return _weights_file() is not None


def _weights_file() -> Path | None:
    try:
        return Path(str(distribution("resemble-perth").locate_file(WEIGHTS)))
    except PackageNotFoundError:
        return None


@cache
def _weights() -> dict[str, Tensor]:
    if (path := _weights_file()) is None:
        raise LoadError(NOT_INSTALLED)
    return torch.load(path, "cpu", weights_only=True, mmap=True)["model"]


class _Network:
    def __init__(self, name: str, device: torch.device) -> None:
        self.layers = [
            [
                _weights()[f"{name}.{n}.conv.{part}"].to(device, copy=True)
                for part in ("weight", "bias")
            ]
            for n in range(7)
        ]

    def __call__(self, x: Tensor) -> Tensor:
        for weight, bias in self.layers:
            x = conv1d(x, weight, bias, padding=weight.shape[2] // 2)
            if weight is not self.layers[-1][0]:
                x = leaky_relu(x)
        return x


def _analyse(audio: Tensor, window: Tensor) -> tuple[Tensor, Tensor]:
    """(B, samples) to the whole spectrum, and its low bins' levels as the network takes them."""
    spectrum = torch.stft(audio, FFT, HOP, window=window, return_complex=True)
    decibels = 20 * (spectrum[:, :BINS].abs() * 2048 / FFT).clamp(min=1e-9).log10()
    return spectrum, (decibels - FLOOR_DB) / RANGE_DB


class Marking:
    """One stream's recent audio. What it gives out lags what it takes in by AFTER frames."""

    def __init__(self) -> None:
        self.recent = np.zeros((BEFORE + 1 + AFTER) * FRAME_SAMPLES, np.float32)
        self.overlap = np.zeros(FADE, np.float32)


class Marker:
    def __init__(self, device: torch.device) -> None:
        self._network = _Network("encoder.layers", device)
        self._window = torch.hann_window(FFT).to(device)

    def __call__(self, markings: list[Marking], frames: list[Audio]) -> list[Audio]:
        """Take each stream's next frame, and give the one before it, marked."""
        for marking, frame in zip(markings, frames, strict=True):
            marking.recent = np.concatenate([marking.recent[FRAME_SAMPLES:], frame])
        audio = torch.from_numpy(np.stack([m.recent for m in markings])).to(self._window.device)
        spectrum, levels = _analyse(audio, self._window)
        spectrum[:, :BINS] *= 10 ** (self._network(levels) * RANGE_DB / 20)
        whole = torch.istft(spectrum, FFT, HOP, window=self._window)
        marked = whole[:, BEFORE * FRAME_SAMPLES :][:, : FRAME_SAMPLES + FADE].cpu().numpy()
        rising = np.linspace(0, 1, FADE, dtype=np.float32)
        for marking, samples in zip(markings, marked, strict=True):
            samples[:FADE] = rising * samples[:FADE] + (1 - rising) * marking.overlap
            marking.overlap = samples[FRAME_SAMPLES:].copy()
        return [samples[:FRAME_SAMPLES].copy() for samples in marked]


@dataclass(frozen=True)
class Detection:
    score: float  # of the most clearly marked passage, from 0 to 1
    share: float  # of the passages with sound, those that are marked

    @property
    def marked(self) -> bool:
        return self.score >= 0.5

    def verdict(self, name: str) -> str:
        if self.marked:
            return (
                f"{name} is watermarked, in {self.share:.0%} of its length: it is generated speech."
            )
        return f"{name} has no watermark. That doesn't prove that a person spoke it."


@torch.inference_mode()
def detect(audio: Samples) -> Detection:
    """Judges passages one by one, since a conversation can be partly recorded."""
    cpu = torch.device("cpu")
    paces = {1.25: "slow", 1.0: "normal", 0.75: "fast"}
    networks = {pace: _Network(f"decoder.{name}_layers", cpu) for pace, name in paces.items()}
    scores = []
    cuts = np.linspace(0, len(audio), 1 + max(1, round(len(audio) / PASSAGE)), dtype=int)
    for passage in (audio[start:stop] for start, stop in pairwise(cuts.tolist())):
        if len(passage) < FRAME_SAMPLES or passage.std() < 1e-4:
            continue
        _, levels = _analyse(torch.tensor(passage)[None], torch.hann_window(FFT))
        votes = []
        for pace, network in networks.items():
            size = int(levels.shape[2] * pace)
            stretched = interpolate(levels, size, mode="linear", align_corners=True)
            votes.append(network(stretched)[0][:, stretched[0].mean(0) > 0.05].mean(1))
        trust, marks = torch.stack(votes).T
        scores.append(float((trust.softmax(0) @ marks).nan_to_num().clamp(0, 1)))
    return Detection(max(scores, default=0), float(np.mean([s >= 0.5 for s in scores or [0]])))


def marked(chunks: Iterable[Audio]) -> Iterator[Audio]:
    """Mark audio on the CPU, in chunks of any size. The engine marks its own as it makes it."""
    marker, marking = Marker(torch.device("cpu")), Marking()
    left, skipped = np.zeros(0, np.float32), FRAME_SAMPLES
    for chunk in chain(chunks, [None]):
        if chunk is None:  # fill the last frame, and add the silence after it
            chunk = np.zeros(-len(left) % FRAME_SAMPLES + FRAME_SAMPLES, np.float32)
        left = np.concatenate([left, chunk])
        whole, left = np.split(left, [len(left) // FRAME_SAMPLES * FRAME_SAMPLES])
        frames = (marker([marking], [frame])[0] for frame in whole.reshape(-1, FRAME_SAMPLES))
        out = np.concatenate([whole[:0], *frames])
        yield out[skipped:]
        skipped = 0 if len(out) else skipped

"""Finds the watermark in audio."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import conv1d, interpolate, leaky_relu

from csm_core.audio.samples import Samples
from csm_core.model.watermark import perth
from csm_core.model.watermark.perth import BINS, FFT, HOP
from csm_core.rates import FRAME_SAMPLES, SAMPLE_RATE

PASSAGE = 4 * SAMPLE_RATE  # that is judged at once
PACES = {1.25: "slow", 1.0: "normal", 0.75: "fast"}  # each has its own network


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
    scores = []
    cuts = np.linspace(0, len(audio), 1 + max(1, round(len(audio) / PASSAGE)), dtype=int)
    for passage in (audio[start:stop] for start, stop in pairwise(cuts.tolist())):
        if len(passage) < FRAME_SAMPLES or passage.std() < 1e-4:
            continue
        window = torch.hann_window(FFT)
        spectrum = torch.stft(torch.tensor(passage), FFT, HOP, window=window, return_complex=True)
        levels = perth.levels(spectrum[None, :BINS].abs())
        votes = [_vote(levels, pace) for pace in PACES]
        trust, marks = torch.stack(votes).T
        scores.append(float((trust.softmax(0) @ marks).nan_to_num().clamp(0, 1)))
    return Detection(max(scores, default=0), float(np.mean([s >= 0.5 for s in scores or [0]])))


def _vote(levels: Tensor, pace: float) -> Tensor:
    """How far the network for this pace is to be trusted, and the mark that it finds."""
    x = interpolate(levels, int(levels.shape[2] * pace), mode="linear", align_corners=True)
    sounding = x[0].mean(0) > 0.05
    for index, (kernel, bias) in enumerate(perth.layers(f"decoder.{PACES[pace]}_layers")):
        x = conv1d(leaky_relu(x) if index else x, kernel, bias, padding=kernel.shape[2] // 2)
    return x[0][:, sounding].mean(1)

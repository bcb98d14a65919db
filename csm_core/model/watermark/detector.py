"""Finds the watermark in audio, even where only one short line in a recording is generated.

The watermark raises or lowers each bin below 2 kHz by nearly 2 dB, in a pattern that hardly varies.
Perth's network recognises it, but also takes tones and some steady voices for it. So a window is
marked only if the network votes for it and its spectrum correlates with the pattern too.
"""

from dataclasses import dataclass
from functools import cache

import torch
from torch import Tensor
from torch.nn.functional import avg_pool1d, conv1d, leaky_relu, max_pool1d, normalize, pad

from csm_core.audio.samples import Samples
from csm_core.jobs import report_progress
from csm_core.model.watermark import perth
from csm_core.model.watermark.perth import BINS, FFT, HOP, RANGE_DB
from csm_core.rates import Audio

SLICE_COLUMNS = 4  # columns of the spectrum in a slice, which is the windows' stride
SLICE = SLICE_COLUMNS * HOP  # samples, or 40 ms
BLOCK_SLICES = 750  # slices that are judged at once, so that hours take little memory
MARKED_SCORE = 0.5  # what a window scores when it just reaches both of its minimums
FULL_VOTE = 5.0  # the network gives about 6 for the watermark, and about 0 without it
SILENT_LEVEL = 0.05  # on the scale of `perth.levels`
#: A step is the difference in level between two neighbouring frequency bins. Steps are clipped, so
#: that a voice's harmonics don't outweigh the rest.
MAX_STEP_DB = 4.0
#: Each bin's mean step over a window is clipped again, so that no few bins decide the match.
MAX_MEAN_STEP_DB = 0.5


@dataclass(frozen=True)
class Window:
    """Says how much audio is judged together, and what it must reach to count as marked."""

    slices: int
    min_sounding_slices: int  # with fewer, the network's vote counts for less
    min_vote: float
    min_correlation: float


WINDOWS = (
    Window(slices=20, min_sounding_slices=10, min_vote=0.8, min_correlation=0.28),  # a short line
    Window(slices=100, min_sounding_slices=50, min_vote=0.3, min_correlation=0.3),  # a faint mark
)


@dataclass(frozen=True)
class Detection:
    """Says how clearly a recording is watermarked, and how much of it is."""

    score: float  # of the most clearly marked window, from 0 to 1
    share: float  # of the length that isn't silent, how much is marked

    @property
    def marked(self) -> bool:
        return self.score >= MARKED_SCORE

    def verdict(self, name: str) -> str:
        """Put the result into a sentence about the file of this name."""
        if not self.marked:
            return f"{name} has no watermark. That doesn't prove that a person spoke it."
        share = "less than 1%" if self.share < 0.01 else f"{self.share:.0%}"
        return f"{name} is watermarked, in {share} of its sound: it is generated speech."


@dataclass(frozen=True)
class _Evidence:
    """Holds what each of T slices shows. A silent slice has zeros throughout."""

    sounding: Tensor  # (T,) from 0 to 1
    votes: Tensor  # (T,) from 0 to 1
    steps: Tensor  # (BINS - 1, T) in dB, from each bin to the next


@torch.inference_mode()
def detect(audio: Samples) -> Detection:
    """Look for the watermark in overlapping windows, since a generated line can lie anywhere."""
    best_score = 0.0
    marked_slices = 0.0
    sounding_slices = 0.0
    # Each block is judged with a margin at both ends, so that windows can cross its edges.
    margin = max(window.slices for window in WINDOWS)
    for block_start in range(0, len(audio) // SLICE, BLOCK_SLICES):
        report_progress(block_start * SLICE / len(audio))
        margin_before = min(block_start, margin)
        excerpt_start = block_start - margin_before
        excerpt_stop = block_start + BLOCK_SLICES + margin
        evidence = _evidence(audio[excerpt_start * SLICE : excerpt_stop * SLICE])

        block = slice(margin_before, margin_before + BLOCK_SLICES)
        scores_by_window = torch.stack([_scores(evidence, window) for window in WINDOWS])
        scores = scores_by_window.amax(0)[block]
        best_score = max(best_score, float(scores.max()))
        # Each slice counts by its vote, so unmarked audio inside a marked window doesn't count.
        marked_slices += float(evidence.votes[block][scores >= MARKED_SCORE].sum())
        sounding_slices += float(evidence.sounding[block].sum())
    return Detection(score=min(best_score, 1), share=marked_slices / max(sounding_slices, 1))


def _evidence(audio: Audio) -> _Evidence:
    window = torch.hann_window(FFT)
    spectrum = torch.stft(torch.tensor(audio), FFT, HOP, window=window, return_complex=True)
    levels = perth.levels(spectrum[:BINS].abs())  # (BINS, columns)
    sounding = levels.mean(0) > SILENT_LEVEL
    # Perth's networks for slowed and hastened audio give a constant, so they aren't run.
    _attention, marks = _run_network("decoder.normal_layers", levels)
    votes = (marks / FULL_VOTE).clamp(0, 1)
    steps = (levels.diff(dim=0) * RANGE_DB).clamp(-MAX_STEP_DB, MAX_STEP_DB)
    return _Evidence(
        sounding=_by_slice(sounding.float()),
        votes=_by_slice(votes.where(sounding, 0)),
        steps=_by_slice(steps.where(sounding, 0)),
    )


def _by_slice(columns: Tensor) -> Tensor:
    """Average the columns on the last axis within each slice."""
    return avg_pool1d(columns[None], SLICE_COLUMNS)[0]


def _scores(evidence: _Evidence, window: Window) -> Tensor:
    """Give each slice the score of the best window that holds it."""
    size = min(window.slices, len(evidence.votes))

    def totals(slices: Tensor) -> Tensor:
        """Sum the last axis over each position of the window."""
        return slices.unfold(-1, size, 1).sum(-1)

    sounding = totals(evidence.sounding).clamp(min=window.min_sounding_slices)
    vote = totals(evidence.votes) / sounding
    mean_steps = (totals(evidence.steps) / sounding).clamp(-MAX_MEAN_STEP_DB, MAX_MEAN_STEP_DB)
    correlation = _pattern_steps() @ normalize(mean_steps, dim=0)
    weaker = torch.minimum(vote / window.min_vote, correlation / window.min_correlation)
    scores = pad(MARKED_SCORE * weaker, (size - 1, size - 1))
    return max_pool1d(scores[None], size, stride=1)[0]


@cache
def _pattern_steps() -> Tensor:
    """Return the steps between bins that the watermark adds to a flat spectrum, at unit length."""
    flat = torch.full((BINS, 64), 0.8)  # at the level of speech, and wider than the network's reach
    pattern = _run_network("encoder.layers", flat)[:, 32]  # the middle column
    return normalize(pattern.diff(), dim=0)


def _run_network(name: str, levels: Tensor) -> Tensor:
    """Run one of Perth's networks on (BINS, columns) levels, and return (outputs, columns)."""
    x = levels
    for index, (kernel, bias) in enumerate(perth.layers(name)):
        if index > 0:
            x = leaky_relu(x)
        x = conv1d(x, kernel, bias, padding=kernel.shape[2] // 2)
    return x

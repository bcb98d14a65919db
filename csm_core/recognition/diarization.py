"""Who speaks when: a recording of any length as short stretches, each of one person."""

from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from csm_core.audio.files import resampled
from csm_core.audio.level import MARGIN, envelope, split_at_pauses
from csm_core.audio.level import WINDOW as LEVEL_SAMPLES
from csm_core.audio.samples import Samples, between
from csm_core.jobs import Steps
from csm_core.rates import SAMPLE_RATE, Audio
from csm_core.recognition.activity import RATE, STEP, speech_regions
from csm_core.recognition.clustering import people_in
from csm_core.recognition.options import LONGEST
from csm_core.recognition.reference import merit
from csm_core.recognition.voiceprints import Windows

if TYPE_CHECKING:
    from csm_core.recognition.voice_encoder import VoiceEncoder

STEP_SAMPLES = STEP * SAMPLE_RATE // RATE
BLOCK = 1875 * STEP_SAMPLES  # a minute
# What a change of speaker costs, in steps that clearly sound like the other one.
IN_A_PAUSE, IN_A_WORD = 3, 12
# Steps of pause that end a turn: of a known person, and where people can't be told apart.
LONG_PAUSE, ANY_PAUSE = 62, 16


class Stretch(NamedTuple):
    person: int  # in the order in which they first speak
    start: int  # in samples
    stop: int
    clarity: float  # from 0 to 1: how surely it is that person, and nobody else

    @property
    def merit(self) -> float:
        return merit(self.clarity, self.stop - self.start)


class Diarization(NamedTuple):
    stretches: list[Stretch]
    people: list[Windows]  # none, if there was no encoder or no speech

    def best(self) -> list[Stretch]:
        """For a voice: first those of the person who speaks most, and of each the best first."""
        times = Counter[int]()
        for person, start, stop, _ in self.stretches:
            times[person] += stop - start
        return sorted(
            self.stretches, key=lambda one: (-times[one.person], -one.merit, one.start - one.stop)
        )


def diarize(
    audio: Samples, encoder: "VoiceEncoder | None", count: int | None = None
) -> Steps[Diarization]:
    """Without an encoder, it is all person 0's, and is cut at every clear pause."""
    from csm_core.recognition.silero import VoiceActivity

    chances, parts, levels = list[Audio](), list[Windows](), list[Audio]()
    for start in range(0, len(audio), BLOCK):
        if start:
            yield start / len(audio)
        sound = resampled(block := audio[start : start + BLOCK], RATE)
        chances.append(VoiceActivity().chances(sound))
        middles = (np.arange(len(chances[-1])) + 0.5) * STEP_SAMPLES // LEVEL_SAMPLES
        levels.append(envelope(block).take(middles.astype(int), mode="clip"))
        if encoder:
            spans, prints = encoder.windows(sound, chances[-1])
            parts.append(Windows(spans + start // STEP_SAMPLES, prints))
    regions = speech_regions(chance := np.concatenate(chances))
    if not parts or not len((windows := Windows.joined(parts)).spans):
        runs = [(0, *region) for region in speech_regions(chance, ANY_PAUSE)]
        return Diarization([Stretch(*cut, 0) for cut in _cuts(audio, runs)], [])
    parts.clear()
    likeness = windows.prints @ people_in(windows, count).T
    runs = _runs(regions, _likeliest(windows, likeness, regions, np.concatenate(levels)))
    order = [*dict.fromkeys(person for person, _, _ in runs)]
    middles, stretches = windows.spans.mean(1) * STEP_SAMPLES, []
    for person, start, stop in _cuts(audio, runs):
        inside = likeness[slice(*middles.searchsorted([start, stop]))]
        stretches.append(Stretch(order.index(person), start, stop, _clarity(inside, person)))
    return Diarization(stretches, [windows.where(likeness.argmax(1) == person) for person in order])


def _likeliest(
    windows: Windows, likeness: np.ndarray, regions: list[tuple[int, int]], levels: Audio
) -> np.ndarray:
    """Each step's person, by Viterbi's algorithm. People change where it is quiet."""
    people = likeness.shape[1]
    labels = np.zeros(len(levels), np.int8)
    if people == 1 or not regions:
        return labels
    best, second = np.sort(likeness)[:, :-3:-1].T
    evidence = (likeness - best[:, None]) / max(float(np.median(best - second)), 1e-6)
    scores, weights = np.zeros((len(levels), people), np.float32), np.full(len(levels), 1e-6)
    for (start, stop), one in zip(windows.spans.tolist(), evidence, strict=True):
        shape = np.hanning(stop - start + 2)[1:-1]
        scores[start:stop] += shape[:, None] * one
        weights[start:stop] += shape
    scores /= weights[:, None]
    steps = np.concatenate([np.arange(*region) for region in regions])
    costs = np.interp(levels[steps], np.percentile(levels[steps], [5, 60]), [IN_A_PAUSE, IN_A_WORD])
    costs[np.diff(steps, prepend=-2) > 1] = IN_A_PAUSE / 2
    totals, came_from, everyone = (
        np.zeros(people),
        np.zeros((len(steps), people), np.int8),
        np.arange(people),
    )
    for index, (step, cost) in enumerate(zip(steps, costs, strict=True)):
        changed = totals.max() - cost
        came_from[index] = np.where(totals < changed, totals.argmax(), everyone)
        totals = np.maximum(totals, changed) + scores[step]
    person = totals.argmax()
    for index in reversed(range(len(steps))):
        labels[steps[index]], person = person, came_from[index, person]
    return labels


def _runs(regions: list[tuple[int, int]], labels: np.ndarray) -> list[tuple[int, int, int]]:
    """Each one's person, first step and end."""
    runs: list[tuple[int, int, int]] = []
    for first, last in regions:
        changes = (first + 1 + np.flatnonzero(np.diff(labels[first:last]))).tolist()
        for start, stop in pairwise([first, *changes, last]):
            person = int(labels[start])
            goes_on = runs and runs[-1][0] == person and start - runs[-1][2] < LONG_PAUSE
            runs.append((person, runs.pop()[1] if goes_on else start, stop))
    return runs


def _cuts(audio: Samples, runs: list[tuple[int, int, int]]) -> Iterator[tuple[int, int, int]]:
    """In samples, with margins that don't overlap."""
    borders = [(one[2] + other[1]) * STEP_SAMPLES // 2 for one, other in pairwise(runs)]
    for (person, start, stop), earliest, latest in zip(
        runs, [0, *borders], [*borders, len(audio)], strict=False
    ):
        start = max(start * STEP_SAMPLES - MARGIN, earliest)
        stop = min(stop * STEP_SAMPLES + MARGIN, latest)
        for piece in split_at_pauses(between(audio, start, stop), LONGEST) if start < stop else ():
            yield person, start, (start := start + len(piece))


def _clarity(likeness: np.ndarray, person: int) -> float:
    """Its least typical windows count, since one remark of another person spoils a reference."""
    if not len(likeness):
        return 0.01
    alone = (likeness.argmax(1) == person).mean()
    return round(max(float(np.percentile(likeness[:, person], 10) * alone**4), 0.01), 3)

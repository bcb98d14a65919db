"""Turns the probabilities of speech into regions of speech.

Voice activity is judged in steps of 32 ms, which are the unit of time in this package and in Talk.
"""

import numpy as np

from csm_core.audio.files import resampled
from csm_core.rates import SAMPLE_RATE, Audio

RATE = 16_000  # the sample rate that all of this package's networks take
STEP = 512  # samples at RATE
STEP_SAMPLES = STEP * SAMPLE_RATE // RATE  # the same step, at SAMPLE_RATE

# A region is a run of steps above END_PROBABILITY that reaches START_PROBABILITY somewhere.
START_PROBABILITY = 0.5
END_PROBABILITY = 0.25
MIN_PAUSE_STEPS = 6
MIN_SPEECH_STEPS = 4


def speech_in(audio: Audio, shortest_pause: int = MIN_PAUSE_STEPS) -> list[tuple[int, int]]:
    """Return the samples at which each region of a clip's speech starts and stops."""
    from csm_core.recognition.silero import VoiceActivity  # which imports torch

    probabilities = VoiceActivity().probabilities(resampled(audio, RATE))
    regions = speech_regions(probabilities, shortest_pause)
    return [(start * STEP_SAMPLES, stop * STEP_SAMPLES) for start, stop in regions]


def speech_regions(
    probabilities: Audio, shortest_pause: int = MIN_PAUSE_STEPS
) -> list[tuple[int, int]]:
    """Return each region of speech, as its first step and the step after its last.

    Regions that are fewer than `shortest_pause` steps apart are joined.
    """
    may_be_speech = probabilities > END_PROBABILITY
    edges = np.flatnonzero(np.diff(may_be_speech, prepend=False, append=False))
    regions: list[tuple[int, int]] = []
    for start, stop in edges.reshape(-1, 2).tolist():
        if probabilities[start:stop].max() < START_PROBABILITY:
            continue
        if regions and start - regions[-1][1] < shortest_pause:
            start, _ = regions.pop()
        regions.append((start, stop))
    return [(start, stop) for start, stop in regions if stop - start >= MIN_SPEECH_STEPS]

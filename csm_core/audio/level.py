"""Finds the speech in a recording, and brings it to a steady level with a natural margin."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from csm_core.audio.samples import LazyAudio, Samples, blocks
from csm_core.errors import InputError
from csm_core.rates import SAMPLE_RATE, Audio

WINDOW = SAMPLE_RATE // 50
MARGIN = SAMPLE_RATE * 15 // 100  # the model copies the pauses that it hears at a turn's ends
PAUSE_WINDOWS = 13  # longer than the gaps within a word
SILENT_DB = -70.0
TARGET_LUFS = -20.0
MAX_PEAK = 0.95
KNEE = 0.8
METERED_SECONDS = 120  # of a longer recording, spread over it


def envelope(audio: Samples) -> Audio:
    """The level of each 20 ms, in dB below full scale."""
    deviations = np.concatenate([windows.std(axis=1) for windows in _windows(audio)])
    return 20 * np.log10(deviations + np.float32(1e-9))


def _peaks(audio: Samples) -> Audio:
    return np.concatenate([np.abs(windows).max(axis=1) for windows in _windows(audio)])


def _windows(audio: Samples) -> Iterator[Audio]:
    for block in blocks(audio):
        yield np.pad(block, (0, -len(block) % WINDOW), "edge").reshape(-1, WINDOW)


def _sustained(values: Audio) -> Audio:
    """Of each 20 ms, without what is over as soon as a click of the mouse is."""
    return np.median(sliding_window_view(np.pad(values, 3, constant_values=values.min()), 7), 1)


def as_context(audio: Samples, name: str) -> Samples:
    """The recording as the model should hear it."""
    return levelled(trimmed(audio, *speech_span(audio, name)))


def speech_span(audio: Samples, name: str) -> tuple[int, int]:
    """The first and the last sample, with margins that may lie outside the recording."""
    levels = _sustained(envelope(audio))
    if (loud := levels.max()) < SILENT_DB:
        raise InputError(f"{name} is silent. Check the microphone, and record it again.")
    floor = np.percentile(levels, 5)
    voiced = np.flatnonzero(levels > np.clip(floor + 8, loud - 40, loud - 20))
    first = int(voiced[0]) * WINDOW - MARGIN
    return first, min((int(voiced[-1]) + 1) * WINDOW, len(audio)) + MARGIN


def trimmed(audio: Samples, first: int, last: int) -> Samples:
    offset = sum(float(block.mean()) * len(block) for block in blocks(audio)) / len(audio)

    def read(start: int, stop: int) -> Audio:
        start, stop = first + start, first + stop
        inside = audio[max(start, 0) : max(stop, 0)] - np.float32(offset)
        before = min(max(-start, 0), stop - start)
        return np.pad(inside, (before, stop - start - before - len(inside)))

    return LazyAudio(last - first, read)


def levelled(audio: Samples, measured: Samples | None = None) -> Samples:
    """`measured` is the same sound at SAMPLE_RATE, if `audio` has another."""
    import pyloudnorm  # with scipy, which takes a second

    source, audio = audio, audio if measured is None else measured
    if len(audio) <= METERED_SECONDS * SAMPLE_RATE:
        audio = audio[:]  # decoded once, and not at each pass
    source = audio if measured is None else source
    if (levels := envelope(audio)).max() < SILENT_DB - 30:
        return source
    peaks = _peaks(audio)
    # Without a ceiling, a click would keep the speech quiet.
    ceiling = min(2 * _sustained(peaks).max() or peaks.max(), peaks.max())

    def full(part: Audio) -> Audio:  # the meter ignores whatever is below -70 LUFS
        return part.clip(-ceiling, ceiling) / ceiling

    metered = full(_to_meter(audio, levels))
    at_least_a_block = np.pad(metered, (0, max(0, SAMPLE_RATE // 2 - len(metered))))
    loudness = pyloudnorm.Meter(SAMPLE_RATE).integrated_loudness(at_least_a_block)
    gain = min(10 ** ((TARGET_LUFS - loudness) / 20), MAX_PEAK)
    return LazyAudio(len(source), lambda a, b: (full(source[a:b]) * gain).astype(np.float32))


def amplified(audio: Audio, decibels: float) -> Audio:
    """Peaks that would clip are rounded off."""
    louder = audio * np.float32(10 ** (decibels / 20))
    if decibels <= 0:
        return louder
    over = (np.abs(louder) - KNEE).clip(0)
    return louder - np.sign(louder) * (over - (room := MAX_PEAK - KNEE) * np.tanh(over / room))


def _to_meter(audio: Samples, levels: Audio) -> Audio:
    """All of a short recording. Of a long one, seconds chosen evenly among those with sound."""
    if len(audio) <= METERED_SECONDS * SAMPLE_RATE:
        return audio[:]
    seconds = np.maximum.reduceat(levels, np.arange(0, len(levels), SAMPLE_RATE // WINDOW))
    sounding = np.flatnonzero(seconds > seconds.max() - 40)
    chosen = sounding[:: -(-len(sounding) // METERED_SECONDS)] * SAMPLE_RATE
    return np.concatenate([audio[start : start + SAMPLE_RATE] for start in chosen.tolist()])


def split_at_pauses(audio: Samples, longest: float) -> Iterator[Audio]:
    """Pieces of at most so many seconds, each cut at the deepest pause of its second half."""
    most, levels = int(longest * SAMPLE_RATE) // WINDOW, envelope(audio)
    smooth = np.convolve(levels, np.ones(PAUSE_WINDOWS), "same")
    cuts = [0]
    while (left := len(levels) - cuts[-1]) > most:
        first = cuts[-1] + most // 2
        last = cuts[-1] + min(most, left - most // 8)  # so that no scrap is left over
        cuts.append(first + int(smooth[first:last].argmin()))
    return (audio[a * WINDOW : b * WINDOW] for a, b in pairwise([*cuts, len(levels)]))


def outline(audio: Samples, bars: int = 64) -> str:
    """The waveform's peaks, each as a digit."""
    windows = _peaks(audio)
    peaks = np.maximum.reduceat(windows, np.arange(bars) * len(windows) // bars)
    return "".join(map(str, (9 * peaks / max(peaks.max(), 1e-3)).round().astype(int)))

"""Finds the speech in a recording, and brings it to a steady level with a natural margin.

Levels are measured in windows of 20 ms.
"""

import math
from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from csm_core.audio.samples import LazyAudio, Samples, blocks
from csm_core.errors import InputError
from csm_core.rates import SAMPLE_RATE, Audio

WINDOWS_PER_SECOND = 50
WINDOW_SAMPLES = SAMPLE_RATE // WINDOWS_PER_SECOND  # samples
# The 150 ms that are kept before and after speech. The margin matters because the model imitates
# the pauses at the ends of the turns in its context.
MARGIN_SAMPLES = SAMPLE_RATE * 15 // 100
CLICK_WINDOWS = 3  # a sound that is no longer than this, such as a click of the mouse, is ignored
PAUSE_WINDOWS = 13  # longer than the gaps within a word

SILENT_DB = -70.0  # a recording that stays below this has no speech
EMPTY_DB = SILENT_DB - 30  # and one that stays below this isn't worth amplifying
NOISE_PERCENTILE = 5  # this percentile of a recording's levels is taken as its noise floor
ABOVE_NOISE_DB = 8  # a window counts as speech if it is this much louder than the noise floor
# Whatever the noise floor, the threshold for speech is 20 to 40 dB below the loudest window.
MIN_SPEECH_RANGE_DB = 20
MAX_SPEECH_RANGE_DB = 40
PEAK_HEADROOM = 2  # Peaks up to 6 dB above the lasting ones count as speech, and not as clicks.

TARGET_LUFS = -20.0
MAX_PEAK = 0.95
KNEE = 0.8  # the amplitude above which `amplified` rounds peaks off
METERED_SECONDS = 120  # loudness is measured on at most this much, sampled across a recording
MIN_METERED_SAMPLES = SAMPLE_RATE // 2  # the meter needs at least one of its 400 ms blocks


def envelope(audio: Samples) -> Audio:
    """Return the level of each window, in dB relative to full scale."""
    deviations = np.concatenate([windows.std(axis=1) for windows in _windows(audio)])
    return 20 * np.log10(deviations + np.float32(1e-9))


def _peaks(audio: Samples) -> Audio:
    """Return the greatest amplitude in each window."""
    return np.concatenate([np.abs(windows).max(axis=1) for windows in _windows(audio)])


def _windows(audio: Samples) -> Iterator[Audio]:
    """Yield the audio a block at a time, as (windows, window). The last window is padded."""
    for block in blocks(audio):
        padding = -len(block) % WINDOW_SAMPLES
        yield np.pad(block, (0, padding), "edge").reshape(-1, WINDOW_SAMPLES)


def _without_clicks(values: Audio) -> Audio:
    """Filter the windows' levels or peaks by a running median, so that only lasting sound stays."""
    padded = np.pad(values, CLICK_WINDOWS, constant_values=values.min())
    return np.median(sliding_window_view(padded, 2 * CLICK_WINDOWS + 1), axis=1)


def as_context(audio: Samples, name: str) -> Samples:
    """Trim and level a recording for the model's context. `name` is what errors call it."""
    start, stop = speech_span(audio, name)
    return levelled(trimmed(audio, start, stop))


def speech_span(audio: Samples, name: str) -> tuple[int, int]:
    """Return the samples at which the speech starts and stops, or raise if there is none.

    Both include a margin, which may lie outside the recording.
    """
    levels = _without_clicks(envelope(audio))
    loudest = levels.max()
    if loudest < SILENT_DB:
        raise InputError(f"{name} is silent. Check the microphone, and record it again.")
    noise_floor = np.percentile(levels, NOISE_PERCENTILE)
    threshold = np.clip(
        noise_floor + ABOVE_NOISE_DB, loudest - MAX_SPEECH_RANGE_DB, loudest - MIN_SPEECH_RANGE_DB
    )
    voiced = np.flatnonzero(levels > threshold)
    start = int(voiced[0]) * WINDOW_SAMPLES
    stop = min((int(voiced[-1]) + 1) * WINDOW_SAMPLES, len(audio))
    return start - MARGIN_SAMPLES, stop + MARGIN_SAMPLES


def trimmed(audio: Samples, first: int, last: int) -> Samples:
    """Return the samples from `first` up to `last`, without the recording's DC offset.

    What lies outside the recording is silence.
    """
    dc_offset = sum(float(block.mean()) * len(block) for block in blocks(audio)) / len(audio)

    def read(start: int, stop: int) -> Audio:
        length = stop - start
        source_start = first + start
        source_stop = first + stop
        inside = audio[max(source_start, 0) : max(source_stop, 0)] - np.float32(dc_offset)
        silence_before = min(max(-source_start, 0), length)
        silence_after = length - silence_before - len(inside)
        return np.pad(inside, (silence_before, silence_after))

    return LazyAudio(last - first, read)


def levelled(audio: Samples, measured: Samples | None = None) -> Samples:
    """Bring audio to TARGET_LUFS, or as near to that as MAX_PEAK allows.

    If the audio has another rate than SAMPLE_RATE, `measured` is the same sound at SAMPLE_RATE.
    """
    import pyloudnorm  # with scipy, which takes a second

    if measured is None:
        source = reference = _in_memory_if_short(audio)
    else:
        source = audio
        reference = _in_memory_if_short(measured)

    levels = envelope(reference)
    if levels.max() < EMPTY_DB:
        return source
    ceiling = _ceiling(_peaks(reference))

    def at_full_scale(part: Audio) -> Audio:
        return part.clip(-ceiling, ceiling) / ceiling

    # It is metered at full scale, since the meter ignores whatever is below -70 LUFS.
    metered = at_full_scale(_part_to_meter(reference, levels))
    metered = np.pad(metered, (0, max(0, MIN_METERED_SAMPLES - len(metered))))
    loudness = pyloudnorm.Meter(SAMPLE_RATE).integrated_loudness(metered)
    gain = min(10 ** ((TARGET_LUFS - loudness) / 20), MAX_PEAK)

    def read(start: int, stop: int) -> Audio:
        return (at_full_scale(source[start:stop]) * gain).astype(np.float32)

    return LazyAudio(len(source), read)


def _ceiling(peaks: Audio) -> np.float32:
    """Return the amplitude at which to clip, so that a click doesn't keep the speech quiet."""
    highest = peaks.max()
    highest_lasting = _without_clicks(peaks).max()
    if not highest_lasting:
        return highest
    return min(PEAK_HEADROOM * highest_lasting, highest)


def _in_memory_if_short(audio: Samples) -> Samples:
    """Read a short recording now, so that it is decoded once and not at each pass."""
    return audio[:] if len(audio) <= METERED_SECONDS * SAMPLE_RATE else audio


def _part_to_meter(audio: Samples, levels: Audio) -> Audio:
    """Return all of a short recording, or evenly spaced non-silent seconds of a long one."""
    if len(audio) <= METERED_SECONDS * SAMPLE_RATE:
        return audio[:]
    level_by_second = np.maximum.reduceat(levels, np.arange(0, len(levels), WINDOWS_PER_SECOND))
    with_sound = np.flatnonzero(level_by_second > level_by_second.max() - MAX_SPEECH_RANGE_DB)
    stride = math.ceil(len(with_sound) / METERED_SECONDS)
    starts = with_sound[::stride] * SAMPLE_RATE
    return np.concatenate([audio[start : start + SAMPLE_RATE] for start in starts.tolist()])


def amplified(audio: Audio, decibels: float) -> Audio:
    """Change the audio's level, and round off the peaks that would then clip."""
    scaled = audio * np.float32(10 ** (decibels / 20))
    if decibels <= 0:
        return scaled
    headroom = MAX_PEAK - KNEE
    excess = (np.abs(scaled) - KNEE).clip(0)
    rounded_excess = headroom * np.tanh(excess / headroom)
    return scaled - np.sign(scaled) * (excess - rounded_excess)


def split_at_pauses(audio: Samples, longest: float) -> Iterator[Audio]:
    """Split audio into pieces of at most `longest` seconds.

    Each cut is made at the quietest pause between `longest / 2` and `longest` into the piece.
    """
    max_windows = int(longest * SAMPLE_RATE) // WINDOW_SAMPLES
    min_last_windows = max_windows // 8  # so that no scrap is left over at the end
    levels = envelope(audio)
    smoothed = np.convolve(levels, np.ones(PAUSE_WINDOWS), "same")
    cuts = [0]
    while (remaining := len(levels) - cuts[-1]) > max_windows:
        earliest = cuts[-1] + max_windows // 2
        latest = cuts[-1] + min(max_windows, remaining - min_last_windows)
        cuts.append(earliest + int(smoothed[earliest:latest].argmin()))
    cuts.append(len(levels))
    return (audio[start * WINDOW_SAMPLES : stop * WINDOW_SAMPLES] for start, stop in pairwise(cuts))


def outline(audio: Samples, bars: int = 64) -> str:
    """Return a small picture of the waveform: the height of each bar, as a digit from 0 to 9."""
    window_peaks = _peaks(audio)
    bar_starts = np.arange(bars) * len(window_peaks) // bars
    bar_peaks = np.maximum.reduceat(window_peaks, bar_starts)
    heights = 9 * bar_peaks / max(bar_peaks.max(), 1e-3)
    return "".join(map(str, heights.round().astype(int)))

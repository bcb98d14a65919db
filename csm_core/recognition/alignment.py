"""Finds when each word of a clip begins, from Whisper's cross-attention as it reads the text.

A frame here is 20 ms: one output of Whisper's encoder, and one window of the clip's envelope.
"""

from itertools import accumulate, pairwise

import numpy as np

from csm_core.audio.level import MAX_SPEECH_RANGE_DB, NOISE_PERCENTILE, WINDOW_SAMPLES, envelope
from csm_core.rates import Audio
from csm_core.recognition.activity import speech_in

# How far a start may move to reach a dip in the level. Whisper's starts are mostly early.
SEARCH_FRAMES_BEFORE = 3
SEARCH_FRAMES_AFTER = 7
LEAD_FRAMES = 4  # after a pause, a word starts this many frames before its sound does
LEAD_SAMPLES = LEAD_FRAMES * WINDOW_SAMPLES
LONG_PAUSE_STEPS = 31  # of voice activity: a second
PAUSE_EDGE_SAMPLES = 6 * WINDOW_SAMPLES  # voice activity notices the end of speech this late
PAUSE_DB = 6  # a frame at most this far above the noise floor is part of a pause


def align_words(cross_attention: np.ndarray, token_counts: list[int], clip: Audio) -> list[int]:
    """Return the sample at which each word begins.

    `cross_attention` is (heads, tokens + 1, frames), and `token_counts` has each word's length.
    """
    levels = envelope(clip)
    weights = cross_attention[..., : len(levels)]  # without the silence that pads the clip
    weights = weights / np.linalg.norm(weights, axis=-1, keepdims=True).clip(1e-9)
    token_frames = _best_path(weights.mean(0))
    first_tokens = list(accumulate(token_counts, initial=0))[:-1]
    word_frames = [_move_to_dip(levels, frame) for frame in token_frames[first_tokens].tolist()]
    in_order = np.maximum.accumulate(word_frames)
    starts = in_order * WINDOW_SAMPLES
    # Music or noise hides a pause from the levels, so the word after it may start too early.
    for pause_start, pause_stop in _long_pauses(clip):
        is_inside = (starts >= pause_start - PAUSE_EDGE_SAMPLES) & (starts < pause_stop)
        if is_inside.sum() == 1:  # Several would be speech that voice activity has missed.
            starts[is_inside] = np.maximum(starts[is_inside], pause_stop - LEAD_SAMPLES)
    return starts.tolist()


def word_stops(clip: Audio, starts: list[int]) -> list[int]:
    """Return the sample at which each word ends, which is before any pause that follows it."""
    levels = envelope(clip)
    is_sound = levels > _pause_level(levels)
    for pause_start, pause_stop in _long_pauses(clip):
        first_frame = pause_start // WINDOW_SAMPLES
        stop_frame = (pause_stop - LEAD_SAMPLES) // WINDOW_SAMPLES
        is_sound[first_frame:stop_frame] = False
    stops = []
    for start, next_start in pairwise([*starts, len(clip)]):
        first_frame = start // WINDOW_SAMPLES
        stop_frame = next_start // WINDOW_SAMPLES
        sounding = first_frame + np.flatnonzero(is_sound[first_frame:stop_frame])
        if len(sounding):
            stops.append((int(sounding[-1]) + 1) * WINDOW_SAMPLES)
        else:
            stops.append(next_start)
    return stops


def _long_pauses(clip: Audio) -> list[tuple[int, int]]:
    """Return the samples at which each long pause between speech starts and stops."""
    regions = speech_in(clip, LONG_PAUSE_STEPS)
    return [(earlier[1], later[0]) for earlier, later in pairwise(regions)]


def _best_path(scores: np.ndarray) -> np.ndarray:
    """Return each token's first frame, given (tokens, frames) scores.

    The frames are divided among the tokens, in order, so that the sum of their scores is highest.
    """
    frames = scores.shape[1]
    # prefix_sums[token, n] is the token's score for the first n frames.
    prefix_sums = np.pad(scores.cumsum(1), ((0, 0), (1, 0)))
    # totals[n] is the best score of the tokens so far, if the latest of them ends at frame n.
    totals = prefix_sums[0]
    # For each token after the first, its best start for every frame at which it might end.
    starts_by_end: list[np.ndarray] = []
    for sums in prefix_sums[1:]:
        gains = totals - sums  # the score of starting at each frame, less a term for the end
        best_gains = np.maximum.accumulate(gains)
        record_starts = np.where(gains == best_gains, np.arange(len(sums)), 0)
        starts_by_end.append(np.maximum.accumulate(record_starts))
        totals = best_gains + sums

    # Going backwards, each token ends where the one after it starts.
    starts = []
    end = frames
    for best_starts in reversed(starts_by_end):
        end = best_starts[end]
        starts.append(end)
    return np.array([0, *reversed(starts)]).clip(max=frames - 1)


def _move_to_dip(levels: Audio, frame: int) -> int:
    """Move a word's start to a quiet frame nearby, so that a cut there doesn't click.

    A start that lies in a pause moves on, to shortly before the sound resumes.
    """
    nearby = np.arange(
        max(frame - SEARCH_FRAMES_BEFORE, 0), min(frame + SEARCH_FRAMES_AFTER, len(levels))
    )
    distances = abs(nearby - frame - 1)  # each frame away counts as 1 dB louder
    dip = int(nearby[(levels[nearby] + distances).argmin()])

    sound_resumes = dip + int((levels[dip:] > _pause_level(levels)).argmax())
    return max(dip, sound_resumes - LEAD_FRAMES)


def _pause_level(levels: Audio) -> float:
    """Return the level, in dB, up to which a frame is part of a pause."""
    noise_floor = np.percentile(levels, NOISE_PERCENTILE)
    return float(max(noise_floor + PAUSE_DB, levels.max() - MAX_SPEECH_RANGE_DB))

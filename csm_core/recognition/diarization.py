"""Finds who speaks when, and cuts a recording of any length into short stretches of one person."""

from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from csm_core.audio.files import resampled
from csm_core.audio.level import MARGIN_SAMPLES, envelope, split_at_pauses
from csm_core.audio.level import WINDOW_SAMPLES as LEVEL_SAMPLES
from csm_core.audio.samples import Samples, between
from csm_core.jobs import Steps
from csm_core.rates import Audio
from csm_core.recognition.activity import RATE, STEP_SAMPLES, speech_regions
from csm_core.recognition.clustering import people_in
from csm_core.recognition.embeddings import Embedding, SpeechWindows
from csm_core.recognition.options import MAX_CLIP_SECONDS
from csm_core.recognition.reference import merit

if TYPE_CHECKING:
    from csm_core.recognition.voice_encoder import VoiceEncoder

BLOCK_SAMPLES = 1875 * STEP_SAMPLES  # a minute, which is analysed in one step of the job

# The penalty for a change of speaker in `_viterbi`. A cost of N is outweighed by about N steps (of
# 32 ms) that clearly sound like the other person.
CHANGE_COST_WHEN_LOUD = 12
CHANGE_COST_WHEN_QUIET = 3
CHANGE_COST_AFTER_PAUSE = CHANGE_COST_WHEN_QUIET / 2
# The percentiles of the speech's levels at which the quiet and the loud cost apply.
QUIET_PERCENTILE = 5
LOUD_PERCENTILE = 60

LONG_PAUSE_STEPS = 62  # a pause this long ends a turn even if the same person goes on
CLEAR_PAUSE_STEPS = 16  # a pause this long ends a turn when people can't be told apart

MIN_CLARITY = 0.01  # the lowest measured clarity, so that 0 can mean "not measured"
CLARITY_PERCENTILE = 10


class Stretch(NamedTuple):
    """A part of a recording in which one person speaks, short enough for Whisper."""

    person: int  # people are numbered in the order in which they first speak
    start: int  # in samples
    stop: int
    clarity: float  # from 0 to 1: how surely it is that person, and nobody else

    @property
    def merit(self) -> float:
        """How good the stretch is as the reference for its person's voice."""
        return merit(self.clarity, self.stop - self.start)


class Diarization(NamedTuple):
    """The stretches of a recording in order, and the voice of each person in it."""

    stretches: list[Stretch]
    people: list[Embedding]  # empty, if there was no encoder or no speech
    people_heard: int = 0  # how many the model itself counts, whatever number it was given

    def best(self) -> list[Stretch]:
        """Rank the stretches as references for a voice.

        Those of the person who speaks most come first. Each person's go by merit, then by length.
        """
        samples_by_person: Counter[int] = Counter()
        for stretch in self.stretches:
            samples_by_person[stretch.person] += stretch.stop - stretch.start

        def rank(stretch: Stretch) -> tuple[int, float, int]:
            length = stretch.stop - stretch.start
            return -samples_by_person[stretch.person], -stretch.merit, -length

        return sorted(self.stretches, key=rank)


class _Analysis(NamedTuple):
    """What one pass over the recording measures."""

    speech_probabilities: Audio  # of each step
    levels: Audio  # of each step, in dB
    windows: SpeechWindows | None  # None without an encoder


class _SpeakerTurn(NamedTuple):
    """One person's speech, of any length, up to a change of speaker or a long pause."""

    person: int  # the index of their cluster
    start: int  # in steps
    stop: int


def diarize(
    audio: Samples, encoder: "VoiceEncoder | None", count: int | None = None
) -> Steps[Diarization]:
    """Split a recording among `count` people, or among as many as are found.

    Without an encoder all of it is person 0's, and it is cut at every clear pause.
    """
    probabilities, levels, windows = yield from _analyse(audio, encoder)
    if windows is None or not len(windows.spans):
        regions = speech_regions(probabilities, CLEAR_PAUSE_STEPS)
        turns = [_SpeakerTurn(0, start, stop) for start, stop in regions]
        return Diarization(list(_cut_into_stretches(audio, turns)), people=[])

    voices = people_in(windows, count)
    similarities = windows.embeddings @ np.stack(voices).T  # (windows, people)
    regions = speech_regions(probabilities)
    turns = _speaker_turns(regions, _label_steps(windows, similarities, regions, levels))
    by_first_turn = list(dict.fromkeys(turn.person for turn in turns))

    window_middles = windows.spans.mean(1) * STEP_SAMPLES
    stretches: list[Stretch] = []
    for person, start, stop, _ in _cut_into_stretches(audio, turns):
        first_window, end_window = window_middles.searchsorted([start, stop])
        clarity = _clarity(similarities[first_window:end_window], person)
        stretches.append(Stretch(by_first_turn.index(person), start, stop, clarity))

    people = [voices[person] for person in by_first_turn]
    people_heard = len(people_in(windows)) if count else len(people)
    return Diarization(stretches, people, people_heard)


def _analyse(audio: Samples, encoder: "VoiceEncoder | None") -> Steps[_Analysis]:
    """Measure a recording a block at a time, so that a long one is never all in memory."""
    from csm_core.recognition.silero import VoiceActivity

    probabilities: list[Audio] = []
    levels: list[Audio] = []
    windows: list[SpeechWindows] = []
    for start in range(0, len(audio), BLOCK_SAMPLES):
        if start:
            yield start / len(audio)
        block = audio[start : start + BLOCK_SAMPLES]
        sound = resampled(block, RATE)
        block_probabilities = VoiceActivity().probabilities(sound)
        probabilities.append(block_probabilities)
        levels.append(_step_levels(block, len(block_probabilities)))
        if encoder:
            spans, embeddings = encoder.windows_in(sound, block_probabilities)
            windows.append(SpeechWindows(spans + start // STEP_SAMPLES, embeddings))
    return _Analysis(
        speech_probabilities=np.concatenate(probabilities),
        levels=np.concatenate(levels),
        windows=SpeechWindows.joined(windows) if windows else None,
    )


def _step_levels(block: Audio, steps: int) -> Audio:
    """Return the level at the middle of each step, in dB."""
    middles = (np.arange(steps) + 0.5) * STEP_SAMPLES // LEVEL_SAMPLES
    return envelope(block).take(middles.astype(int), mode="clip")


def _label_steps(
    windows: SpeechWindows, similarities: np.ndarray, regions: list[tuple[int, int]], levels: Audio
) -> np.ndarray:
    """Return the likeliest person at each step. Steps outside the regions of speech get 0."""
    labels = np.zeros(len(levels), np.int8)
    people = similarities.shape[1]
    if people == 1 or not regions:
        return labels
    scores = _step_scores(windows, similarities, len(levels))
    speech_steps = np.concatenate([np.arange(start, stop) for start, stop in regions])
    labels[speech_steps] = _viterbi(scores, speech_steps, _change_costs(speech_steps, levels))
    return labels


def _step_scores(windows: SpeechWindows, similarities: np.ndarray, steps: int) -> np.ndarray:
    """Return (steps, people) scores: 0 for the likeliest person, and about -1 for the next.

    A step's score is the mean over the windows that hold it, which count most at their middles.
    """
    ranked = np.sort(similarities)
    best = ranked[:, -1]
    runner_up = ranked[:, -2]
    typical_lead = max(float(np.median(best - runner_up)), 1e-6)
    window_scores = (similarities - best[:, None]) / typical_lead

    scores = np.zeros((steps, similarities.shape[1]), np.float32)
    weights = np.full(steps, 1e-6)
    for (start, stop), window_score in zip(windows.spans.tolist(), window_scores, strict=True):
        taper = np.hanning(stop - start + 2)[1:-1]  # without the zeros at its ends
        scores[start:stop] += taper[:, None] * window_score
        weights[start:stop] += taper
    scores /= weights[:, None]
    return scores


def _change_costs(speech_steps: np.ndarray, levels: Audio) -> np.ndarray:
    """Return what a change of speaker costs at each step of speech: less where it is quiet."""
    speech_levels = levels[speech_steps]
    quiet_and_loud = np.percentile(speech_levels, [QUIET_PERCENTILE, LOUD_PERCENTILE])
    costs = np.interp(
        speech_levels, quiet_and_loud, [CHANGE_COST_WHEN_QUIET, CHANGE_COST_WHEN_LOUD]
    )
    follows_pause = np.diff(speech_steps, prepend=-2) > 1
    costs[follows_pause] = CHANGE_COST_AFTER_PAUSE
    return costs


def _viterbi(scores: np.ndarray, steps: np.ndarray, change_costs: np.ndarray) -> np.ndarray:
    """Return a person for each of these steps, so that the scores less the costs are highest."""
    people = scores.shape[1]
    same_person = np.arange(people)
    totals = np.zeros(people)  # of the best path that ends with each person
    came_from = np.zeros((len(steps), people), np.int8)
    for index, (step, cost) in enumerate(zip(steps, change_costs, strict=True)):
        total_if_changed = totals.max() - cost
        came_from[index] = np.where(totals < total_if_changed, totals.argmax(), same_person)
        totals = np.maximum(totals, total_if_changed) + scores[step]

    path = np.zeros(len(steps), np.int8)
    person = totals.argmax()
    for index in reversed(range(len(steps))):
        path[index] = person
        person = came_from[index, person]
    return path


def _speaker_turns(regions: list[tuple[int, int]], labels: np.ndarray) -> list[_SpeakerTurn]:
    """Split the regions where the person changes, and join one person's across short pauses."""
    turns: list[_SpeakerTurn] = []
    for region_start, region_stop in regions:
        changes = region_start + 1 + np.flatnonzero(np.diff(labels[region_start:region_stop]))
        for start, stop in pairwise([region_start, *changes.tolist(), region_stop]):
            person = int(labels[start])
            if turns and turns[-1].person == person and start - turns[-1].stop < LONG_PAUSE_STEPS:
                start = turns.pop().start
            turns.append(_SpeakerTurn(person, start, stop))
    return turns


def _cut_into_stretches(audio: Samples, turns: list[_SpeakerTurn]) -> Iterator[Stretch]:
    """Give the turns margins that don't overlap, and split the long ones. No clarity is set."""
    midpoints = [
        (before.stop + after.start) * STEP_SAMPLES // 2 for before, after in pairwise(turns)
    ]
    borders = [0, *midpoints, len(audio)]
    for index, turn in enumerate(turns):
        start = max(turn.start * STEP_SAMPLES - MARGIN_SAMPLES, borders[index])
        stop = min(turn.stop * STEP_SAMPLES + MARGIN_SAMPLES, borders[index + 1])
        if start >= stop:
            continue
        for piece in split_at_pauses(between(audio, start, stop), MAX_CLIP_SECONDS):
            yield Stretch(turn.person, start, start + len(piece), clarity=0)
            start += len(piece)


def _clarity(similarities: np.ndarray, person: int) -> float:
    """Rate how surely a stretch is only this person, from its (windows, people) similarities.

    The rating goes by the windows that are least like the person, since a single remark by someone
    else spoils the stretch as a reference for a voice.
    """
    if not len(similarities):
        return MIN_CLARITY
    own_share = (similarities.argmax(1) == person).mean()
    low_similarity = np.percentile(similarities[:, person], CLARITY_PERCENTILE)
    clarity = float(low_similarity * own_share**4)
    return round(max(clarity, MIN_CLARITY), 3)

"""Cuts the microphone's input into steps of 32 ms, and tells the person's speech from the echo."""

from collections import deque
from collections.abc import Iterator

import av
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from csm_core.audio.files import from_frame, to_frame
from csm_core.rates import SAMPLE_RATE, Audio
from csm_core.recognition import activity
from csm_core.recognition.activity import END_PROBABILITY, START_PROBABILITY, STEP_SAMPLES
from csm_core.recognition.silero import VoiceActivity

LEAD_IN_STEPS = 9  # an utterance's recording includes this many steps from before it was detected

DELAY_STEPS = 32  # the longest delay from playing a sound to picking up its echo: about a second
# An echo is smeared in time, so these steps around each delay count too.
SPREAD_EARLY_STEPS = 2
SPREAD_LATE_STEPS = 6
MIN_OBSERVATIONS = 10  # loud steps of playback needed to trust the estimate for a delay
MAX_OBSERVATIONS = 250  # steps of playback that are remembered
LOW_QUANTILE = 0.08  # stands in for the minimum, which noise would spoil

# These are all ratios of power.
AUDIBLE_POWER = 1e-5  # relative to full scale; quieter playback counts as silence
LOUD_SHARE = 0.1  # a played step is "loud" above this share of the loudest one
# A "coupling" is the ratio of an echo to the sound that was played.
INITIAL_COUPLING = 0.04
MIN_COUPLING = 1e-5
INTELLIGIBLE_COUPLING = 100 * MIN_COUPLING  # above this, words may be made out in the echo
PERSON_OVER_ECHO = 10  # input counts as a person only above this multiple of the expected echo


class EchoGuard:
    """Tells a person from the echo that the browser's echo cancellation leaves, by its level.

    An echo is there whenever the loudspeaker was loud one delay earlier, and a person only now
    and then. So the least that the microphone picks up at those moments is the echo alone.
    """

    def __init__(self) -> None:
        self._peak_power = 0.0  # of what has been played since the last step
        length = DELAY_STEPS + SPREAD_LATE_STEPS
        self._played_powers = deque([0.0] * length, maxlen=length)  # by step, the latest first
        # Each has the microphone's power at one step, and then the played power at each delay.
        self._observations: deque[np.ndarray] = deque(maxlen=MAX_OBSERVATIONS)
        self._couplings = np.full(DELAY_STEPS, INITIAL_COUPLING)  # by delay

    @property
    def is_heard(self) -> bool:
        """Whether the microphone may pick up the loudspeaker well enough to make out words."""
        return bool(self._couplings.max() > INTELLIGIBLE_COUPLING)

    def played(self, audio: Audio) -> None:
        """Note audio that the loudspeaker has just played."""
        for start in range(0, len(audio), STEP_SAMPLES):
            power = float(audio[start : start + STEP_SAMPLES].var())
            self._peak_power = max(self._peak_power, power)

    def is_echo(self, step: Audio) -> bool:
        """Return whether a step of input may be only echo. Call this for every step, in order."""
        self._played_powers.appendleft(self._peak_power)
        self._peak_power = 0.0
        played = np.array(self._played_powers)
        if played.max() < AUDIBLE_POWER:
            return False

        input_power = float(step.var())
        self._observations.append(np.array([input_power, *played[:DELAY_STEPS]]))
        self._couplings = _estimate_couplings(np.array(self._observations))

        padded = np.pad(played, (SPREAD_EARLY_STEPS, 0))
        spread_steps = SPREAD_EARLY_STEPS + 1 + SPREAD_LATE_STEPS
        loudest_near_delay = sliding_window_view(padded, spread_steps).max(1)
        expected_echo = (self._couplings * loudest_near_delay).max()
        return bool(input_power <= PERSON_OVER_ECHO * expected_echo)


def _estimate_couplings(observations: np.ndarray) -> np.ndarray:
    """Return, for each delay, the ratio of the echo's power to the power that was played."""
    input_power = observations[:, :1]  # (steps, 1)
    played = observations[:, 1:]  # (steps, delays)
    is_loud = played > max(LOUD_SHARE * played.max(), AUDIBLE_POWER)
    ratios = np.where(is_loud, input_power / played.clip(AUDIBLE_POWER), np.inf)
    ascending = np.sort(ratios, axis=0)  # so the steps that weren't loud come last
    loud_counts = is_loud.sum(0)
    low_ranks = (LOW_QUANTILE * loud_counts).astype(int)
    couplings = ascending[low_ranks, range(DELAY_STEPS)].clip(MIN_COUPLING)
    is_unknown = loud_counts < MIN_OBSERVATIONS
    return np.where(is_unknown, couplings.clip(max=INITIAL_COUPLING), couplings)


class _StepQueue:
    """Resamples the input to one rate, and queues it in whole steps."""

    def __init__(self, input_rate: int, rate: int, step_samples: int) -> None:
        self.steps: deque[Audio] = deque()
        self._input_rate = input_rate
        self._resampler = av.AudioResampler("flt", rate=rate, frame_size=step_samples)

    def push(self, audio: Audio) -> None:
        frames = self._resampler.resample(to_frame(audio, self._input_rate))
        self.steps.extend(map(from_frame, frames))


class Microphone:
    """Judges each step of an input at this sample rate, and records the person's utterances."""

    def __init__(self, rate: int) -> None:
        self.echo = EchoGuard()
        self._activity = VoiceActivity()
        self._was_speech = False
        self._for_recording = _StepQueue(rate, SAMPLE_RATE, STEP_SAMPLES)
        self._for_activity = _StepQueue(rate, activity.RATE, activity.STEP)
        self._recorded: list[Audio] = []  # the open utterance's steps, or else only a lead-in
        self._is_open = False

    def hear(self, audio: Audio, is_guarded: bool = True) -> Iterator[bool]:
        """Take more input, and yield for each step that it completes whether that is speech.

        While `is_guarded`, a step that may be only the loudspeaker's echo isn't speech.
        """
        self._for_recording.push(audio)
        self._for_activity.push(audio)
        while self._for_recording.steps and self._for_activity.steps:
            step = self._for_recording.steps.popleft()
            self._recorded.append(step)
            if not self._is_open:
                del self._recorded[:-LEAD_IN_STEPS]

            probability = self._activity.probabilities(self._for_activity.steps.popleft())[0]
            threshold = END_PROBABILITY if self._was_speech else START_PROBABILITY
            self._was_speech = bool(probability > threshold)
            is_echo = self.echo.is_echo(step)  # also when unguarded, so that it goes on learning
            yield self._was_speech and not (is_guarded and is_echo)

    def open(self) -> None:
        """Begin to record an utterance, with the steps that led up to it."""
        self._is_open = True

    def utterance(self) -> Audio:
        """Return the utterance's audio so far."""
        return np.concatenate([np.zeros(0, np.float32), *self._recorded])

    def close(self) -> Audio:
        """End the utterance, and return its audio."""
        utterance = self.utterance()
        self._recorded = []
        self._is_open = False
        return utterance

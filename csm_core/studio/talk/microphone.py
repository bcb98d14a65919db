"""The person's microphone: which of its steps are their speech, and not the loudspeaker's."""

from collections import deque
from collections.abc import Iterator

import av
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from csm_core.audio.files import from_frame, to_frame
from csm_core.rates import SAMPLE_RATE, Audio
from csm_core.recognition import activity
from csm_core.recognition.silero import VoiceActivity

STEP = activity.STEP * SAMPLE_RATE // activity.RATE  # samples
LEAD_IN = 9  # steps before an utterance is noticed, which belong to it
DELAYS = 32  # steps within which what is played comes back: a second
EARLY, LATE = 2, 6  # steps by which an echo spreads
LEARNT, REMEMBERED = 10, 250  # steps of playing, from which a delay's echo is known
LOW = 0.08  # the quantile that stands for the least, which noise would spoil
# Ratios of power.
AUDIBLE, LOUD = 1e-5, 0.1  # to full scale; and to the loudest of what is played
FIRST_GUESS, LEAST = 0.04, 1e-5  # of the echo to what is played
MARGIN = 10  # by which a person must be louder than the echo


class EchoGuard:
    """Tells what the browser's echo cancellation leaves from a person, by its level.

    An echo is there whenever the loudspeaker was loud, one delay earlier, and a person only now
    and then. So the least that the microphone hears at those moments is the echo alone.
    """

    def __init__(self) -> None:
        self._playing = 0.0  # the greatest power since the last step
        self._played = deque([0.0] * (DELAYS + LATE), DELAYS + LATE)  # the latest first
        self._seen = deque[np.ndarray](maxlen=REMEMBERED)  # the power heard, and those played
        self._couplings = np.full(DELAYS, FIRST_GUESS)

    @property
    def is_heard(self) -> bool:
        """Whether the microphone may hear the loudspeaker well enough to make out words."""
        return bool(self._couplings.max() > 100 * LEAST)

    def played(self, audio: Audio) -> None:
        powers = (float(audio[at : at + STEP].var()) for at in range(0, len(audio), STEP))
        self._playing = max([self._playing, *powers])

    def is_echo(self, step: Audio) -> bool:
        self._played.appendleft(self._playing)
        self._playing, power, played = 0.0, float(step.var()), np.array(self._played)
        if played.max() < AUDIBLE:
            return False
        self._seen.append(np.array([power, *played[:DELAYS]]))
        self._couplings = self._learn(np.array(self._seen))
        spread = sliding_window_view(np.pad(played, (EARLY, 0)), EARLY + 1 + LATE).max(1)
        return bool(power <= MARGIN * (self._couplings * spread).max())

    def _learn(self, seen: np.ndarray) -> np.ndarray:
        """For each delay, the ratio of the echo's power to what is played."""
        heard, played = seen[:, :1], seen[:, 1:]
        is_loud = played > max(LOUD * played.max(), AUDIBLE)
        ratios = np.sort(np.where(is_loud, heard / played.clip(AUDIBLE), np.inf), axis=0)
        counts = is_loud.sum(0)
        lows = ratios[(LOW * counts).astype(int), range(DELAYS)].clip(LEAST)
        return np.where(counts < LEARNT, lows.clip(max=FIRST_GUESS), lows)


class Microphone:
    def __init__(self, rate: int) -> None:
        self.echo = EchoGuard()
        self._rate, self._activity, self._was_speech = rate, VoiceActivity(), False
        sizes = {SAMPLE_RATE: STEP, activity.RATE: activity.STEP}
        self._resamplers = [
            av.AudioResampler("flt", rate=r, frame_size=n) for r, n in sizes.items()
        ]
        self._ready = deque[Audio](), deque[Audio]()  # at each of those rates
        self._steps: list[Audio] = []
        self._is_open = False

    def hear(self, audio: Audio, is_guarded: bool = True) -> Iterator[bool]:
        """For each step that this completes, whether it is speech."""
        for resampler, ready in zip(self._resamplers, self._ready, strict=True):
            ready.extend(map(from_frame, resampler.resample(to_frame(audio, self._rate))))
        while all(self._ready):
            step, coarse = (ready.popleft() for ready in self._ready)
            self._steps.append(step)
            if not self._is_open:
                del self._steps[:-LEAD_IN]
            least = activity.ENDS if self._was_speech else activity.BEGINS
            self._was_speech = bool(self._activity.chances(coarse)[0] > least)
            yield not (self.echo.is_echo(step) and is_guarded) and self._was_speech

    def open(self) -> None:
        self._is_open = True

    def utterance(self) -> Audio:
        return np.concatenate([np.zeros(0, np.float32), *self._steps])

    def close(self) -> Audio:
        utterance, self._steps, self._is_open = self.utterance(), [], False
        return utterance

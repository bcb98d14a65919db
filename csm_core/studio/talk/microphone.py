"""The person's microphone: which of its steps are their speech, and not the loudspeaker's."""

from collections import deque
from collections.abc import Iterator

import av
import numpy as np

from csm_core.audio.files import from_frame, to_frame
from csm_core.rates import SAMPLE_RATE, Audio
from csm_core.recognition import activity
from csm_core.recognition.silero import VoiceActivity

STEP = activity.STEP * SAMPLE_RATE // activity.RATE  # samples
LEAD_IN = 9  # steps before an utterance is noticed, which belong to it
ECHO_STEPS = 16  # within which what is played comes back: half a second
LEARNT, REMEMBERED = 25, 120  # steps of playing, from which the echo's level is known
# Ratios of power.
AUDIBLE = 1e-5
FIRST_GUESS = 0.1  # of the echo to what is played
MARGIN = 4  # by which a person must be louder than the echo


class EchoGuard:
    """What the browser's echo cancellation leaves is told from a person by its level."""

    def __init__(self) -> None:
        self._playing = 0.0  # the greatest power since the last step
        self._played = deque([0.0], ECHO_STEPS)
        self._ratios = deque[float](maxlen=REMEMBERED)

    @property
    def coupling(self) -> float:
        """Of the microphone's power to the loudspeaker's."""
        return (
            float(np.percentile(self._ratios, 85)) if len(self._ratios) >= LEARNT else FIRST_GUESS
        )

    @property
    def is_heard(self) -> bool:
        """Whether the microphone may hear the loudspeaker well enough to make out words."""
        return self.coupling > 1e-3

    def played(self, audio: Audio) -> None:
        powers = (float(audio[at : at + STEP].var()) for at in range(0, len(audio), STEP))
        self._playing = max([self._playing, *powers])

    def is_echo(self, step: Audio) -> bool:
        self._played.append(self._playing)
        self._playing = 0.0
        if (loudest := max(self._played)) < AUDIBLE:
            return False
        ratio = float(step.var()) / loudest
        # Whoever breaks in stops the playing, and so teaches it little.
        if self._played[-1] > AUDIBLE:
            self._ratios.append(ratio)
        return ratio <= MARGIN * self.coupling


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

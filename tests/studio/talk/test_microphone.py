"""The loudspeaker's echo, and a person who talks over it."""

import numpy as np
import pytest

from csm_core.rates import SAMPLE_RATE
from csm_core.recognition.activity import STEP_SAMPLES
from csm_core.studio.talk.microphone import Microphone
from csm_core.studio.talk.turn_taking import ONSET_STEPS

BLOCK = 480


def noticed(answer, heard):
    """The second at which an utterance would open, or None."""
    microphone, steps = Microphone(SAMPLE_RATE), ""
    for at in range(0, len(heard) - BLOCK, BLOCK):
        microphone.echo.played(answer[at : at + BLOCK])
        steps += "".join(".x"[is_speech] for is_speech in microphone.hear(heard[at : at + BLOCK]))
    found = steps.find("x" * ONSET_STEPS)
    return None if found < 0 else (found + ONSET_STEPS) * STEP_SAMPLES / SAMPLE_RATE


def placed(audio, second, decibels, like):
    moved = np.pad(audio, (int(second * SAMPLE_RATE), len(like)))[: len(like)]
    return moved * np.float32(10 ** (decibels / 20))


@pytest.fixture(scope="module")
def answer(context):
    return np.tile(context[0].audio, 2)


def hiss(like):
    return np.random.default_rng(0).normal(0, 2e-4, len(like)).astype(np.float32)


@pytest.mark.parametrize("delay", [0.02, 0.11, 0.35, 0.7])
@pytest.mark.parametrize("decibels", [-6, -15, -30])
def test_an_echo_and_its_reverberation_are_nobody(answer, delay, decibels):
    echoes = (placed(answer, delay + n * 0.047, decibels - 7 * n, answer) for n in range(4))
    assert noticed(answer, sum(echoes) + hiss(answer)) is None


@pytest.mark.parametrize(
    ("echo", "person", "second", "within"),
    [(-99, 0, 0.3, 0.6), (-99, -15, 0.3, 2), (-99, -20, 4, 0.4), (-15, 0, 4, 0.4), (-6, 0, 4, 1)],
)
def test_a_person_is_noticed_over_it(answer, context, echo, person, second, within):
    voice = placed(context[1].audio, second, person, answer)
    found = noticed(answer, placed(answer, 0.1, echo, answer) + voice + hiss(answer))
    assert second < found <= second + 0.15 + within  # the clip begins with a margin

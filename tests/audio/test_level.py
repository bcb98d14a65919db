import numpy as np
import pyloudnorm
import pytest

from csm_core import CsmError
from csm_core.audio.level import as_context

HISS = np.random.default_rng(0).normal(0, 3e-4, 72_000).astype(np.float32)
CLICK = np.pad(np.float32([0.9, -0.9] * 50), 2370)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda audio: audio * 0.003,
        lambda audio: np.clip(audio * 8, -1, 1),
        lambda audio: audio + 0.2,
        lambda audio: np.pad(audio, 72_000),
        lambda audio: np.concatenate([HISS, audio, HISS]),
        lambda audio: np.concatenate([CLICK, 0 * HISS, audio / 10, 0 * HISS, CLICK]),
        lambda audio: audio[np.flatnonzero(abs(audio) > 0.02)[0] :],
    ],
    ids=["quiet", "clipped", "offset", "silence around", "hiss around", "clicks", "no margin"],
)
def test_a_recording_comes_to_one_level_and_margin(context, spoil):
    clean, heard = (as_context(a, "")[:] for a in (context[1].audio, spoil(context[1].audio)))
    assert pyloudnorm.Meter(24_000).integrated_loudness(heard) == pytest.approx(-20, abs=1)
    assert len(heard) == pytest.approx(len(clean), abs=4800)
    assert max(heard[:2400].std(), heard[-2400:].std()) < 0.01


@pytest.mark.parametrize("audio", [np.zeros(24_000), np.full(9, 0.5), HISS / 10])
def test_silence_is_refused_by_name(audio):
    with pytest.raises(CsmError, match=r"take\.wav is silent"):
        as_context(audio.astype(np.float32), "take.wav")


def test_a_long_recording_is_levelled_like_a_short_one(context):
    talk = np.concatenate([context[0].audio, np.zeros(200_000, np.float32), context[1].audio / 2])
    heard = as_context(np.tile(talk, 30) / 20, "")
    assert len(heard) > 400 * 24_000
    assert pyloudnorm.Meter(24_000).integrated_loudness(heard[:]) == pytest.approx(-20, abs=1)
    for start, stop in [(0, 5), (3599, 3601), (len(heard) - 4000, len(heard) + 9)]:
        assert np.array_equal(heard[start:stop], heard[:][start:stop])

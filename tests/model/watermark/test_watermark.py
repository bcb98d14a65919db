import numpy as np
import pytest

from csm_core import load_audio
from csm_core.audio.encoding import write_audio
from csm_core.model.watermark.detector import BLOCK_SLICES, SLICE, Detection, detect
from csm_core.model.watermark.marker import watermark_chunks
from csm_core.rates import SAMPLE_RATE
from tests.support.media import likeness


@pytest.fixture(scope="module")
def takes(engine, context):
    options = {"context": context, "speaker": 1, "seed": 3}
    line = "we can talk about it tomorrow"
    return engine.generate(line, **options), engine.generate(line, watermark=False, **options)


@pytest.fixture(scope="module")
def recorded(context):
    return np.concatenate([turn.audio for turn in context])


def encoded(audio, kind, folder):
    with (folder / "file").open("wb") as file:
        write_audio(file, [audio], kind)
    return load_audio(folder / "file")


def test_speech_is_marked_by_default_and_stays_the_same_speech(takes):
    ours, plain = takes
    assert (detect(ours.audio).marked, detect(plain.audio).marked) == (True, False)
    assert ours.codes.tolist() == plain.codes.tolist()
    assert len(ours.audio) == len(plain.audio)
    assert likeness(ours.audio, plain.audio) > 0.97


def test_the_mark_leaves_no_step_between_frames(takes):
    steps = np.abs(np.diff(takes[0].audio - takes[1].audio, 2))
    assert steps[1918::1920].mean() < 2 * steps.mean()


@pytest.mark.parametrize("kind", ["wav", "flac", "mp3", "opus", "aac"])
def test_it_survives_each_format(takes, tmp_path, kind):
    assert detect(encoded(takes[0].audio * 0.3, kind, tmp_path)).marked


def test_it_is_found_in_a_conversation_that_is_mostly_recorded(takes, recorded):
    found = detect(np.concatenate([recorded, takes[0].audio, recorded]))
    assert found.marked
    assert found.share < 0.5
    assert not detect(recorded).marked
    assert not detect(np.zeros(48_000, np.float32)).marked


@pytest.mark.parametrize("kind", ["wav", "mp3", "opus"])
@pytest.mark.parametrize("seconds_before", [0, 3.5, 5.17, 8])
def test_one_second_is_found_wherever_it_lies(takes, recorded, tmp_path, kind, seconds_before):
    speech = recorded[: 8 * SAMPLE_RATE]
    audio = np.insert(speech, int(seconds_before * SAMPLE_RATE), takes[0].audio[:SAMPLE_RATE])
    found = detect(encoded(audio, kind, tmp_path))
    assert found.marked
    assert found.share == pytest.approx(1 / 9, abs=0.03)


def test_a_line_across_two_blocks_is_found_and_counted_once(takes, recorded):
    boundary = BLOCK_SLICES * SLICE
    speech = np.resize(recorded, boundary + 5 * SAMPLE_RATE)
    audio = np.insert(speech, boundary - SAMPLE_RATE // 2, takes[0].audio[:SAMPLE_RATE])
    assert detect(audio).share * len(audio) == pytest.approx(SAMPLE_RATE, rel=0.25)


def test_silence_plays_no_part_in_the_share(takes):
    assert detect(np.pad(takes[0].audio, 3 * SAMPLE_RATE)).share > 0.9


def test_a_long_passage_is_found_under_noise(takes):
    speech = np.tile(takes[0].audio, 3)
    noise = np.random.default_rng(0).normal(0, speech.std() / 7, len(speech))
    assert detect((speech + noise).astype(np.float32)).marked


@pytest.mark.parametrize("hertz", [60, 440, 831, 953, 1747])
def test_a_tone_is_not_taken_for_the_watermark(hertz, tmp_path):
    seconds = np.arange(5 * SAMPLE_RATE) / SAMPLE_RATE
    tone = (0.3 * np.sin(2 * np.pi * hertz * seconds)).astype(np.float32)
    assert not detect(encoded(tone, "wav", tmp_path)).marked


@pytest.mark.parametrize("samples", [0, 100, SLICE, 10 * SAMPLE_RATE])
def test_noise_of_any_length_is_not_marked(samples):
    noise = np.random.default_rng(0).normal(0, 0.1, samples).astype(np.float32)
    assert not detect(noise).marked


def test_a_tiny_share_is_not_given_as_none():
    assert "in less than 1% of its sound" in Detection(score=0.8, share=0.001).verdict("talk.wav")


def test_chunks_of_any_size_are_marked_as_the_engine_marks(takes):
    chunks = np.split(takes[1].audio, [0, 100, 5000, 5001, 30_000])
    assert np.abs(np.concatenate([*watermark_chunks(chunks)]) - takes[0].audio).max() < 1e-3

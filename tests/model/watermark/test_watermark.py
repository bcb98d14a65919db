import numpy as np
import pytest

from csm_core import load_audio
from csm_core.audio.encoding import write_audio
from csm_core.model.watermark.detector import detect
from csm_core.model.watermark.marker import marked
from tests.support.media import likeness


@pytest.fixture(scope="module")
def takes(engine, context):
    options = {"context": context, "speaker": 1, "seed": 3}
    line = "we can talk about it tomorrow"
    return engine.generate(line, **options), engine.generate(line, watermark=False, **options)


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
    with (tmp_path / "file").open("wb") as file:
        write_audio(file, [takes[0].audio * 0.3], kind)
    assert detect(load_audio(tmp_path / "file")).marked


def test_it_is_found_in_a_conversation_that_is_mostly_recorded(takes, context):
    recorded = np.concatenate([turn.audio for turn in context])
    found = detect(np.concatenate([recorded, takes[0].audio, recorded]))
    assert found.marked
    assert found.share < 0.5
    assert not detect(recorded).marked
    assert not detect(np.zeros(48_000, np.float32)).marked


def test_chunks_of_any_size_are_marked_as_the_engine_marks(takes):
    chunks = np.split(takes[1].audio, [0, 100, 5000, 5001, 30_000])
    assert np.abs(np.concatenate([*marked(chunks)]) - takes[0].audio).max() < 1e-3

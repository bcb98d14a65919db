"""The speaker model, and the clustering of its embeddings."""

import numpy as np
import onnx
import pytest

from csm_core import bundled, load_audio
from csm_core.jobs import finish
from csm_core.model.checkpoint.repository import Repository
from csm_core.recognition import clustering
from csm_core.recognition.clustering import people_in
from csm_core.recognition.diarization import diarize
from csm_core.recognition.embeddings import SpeechWindows
from csm_core.recognition.speakers import MODEL_FILE, SpeakerModel
from csm_core.recognition.voice_encoder import VoiceEncoder
from harness.desk import run_job

VOICES = np.eye(192)
HOARSE = 9  # the first person, who then hardly sounds like themselves
VOICES[HOARSE] = 0.42 * VOICES[0] + 0.91 * VOICES[HOARSE]


def windows_of(people):
    """Make a window of half a second for each of these people's numbers, with some noise."""
    embeddings = VOICES[people] + np.random.default_rng(0).normal(0, 0.06, (len(people), 192))
    embeddings /= np.linalg.norm(embeddings, axis=1, keepdims=True)
    starts = 16 * np.arange(len(people))
    return SpeechWindows(np.stack([starts, starts + 16], axis=1), embeddings)


def found(people, count=None):
    return sorted(int(voice.argmax()) for voice in people_in(windows_of(people), count))


def test_a_person_needs_two_seconds_or_a_twentieth_of_the_speech_or_ten_seconds():
    assert found([0] * 30 + [1] * 3) == [0]
    assert found([0] * 30 + [1] * 5) == [0, 1]
    assert found([0] * 200 + [1] * 8) == [0]
    assert found([0] * 1000 + [1] * 22) == [0, 1]
    assert found([0]) == [0]


def test_a_persons_odd_moments_in_a_long_recording_are_nobody_else():
    assert found([0] * 2000 + [HOARSE] * 30 + [1] * 30) == [0, 1]


def test_a_given_count_overrules_the_model():
    assert found([0] * 30 + [1] * 3, count=2) == [0, 1]
    assert len(found([0] * 30 + [1] * 30 + [2] * 30, count=2)) == 2
    assert len(found([0] * 30, count=3)) == 3
    assert found([0], count=2) == [0]


def test_long_speech_is_clustered_from_a_sample(monkeypatch):
    monkeypatch.setattr(clustering, "MAX_LINKED_WINDOWS", 100)
    assert found([0] * 500 + [1] * 40 + [2] * 400 + [3] * 10) == [0, 1, 2]


def test_turns_of_two_seconds_go_to_their_three_people(speaker_model, voices):
    clips = [load_audio(path) for path in voices.values()]
    turns = [clip[start : start + 48_000] for start in (2_400, 50_400) for clip in clips]
    encoder = VoiceEncoder(speaker_model / MODEL_FILE)
    stretches = finish(diarize(np.concatenate(turns), encoder)).stretches
    assert [stretch.person for stretch in stretches] == [0, 1, 2] * 2
    for stretch, middle in zip(stretches, range(24_000, 12 * 24_000, 48_000), strict=True):
        assert stretch.start < middle < stretch.stop


def cut_short(path):
    return path.read_bytes()[:100_000]


def with_a_layer_of_zeros(path):
    """Return a file that loads and runs, but hears every voice alike."""
    model = onnx.load(path)
    first_filters = next(weights for weights in model.graph.initializer if len(weights.dims) == 4)
    first_filters.raw_data = bytes(len(first_filters.raw_data))
    return model.SerializeToString()


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [(cut_short, "damaged"), (with_a_layer_of_zeros, "can't tell the built-in voices apart")],
)
def test_a_file_that_fails_is_not_used(desk, speaker_model, tmp_path, spoil, cause):
    (tmp_path / MODEL_FILE).write_bytes(spoil(speaker_model / MODEL_FILE))
    model = SpeakerModel(str(tmp_path), desk.studio.jobs)
    assert run_job(desk.studio, desk.workspace, model.encoder()) is None
    assert cause in model.status


def test_the_default_model_is_fetched_at_its_pinned_commit(monkeypatch, tmp_path):
    ((name, commit),) = bundled.REVISIONS.items()
    monkeypatch.setattr(
        "csm_core.model.checkpoint.repository.hf_hub_download",
        lambda _name, file, revision, **_: tmp_path / str(revision) / file,
    )
    assert Repository(name).file(MODEL_FILE).parent.name == commit

"""Our Whisper against transformers', and its batches."""

import numpy as np
import pytest
import torch

from csm_core.jobs import STUDIO
from csm_core.jobs.resources import CHECKING
from csm_core.recognition import whisper as module
from csm_core.recognition.options import Clip, WhisperOptions
from csm_core.recognition.transcriber import Transcriber
from harness.listen import hear, word_error
from tests.support.held import resources_held

ENGLISH = WhisperOptions()


@pytest.fixture(scope="module")
def whisper(shared_studio, context):
    shared_studio.transcriber.transcribe(context[0].audio[:24_000]).result()
    return shared_studio.transcriber._models["base"].loaded.on("cpu")


@pytest.fixture
def windows(whisper, monkeypatch):
    """The window and the number of clips of each batch."""
    log, read = [], whisper._decode
    monkeypatch.setattr(
        whisper, "_decode", lambda c, w, o: log.append((w, len(c))) or read(c, w, o)
    )
    return log


def test_the_whole_window_gives_transformers_words(whisper, context, monkeypatch):
    monkeypatch.setattr(module, "WINDOW_SECONDS", (30,))
    clips = [context[0].audio, context[1].audio[:60_000]]
    passages = whisper.transcribe([*map(Clip, clips)], ENGLISH)
    assert [passage.text for passage in passages] == [text.strip() for text in hear(clips)]


def test_a_batch_in_short_windows_gives_each_clips_own_words(whisper, context, windows):
    audio = [context[0].audio, np.zeros(500, np.float32), context[1].audio[:60_000]]
    clips = [Clip(one, lambda _: True) for one in audio]
    texts = [passage.text for passage in whisper.transcribe(clips, WhisperOptions(languages=()))]
    assert max(windows) < (30, 0)
    assert word_error([context[0].text], texts[:1]) < 0.15
    assert texts == [whisper.transcribe([clip], ENGLISH)[0].text for clip in clips]
    assert texts[1] == ""


def test_doubt_is_settled_in_the_whole_window(whisper, context, windows):
    backwards = context[0].audio[:48_000][::-1].copy()
    whisper.transcribe([Clip(backwards)], ENGLISH)
    assert windows == [(10, 1), (30, 1)]


def test_checks_that_wait_share_a_batch(studio, context, windows):
    clip = Clip(context[0].audio[:48_000], lambda _: True)
    with resources_held(studio.jobs, STUDIO, CHECKING):
        jobs = [studio.transcriber.check([clip] * n, ENGLISH) for n in (1, 2)]
    first, second = (job.result() for job in jobs)
    assert (windows, second) == ([(10, 3)], first * 2)


def test_a_gpu_that_fails_leaves_it_to_the_cpu(whisper, context, caplog, monkeypatch):
    def load(folder, device):
        if device.type == "cuda":
            raise torch.OutOfMemoryError("CUDA out of memory")
        return whisper

    monkeypatch.setattr("csm_core.recognition.whisper.Whisper", load)
    assert Transcriber(device=lambda: "cuda").transcribe(context[0].audio[:48_000]).result()
    assert "goes on without cuda" in caplog.text

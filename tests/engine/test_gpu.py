"""What only a GPU can show."""

import pytest
import torch

from csm_core import Engine
from csm_core.model.device import choose_devices
from csm_core.recognition.transcriber import Transcriber
from harness.listen import word_error

pytestmark = pytest.mark.skipif(choose_devices("auto")[0].type == "cpu", reason="needs a GPU")
LINES = ["good morning", "how are you today", "thank you", "see you soon my friend", "yes"]


def test_a_batch_on_the_gpu_says_what_the_cpu_says(context):
    options = {"context": context, "top_k": 1}
    with Engine.load("practice", device="cpu", precision="float32") as cpu:
        expected = [cpu.generate(line, **options) for line in LINES]
    with Engine.load("practice") as gpu:
        assert gpu.uses_graphs == torch.cuda.is_available()
        streams = [gpu.stream(line, **options) for line in LINES]
        for stream, take in zip(streams, expected, strict=True):
            list(stream)
            assert stream.take.codes.tolist() == take.codes.tolist()
            assert abs(stream.take.audio - take.audio).max() < 1e-3


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
@pytest.mark.parametrize("precision", ["auto", "int8"])
def test_the_fastest_right_form_takes_over(context, precision):
    with Engine.load("practice", device="cuda", precision=precision, slots=2) as gpu:
        before = gpu.generate(LINES[1], context=context, top_k=1)
        assert gpu.tune() != "plain"
        assert (
            gpu.generate(LINES[1], context=context, top_k=1).codes.tolist() == before.codes.tolist()
        )


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
def test_whisper_hears_on_the_gpu(context):
    transcriber = Transcriber(device=lambda: "cuda")
    assert word_error([context[0].text], [transcriber.transcribe(context[0].audio).result()]) < 0.15
    assert list(transcriber._models["base"].loaded._by_device) == ["cuda"]

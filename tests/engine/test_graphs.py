"""The CUDA path's logic without a GPU. A trace stands in for a graph: it too replays only the
operations that it saw, on the same tensors, and refuses to read a value on the host."""

import pytest
import torch
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx

from csm_core import Engine
from harness import standin
from tests.support.gate import Gate

LINES = [{"text": "a " * n, "seed": n, "top_k": 10 * n, "max_seconds": 0.08 * n} for n in (2, 3, 5)]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    settings = standin.small_settings(codebooks=4) | {"max_position_embeddings": 64}
    tensors = standin.tensors_of(standin.reference_model(settings))
    return standin.write(tmp_path_factory.mktemp("four"), settings, tensors)


@pytest.fixture
def engine(folder):
    with Engine.load(folder, device="cpu", precision="float32", slots=4) as engine:
        yield engine


@pytest.fixture(scope="module")
def eager(folder):
    with Engine.load(folder, device="cpu", precision="float32") as engine:
        return [engine.generate(**line) for line in LINES]


def trace(work):
    return make_fx(lambda: work())()


def test_padded_replays_give_what_the_eager_step_gives(engine, eager, monkeypatch):
    runner = engine._worker.runner
    runner.use_graphs(trace)
    assert sorted(runner.graphs._replays) == [1, 2, 4]
    monkeypatch.setattr(runner.model, "step", None)  # only the replays can speak now

    gate = Gate(engine, monkeypatch)
    streams = [engine.stream(**line) for line in LINES]
    gate.allow()
    for stream, expected in zip(streams, eager, strict=True):
        list(stream)
        assert stream.take.codes.tolist() == expected.codes.tolist()
        assert abs(stream.take.audio - expected.audio).max() < 1e-4
    assert 3 in map(len, gate.batches)


def refuse(work):
    raise RuntimeError("operation not permitted when stream is capturing")


def ignore_the_inputs(work):
    results = work()
    return lambda: results


@pytest.mark.parametrize(
    ("capture", "cause"), [(refuse, "not permitted"), (ignore_the_inputs, "disagrees")]
)
def test_without_sound_graphs_it_runs_eagerly_and_says_so(engine, eager, caplog, capture, cause):
    engine._worker.runner.use_graphs(capture)
    assert "Running without CUDA graphs" in caplog.text
    assert cause in caplog.text
    assert engine.generate(**LINES[0]).codes.tolist() == eager[0].codes.tolist()


def test_the_step_reads_no_value_on_the_host(folder):
    with Engine.load(folder, device="cpu", precision="bfloat16") as engine:
        runner = engine._worker.runner
        inputs = runner._inputs([runner._trial(0), runner._trial(1)])
        with torch.inference_mode(), FakeTensorMode(allow_non_fake_inputs=True) as mode:
            int_inputs, float_inputs = map(mode.from_tensor, inputs)
            codes, audio = runner._frame_step(int_inputs, float_inputs, 64, 2051)
            with pytest.raises(RuntimeError):
                codes[0, 0].item()
    assert (codes.shape, audio.shape) == ((2, 4), (2, 1920))

"""The CUDA path's logic without a GPU. A trace stands in for a graph: it too replays only the
operations that it saw, on the same tensors, and refuses to read a value on the host."""

import threading
from contextvars import copy_context
from functools import partial
from itertools import count

import pytest
import torch
from torch.fx.experimental.proxy_tensor import make_fx

from csm_core import Engine
from csm_core.engine import graphs, tuning
from csm_core.engine import runner as runner_module
from csm_core.engine.runner import Runner
from csm_core.engine.step import StepOutputs, StepShape
from csm_core.model import backend
from csm_core.synthesis.loader import ModelLoader
from csm_core.synthesis.model_spec import ModelSpec
from harness import standin
from tests.support.gate import Gate

LINES = [
    {"text": "a " * words, "seed": frames, "top_k": top_k, "max_seconds": 0.08 * frames}
    for words, top_k, frames in [(2, 500, 2), (20, 30, 3), (3, 50, 5)]
]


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
    traced = make_fx(lambda: tuple(work()))()
    return lambda: StepOutputs(*traced())


def test_padded_replays_give_what_the_eager_step_gives(engine, eager, monkeypatch):
    runner = engine._worker.runner
    shapes = graphs.shapes_for(runner.frame_step, 4)
    assert shapes[:5] == [(1, 16, 64), (1, 32, 64), (1, 64, 64), (1, 64, 2048), (2, 16, 64)]
    monkeypatch.setattr(graphs, "shapes_for", lambda *_: [shapes[0], shapes[9], shapes[11]])
    runner.use_graphs(trace)
    monkeypatch.setattr(runner.model, "step", None)  # only the replays can speak now

    gate = Gate(engine, monkeypatch)
    streams = [engine.stream(**line) for line in LINES]
    gate.allow()
    for stream, expected in zip(streams, eager, strict=True):
        list(stream)
        assert stream.take.codes.tolist() == expected.codes.tolist()
        assert abs(stream.take.audio - expected.audio).max() < 1e-4
    assert 3 in map(len, gate.batches)

    # Padding ran in the slots of these lines, and left their rows as they were.
    again = engine.stream(**LINES[1])
    list(again)
    assert (again.cached_rows > 20, again.take.codes.tolist()) == (True, eager[1].codes.tolist())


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


@pytest.fixture
def captures(monkeypatch):
    """Gives the CPU graphs. Each attempt to capture them takes the next function of this list."""
    captures = []
    monkeypatch.setattr(runner_module, "GRAPH_DEVICES", ("cpu",))
    monkeypatch.setattr(runner_module, "SECONDS_BETWEEN_CAPTURES", 0)
    monkeypatch.setattr(runner_module, "cuda_capture", lambda _: captures.pop(0))
    monkeypatch.setattr(graphs, "shapes_for", lambda *_: [StepShape(1, 64, 64)])
    return captures


def run_eagerly(work):
    return work


@pytest.mark.parametrize("last_capture", [run_eagerly, refuse])
def test_a_failed_capture_is_tried_again_and_then_shown(folder, captures, last_capture):
    captures += [refuse, refuse, last_capture]
    models = ModelLoader(ModelSpec(str(folder), "cpu", "float32"))
    models.load()
    uses_graphs, notice = models.synthesizer().engine.uses_graphs, models.status().notice
    models.close()
    assert uses_graphs == (last_capture is run_eagerly)
    assert ("several times slower" in notice and "not permitted" in notice) == (not uses_graphs)


def test_the_studios_practice_model_has_no_graphs_and_no_tuner(captures):
    captures.append(run_eagerly)
    models = ModelLoader(ModelSpec("practice", "cpu", "float32"))
    models.load()
    engine = models.synthesizer().engine
    assert (engine.uses_graphs, engine._worker.tuner, captures) == (False, None, [run_eagerly])
    models.close()


@pytest.mark.parametrize("precision", ["bfloat16", "int8"])
def test_the_step_is_one_graph_that_reads_no_value_on_the_host(folder, precision, monkeypatch):
    monkeypatch.setattr(backend, "KERNEL_DEVICES", ())
    with Engine.load(folder, device="cpu", precision=precision) as engine, torch.inference_mode():
        runner = engine._worker.runner
        arguments = runner.slot_states, runner.frame_step.trial_inputs(2), StepShape(2, 32, 64)
        whole = torch.compile(runner.frame_step, fullgraph=True, backend="eager")
        assert torch.equal(whole(*arguments).codes, runner.frame_step(*arguments).codes)


@pytest.fixture
def tuned(folder, monkeypatch):
    """Loads an engine with graphs of one shape and a tuner, in which later graphs are faster."""

    def warm_up(runner):
        runner.use_graphs(lambda work: partial(copy_context().run, work))

    monkeypatch.setattr(Runner, "warm_up", warm_up)
    monkeypatch.setattr(graphs, "shapes_for", lambda *_: [StepShape(2, 64, 64)])
    clock = count()
    monkeypatch.setattr(graphs, "_time_replay", lambda _: -next(clock))
    torch.compiler.reset()

    def load(**forms):
        monkeypatch.setattr(tuning, "FORMS", forms)
        return Engine.load(folder, device="cpu", precision="float32", slots=2)

    return load


def test_a_compiled_step_takes_over_and_says_the_same(tuned, eager):
    with tuned(compiled={"backend": "eager"}) as engine:
        before = engine.generate(**LINES[2])
        assert engine.tune() == "compiled"
        with torch.compiler.set_stance("fail_on_recompile"):
            after = engine.generate(**LINES[2])
    assert before.codes.tolist() == after.codes.tolist() == eager[2].codes.tolist()


def no_compiler(graph, inputs):
    raise RuntimeError("Cannot find a working triton installation")


def miscompile(graph, inputs):
    return lambda *given: [x * 3 if x.is_floating_point() else x for x in graph(*given)]


@pytest.mark.parametrize(("fault", "cause"), [(no_compiler, "triton"), (miscompile, "disagrees")])
def test_a_form_that_fails_leaves_the_plain_graph(tuned, eager, caplog, fault, cause):
    caplog.set_level("INFO", "csm_core")
    with tuned(compiled={"backend": fault}) as engine:
        assert engine.tune() == "plain"
        assert engine.generate(**LINES[2]).codes.tolist() == eager[2].codes.tolist()
    assert cause in caplog.text


def test_an_engine_that_closes_early_compiles_nothing(tuned):
    compiled = []
    tuned(compiled={"backend": lambda graph, _: compiled.append(graph)}).close()
    assert not compiled
    assert "csm-tuner" not in [thread.name for thread in threading.enumerate()]


def test_slot_states_are_of_one_kind_whoever_makes_them(engine):
    """A compilation for inference tensors doesn't serve for others, and a capture can't compile."""
    with torch.inference_mode():
        slot_states = engine._worker.runner.frame_step.new_slot_states(1)
    tensors = *slot_states.cache, *slot_states.decoder, *slot_states.marker
    assert {tensor.is_inference() for tensor in tensors} == {False}

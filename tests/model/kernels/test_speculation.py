"""Guessing ahead changes how many passes a frame takes, and nothing else."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from csm_core import Engine
from csm_core.model.kernels import parallel
from csm_core.model.kernels.speculation import Speculation
from csm_core.model.sampling import Sampler
from harness.parity import load


@pytest.fixture(scope="module")
def depth(standin_folder):
    return load(standin_folder, "int8").depth


def frame(seed, lines, top_k=50):
    random, ones = torch.Generator().manual_seed(seed), torch.ones(lines)
    keys = torch.randint(2**32, [lines], generator=random)
    state = torch.randn(lines, 1, 64, generator=random)
    return state, Sampler(ones * 0.9, ones.long() * top_k, keys, top_k)


@settings(max_examples=60)
@given(
    st.integers(0, 10**6),
    st.integers(1, 4),
    st.integers(2, 5),
    st.sampled_from([1, 2, 50, 2048]),
    st.none() | st.floats(0, 1),
    st.sampled_from([1, 3]),
)
def test_any_guesses_give_the_plain_codes_and_logits(
    depth, seed, lines, width, top_k, right, threads
):
    inputs = frame(seed, lines, top_k)
    plain, passes = depth.decode(*inputs, 1)
    guesses = None
    if right is not None:
        probabilities = torch.rand(lines, 32, generator=torch.Generator().manual_seed(seed))
        guesses = plain.codes.where(probabilities < right, 7)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(parallel, "SINGLE_THREAD_LIMIT", 0)
        patch.setattr(torch, "get_num_threads", lambda: threads)
        guessed, fewer = depth.decode(*inputs, width, guesses)
    assert torch.equal(guessed.codes, plain.codes)
    assert torch.equal(guessed.logits, plain.logits)
    assert fewer <= passes == 31


@pytest.mark.parametrize(("width", "passes"), [(2, 16), (3, 11)])
def test_right_guesses_save_their_passes(depth, width, passes):
    plain, _ = depth.decode(*frame(0, 2), 1)
    assert depth.decode(*frame(0, 2), width, plain.codes)[1] == passes


def test_its_own_guesses_are_sometimes_right_and_the_speech_is_the_same(
    engine, context, monkeypatch
):
    speculation, passes = engine._worker.runner.model.depth.speculation, []
    monkeypatch.setattr(speculation, "width", lambda lines: 3)
    monkeypatch.setattr(speculation, "record", lambda *facts: passes.append(facts[2]))
    take = engine.generate("good morning my friend", context=context, seed=1)
    assert sum(passes) < 6.8 * len(passes)
    with Engine.load("practice", device="cpu", speculate=False) as plain:
        assert (plain.generate(take.text, context=context, seed=1).audio == take.audio).all()


def widths(speculation, passes, row_cost, frames=320):
    chosen = []
    for _ in range(frames):
        chosen.append(width := speculation.width(1))
        speculation.record(1, width, passes[width - 1], passes[width - 1] * (1 + row_cost * width))
    return chosen


@pytest.mark.parametrize(
    ("passes", "row_cost", "best"),
    [((31, 31, 31), 0, 1), ((31, 20, 18), 0.02, 3), ((31, 20, 19), 0.2, 2), ((31, 27, 26), 0.5, 1)],
)
def test_it_settles_on_the_width_that_pays(passes, row_cost, best):
    assert widths(Speculation(32), passes, row_cost).count(best) > 0.9 * 320


def test_it_comes_back_when_guesses_improve_and_leaves_a_full_batch_alone():
    speculation = Speculation(32)
    widths(speculation, (31, 31, 31), 0.02)
    assert widths(speculation, (31, 20, 18), 0.02)[-40:].count(3) > 35
    assert speculation.width(4) == 1

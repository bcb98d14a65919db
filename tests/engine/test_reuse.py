"""Rows are read once. Random weights have no margins, so any stale row would change the codes."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from csm_core import Engine, Segment
from csm_core.engine import code_cache

turns = st.builds(
    lambda speaker, text, frames, seed: Segment(
        speaker, text, codes=np.random.default_rng(seed).integers(2048, size=(frames, 32))
    ),
    st.integers(0, 1),
    st.sampled_from(["a", "a b", "good morning"]),
    st.sampled_from([0, 3, 30, 210]),
    st.integers(0, 1),
)
actions = st.sampled_from(["append", "insert", "edit", "delete", "keep the take", "retake"])


@pytest.fixture(scope="module")
def warm(standin_folder):
    with Engine.load(standin_folder, device="cpu", slots=2) as engine:
        yield engine


@pytest.fixture(scope="module")
def cold(standin_folder):
    with Engine.load(standin_folder, device="cpu", slots=1) as engine:
        yield engine


def speak(engine, context, seed=0):
    stream = engine.stream("a b", context=context, seed=seed, max_seconds=0.16)
    list(stream)
    return stream


@settings(max_examples=15)
@given(st.lists(st.tuples(actions, st.integers(0, 9), turns), min_size=3, max_size=7))
def test_a_cached_prefix_gives_the_codes_of_a_cold_start(warm, cold, edits):
    context = []
    for seed, (action, number, turn) in enumerate(edits):
        at = len(context) if action == "append" else number % max(len(context), 1)
        if action in ("append", "insert", "edit", "delete"):
            context[at : at + (action in ("edit", "delete"))] = [turn] * (action != "delete")
        take = speak(warm, context, seed).take
        cold._worker._scheduler.slots[0].rows.clear()
        assert take.codes.tolist() == speak(cold, context, seed).take.codes.tolist()
        if action == "keep the take":
            context.append(take.segment)


def unread(stream):
    return stream.prompt_rows - stream.cached_rows


def test_only_the_rows_that_changed_are_read(warm):
    first, second = (Segment(n, "a", codes=np.full((100, 32), 70 + n)) for n in (5, 6))
    opening = speak(warm, [first, second])
    assert unread(opening) >= 214
    assert unread(speak(warm, [first, second], seed=1)) == 1  # a retake
    take = speak(warm, [first, second]).take
    assert unread(speak(warm, [first, second, take.segment])) == 2 + 5  # its last frames, the line
    assert unread(speak(warm, [first, Segment(6, "b", codes=second.codes)])) == 103 + 5


def test_two_conversations_do_not_evict_each_other(warm):
    one, other = ([Segment(n, "a", codes=np.full((50, 32), n))] for n in (3, 4))
    rows = [unread(speak(warm, context)) for context in (one, other, one, other)]
    assert rows[2:] == [1, 1]


def test_ten_times_the_turns_read_ten_times_the_rows(warm):
    context, rows = [], []
    for _ in range(40):
        rows.append(unread(stream := speak(warm, context)))
        context.append(stream.take.segment)
    assert max(rows) == 7


def test_the_cache_of_recordings_is_bounded(warm, monkeypatch):
    monkeypatch.setattr(code_cache, "CACHED_FRAMES", 5)
    for n in range(6):
        warm.build_prompt([Segment(0, "a", np.full(3000, n / 10))], Segment(0, "b"))
    assert sum(map(len, warm._prompts._cache._encoded.values())) == 4

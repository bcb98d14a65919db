"""Lines join and leave a batch between frames, and each gets what it would alone."""

import numpy as np
import pytest

from csm_core import CsmError, Engine, Segment
from harness import standin
from tests.support.gate import Gate


@pytest.fixture(scope="module")
def engine(reference, tmp_path_factory):
    tensors = standin.tensors_of(reference)
    tensors["embed_text_tokens.weight"][25] = np.nan  # a line with "z" fails
    folder = standin.write(tmp_path_factory.mktemp("nan"), standin.small_settings(), tensors)
    with Engine.load(folder, device="cpu", slots=4) as engine:
        yield engine


def history(frames):
    return [Segment(1, "a", codes=np.random.default_rng(frames).integers(2048, size=(frames, 32)))]


def test_neighbours_that_join_cancel_and_fail_change_nothing(engine, monkeypatch):
    lines = [
        {"text": "a b", "seed": 1, "max_seconds": 1.2, "context": history(20)},
        {"text": "c", "seed": 2, "max_seconds": 0.4, "top_k": 900, "temperature": 1.5},
        {"text": "d", "seed": 3, "max_seconds": 0.4, "top_k": 1, "context": history(130)},
        {"text": "a b", "seed": 4, "max_seconds": 0.4, "context": history(20)},
    ]
    gate = Gate(engine, monkeypatch)
    streams = [engine.stream(**lines[0])]
    quitter = engine.stream("e", seed=5)
    gate.allow(3)
    next(quitter)
    failing = engine.stream("z")
    streams += [engine.stream(**line) for line in lines[1:]]
    quitter.close()
    gate.allow()

    with pytest.raises(CsmError, match="not a number"):
        list(failing)
    audio = [np.concatenate(list(stream)) for stream in streams]
    assert max(map(len, gate.batches)) == 4
    for line, stream, heard in zip(lines, streams, audio, strict=True):
        alone = engine.generate(**line)
        assert stream.take.codes.tolist() == alone.codes.tolist()
        assert (heard == alone.audio).all()


def test_a_long_prompt_is_read_in_pieces_beside_a_line_that_plays(engine, monkeypatch):
    gate = Gate(engine, monkeypatch)
    playing = engine.stream("a b c", seed=1)
    gate.allow(2)
    next(playing)
    late = engine.stream("d", context=history(480), max_seconds=0.08)
    gate.allow()
    list(late)
    playing.close()
    frames_meanwhile = [len(batch) for batch in gate.batches].index(2)
    assert frames_meanwhile >= 480 // engine.limits.prefill_beside_speech


def test_takes_of_one_line_read_its_prompt_once_and_begin_together(engine, monkeypatch):
    gate = Gate(engine, monkeypatch)
    first = engine.stream("f", max_seconds=0.08)
    assert gate.reached.wait(60)
    line = {"text": "g", "context": history(100), "max_seconds": 0.16}
    takes = [engine.stream(**line, seed=seed) for seed in range(3)]
    gate.allow()
    for stream in (first, *takes):
        list(stream)
    assert [take.prompt_rows - take.cached_rows for take in takes][1:] == [1, 1]
    assert [len(batch) for batch in gate.batches] == [1, 3, 3]
    assert takes[2].take.codes.tolist() == engine.generate(**line, seed=2).codes.tolist()

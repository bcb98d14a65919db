import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from csm_core import CsmError, Engine, load_audio
from harness import standin
from tests.support.gate import Gate

LINE = "good morning my friend"


@pytest.fixture(scope="module")
def babbler(standin_folder):
    """Random weights: it never stops, and every seed gives other codes."""
    with Engine.load(standin_folder, slots=1, queue=1) as engine:
        yield engine


def test_a_take(engine, context, mimi):
    take = engine.generate(LINE, speaker=1, context=context, seed=7, watermark=False)
    assert (take.stop, take.seed, take.audio.dtype) == ("end", 7, np.float32)
    assert take.codes.shape[1] == 8
    assert take.codes.any(axis=1).all()
    whole = mimi.decode(torch.from_numpy(take.codes).T[None]).audio_values[0, 0]
    assert np.abs(take.audio - whole.numpy()).max() < 1e-4


def test_a_take_saves_itself(engine, tmp_path):
    (take := engine.generate("yes")).save(str(tmp_path / "yes.flac"))
    assert np.abs(load_audio(tmp_path / "yes.flac") - take.audio).max() < 1e-4
    with pytest.raises(CsmError, match=r"must end in \.wav"):
        take.save(tmp_path / "yes")


def test_a_stream_gives_the_takes_audio(engine, context):
    chunks = list(engine.stream(LINE, context=context, seed=7))
    take = engine.generate(LINE, context=context, seed=7)
    assert len(chunks) > 5
    assert np.allclose(np.concatenate(chunks), take.audio, atol=1e-4)


def test_the_seed_decides_the_codes(babbler):
    def codes(**options):
        return babbler.generate(LINE, max_seconds=0.16, **options).codes.tolist()

    unseeded = babbler.generate(LINE, max_seconds=0.16)
    assert codes(seed=unseeded.seed) == unseeded.codes.tolist() != codes()
    assert codes(seed=1, top_k=1) == codes(seed=2, temperature=0) != codes(seed=1)


def test_a_line_that_never_ends_is_capped(babbler):
    take = babbler.generate("a")
    assert (take.stop, len(take.codes)) == ("limit", 50)
    assert len(babbler.generate("a", max_seconds=0.24).audio) == 3 * 1920


def test_speech_that_turns_to_silence_stops_after_two_seconds(babbler, monkeypatch):
    runner, levels = babbler._worker.runner, iter([1] * 5 + [0.01] * 24 + [1] + [0.01] * 99)
    step, tone = runner.step, np.sin(np.arange(1920, dtype=np.float32)) / 4
    monkeypatch.setattr(
        runner, "step", lambda lines: [step(lines)[0]._replace(audio=tone * next(levels))]
    )
    take = babbler.generate(LINE)
    assert (take.stop, len(take.codes), len(take.audio)) == ("silence", 55, 55 * 1920)


def test_an_end_frames_last_code_may_be_anything(babbler, monkeypatch):
    model = babbler._worker.runner.model
    step, end = model.step, torch.tensor([[*[0] * 31, 5]])
    monkeypatch.setattr(model, "step", lambda *given: step(*given)._replace(codes=end))
    take = babbler.generate("a")
    assert (take.stop, len(take.codes)) == ("end", 0)


def test_speech_stops_at_the_last_row(babbler):
    take = babbler.generate("a " * 2042)
    assert (take.stop, len(take.codes)) == ("limit", 4)


def test_threads_get_what_they_would_alone(engine, context):
    def speak(seed):
        line = " ".join(LINE.split()[seed % 4 :])
        return engine.generate(line, speaker=seed % 2, context=context, seed=seed).codes.tolist()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(speak, range(4))) == list(map(speak, range(4)))


def test_closing_a_stream_stops_it_within_a_frame(babbler, monkeypatch):
    gate = Gate(babbler, monkeypatch)
    stream = babbler.stream(LINE, watermark=False)
    gate.allow(1)
    next(stream)
    stream.close()
    gate.allow()
    babbler.generate(LINE, max_seconds=0.08)
    assert sum(batch == gate.batches[0] for batch in gate.batches) <= 2
    assert list(stream) == []
    with pytest.raises(CsmError, match="no take"):
        _ = stream.take


def test_a_full_queue_refuses_and_recovers(babbler, monkeypatch):
    gate = Gate(babbler, monkeypatch)
    first, second = (babbler.stream(LINE, max_seconds=0.08) for _ in range(2))
    assert gate.reached.wait(60)
    assert (first.place, second.place) == (0, 1)
    with pytest.raises(CsmError, match="queue is full"):
        babbler.stream(LINE)
    second.close()
    third = babbler.stream(LINE, max_seconds=0.08)
    gate.allow()
    assert len(list(first)) == len(list(third)) == 1


@pytest.mark.parametrize("stage", ["start", "prefill", "step"])
@pytest.mark.parametrize(
    ("error", "message"),
    [
        (ValueError("odd"), "ValueError: odd"),
        (MemoryError(), "ran out of memory"),
        (RuntimeError("DefaultCPUAllocator: can't allocate memory"), "ran out of memory"),
    ],
)
def test_the_worker_outlives_an_error(babbler, monkeypatch, stage, error, message):
    def fail(*_):
        raise error

    expected = babbler.generate(LINE, seed=1, max_seconds=0.08).codes.tolist()
    with monkeypatch.context() as patch:
        patch.setattr(babbler._worker.runner, stage, fail)
        with pytest.raises(CsmError, match=message):
            babbler.generate("something else")
    assert babbler.generate(LINE, seed=1, max_seconds=0.08).codes.tolist() == expected


def test_logits_that_are_not_numbers_fail_only_their_line(reference, tmp_path):
    tensors = standin.tensors_of(reference)
    tensors["embed_text_tokens.weight"][1] = torch.nan  # the token "b"
    with Engine.load(standin.write(tmp_path, standin.small_settings(), tensors), slots=1) as engine:
        with pytest.raises(CsmError, match="not a number"):
            engine.generate("a a a b")
        assert len(engine.generate("a", max_seconds=0.16).codes) == 2


def test_closing_the_engine_ends_its_lines_and_its_thread(standin_folder):
    before = set(threading.enumerate())
    with Engine.load(standin_folder) as engine:
        stream = engine.stream(LINE * 20)
        next(stream)
    with pytest.raises(CsmError, match="closed"):
        list(stream)
    with pytest.raises(CsmError, match="closed"):
        engine.stream(LINE)
    assert not [t for t in set(threading.enumerate()) - before if t.name == "csm-worker"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"text": " \n"}, "no text"),
        ({"temperature": float("nan")}, "temperature"),
        ({"top_k": 0}, "top_k"),
        ({"seed": -1}, "seed"),
        ({"max_seconds": 0}, "max_seconds"),
        ({"context": ["hello"]}, "list of Segments"),
    ],
)
def test_a_bad_request_is_refused(engine, options, message):
    with pytest.raises(CsmError, match=message):
        engine.generate(**{"text": LINE} | options)


@pytest.mark.parametrize("watermark", [True, False])
@pytest.mark.parametrize("kept", [0, 1, 11, -1, None])
def test_a_resumed_line_goes_on_as_it_would_have(engine, context, kept, watermark):
    how = {"speaker": 1, "context": context, "seed": 4, "watermark": watermark}
    whole = engine.generate("Good morning my friend.", **how)
    with engine.stream(whole.text, resumed=whole.codes[:kept], **how) as stream:
        audio = np.concatenate([*stream])
        assert np.array_equal(stream.take.codes, whole.codes)
    assert np.abs(audio - whole.audio).max() < 0.01


def test_resumed_frames_are_taken_as_given_and_must_not_end_the_line(engine, context):
    first = engine.generate("Good morning my friend.", context=context, seed=4).codes[:9]
    with engine.stream("Good morning my friend.", context=context, seed=5, resumed=first) as stream:
        assert len([*stream]) > 9
        assert np.array_equal(stream.take.codes[:9], first)
    with pytest.raises(CsmError, match="can't be resumed"):
        engine.stream("Yes.", resumed=0 * first)

"""What every Synthesizer does. ZeroGPU's runs these same tests in a process of its own."""

import os
import pickle
import sys
from dataclasses import replace

import numpy as np
import pytest

from csm_core import CsmError
from csm_core.model.watermark.detector import detect
from csm_core.synthesis.connection import Connection
from csm_core.synthesis.model_spec import ModelSpec
from csm_core.synthesis.remote import RemoteSynthesizer
from csm_core.synthesis.request import (
    CHOSEN_VOICE,
    Chunk,
    ContextTurn,
    SpanRequest,
    SpanResult,
    SynthesisRequest,
)
from harness.listen import whose_voice
from harness.practice import SENTENCES
from harness.server import ROOT
from tests.support.inner_run import outcomes_of

ON_ZEROGPU = "SPACES_ZERO_GPU" in os.environ


@pytest.fixture(scope="module", params=["zerogpu"] if ON_ZEROGPU else ["local", "remote"])
def synthesizer(request):
    if request.param == "remote":
        connection = Connection(request.getfixturevalue("engine_url"))
        return RemoteSynthesizer(connection, connection.describe())
    if not ON_ZEROGPU:
        return request.getfixturevalue("shared_studio").models.synthesizer()
    from csm_core.synthesis.zerogpu import ZeroGpuSynthesizer

    return ZeroGpuSynthesizer.load(model="practice")


@pytest.fixture(scope="module")
def ask(synthesizer, context):
    """Linda is speaker 40, and John 50."""
    voices = [
        ContextTurn(40 + 10 * n, turn.text, synthesizer.encode(turn.audio, "a"), CHOSEN_VOICE)
        for n, turn in enumerate(context)
    ]
    return lambda *spans: SynthesisRequest((*voices, *spans), 0.9, 50, cache_key="a")


def results(synthesizer, request):
    return [event for event in synthesizer.synthesize(request) if isinstance(event, SpanResult)]


def test_its_info(synthesizer, context):
    info = synthesizer.info
    assert (info.id, info.codebooks, info.max_rows) == (ModelSpec("practice").identify(), 8, 1024)
    assert synthesizer.encode(context[0].audio[:19_200], "a").shape == (10, 8)
    assert info.rows("good morning", 10) == 16


def test_chunks_add_up_to_each_span_in_its_speakers_voice(synthesizer, ask):
    request = ask(SpanRequest(50, "Good morning my friend.", 1), SpanRequest(40, SENTENCES[0], 2))
    chunks, voices = [], []
    for event in synthesizer.synthesize(pickle.loads(pickle.dumps(request))):
        if isinstance(event, Chunk):
            chunks.append(event.audio)
            continue
        assert np.array_equal(np.concatenate(chunks), event.audio)
        assert (event.ending, detect(event.audio).marked) == ("end", True)
        voices.append((event.span, whose_voice(event.audio)))
        chunks = []
    assert voices == [*zip(request.spans, ["John", "Linda"], strict=True)]


def test_a_span_hears_the_ones_before_it_as_it_would_their_codes(synthesizer, ask):
    first, second = SpanRequest(50, "Hello.", 1), SpanRequest(40, SENTENCES[1], 2)
    one, together = results(synthesizer, ask(first, second))
    (apart,) = results(synthesizer, ask(one.as_context(), second))
    assert (apart.prompt_rows, apart.codes.tolist()) == (
        together.prompt_rows,
        together.codes.tolist(),
    )


def test_its_own_spans_push_old_turns_out_but_never_the_voice(synthesizer, ask):
    (filler,) = results(synthesizer, ask(SpanRequest(40, SENTENCES[2], 1)))
    spans = [SpanRequest(40, SENTENCES[3], 1), SpanRequest(50, SENTENCES[4], 1)]
    *_, last = results(synthesizer, ask(*[filler.as_context()] * 20, *spans))
    assert (last.prompt_rows < 1024, whose_voice(last.audio)) == (True, "John")


def test_rows_are_cached_only_under_one_key(synthesizer, ask):
    request = replace(ask(SpanRequest(50, "Yes.", 1), SpanRequest(50, "No.", 1)), cache_key="new")
    assert [result.cached_rows > 0 for result in results(synthesizer, request)] == [False, True]


@pytest.mark.skipif(ON_ZEROGPU, reason="each call has its own fork")
def test_a_request_with_no_span_reads_its_context_ahead(synthesizer, ask):
    assert results(synthesizer, replace(ask(), cache_key="ahead")) == []
    (line,) = results(synthesizer, replace(ask(SpanRequest(50, "Yes.", 1)), cache_key="ahead"))
    assert line.cached_rows > 150


def test_an_error_keeps_its_message_and_a_closed_request_frees_it(synthesizer, ask):
    with pytest.raises(CsmError, match="top_k must be a whole number"):
        results(synthesizer, replace(ask(SpanRequest(50, "Yes.", 1)), top_k=0))
    events = synthesizer.synthesize(ask(*[SpanRequest(50, SENTENCES[0], 1)] * 9))
    next(event for event in events if len(event.audio))
    events.close()
    assert len(results(synthesizer, ask(SpanRequest(50, "Yes.", 1)))) == 1


@pytest.mark.skipif(ON_ZEROGPU or sys.platform != "linux", reason="it forks")
def test_zerogpus_passes_all_of_these(tmp_path):
    command = [sys.executable, "-m", "pytest", "-p", "tests.support.zerogpu_stubs", __file__]
    variables = os.environ | {"PYTHONPATH": str(ROOT), "OMP_NUM_THREADS": "1"}
    outcomes = outcomes_of(command, tmp_path / "report.xml", cwd=tmp_path, env=variables)
    expected = {f"{name}[zerogpu]": "passed" for name in globals() if name.startswith("test_")}
    expected["test_a_request_with_no_span_reads_its_context_ahead[zerogpu]"] = "skipped"
    del expected["test_zerogpus_passes_all_of_these[zerogpu]"]
    assert outcomes == expected | {"test_zerogpus_passes_all_of_these": "skipped"}

"""Real Ray Serve with two replicas, in a network namespace that has loopback alone.

Ray has no build for the newest Python. So the last test makes it an environment of its own, and
runs the others inside the namespace.
"""

import faulthandler
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import replace

import httpx
import numpy as np
import psutil
import pytest

import install
from csm_core.errors import BusyError
from csm_core.studio.studio import Studio
from csm_core.synthesis import wire
from csm_core.synthesis.link import EngineLink
from csm_core.synthesis.request import ContextTurn, SpanRequest, SpanResult, SynthesisRequest
from harness.desk import Desk
from harness.practice import SENTENCES
from harness.server import ROOT, engine_process, eventually, free_port, replicas_of
from tests.support.inner_run import outcomes_of

RAY_PYTHON = os.environ.get("RAY_PYTHON")
inside = pytest.mark.skipif(not RAY_PYTHON, reason="the last test runs it")


@pytest.fixture(scope="module")
def cluster():
    from harness.isolated import is_isolated

    assert is_isolated()
    with engine_process(
        port := free_port(), "--replicas", "2", "--slots", "2", python=RAY_PYTHON
    ) as process:
        process.url = f"http://127.0.0.1:{port}"
        yield process


@pytest.fixture
def far(cluster, tmp_path, monkeypatch):
    """A studio on the cluster, which notes the process that has spoken each span."""
    with closing(studio := Studio(EngineLink(cluster.url), tmp_path)):
        studio.models.load()
        synthesizer, studio.processes = studio.models.synthesizer(), []
        events = synthesizer._events

        def noting(request):
            with closing(events(request)) as stream:
                for event in stream:
                    studio.processes += (
                        [event.process] if isinstance(event, wire.PackedResult) else []
                    )
                    yield event

        monkeypatch.setattr(synthesizer, "_events", noting)
        yield studio


@pytest.fixture
def request_of(shared_studio, context):
    codes = shared_studio.models.synthesizer().encode(context[1].audio, "")
    voice = ContextTurn(0, context[1].text, codes)
    return lambda *texts: SynthesisRequest(
        (voice, *(SpanRequest(0, text, 5) for text in texts)), 0.9, 50, "", affinity="one"
    )


def codes_of(events):
    return [event.codes.tolist() for event in events if isinstance(event, SpanResult)]


@inside
def test_it_listens_on_loopback_alone_with_no_dashboard_or_statistics(cluster):
    assert httpx.get(f"{cluster.url}/health").json()["slots"] == 4
    listening = {one.laddr.ip for one in psutil.net_connections() if one.status == "LISTEN"}
    assert listening <= {"127.0.0.1", "::ffff:127.0.0.1", "::1"}
    children = psutil.Process(cluster.pid).children(recursive=True)
    server = next(one for one in children if one.name() == "gcs_server")
    assert server.environ()["RAY_USAGE_STATS_ENABLED"] == "0"
    assert 8265 not in {one.laddr.port for one in psutil.net_connections()}


@inside
def test_the_codes_are_a_local_engines(far, shared_studio, request_of, context):
    near, synthesizer = shared_studio.models.synthesizer(), far.models.synthesizer()
    requests = [replace(request_of(line), affinity=line) for line in SENTENCES[:6]]
    with ThreadPoolExecutor(6) as pool:
        made = [*pool.map(lambda one: codes_of(synthesizer.synthesize(one)), requests)]
    assert made == [codes_of(near.synthesize(one)) for one in requests]
    assert np.array_equal(*(one.encode(context[0].audio, "") for one in (near, synthesizer)))


@inside
def test_a_conversation_returns_to_its_rows_and_a_render_spreads(far):
    desks = [Desk(far, far.owner()) for _ in range(2)]
    takes = [desk.speak("Yes.", n % 2) for n in range(11) for desk in desks]
    cached = [take.generation.cached_rows >= take.generation.prompt_rows / 3 for take in takes[4:]]
    assert all(cached)
    assert [len(set(far.processes[n::2])) for n in (0, 1)] == [1, 1]
    far.processes.clear()
    desks[0].script("John: Yes.\nCori: No.\n" * 16, "replace")
    assert desks[0].orders().render().wait(200)
    assert len(set(far.processes)) == 2


@inside
def test_a_full_cluster_answers_429_and_callers_that_leave_free_it(far, request_of):
    synthesizer, endless = far.models.synthesizer(), request_of(*SENTENCES * 5)

    def begin(_):
        line = synthesizer.synthesize(endless)
        with suppress(BusyError):
            next(line)
            return line
        return None

    with ThreadPoolExecutor(8) as pool:
        lines = [*pool.map(begin, range(80))]
    given = {
        "content": wire.PackedRequest.of(endless).model_dump_json(),
        "headers": synthesizer._headers(""),
    }
    with synthesizer._connection._client.stream("POST", "synthesize", **given) as refused:
        assert refused.status_code == 429
    for line in filter(None, lines):
        line.close()
    lines = [synthesizer.synthesize(endless) for _ in range(4)]  # as many as it has slots
    for line in lines:
        eventually(lambda line=line: len(next(line).audio), 30)
    for line in lines:
        line.close()


@inside
def test_a_replica_that_dies_mid_line_costs_a_pause(far, cluster, shared_studio, request_of):
    synthesizer, request = far.models.synthesizer(), request_of(*SENTENCES[:5])
    whole, events = [*shared_studio.models.synthesizer().synthesize(request)], []
    for event in synthesizer.synthesize(request):
        events.append(event)
        if (
            len(far.processes) == 1
            and sum(len(e.audio) > 0 for e in events[-9:]) == 9
            and not codes_of(events[-9:])
        ):
            psutil.Process(far.processes[0]).kill()
            far.processes.append(None)
    assert far.processes[0] != far.processes[-1]
    assert codes_of(events) == codes_of(whole)
    ours, theirs = (np.concatenate([event.audio for event in run]) for run in (events, whole))
    assert np.abs(ours - theirs).max() < 0.01
    eventually(lambda: len(replicas_of(cluster)) == 2)


@pytest.mark.skipif(bool(RAY_PYTHON) or sys.platform != "linux", reason="it needs a namespace")
@pytest.mark.parametrize("python", os.environ.get("FRESH_PYTHONS", "").split()[:1])
@pytest.mark.usefixtures("mimi_folder")
def test_all_of_these_in_a_namespace(python, tmp_path):
    isolated = [sys.executable, "-m", "harness.isolated"]
    if subprocess.run([*isolated, "true"], cwd=ROOT).returncode:
        pytest.skip("this user may not make a network namespace")
    faulthandler.cancel_dump_traceback_later()  # each of those has its own time limit
    install.create(venv := tmp_path / "venv", python)
    lists = ["-r", "requirements.txt", "-r", "requirements-ray.txt", "-c", "constraints.txt"]
    install.install(venv, "--quiet", *lists)
    variables = os.environ | {"RAY_PYTHON": str(install.python_in(venv))}
    command = [*isolated, sys.executable, "-m", "pytest", __file__]
    outcomes = outcomes_of(command, tmp_path / "report.xml", cwd=ROOT, env=variables)
    passed = {name for name, outcome in outcomes.items() if outcome == "passed"}
    tests = {name for name in globals() if name.startswith("test_")}
    assert passed == tests - {"test_all_of_these_in_a_namespace"}

"""A real `csm-studio engine`, and the studio and commands that speak through it."""

import asyncio
import json
import pickle
import shutil
import subprocess
import sys
from contextlib import closing
from dataclasses import replace
from functools import partial

import httpx
import numpy as np
import pytest
from playwright.sync_api import expect
from starlette.testclient import TestClient

from csm_core import __version__, limits, load_audio
from csm_core.bundled import asset
from csm_core.errors import BusyError, GenerationError
from csm_core.studio.studio import Studio
from csm_core.synthesis import wire
from csm_core.synthesis.connection import Connection
from csm_core.synthesis.link import EngineLink
from csm_core.synthesis.model_spec import ModelSpec
from csm_core.synthesis.remote import RemoteSynthesizer
from csm_core.synthesis.request import Chunk, ContextTurn, SpanRequest, SynthesisRequest
from csm_core.text.asides import Silence
from csm_core.web.engine.replica import Replica
from csm_core.web.engine.routes import Routes
from harness.practice import SENTENCES
from harness.server import ROOT, engine_process, eventually, free_port, serving
from tests.support.page import go, ready, speak, turns, until_quiet
from tests.support.relay import Relay

SPAN = SpanRequest(0, SENTENCES[0], 1)
REQUEST = SynthesisRequest((SPAN,), 0.9, 50, "")


def remote(url):
    connection = Connection(url)
    return RemoteSynthesizer(connection, connection.describe())


def test_say_gives_the_same_file_and_imports_no_torch(run, engine_url, tmp_path):
    line = ["say", "Good morning. [pause 1s] I have 2 dogs.", "--seed", "3", "--no-check"]
    assert run(*line, "-o", "here.wav")[0] == 0
    code = "import atexit, sys; from csm_core.cli import main; main(sys.argv[1:])"
    code = code.replace("main(", "atexit.register(lambda: print('torch' in sys.modules)); main(")
    command = [
        sys.executable,
        "-c",
        code,
        *line,
        "--engine",
        engine_url,
        "-o",
        tmp_path / "far.wav",
    ]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True)
    assert (done.stdout, "s3same" in done.stderr) == ("False\n", False)
    assert np.abs(load_audio("here.wav") - load_audio("far.wav")).max() < 1e-3


def test_a_render_resumes_through_an_engine(run, engine_url, tmp_path):
    (tmp_path / "scene.txt").write_text("John: Yes.\nCori: No.\n" * 6)
    command = ["render", "scene.txt", "-o", "scene.wav", "--no-check", "--engine", engine_url]
    assert run(*command)[0] == 0
    assert len(load_audio("scene.wav")) > 12 * 12_000
    assert "Every line has its take already" in run(*command)[2]


@pytest.mark.parametrize(
    ("change", "more", "message"),
    [
        (str, ["--model", "sesame/csm-1b"], "speaks with practice, and not with sesame/csm-1b"),
        (lambda url: url.replace("s3same", "1234/same"), [], "%2F"),
        (lambda _: "7870", [], "Give --engine as"),
        (lambda url: url.replace("s3same", "wrong"), [], "wants another login"),
        (lambda url: url.replace("s3same", "s3/same"), [], "%2F"),
        (lambda url: f"{url}/v1", [], "isn't a `csm-studio engine`"),
        (lambda _: f"127.0.0.1:{free_port()}", [], "can't be reached"),
    ],
)
def test_a_command_names_what_is_wrong(run, engine_url, change, more, message):
    code, _, error = run("say", "Yes.", "-o", "a.wav", "--engine", change(engine_url), *more)
    assert (code, message in error, "same@" in error) == (2, True, False), error


@pytest.mark.parametrize(
    ("typed", "host"),
    [
        ("gpu", "gpu:7870"),
        (" http://a:b@c@10.0.0.2/ ", "10.0.0.2:7870"),
        ("[::1]:99", "[::1]:99"),
        ("https://gpu.example", "gpu.example"),
        ("gpu/csm", "gpu"),
    ],
)
def test_an_address_is_read_as_people_type_it(typed, host):
    assert Connection(typed).host == host  # which connects to nothing yet


def test_another_version_is_refused_by_name(run, engine_url, monkeypatch):
    monkeypatch.setattr("csm_core.synthesis.connection.__version__", "9.9")
    error = run("say", "Yes.", "-o", "a.wav", "--engine", engine_url)[2]
    assert f"csm-studio {__version__}, and its client 9.9" in error


def body(*turns, **changes):
    return json.dumps(
        wire.PackedRequest.of(replace(REQUEST, turns=turns)).model_dump(mode="json") | changes
    )


@pytest.mark.parametrize(
    ("path", "content", "message"),
    [
        ("synthesize", pickle.dumps(REQUEST), "Invalid JSON"),
        ("synthesize", body(SPAN, temperature=-1), "temperature"),
        ("synthesize", body(SPAN, fixed_ids={"0": -1}), "speaker"),
        ("synthesize", body(replace(SPAN, seed=-1)), "seed"),
        ("synthesize", body(replace(SPAN, text="a " * 9000)), "rows"),
        ("synthesize", body(SPAN).replace('"lead": 0.0', '"lead": 1e9'), "lead"),
        ("synthesize", body(ContextTurn(0, "a", np.full((2, 8), 5000)), SPAN), "codes must be"),
        ("synthesize", body(ContextTurn(0, "a", np.ones((2, 3))), SPAN), "codes must be"),
        ("encode", b"odd", "32-bit"),
        ("encode", np.float32("nan").tobytes(), "finite"),
        ("encode", bytes(limits.REQUEST_BYTES + 4), "larger than"),
    ],
    ids=lambda value: value if len(value) < 20 else "",
)
def test_a_bad_request_is_refused(engine_url, path, content, message):
    headers = {wire.VERSION: __version__, wire.MODEL: ModelSpec("practice").identify().fingerprint}
    response = httpx.post(f"{engine_url}/{path}", content=content, headers=headers)
    assert response.status_code in (400, 413)
    assert message in response.json()["message"]


def test_an_engines_own_fault_fails_the_line_and_is_not_waited_out(monkeypatch):
    replica = Replica(ModelSpec("practice"))
    monkeypatch.setattr(replica._synthesizer, "synthesize", lambda _: 1 / 0)
    connection = Connection("127.0.0.1")
    connection._client = TestClient(Routes(replica, None), headers={wire.VERSION: __version__})
    with closing(replica), pytest.raises(GenerationError, match="went wrong in the engine"):
        next(RemoteSynthesizer(connection, connection.describe()).synthesize(REQUEST))


def test_an_engine_refuses_recordings_that_would_not_fit_its_memory():
    class Encoding:
        async def encode(self, _call):
            await may_answer.wait()
            return wire.PackedCodes.of(np.zeros((1, 8), np.int64))

    async def send_many():
        transport = httpx.ASGITransport(Routes(Encoding(), None))
        headers = {wire.VERSION: __version__}
        async with httpx.AsyncClient(transport=transport, headers=headers) as client:
            send = partial(client.post, "http://127.0.0.1/encode", content=bytes(29_000_000))
            calls = [asyncio.create_task(send()) for _ in range(45)]
            while sum(call.done() for call in calls) < 41:
                await asyncio.wait(
                    [one for one in calls if not one.done()], return_when=asyncio.FIRST_COMPLETED
                )
            may_answer.set()
            return [answer.status_code for answer in [*await asyncio.gather(*calls), await send()]]

    may_answer = asyncio.Event()
    assert asyncio.run(asyncio.wait_for(send_many(), 60)) == [200] * 4 + [429] * 41 + [200]


def test_only_health_needs_no_login_and_no_page_may_call(engine_url):
    bare, headers = engine_url.replace("ann:s3same@", ""), {wire.VERSION: __version__}
    assert httpx.get(f"{bare}/health").json() == {"ready": True, "version": __version__, "slots": 8}
    for route in ("GET info", "GET tokenizer", "POST encode", "POST synthesize"):
        method, path = route.split()
        assert httpx.request(method, f"{bare}/{path}", headers=headers).status_code == 401
    headers["origin"] = "https://other.example"
    assert httpx.get(f"{engine_url}/info", headers=headers).status_code == 403


@pytest.mark.parametrize("chunks", [1, 2, 14, 50, 70])
def test_a_stream_that_breaks_off_costs_only_a_pause(engine_url, chunks, monkeypatch):
    first = replace(SPAN, lead=0.5, pause=Silence(0.5, True), ends_line=False)
    request, synthesizer = (
        replace(REQUEST, turns=(first, replace(SPAN, seed=2))),
        remote(engine_url),
    )
    whole, events, asked = [*synthesizer.synthesize(request)], synthesizer._events, []

    def breaking(request):
        asked.append(request)
        with closing(events(request)) as stream:
            left = chunks if len(asked) < 3 else -1
            for event in stream:
                yield event
                if event.kind == "chunk" and (left := left - bool(event.pcm)) == 0:
                    raise synthesizer._connection.away()

    monkeypatch.setattr(synthesizer, "_events", breaking)
    resumed = [*synthesizer.synthesize(request)]
    assert len(asked) > 1
    assert chunks != 14 or len(asked[1].turns[0].resumed.codes) >= 13
    for kind in (True, False):
        ours, theirs = (
            np.concatenate([e.audio for e in run if isinstance(e, Chunk) == kind])
            for run in (resumed, whole)
        )
        assert len(ours) == len(theirs)
        assert np.abs(ours - theirs).max() < 0.01


def test_a_full_engine_says_so_and_callers_that_leave_free_it(engine_url):
    synthesizer, lines = remote(engine_url), []
    endless = replace(REQUEST, turns=(replace(SPAN, text=" ".join(SENTENCES[:12])),) * 30)
    with pytest.raises(BusyError, match="queue is full"):  # noqa: PT012
        for _ in range(200):
            lines.append(synthesizer.synthesize(endless))
            next(lines[-1])
    for line in lines:
        line.close()

    def is_seated_at_once():
        try:
            return not any(getattr(event, "place", 0) for event in synthesizer.synthesize(REQUEST))
        except BusyError:
            return False

    eventually(is_seated_at_once, 30)


def test_the_page_shows_an_engine_that_is_away_and_its_lines_wait(tab, engine_url, tmp_path):
    relay = Relay(engine_url)
    relay.cut()
    studio = Studio(EngineLink(relay.url.replace("//", "//ann:s3same@")), tmp_path)
    studio.owner().change_settings(check=False)
    with closing(relay), closing(studio), serving(studio) as url:
        page = ready(tab(url))
        for count in (1, 2):
            relay.cut()
            for name in ("Talk", "Conversation"):
                go(page, name)
                expect(
                    page.get_by_text("can't be reached. Check").filter(visible=True)
                ).to_be_visible()
            speak(page, "Good morning.")
            expect(turns(page)).to_have_count(count)
            assert httpx.post(f"{url}v1/audio/speech", json={"input": "Yes."}).status_code == 503
            relay.mend()
            until_quiet(page, count)
            expect(page.locator(".turn .wave")).to_have_count(count)
            expect(page.get_by_text("in int8, at 127.0.0.1:")).to_be_visible()
        assert "s3same" not in page.content() + httpx.get(f"{url}health").text
        page.close()


def test_an_engine_that_comes_back_with_other_weights_is_not_used(tmp_path):
    shutil.copytree(asset("practice"), other := tmp_path / "tuned")
    weights = bytearray((other / "model.safetensors").read_bytes())
    weights[-2] ^= 1
    (other / "model.safetensors").write_bytes(weights)
    with closing(link := EngineLink(f"127.0.0.1:{(port := free_port())}")):
        with engine_process(port):
            link.load()
            synthesizer = link.synthesizer()
        with engine_process(port, "--model", other):
            eventually(lambda: f"speaks with {other} now" in link.status().detail)
            assert not link.ready
            with pytest.raises(Exception, match="engine"):
                next(synthesizer.synthesize(REQUEST))

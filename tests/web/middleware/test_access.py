"""Who can reach what: on this machine, behind a login, and as one of many visitors."""

import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import gradio_client
import httpx
import openai
import pytest
from playwright.sync_api import expect

from csm_core import limits
from csm_core.studio.speech.streaming import STREAMED_LINE
from csm_core.web.address import Address
from csm_core.web.assets import FOLDER
from harness.client import Client
from harness.desk import add_voice
from harness.server import SharedAddress, eventually, free_port, serving
from tests.support.gate import Gate
from tests.support.page import click, log_in, speak, turns

SPEECH = {"input": "Yes.", "response_format": "pcm"}


@pytest.fixture(scope="module")
def shared(shared_studio):
    with serving(shared_studio, SharedAddress(port=free_port())) as address:
        yield address


@pytest.fixture
def only_server(studio):
    """Gradio has one folder of uploads in a process: that of the latest server."""
    with serving(studio, SharedAddress(port=free_port())) as address:
        yield address


@pytest.mark.parametrize(
    ("address", "local"),
    [
        (Address(), True),
        (Address("localhost"), True),
        (Address("[::1]"), True),
        (Address("0.0.0.0"), False),
        (Address("studio.example"), False),
        (Address(share=True), False),
    ],
)
def test_only_loopback_has_one_owner(address, local):
    assert address.local == local


@pytest.mark.parametrize(
    "headers",
    [
        {"host": "rebound.example"},
        {"host": "localhost.example"},
        {"origin": "https://other.example"},
        {"origin": "http://127.0.0.1:1"},
        {"origin": "null"},
        {"sec-fetch-site": "cross-site"},
    ],
    ids=str,
)
def test_on_loopback_a_foreign_host_or_origin_is_refused(url, studio, headers):
    for path in ("studio/conversations", "v1/audio/speech", "gradio_api/queue/join"):
        assert httpx.post(url + path, json={}, headers=headers).status_code == 403


def test_on_loopback_every_browser_is_the_owner(url, studio):
    made = Client(url).new()
    assert Client(url).listed() == [made]


def test_one_visitor_cannot_list_fetch_change_or_detect_anothers(shared, studio, voices, context):
    ann, bob, clip = Client(shared), Client(shared), voices["John"].read_bytes()
    mine = ann.new()
    ann.record(mine, clip, transcript="Hello.").raise_for_status()
    add_voice(studio, studio.visitor(ann.cookies["csm_studio"]), "Secret", context[0].audio, "Hi.")
    (turn,) = ann.turns(mine)
    (take,) = turn["takes"]
    (voice,) = studio.visitor(ann.cookies["csm_studio"]).voices()
    assert ann.get(f"/studio/files/{turn['original']['file']}").content == clip

    def answers(conversation, file, voice):
        within = f"/studio/conversations/{conversation}"
        responses = [
            bob.get(f"/studio/files/{file}"),
            bob.get(f"/gradio_api/file={next(studio.folder.rglob(take['audio']))}"),
            bob.get(within),
            bob.post(f"{within}/turns/delete", json={"turns": [take["turn"]]}),
            bob.post(f"{within}/render"),
        ]
        events = [
            bob.event("copy", conversation),
            bob.event("export", conversation, "project", "", "0.3", "mix", 24_000, True, False),
            bob.event("transcribe_part", file, 0, 3, "", ""),
            bob.event("delete_voice", voice),
        ]
        assert all('role="alert"' in outputs[-1] for outputs in events)
        assert [event["kind"] for event in bob.events(conversation)] == ["deleted"]
        return [(response.status_code, response.text) for response in responses], events

    found = answers(mine, take["audio"], voice)
    assert found == answers("0" * 12, "0" * 32 + ".flac", "0" * 12)
    assert {status for status, _ in found[0]} == {404}
    assert [bob.turns(listed) for listed in bob.listed()] == [[]]  # only his own blank one
    assert "Secret" not in bob.get("/v1/audio/voices").text + str(bob.call("GET", "voices"))
    assert len(ann.turns(mine)) == 1
    elsewhere = {"sec-fetch-site": "cross-site"}
    assert ann.post("/studio/conversations", json={}, headers=elsewhere).status_code == 403
    assert "Only the studio&#x27;s owner" in bob.event("switch_model", "a/b", "")[-1]


def test_a_file_in_gradios_cache_is_its_owners_alone(only_server, studio, voices, monkeypatch):
    ann, bob, clip = Client(only_server), Client(only_server), voices["John"].read_bytes()
    ann.record(mine := ann.new(), clip, transcript="Hello.").raise_for_status()
    (uploaded,) = ann.upload(b"Ann: A secret.", "a.txt").json()
    exported = ann.event("export", mine, "wav", "", "0.3", "mix", 24_000, True, False)[0]["path"]
    for path in (uploaded, exported):
        answers = [one.get(f"{only_server}gradio_api/file={path}") for one in (ann, bob, httpx)]
        assert [answer.status_code for answer in answers] == [200, 404, 404]
        with pytest.raises(httpx.HTTPStatusError, match="400"):
            bob.event("open_script", mine, "", [], "", bob.file(path))
    assert ann.event("open_script", mine, "", [], "", ann.file(uploaded))[0] == "Ann: A secret."
    assert not Path(uploaded).exists()
    assert bob.get(f"/gradio_api/file={FOLDER / 'server.py'}").status_code == 404

    monkeypatch.setattr(limits, "VISITOR_BYTES", 3000)
    statuses = [bob.upload(bytes([n]) * 1000).status_code for n in range(3)]
    assert statuses == [200, 200, 413]
    bob.cookies.clear()
    assert "needs a cookie" in bob.event("begin")[-1]


def test_the_cookie_works_in_a_spaces_frame(shared):
    cookie = httpx.get(shared, headers={"x-forwarded-proto": "https"}).headers["set-cookie"]
    assert cookie.endswith("HttpOnly; SameSite=None; Secure; Partitioned")


@pytest.mark.parametrize("has_a_cookie", [True, False])
def test_a_visitor_has_only_a_share_of_the_queue(shared, studio, engine, monkeypatch, has_a_cookie):
    ann, gate = Client(shared), Gate(engine, monkeypatch)
    if not has_a_cookie:
        ann.cookies.clear()
        assert ann.upload(b"").status_code == 400
    with ThreadPoolExecutor(limits.VISITOR_LINES) as pool:
        try:
            speak_a_line = partial(ann.post, "/v1/audio/speech", json=SPEECH)
            answers = [pool.submit(speak_a_line) for _ in range(limits.VISITOR_LINES)]
            eventually(lambda: len(studio.jobs.find(kind=STREAMED_LINE)) == limits.VISITOR_LINES)
            assert speak_a_line().status_code == 429
        finally:
            gate.allow()
        assert Client(shared).post("/v1/audio/speech", json=SPEECH).status_code == 200
    assert {answer.result().status_code for answer in answers} == {200}


def test_the_server_fetches_no_address_that_it_is_given(shared, studio):
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)

    visitor, ours = Client(shared), HTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=ours.serve_forever, args=[0.01], daemon=True).start()
    address = f"http://127.0.0.1:{ours.server_port}/{'a' * 32}/speech.wav"
    file = {"path": address, "meta": {"_type": "gradio.FileData"}}
    playlist = f"#EXTM3U\n#EXT-X-TARGETDURATION:9\n#EXTINF:9,\n{address}\n#EXT-X-ENDLIST\n"
    responses = [
        visitor.get(f"/gradio_api/file={address}"),
        visitor.get(f"/gradio_api/proxy={address}"),
        visitor.post("/gradio_api/run/page_read_clip", json={"data": [file]}),
        visitor.post("/gradio_api/call/speak", json={"data": [file, "Linda", 1]}),
        visitor.record(visitor.new(), playlist.encode(), "list.m3u8"),
    ]
    ours.shutdown()
    assert [response.status_code for response in responses] == [404, 404, 400, 400, 400]
    assert asked == []


def test_bodies_past_their_limits_are_refused(url, studio, monkeypatch):
    monkeypatch.setattr(limits, "UPLOAD_BYTES", 1000)
    monkeypatch.setattr(limits, "REQUEST_BYTES", 1000)
    client = Client(url)
    for path in (
        "/studio/conversations/x/recordings?name=x",
        "/studio/preview",
        "/v1/audio/speech",
        "/gradio_api/queue/join",
    ):
        assert client.post(path, content=bytes(1001)).status_code == 413
        assert client.post(path, content=iter([bytes(600)] * 2)).status_code == 413


@pytest.mark.parametrize(
    "body",
    [b"", b"[]", b'{"self": 1}', b'{"text": "\\ud800"}', b"[" * 9999],
    ids=range(5),
)
def test_a_malformed_request_is_answered_in_words(url, studio, body):
    for path in ("/studio/preview", "/studio/conversations/x/lines", "/v1/audio/speech"):
        response = Client(url).post(
            path, content=body, headers={"content-type": "application/json"}
        )
        assert (response.status_code, bool(response.json()["error"]["message"])) == (400, True)


def test_a_voice_trimmed_past_its_end_is_refused(only_server, voices):
    client = Client(only_server)
    (path,) = client.upload(voices["John"].read_bytes()).json()
    clip = client.event("read_clip", client.file(path))[0]
    assert "at least a second" in client.event("transcribe_part", clip, 10, 12, "", "")[-1]


def test_logging_out_over_plain_http_ends_that_login_and_no_other(studio):
    with serving(studio, SharedAddress(port=free_port(), login=("ann", "sesame"))) as url:
        leaving, staying = Client(url), Client(url)
        for client in (leaving, staying):
            client.post("/login", data={"username": "ann", "password": "sesame"})
        as_in_open_stream = dict(leaving.cookies)
        leaving.get("/logout?all_session=false")
        assert httpx.get(url + "v1/models", cookies=as_in_open_stream).status_code == 401
        assert staying.get("/v1/models").status_code == 200


def test_a_login_covers_all_but_health(studio, tab, caplog):
    with serving(studio, SharedAddress(port=free_port(), login=("ann", "sés:ame"))) as url:
        assert httpx.get(url + "health").status_code == 200
        for path in ("config", "v1/models", "studio/voices/shipped/John", "gradio_api/upload"):
            assert httpx.get(url + path).status_code == 401
        assert httpx.post(url + "studio/conversations", json={}).status_code == 401
        assert httpx.post(url + "gradio_api/call/voices", json={"data": []}).status_code == 401
        with pytest.raises(openai.AuthenticationError):
            openai.OpenAI(base_url=url + "v1", api_key="guess").models.list()
        key = {"authorization": "Bearer sés:ame".encode()}
        spoken = httpx.post(url + "v1/audio/speech", json=SPEECH, headers=key, timeout=60)
        assert spoken.status_code == 200
        client = gradio_client.Client(url, auth=("ann", "sés:ame"), verbose=False)
        assert "John" in client.predict(api_name="/voices")

        page = tab(url)
        expect(page.get_by_text("CSM Studio")).to_be_visible()
        log_in(page, "ann", "sés:ame")
        page.context.clear_cookies()  # as after a restart
        speak(page, "Tomorrow morning.")
        click(page, "Log in")
        log_in(page, "ann", "sés:ame")
        expect(turns(page)).to_contain_text(["Tomorrow morning."])
        click(page, "Log out")
        expect(page.locator("input[type=password]")).to_be_visible()
        page.close()
    assert "Tomorrow" not in caplog.text


def test_a_request_whose_files_cannot_be_checked_is_refused(shared, studio):
    body = b'{"data": [' + b"9" * 5000 + b', {"path": "not-mine"}]}'
    answer = Client(shared).post("/gradio_api/run/page_add_project", content=body)
    assert (answer.status_code, "huge number" in answer.text) == (400, True)

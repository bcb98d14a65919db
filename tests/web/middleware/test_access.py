"""Who can reach what: on this machine, behind a login, and as one of many visitors."""

import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import gradio_client
import httpx
import openai
import pytest
from playwright.sync_api import expect

from csm_core import limits
from csm_core.web.address import Address
from harness.client import Client
from harness.server import SharedAddress, free_port, serving
from tests.support.gate import Gate

SPEECH = {"input": "Yes.", "response_format": "pcm"}


@pytest.fixture(scope="module")
def shared(shared_studio):
    with serving(shared_studio, SharedAddress(port=free_port())) as address:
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


def test_one_visitor_cannot_list_fetch_change_or_detect_anothers(shared, studio, voices):
    ann, bob, clip = Client(shared), Client(shared), voices["John"].read_bytes()
    mine = ann.new()
    ann.record(mine, clip, speaker=0, transcript="Hello.").raise_for_status()
    cut = {"clip": ann.upload("clip", clip).json()["clip"], "start": 0, "stop": 3}
    ann.call("POST", "voices", name="Secret", transcript="Hello.", consent=True, **cut)
    (take,) = ann.turns(mine)[0]["takes"]
    voice = ann.call("GET", "voices")[-1]["id"]
    assert ann.get(f"/studio/files/{take['original']}").content == clip

    def answers(conversation, file, voice):
        within = f"/studio/conversations/{conversation}"
        responses = [
            bob.get(f"/studio/files/{file}"),
            bob.get(f"/gradio_api/file={next(studio.folder.rglob(take['audio']))}"),
            bob.get(within),
            bob.delete(f"{within}/turns"),
            bob.post(f"{within}/duplicate"),
            bob.post(f"{within}/render", json={}),
            bob.post(f"{within}/export", json={"kind": "project"}),
            bob.post("/studio/voices/transcript", json=cut | {"clip": file}),
            bob.delete(f"/studio/voices/{voice}"),
        ]
        assert [event["kind"] for event in bob.events(conversation)] == ["deleted"]
        return [(response.status_code, response.text) for response in responses]

    found = answers(mine, take["audio"], voice)
    assert found == answers("0" * 12, "0" * 32 + ".flac", "0" * 12)
    assert {status for status, _ in found} == {404}
    assert bob.listed() == []
    assert "Secret" not in bob.get("/v1/audio/voices").text + str(bob.call("GET", "voices"))
    assert len(ann.turns(mine)) == 1
    elsewhere = {"sec-fetch-site": "cross-site"}
    assert ann.post("/studio/conversations", json={}, headers=elsewhere).status_code == 403
    switch = bob.put("/studio/model", json={"model": "a/b", "lora": ""})
    assert "Only the studio's owner" in switch.text


def test_the_cookie_works_in_a_spaces_frame(shared):
    cookie = httpx.get(shared, headers={"x-forwarded-proto": "https"}).headers["set-cookie"]
    assert cookie.endswith("HttpOnly; SameSite=None; Secure; Partitioned")


@pytest.mark.parametrize("has_a_cookie", [True, False])
def test_a_visitor_has_only_a_share_of_the_queue(shared, studio, engine, monkeypatch, has_a_cookie):
    monkeypatch.setattr(limits, "VISITOR_LINES", 1)
    ann, gate = Client(shared), Gate(engine, monkeypatch)
    if not has_a_cookie:
        ann.cookies.clear()
        assert ann.upload("clip", b"").status_code == 403
    first = threading.Thread(target=lambda: ann.post("/v1/audio/speech", json=SPEECH))
    first.start()
    assert gate.reached.wait(60)
    assert ann.post("/v1/audio/speech", json=SPEECH).status_code == 429
    gate.allow()
    assert Client(shared).post("/v1/audio/speech", json=SPEECH).status_code == 200
    first.join()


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
        visitor.post("/gradio_api/upload", files={"files": ("a.wav", b"sound")}),
        visitor.post("/gradio_api/call/speak", json={"data": [file, "Linda", 1]}),
        visitor.upload("clip", playlist.encode(), "list.m3u8"),
    ]
    ours.shutdown()
    assert [response.status_code for response in responses] == [404, 404, 404, 400, 400]
    assert asked == []


def test_bodies_past_their_limits_are_refused(url, studio, monkeypatch):
    monkeypatch.setattr(limits, "UPLOAD_BYTES", 1000)
    monkeypatch.setattr(limits, "REQUEST_BYTES", 1000)
    client = Client(url)
    for path in (
        "/studio/uploads/clip?name=x",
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
    for path in ("/studio/preview", "/studio/conversations/x/export", "/v1/audio/speech"):
        response = Client(url).post(
            path, content=body, headers={"content-type": "application/json"}
        )
        assert (response.status_code, bool(response.json()["error"]["message"])) == (400, True)


def test_a_voice_trimmed_past_its_end_is_refused(url, studio, voices):
    client = Client(url)
    clip = client.upload("clip", voices["John"].read_bytes()).json()["clip"]
    answer = client.post("/studio/voices/transcript", json={"clip": clip, "start": 10, "stop": 12})
    assert (answer.status_code, "at least a second" in answer.text) == (400, True)


def test_a_login_covers_all_but_health(studio, tab, caplog):
    with serving(studio, SharedAddress(port=free_port(), login=("ann", "sés:ame"))) as url:
        assert httpx.get(url + "health").status_code == 200
        for path in ("config", "v1/models", "studio/voices/shipped/John", "studio/static/main.js"):
            assert httpx.get(url + path).status_code == 401
        assert httpx.post(url + "studio/conversations", json={}).status_code == 401
        assert httpx.post(url + "gradio_api/call/voices", json={"data": []}).status_code == 401
        with pytest.raises(openai.AuthenticationError):
            openai.OpenAI(base_url=url + "v1", api_key="guess").models.list()
        key = {"authorization": "Bearer sés:ame".encode()}
        assert httpx.post(url + "v1/audio/speech", json=SPEECH, headers=key).status_code == 200
        client = gradio_client.Client(url, auth=("ann", "sés:ame"), verbose=False)
        assert "John" in client.predict(api_name="/voices")

        page = tab(url)
        page.locator("input[type=text]").fill("ann")
        page.locator("input[type=password]").fill("sés:ame")
        page.get_by_role("button", name="Login").click()
        expect(page.get_by_role("radio")).to_have_count(2)
        page.get_by_role("textbox", name="Next line").fill("Tomorrow morning.")
        page.keyboard.press("Enter")
        expect(page.get_by_role("listitem")).to_have_count(1)
        page.close()
    assert "Tomorrow" not in caplog.text

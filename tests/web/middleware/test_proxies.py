"""The studio behind a real nginx, under other names, and where no cookie is kept."""

import subprocess
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection
from urllib.parse import urlsplit

import gradio_client
import httpx
import pytest
from playwright.sync_api import expect
from starlette.responses import PlainTextResponse
from starlette.routing import Route

from csm_core import CsmError, load_audio
from csm_core.web.address import Address
from csm_core.web.server import running
from harness.desk import add_voice
from harness.server import ROOT, SharedAddress, eventually, free_port, serving
from tests.support.page import (
    click,
    export,
    give_file,
    go,
    log_in,
    ready,
    speak,
    turns,
    until_quiet,
)
from tests.support.programs import nginx

LOGIN, KEY = ("ann", "sesame"), {"authorization": "Bearer sesame"}
needs_nginx = pytest.mark.skipif(not nginx(), reason="needs nginx")


def talk_in_writing(page):
    go(page, "Talk")
    page.get_by_label("Say it in writing").fill("Hello.")
    page.keyboard.press("Enter")
    expect(page.get_by_role("log")).to_contain_text("LindaYes.")


@contextmanager
def proxy(folder, prefix, upstream, more="", own_host=False):
    """With the manual's settings; or with its `own_host`, as nginx has by default."""
    manual = (ROOT / "docs/hosting.md").read_text("utf-8").split("```nginx")[1].split("```")[0]
    location = manual.replace("/csm/", f"{prefix}/").replace("http://127.0.0.1:7860", upstream)
    if own_host:
        location = location.replace("proxy_set_header Host $http_host;", "")
    kinds, port = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"), free_port()
    paths = "".join(f"{kind}_temp_path {folder};" for kind in kinds)
    server = f"server {{ listen 127.0.0.1:{port}; {more} {location} }}"
    (folder / "nginx.conf").write_text(
        f"daemon off; master_process off; pid {folder}/pid; error_log stderr; events {{}}"
        f"http {{ access_log off; {paths} {server} }}"
    )

    def answers():
        with suppress(httpx.TransportError):
            return httpx.get(f"{url}health").is_success

    url = f"http://127.0.0.1:{port}{prefix}/"
    process = subprocess.Popen([nginx(), "-c", folder / "nginx.conf"])
    try:
        eventually(answers, 20)
        yield url
    finally:
        process.kill()
        process.wait()


@needs_nginx
@pytest.mark.parametrize(
    ("prefix", "strips", "login", "own_host"),
    [
        ("/csm", False, None, False),
        ("/csm", True, LOGIN, False),
        ("/studio", True, None, False),
        ("/studio", False, LOGIN, True),
    ],
)
def test_behind_nginx(desk, chat, tab, tmp_path, prefix, strips, login, own_host):
    address = Address(port=free_port(), root_path=prefix, login=login)
    with (
        serving(desk.studio, address) as direct,
        proxy(tmp_path, prefix, direct if strips else direct.rstrip("/"), "", own_host) as url,
    ):
        page = tab(url)
        if login:
            log_in(page, *login)
        ready(page)
        speak(page, "Good morning.")
        until_quiet(page, 1)
        assert page.evaluate("played.length") > 0
        file = f"studio/files/{desk.chosen[0].audio}"
        assert page.request.get(url + file).ok
        assert "Good morning." in export(page, "Captions (VTT)").path().read_text()
        if not own_host:
            talk_in_writing(page)
        page.close()
        for path in (file, "v1/audio/voices"):
            assert httpx.get(url + path).status_code == (401 if login else 200)
            assert httpx.get(url + path, headers=KEY).status_code == 200
        assert httpx.get(f"{direct}{prefix[1:]}").headers["location"] == f"{prefix}/"
        client = gradio_client.Client(direct if own_host else url, auth=login, verbose=False)
        assert len(load_audio(client.predict("Yes.", api_name="/speak"))) > 2000
        client.close()


def test_no_spelling_and_no_future_route_escapes_the_login(studio):
    with running(studio, Address(port=free_port(), root_path="/csm", login=LOGIN)) as page:
        page.app.router.routes.insert(0, Route("/future", lambda _: PlainTextResponse("secret")))

        def status(path, headers=None):
            # Unlike httpx, this sends a path as it is spelt.
            with closing(HTTPConnection(urlsplit(page.local_url).netloc)) as connection:
                connection.request("GET", path, headers=headers or {})
                return connection.getresponse().status

        assert status("/csm/future", KEY) == 200
        for path in ("future", "v1/audio/voices", "studio/voices", "config", "openapi.json"):
            for lead in ("/", "/csm/", "/csm/csm/", "//", "/csm//", "/%63sm/", "/assets/../"):
                for tail in ("", "/", "%0a"):
                    assert status(lead + path + tail) in (401, 403, 404), lead + path + tail
        assert status("/csm/csm/gradio_api/file=x", KEY) == 404


def test_docker_reaches_the_owners_voices(url, studio, context):
    add_voice(studio, studio.owner(), "Mine", context[0].audio, context[0].text)

    def voices(base, **headers):
        listed = httpx.get(base + "v1/audio/voices", headers=headers).raise_for_status().json()
        return {voice["id"]: voice["name"] for voice in listed["voices"]}  # as Open WebUI does

    assert "Mine" in voices(url, host="host.docker.internal:7860")
    for as_owner in (False, True):
        address = SharedAddress(port=free_port(), login=LOGIN, as_owner=as_owner)
        with serving(studio, address) as elsewhere:
            assert ("Mine" in voices(elsewhere, **KEY)) == as_owner
    with pytest.raises(CsmError, match="needs --auth"):
        Address("0.0.0.0", as_owner=True)


def test_allowed_hosts_and_cors_agree(studio):
    allowed = ("Studio.example", "http://localhost:3000/")
    with serving(studio, Address(port=free_port(), allowed_hosts=allowed)) as url:
        for headers, status in [
            ({"host": "studio.example:8443"}, 200),
            ({"host": "studio.example.other.example"}, 403),
            ({"x-forwarded-host": "other.example"}, 403),
        ]:
            assert httpx.get(url + "v1/models", headers=headers).status_code == status
        for origin, admitted in [
            ("http://localhost:3000", True),
            ("https://studio.example", True),
            ("http://localhost:3001", False),
            ("null", False),
        ]:
            sent = {"origin": origin, "sec-fetch-site": "cross-site"}
            asks = sent | {"access-control-request-method": "POST"}
            for answer in (
                httpx.options(url + "studio/start", headers=asks),
                httpx.post(url + "studio/start", json={}, headers=sent),
            ):
                allows = answer.headers.get("access-control-allow-origin") == origin
                assert (answer.is_success, allows) == (admitted, admitted)
        assert (
            "--allow-host localhost:3001"
            in httpx.get(url, headers={"origin": "http://localhost:3001"}).text
        )


@needs_nginx
def test_a_browser_that_keeps_no_cookie_still_has_a_workspace(studio, chat, tab, tmp_path, voices):
    """As Safari in a Space's frame."""
    with (
        serving(studio, SharedAddress(port=free_port())) as direct,
        proxy(tmp_path, "", direct, "proxy_hide_header Set-Cookie;") as url,
    ):
        ann, bob = tab(url), tab(url)
        ready(ann)
        give_file(ann, "Upload a turn", voices["John"])
        until_quiet(ann, 1)
        speak(ann, "Yes.")
        until_quiet(ann, 2)
        ann.reload()
        expect(turns(ann)).to_have_count(2)
        with ann.expect_response(lambda response: "/files/" in response.url) as audio:
            click(ann, "Play all")
        assert (audio.value.ok, ann.context.cookies()) == (True, [])
        ann.wait_for_function("document.querySelector('#csm-scrubber').valueAsNumber > 0.2")
        with ann.expect_response(lambda response: ".wav" in response.url) as exported:
            assert len(load_audio(export(ann, "WAV").path())) > 24_000
        go(ann, "Voices")
        with ann.expect_response(lambda r: "sample.wav" in r.url and r.ok) as sample:
            ann.get_by_role("radio", name="John").check()
        expect(ann.get_by_role("button", name="Pause", exact=True)).to_be_visible()
        ready(bob)
        for address in (audio.value.url, exported.value.url, sample.value.url):  # if she shows him
            assert bob.evaluate("(address) => fetch(address).then((r) => r.status)", address) == 404
            assert httpx.get(address).status_code == 404
        talk_in_writing(ann)
        bob.reload()
        ready(bob)
        expect(turns(bob)).to_have_count(0)
        ann.close(), bob.close()

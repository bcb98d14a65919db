"""What web/internals.py relies on, checked against a small Gradio app with none of the studio.

What it relies on in the browser is checked where a person would notice it: early typing and the
slider's box in test_saving.py, the root address in test_proxies.py, and a lost connection in
test_page.py.
"""

import json
import re
import tomllib
from contextlib import closing
from pathlib import Path

import gradio as gr
import httpx
import pytest
from packaging.requirements import Requirement
from packaging.version import Version
from starlette.responses import JSONResponse, PlainTextResponse
from starlette.routing import Route

from csm_core.web import internals
from harness.server import ROOT, free_port

LOGIN = {"username": "ann", "password": "sesame"}
#: Attributes and names that ruff can't ban, since no import brings them.
UNDOCUMENTED = re.compile(
    r"\.(stop_event|middleware_stack|get_current_user|get_blocks|block_thread|root_block)\b"
    r"|\brequest\.request\b|gradio_api|gradio_config"
)


async def describe(request):
    """Answer with what a route can learn about its server."""
    return JSONResponse(
        {
            "title": internals.blocks_serving(request).title,
            "has_login": await internals.has_login_cookie(request),
            "is_stopping": internals.is_stopping(request),
        }
    )


async def read_as_zerogpu(request):
    """Answer with what the `spaces` package finds when it schedules a call."""
    from spaces.zero.gradio import LocalContext

    internals.expose_to_zerogpu(request)
    token = LocalContext.request.get().headers["x-ip-token"]
    return JSONResponse([token, LocalContext.blocks.get().title])


async def read_form(request):
    try:
        form = await internals.parse_multipart(request.headers, request.stream(), 1, 1)
    except ValueError:
        return PlainTextResponse("refused")
    return PlainTextResponse(form["name"] + (await form["file"].read()).decode())


def echo(request: gr.Request, event: gr.EventData):
    return json.dumps([internals.request_of(request).scope["path"], internals.data_of(event)])


@pytest.fixture
def blocks(monkeypatch, tmp_path):
    monkeypatch.setenv("GRADIO_TEMP_DIR", str(tmp_path))
    with gr.Blocks(title="Small", analytics_enabled=False) as blocks:
        gr.Button().click(echo, [], gr.Textbox(), api_name="echo", queue=False)
    routes = [
        Route("/describe", describe),
        Route("/zerogpu", read_as_zerogpu),
        Route("/form", read_form, methods=["POST"]),
    ]
    blocks.launch(
        server_port=free_port(),
        auth=tuple(LOGIN.values()),
        app_kwargs={"routes": routes},
        ssr_mode=False,
        prevent_thread_lock=True,
        quiet=True,
    )
    yield blocks
    blocks.close(verbose=False)


@pytest.fixture
def client(blocks):
    with closing(httpx.Client(base_url=blocks.local_url)) as client:
        client.post(internals.LOGIN_ROUTE, data=LOGIN).raise_for_status()
        yield client


def test_a_route_knows_its_blocks_the_login_and_the_stop(blocks, client):
    expected = {"title": "Small", "has_login": True, "is_stopping": False}
    assert client.get("/describe").json() == expected
    cookies = dict(client.cookies)
    client.get("/logout")
    internals.announce_stop(blocks)
    later = httpx.get(f"{blocks.local_url}describe", cookies=cookies).json()
    assert later == expected | {"has_login": False, "is_stopping": True}


def test_an_event_gives_its_request_and_all_of_its_data(client):
    path = f"{internals.API_PREFIX}/run/echo"
    answer = client.post(path, json={"data": [], "event_data": {"turns": "1-3"}})
    assert json.loads(answer.json()["data"][0]) == [path, {"turns": "1-3"}]


def test_zerogpu_finds_the_request_of_a_route(client):
    assert client.get("/zerogpu", headers={"x-ip-token": "ann"}).json() == ["ann", "Small"]


def test_an_upload_lands_in_the_upload_folder_and_is_served_from_there(client, tmp_path):
    (path,) = client.post(internals.UPLOAD_ROUTE, files={"files": ("a.txt", b"Words.")}).json()
    assert internals.upload_folder() == tmp_path
    assert Path(path).is_relative_to(tmp_path)
    assert client.get(internals.FILE_ROUTE + path).content == b"Words."


def test_gradio_has_the_routes_that_are_let_through(client):
    reads = "info startup-events app_id login_check user openapi.json queue/status"
    for name in reads.split():
        path = f"{internals.API_PREFIX}/{name}"
        assert internals.EVENT_ROUTES.fullmatch(path)
        assert client.get(path).status_code == 200, name
    for name in ("cancel", "reset", "queue/join", "call/echo", "run/echo"):
        path = f"{internals.API_PREFIX}/{name}"
        assert internals.EVENT_ROUTES.fullmatch(path)
        assert client.post(path, json=[]).status_code == 422, name  # only the body is wrong


def test_the_login_form_needs_only_the_requests_that_are_let_through(blocks):
    form = httpx.get(blocks.local_url).text
    paths = re.findall(r'(?:src|href)="\.?(/[^/"][^"]*)"', form)
    assert paths
    assert [p for p in paths if not internals.REQUESTS_BEFORE_LOGIN.fullmatch(f"GET {p}")] == []
    variable, _, key = internals.ROOT_IN_BROWSER.partition(".")
    assert re.search(rf'window\.{variable} = .*"{key}":', form.partition("</head>")[0])


def test_the_outermost_middleware_gets_a_preflight_before_gradio_answers_it(blocks, client):
    preflight = {"origin": "http://localhost", "access-control-request-method": "POST"}
    internals.add_outermost_middleware(blocks, lambda _: PlainTextResponse("ours"))
    assert client.options("/describe", headers=preflight).text == "ours"


def test_a_multipart_form_is_parsed_within_its_limits(client):
    file = {"file": ("a.txt", b"b")}
    assert client.post("/form", data={"name": "a"}, files=file).text == "ab"
    assert client.post("/form", data={"name": "a", "more": "c"}, files=file).text == "refused"


def test_waiting_ends_at_ctrl_c(blocks, monkeypatch):
    class InterruptedClock:
        def sleep(self, _seconds):
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr("gradio.blocks.time", InterruptedClock())
        internals.wait_for_interrupt(blocks)
    with pytest.raises(httpx.ConnectError):
        httpx.get(blocks.local_url)


def test_the_blocks_and_their_fields_are_found_while_they_are_built():
    with gr.Blocks(analytics_enabled=False) as blocks:
        with gr.Tab("Closed"):
            fields = [gr.Textbox(), gr.Slider(), gr.Code()]
            hidden = gr.Textbox(visible=False)
            gr.Button()
        assert internals.blocks_being_built() is blocks
        internals.protect_early_typing(blocks)
    assert internals.components_in(blocks, gr.Textbox) == [fields[0], hidden]
    (event,) = blocks.fns.values()
    assert event.outputs == fields
    assert json.loads(internals.update_as_js(open=True)) == {"__type__": "update", "open": True}


@pytest.mark.parametrize(("path", "is_routed"), [("/form", True), ("/other", False)])
def test_a_route_is_known_by_its_path_alone(path, is_routed):
    routes = [Route("/form", read_form, methods=["POST"])]
    scope = {"type": "http", "method": "GET", "path": path}
    assert internals.has_route_for(routes, scope) == is_routed


def test_only_the_tested_minor_version_of_gradio_is_admitted():
    lines = (ROOT / "requirements.txt").read_text().splitlines()
    admitted = Requirement(next(line for line in lines if line.startswith("gradio"))).specifier
    tested = Version(gr.__version__)
    assert tested in admitted
    assert f"{tested.major}.{tested.minor + 1}" not in admitted
    assert f"{tested.major}.{tested.minor - 1}" not in admitted


def test_no_other_file_names_an_undocumented_part():
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))
    exempt = settings["tool"]["ruff"]["lint"]["per-file-ignores"]
    sources = [*ROOT.glob("csm_core/**/*.py"), *ROOT.glob("csm_core/**/*.js")]
    found = [
        path.relative_to(ROOT).as_posix()
        for path in sources
        if path.stem != "internals" and UNDOCUMENTED.search(path.read_text("utf-8"))
    ]
    assert [name for name in found if name not in exempt] == []

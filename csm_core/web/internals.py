"""Every use that the Python code makes of a private or undocumented part of Gradio or Starlette.

Any release may change these parts. tests/web/test_internals.py checks what each one is relied on
for, and requirements.txt admits only the minor version of Gradio that has passed those tests.
components/common/internals.js holds the same for the browser.
"""

import json
import re
from collections.abc import AsyncIterator, Callable, Iterable
from pathlib import Path
from typing import Any, TypeVar, cast

import gradio as gr
from gradio.components.base import FormComponent
from gradio.context import Context, LocalContext
from gradio.utils import get_upload_folder
from starlette.datastructures import FormData, Headers
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import HTTPConnection, Request
from starlette.routing import BaseRoute, Match
from starlette.types import ASGIApp, Scope

T = TypeVar("T")

API_PREFIX = "/gradio_api"
LOGIN_ROUTE = "/login"
#: It answers with a JSON list of the paths at which it has stored the files.
UPLOAD_ROUTE = f"{API_PREFIX}/upload"
#: A file's path follows. Gradio serves any file in its cache, and fetches a URL that is put there.
FILE_ROUTE = f"{API_PREFIX}/file="
#: The routes that the page and `gradio_client` need in order to run events.
EVENT_ROUTES = re.compile(
    rf"{API_PREFIX}/(info/?|startup-events|app_id/?|login_check/?|user/?|cancel|reset/?"
    r"|openapi\.json|queue/(join|data|status)|heartbeat/[^/]+|(call|run)/[\w/-]+|upload_progress)"
)
#: The requests, as a method and a path, that the login form makes or that Gradio sends to itself.
REQUESTS_BEFORE_LOGIN = re.compile(
    rf"POST {LOGIN_ROUTE}/?|(GET|HEAD) (/|/theme\.css|/favicon\.ico|/manifest\.json"
    rf"|/(assets|static)/[\w.@/-]+|{API_PREFIX}/startup-events)"
)
#: The JavaScript variable that holds the address to which Gradio's page sends its requests.
ROOT_IN_BROWSER = "gradio_config.root"


def blocks_being_built() -> gr.Blocks:
    """Return the Blocks whose `with` block is running."""
    return Context.root_block


def blocks_serving(connection: HTTPConnection) -> gr.Blocks:
    """Return the Blocks that the server of this connection shows."""
    return connection.app.get_blocks()


def components_in(blocks: gr.Blocks, kind: type[T]) -> list[T]:
    """List the components of one class, in the order in which they were rendered."""
    return [block for block in blocks.blocks.values() if isinstance(block, kind)]


def update_as_js(**properties: object) -> str:
    """Write `gr.update(...)` as JavaScript, for an event that runs in the browser alone."""
    return json.dumps(gr.update(**properties))


def protect_early_typing(blocks: gr.Blocks) -> None:
    """Keep Gradio from undoing what is typed in the moment when a tab or an accordion opens.

    Gradio hides the fields in there, and resets them a frame after it has shown them. It skips
    fields that an event has already set visible, so this sets them all visible on page load.
    """
    fields = components_in(blocks, cast(Any, FormComponent)) + components_in(blocks, gr.Code)
    visible = [field for field in fields if field.visible]
    js = f"() => Array({len(visible)}).fill({update_as_js(visible=True)})"
    blocks.load(None, [], visible, js=js, show_progress="hidden", api_visibility="private")


def request_of(request: gr.Request) -> Request:
    """Return the Starlette request that started an event."""
    return request.request


def data_of(event: gr.EventData) -> Any:
    """Return the whole object that a component has passed to `trigger`."""
    return event._data


def upload_folder() -> Path:
    """Return Gradio's cache, from which it serves the files that events return."""
    return Path(get_upload_folder())


def expose_to_zerogpu(request: Request) -> None:
    """Let a route use ZeroGPU as a Gradio event would, for the rest of the current context.

    ZeroGPU reads Gradio's LocalContext to learn whose quota to spend, and which sockets its forked
    process must close.
    """
    LocalContext.request.set(gr.Request(request))
    LocalContext.blocks.set(blocks_serving(request))


async def has_login_cookie(connection: HTTPConnection) -> bool:
    """Tell whether the connection has the cookie of a Gradio login that still lasts."""
    return await connection.app.get_current_user(connection) is not None


def end_login_at_logout(connection: HTTPConnection) -> None:
    """If this is the page's request to log out, revoke its token, so that open streams end too.

    Gradio revokes it only if it gets its Secure cookie, which browsers drop over plain http.
    """
    if connection.scope["path"] != "/logout":
        return
    if connection.query_params.get("all_session") == "false":
        app = connection.app
        app.tokens.pop(connection.cookies.get(f"access-token-unsecure-{app.cookie_id}"), None)


def announce_stop(blocks: gr.Blocks) -> None:
    """Make `is_stopping` true, so that the open streams end and the server can close."""
    blocks.app.stop_event.set()


def is_stopping(connection: HTTPConnection) -> bool:
    """Tell whether the server of this connection is about to close."""
    return connection.app.stop_event.is_set()


def wait_for_interrupt(blocks: gr.Blocks) -> None:
    """Block until Ctrl-C."""
    blocks.block_thread()


def add_outermost_middleware(blocks: gr.Blocks, wrap: Callable[[ASGIApp], ASGIApp]) -> None:
    """Wrap a launched app. Middleware passed to `launch` would only run after Gradio's own."""
    blocks.app.middleware_stack = wrap(blocks.app.middleware_stack)


def has_route_for(routes: Iterable[BaseRoute], scope: Scope) -> bool:
    """Tell whether one of the routes has the request's path, with whatever method."""
    return any(route.matches(scope)[0] != Match.NONE for route in routes)


async def parse_multipart(
    headers: Headers, body: AsyncIterator[bytes], max_files: int, max_fields: int
) -> FormData:
    """Parse a multipart form from a stream that the caller limits, or raise a ValueError."""
    parser = MultiPartParser(headers, cast(Any, body), max_files=max_files, max_fields=max_fields)
    try:
        return await parser.parse()
    except MultiPartException as error:
        raise ValueError(error.message) from error

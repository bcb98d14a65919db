"""Keeps Gradio's routes private: each file is its owner's alone, and no URL is fetched.

The routes that the studio doesn't use are closed.
"""

import json
import re
from pathlib import Path
from typing import Any

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection, Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from csm_core.errors import CsmError, InputError, NotFoundError
from csm_core.web.assets import ASSETS
from csm_core.web.cached_files import CachedFiles
from csm_core.web.internals import API_PREFIX, EVENT_ROUTES, FILE_ROUTE, LOGIN_ROUTE, UPLOAD_ROUTE
from csm_core.web.middleware.access import find_user, user_of
from csm_core.web.responses import body_of, error_response, replaying

OWN_PREFIXES = ("/studio/", "/v1/")
READING_METHODS = ("GET", "HEAD")
#: What /speak returns is served to anyone who knows its random folder.
SPEECH_FILE = re.compile(
    re.escape(FILE_ROUTE)
    + r"(?![^/]{2,}:)"  # Not a URL, which Gradio would fetch. A drive letter (C:) is fine.
    + r".*[/\\][0-9a-f]{32,64}[/\\]speech\.wav"
)


def cached_files_of(request: HTTPConnection) -> CachedFiles:
    return request.scope["cached_files"]


class GradioRouteFilter:
    """Middleware that lets a request reach Gradio only if it is safe for the other users."""

    def __init__(self, app: ASGIApp, files: CachedFiles) -> None:
        self.app = app
        self.files = files

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        scope["cached_files"] = self.files
        if scope["type"] != "http" or scope["path"].startswith(OWN_PREFIXES):
            return await self.app(scope, receive, send)
        request = Request(scope, receive)
        try:
            if scope["path"] == UPLOAD_ROUTE:
                return await self._upload(request, send)
            if file := self._readable_file(request):
                return await self.app(scope, receive, _with_private_caching(send, file))
            if not _is_open(request):
                raise NotFoundError("The studio has no such route.")
            if request.method not in READING_METHODS:
                body = await body_of(request)
                self._check_files_in(body, request)
                receive = replaying(body, receive)
        except CsmError as error:
            return await error_response(error)(scope, receive, send)
        return await self.app(scope, receive, send)

    def _readable_file(self, request: Request) -> Path | None:
        """Return the file that the request asks for, if it is the user's or a static asset."""
        path = request.scope["path"]
        if request.method not in READING_METHODS or not path.startswith(FILE_ROUTE):
            return None
        file = Path(path.removeprefix(FILE_ROUTE))
        if file in ASSETS or self.files.may_read(user_of(request), file):
            return file
        return None

    async def _upload(self, request: Request, send: Send) -> None:
        """Let Gradio store an upload, and hold its answer back until the files have an owner."""
        user = user_of(request)
        user.check_can_keep()
        if "transfer-encoding" in request.headers:
            raise InputError("An upload must state its length.")
        size = int(request.headers.get("content-length", 0))
        held: list[Message] = []

        async def hold(message: Message) -> None:
            held.append(message)

        with self.files.receiving(user, size) as paths:
            await self.app(request.scope, request.receive, hold)
            start, *body_parts = held
            if start["status"] == 200:
                body = b"".join(part["body"] for part in body_parts)
                paths.extend(Path(path) for path in json.loads(body))
        for message in held:
            await send(message)

    def _check_files_in(self, body: bytes, request: Request) -> None:
        """Refuse a JSON body that names a file, at any depth, which isn't the user's."""
        user = find_user(request)

        def check(value: dict[str, Any]) -> dict[str, Any]:
            if "path" not in value:
                return value
            if not user or not self.files.may_read(user, Path(str(value["path"]))):
                raise InputError("That file isn't one that you have uploaded here.")
            return value

        try:
            json.loads(body, object_hook=check)
        except (json.JSONDecodeError, UnicodeDecodeError):
            pass  # It isn't JSON, as the login form isn't, so Gradio can find no file in it.
        except (ValueError, RecursionError) as error:  # Gradio may read what couldn't be checked.
            raise InputError("The request is nested too deeply, or holds a huge number.") from error


def _is_open(request: Request) -> bool:
    """Tell whether the request is for one of Gradio's routes that the studio uses."""
    path = request.scope["path"]
    if path.startswith(API_PREFIX):
        return bool(EVENT_ROUTES.fullmatch(path) or SPEECH_FILE.fullmatch(path))
    return request.method in READING_METHODS or path.rstrip("/") == LOGIN_ROUTE


def _with_private_caching(send: Send, file: Path) -> Send:
    """Wrap `send`, so that proxies don't cache a person's file, and browsers recheck scripts."""

    async def send_file(message: Message) -> None:
        if message["type"] == "http.response.start":
            headers = MutableHeaders(scope=message)
            headers["cache-control"] = "private, no-cache"
            if file in ASSETS and file.suffix == ".js":
                headers["content-type"] = "text/javascript"  # Windows' registry may say otherwise.
        await send(message)

    return send_file

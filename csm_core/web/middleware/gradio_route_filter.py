"""Keeps Gradio's routes private: each file is its owner's alone, and no address is fetched.

The routes that the studio doesn't use are closed.
"""

import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from csm_core.errors import CsmError, InputError, NotFoundError
from csm_core.web import internals
from csm_core.web.assets import ASSETS
from csm_core.web.cached_files import CachedFiles
from csm_core.web.middleware.access import user_of
from csm_core.web.responses import body_of, failure, replaying

FILE = internals.FILE_ROUTE
SPEECH = re.compile(rf"{FILE}(?![^/]{{2,}}:).*[/\\][0-9a-f]{{32,64}}[/\\]speech\.wav")  # of /speak


class GradioRouteFilter:
    def __init__(self, app: ASGIApp, files: CachedFiles) -> None:
        self.app, self.files = app, files

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path = scope.get("path", "")
        if scope["type"] != "http" or path.startswith(("/studio/", "/v1/")):
            return await self.app(scope, receive, send)
        scope["cached_files"], request = self.files, Request(scope, receive)
        reads = request.method in ("GET", "HEAD")
        try:
            if path == internals.UPLOAD_ROUTE:
                return await self._upload(request, send)
            if reads and path.startswith(FILE):
                file = Path(path.removeprefix(FILE))
                if file in ASSETS or self.files.may_read(user_of(request), file):
                    return await self.app(scope, receive, _unshared(send, file))
            is_used = internals.EVENT_ROUTES.fullmatch(path) or SPEECH.fullmatch(path)
            is_open = is_used if path.startswith(internals.API_PREFIX) else reads
            if not is_open and path.rstrip("/") != internals.LOGIN_ROUTE:
                raise NotFoundError("The studio has no such route.")
            if not reads:
                body = await body_of(request)
                with suppress(ValueError, RecursionError):  # Gradio refuses what isn't JSON
                    json.loads(body, object_hook=lambda value: self._checked(request, value))
                receive = replaying(body, receive)
        except CsmError as error:
            return await failure(error)(scope, receive, send)
        return await self.app(scope, receive, send)

    async def _upload(self, request: Request, send: Send) -> None:
        (user := user_of(request)).check_can_keep()
        if "transfer-encoding" in request.headers:
            raise InputError("An upload must state its length.")
        answer: list[Message] = []

        async def hold(message: Message) -> None:  # until the files have their owner
            answer.append(message)

        with self.files.receiving(user, int(request.headers.get("content-length", 0))) as paths:
            await self.app(request.scope, request.receive, hold)
            if answer[0]["status"] == 200:
                paths.extend(map(Path, json.loads(b"".join(part["body"] for part in answer[1:]))))
        for message in answer:
            await send(message)

    def _checked(self, request: Request, value: dict[str, Any]) -> dict[str, Any]:
        if "path" in value:
            path, user = Path(str(value["path"])), request.scope.get("studio_user")
            if not (user and self.files.may_read(user, path)):
                raise InputError("That file isn't one that you have uploaded here.")
        return value


def _unshared(send: Send, file: Path) -> Send:
    """So that no proxy keeps a person's file, and no browser an old release's scripts."""

    async def send_file(message: Message) -> None:
        if message["type"] == "http.response.start":
            headers = MutableHeaders(scope=message)
            headers["cache-control"] = "private, no-cache"
            if file in ASSETS and file.suffix == ".js":  # Windows' registry may say otherwise
                headers["content-type"] = "text/javascript"
        await send(message)

    return send_file

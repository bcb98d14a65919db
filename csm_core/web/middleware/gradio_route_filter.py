"""Closes the parts of Gradio that the studio doesn't use.

They would keep uploads in a cache that all visitors share, and fetch addresses that they are given.
"""

import json
import re
from contextlib import suppress
from typing import Any

from starlette.requests import Request
from starlette.types import ASGIApp, Receive, Scope, Send

from csm_core.errors import CsmError, InputError
from csm_core.web.responses import body_of, failure, refusal, replaying

OPEN = re.compile(
    r"/gradio_api/(info/?|startup-events|app_id/?|login_check/?|user/?|cancel|reset/?|openapi\.json"
    r"|queue/(join|data|status)|heartbeat/[^/]+|call/[\w/-]+"
    r"|file=(?![^/]{2,}:).*[/\\][0-9a-f]{32,64}[/\\]speech\.wav)"  # what our endpoints return
)


class GradioRouteFilter:
    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path = scope.get("path", "")
        if scope["type"] == "lifespan" or path.startswith(("/studio/", "/v1/")):
            return await self.app(scope, receive, send)
        reads = scope.get("method") in ("GET", "HEAD")
        closed = not OPEN.fullmatch(path) if path.startswith("/gradio_api") else not reads
        if closed and path.rstrip("/") != "/login":
            return await refusal(404, "The studio has no such route.")(scope, receive, send)
        if reads:
            return await self.app(scope, receive, send)
        try:
            body = await body_of(Request(scope, receive))
            with suppress(ValueError, RecursionError):  # Gradio refuses what isn't JSON
                json.loads(body, object_hook=_refuse_files)
        except CsmError as error:
            return await failure(error)(scope, receive, send)
        return await self.app(scope, replaying(body, receive), send)


def _refuse_files(value: dict[str, Any]) -> dict[str, Any]:
    if "path" in value or value.get("_type") == "gradio.FileData":
        raise InputError("These endpoints take no files. Send audio to /v1/audio/speech.")
    return value

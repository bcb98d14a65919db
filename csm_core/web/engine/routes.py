"""The engine's routes, in front of one replica or of many."""

import secrets
from base64 import b64encode
from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from contextlib import contextmanager
from typing import Protocol

from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from csm_core import __version__, limits
from csm_core.errors import BusyError, CsmError, LoadError
from csm_core.synthesis import wire
from csm_core.web.engine.replica import EngineCall, EventBytes
from csm_core.web.responses import ClosingStream, body_of, refusal, status_of

JSON = "application/json"


class Replicas(Protocol):
    async def describe(self) -> wire.Description: ...
    async def tokenizer(self) -> bytes: ...
    async def encode(self, asked: EngineCall) -> wire.PackedCodes | wire.PackedError: ...
    def synthesize(self, asked: EngineCall) -> AsyncGenerator[EventBytes, None]: ...


class Routes:
    def __init__(self, replicas: Replicas, login: tuple[str, str] | None) -> None:
        self._replicas, self._keys = replicas, list[bytes]()
        self._body_bytes = 0  # of the requests that are being read or encoded
        if login:
            self._keys = [
                b"Basic " + b64encode(":".join(login).encode()),
                f"Bearer {login[1]}".encode(),
            ]

    async def answer(self, request: Request) -> Response:
        route = f"{request.method} {request.url.path}"
        try:
            if route == "GET /health":
                return await self._health()
            return self._refusal(request) or await self._answer(route, request)
        except CsmError as error:
            return _failure(error, status_of(error))

    async def _health(self) -> Response:
        """It needs no login, so it doesn't name the model, which may be a path."""
        try:
            slots = (await self._replicas.describe()).facts["slots"]
        except CsmError:
            slots = 0
        status = {"ready": bool(slots), "version": __version__, "slots": slots}
        return JSONResponse(status, 200 if slots else 503)

    def _refusal(self, request: Request) -> Response | None:
        headers = request.headers
        if "origin" in headers or "sec-fetch-site" in headers:
            return refusal(403, "This is an engine, with no page. Give its address to --engine.")
        given = headers.get("authorization", "").encode("latin-1")
        if self._keys and not any(secrets.compare_digest(given, key) for key in self._keys):
            return refusal(401, "This engine wants its login.")
        if (version := headers.get(wire.VERSION)) != __version__:
            error = LoadError(
                f"The engine is csm-studio {__version__}, and its client "
                f"{(version or 'names no version')[:40]}. Install the same version on both."
            )
            return _failure(error, 409)
        return None

    async def _answer(self, route: str, request: Request) -> Response:
        if route == "GET /info":
            return Response((await self._replicas.describe()).model_dump_json(), media_type=JSON)
        if route == "GET /tokenizer":
            return Response(await self._replicas.tokenizer(), media_type=JSON)
        if route not in ("POST /encode", "POST /synthesize"):
            return refusal(404, "The engine has no such route.")
        with self._room_for_body(request):
            return await self._call(route, request)

    @contextmanager
    def _room_for_body(self, request: Request) -> Iterator[None]:
        """Refuse a request before it is read, if the bodies in memory would pass their limit."""
        is_of_unknown_size = "transfer-encoding" in request.headers
        size = limits.REQUEST_BYTES
        if not is_of_unknown_size:
            size = min(int(request.headers.get("content-length", 0)), size)
        if self._body_bytes + size > limits.ENGINE_BODY_BYTES:
            raise BusyError("The engine is reading too many recordings. Try again in a moment.")
        self._body_bytes += size
        try:
            yield
        finally:
            self._body_bytes -= size

    async def _call(self, route: str, request: Request) -> Response:
        named = (
            request.headers.get(name, "")[:1000]
            for name in (wire.MODEL, wire.CACHE_KEY, wire.AFFINITY)
        )
        asked = EngineCall(await body_of(request), *named)
        if route == "POST /synthesize":
            return await self._stream(self._replicas.synthesize(asked))
        if isinstance(codes := await self._replicas.encode(asked), wire.PackedError):
            raise codes.raised
        return Response(codes.model_dump_json(), media_type=JSON)

    async def _stream(self, events: AsyncGenerator[EventBytes, None]) -> Response:
        async def lines(event: EventBytes | None) -> AsyncIterator[bytes]:
            while event:
                yield event if isinstance(event, bytes) else wire.json_line(event)
                event = await anext(events, None)

        if isinstance(first := await anext(events), wire.PackedError):  # it can still have a status
            await events.aclose()
            raise first.raised
        return ClosingStream(lines(first), events.aclose, "application/x-ndjson")


def _failure(error: CsmError, status: int) -> Response:
    return Response(wire.PackedError.of(error).model_dump_json(), status, media_type=JSON)

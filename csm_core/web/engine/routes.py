"""The engine's routes, in front of one replica or of many."""

import secrets
from base64 import b64encode
from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from contextlib import contextmanager
from typing import Protocol

from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.types import Receive, Scope, Send

from csm_core import __version__, limits
from csm_core.errors import BusyError, CsmError, LoadError
from csm_core.synthesis import wire
from csm_core.web.engine.replica import EngineCall, EventBytes
from csm_core.web.responses import ClosingStream, body_of, refusal, status_of

JSON = "application/json"
HEADER_CHARACTERS = 1000  # The model, cache key and affinity headers are cut to this length.
ECHOED_VERSION_CHARACTERS = 40  # An error message quotes at most this much of a client's version.


class Replicas(Protocol):
    """What answers the routes' calls: one `Replica`, or a `Cluster` of them."""

    async def describe(self) -> wire.Description: ...
    async def tokenizer(self) -> bytes: ...
    async def encode(self, call: EngineCall) -> wire.PackedCodes | wire.PackedError: ...
    def synthesize(self, call: EngineCall) -> AsyncGenerator[EventBytes, None]: ...


class Routes:
    """Checks who calls, and passes each request to the replicas."""

    def __init__(self, replicas: Replicas, login: tuple[str, str] | None) -> None:
        self._replicas = replicas
        self._body_bytes = 0  # the total size of the request bodies being read or encoded
        self._authorizations: list[bytes] = []  # accepted Authorization headers; empty if no login
        if login:
            user, password = login
            self._authorizations = [
                b"Basic " + b64encode(f"{user}:{password}".encode()),
                f"Bearer {password}".encode(),
            ]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Serve the routes as an ASGI application."""
        response = await self.answer(Request(scope, receive))
        await response(scope, receive, send)

    async def answer(self, request: Request) -> Response:
        """Answer any request to the engine."""
        route = f"{request.method} {request.url.path}"
        try:
            if route == "GET /health":
                return await self._health()
            if refused := self._refuse_caller(request):
                return refused
            return await self._dispatch(route, request)
        except CsmError as error:
            return _error_response(error, status_of(error))

    async def _health(self) -> Response:
        """Say whether the engine is ready. This needs no login, so it names no model or path."""
        try:
            description = await self._replicas.describe()
            slots = description.facts["slots"]
        except CsmError:
            slots = 0
        status = {"ready": bool(slots), "version": __version__, "slots": slots}
        return JSONResponse(status, 200 if slots else 503)

    def _refuse_caller(self, request: Request) -> Response | None:
        """Return the refusal of a browser, a wrong login or another version, or else None."""
        headers = request.headers
        is_from_a_browser = "origin" in headers or "sec-fetch-site" in headers
        if is_from_a_browser:
            return refusal(403, "This is an engine, with no page. Give its address to --engine.")
        if not self._is_authorized(headers.get("authorization", "")):
            return refusal(401, "This engine wants its login.")
        version = headers.get(wire.VERSION)
        if version != __version__:
            client_version = (version or "names no version")[:ECHOED_VERSION_CHARACTERS]
            error = LoadError(
                f"The engine is csm-studio {__version__}, and its client "
                f"{client_version}. Install the same version on both."
            )
            return _error_response(error, 409)
        return None

    def _is_authorized(self, header: str) -> bool:
        if not self._authorizations:
            return True
        given = header.encode("latin-1")
        return any(secrets.compare_digest(given, admitted) for admitted in self._authorizations)

    async def _dispatch(self, route: str, request: Request) -> Response:
        if route == "GET /info":
            description = await self._replicas.describe()
            return Response(description.model_dump_json(), media_type=JSON)
        if route == "GET /tokenizer":
            return Response(await self._replicas.tokenizer(), media_type=JSON)
        if route == "POST /encode":
            with self._room_for_body(request):
                return await self._encode(await _read_call(request))
        if route == "POST /synthesize":
            with self._room_for_body(request):
                return await self._synthesize(await _read_call(request))
        return refusal(404, "The engine has no such route.")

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

    async def _encode(self, call: EngineCall) -> Response:
        codes = await self._replicas.encode(call)
        if isinstance(codes, wire.PackedError):
            raise codes.raised
        return Response(codes.model_dump_json(), media_type=JSON)

    async def _synthesize(self, call: EngineCall) -> Response:
        """Stream a request's events as lines of JSON."""
        events = self._replicas.synthesize(call)
        first = await anext(events)
        if isinstance(first, wire.PackedError):  # Nothing is sent yet, so use an HTTP error status.
            await events.aclose()
            raise first.raised

        async def json_lines(event: EventBytes | None) -> AsyncIterator[bytes]:
            """Yield this event, and then the rest."""
            while event:
                yield event if isinstance(event, bytes) else wire.json_line(event)
                event = await anext(events, None)

        return ClosingStream(json_lines(first), events.aclose, "application/x-ndjson")


async def _read_call(request: Request) -> EngineCall:
    def header(name: str) -> str:
        return request.headers.get(name, "")[:HEADER_CHARACTERS]

    return EngineCall(
        body=await body_of(request),
        model=header(wire.MODEL),
        cache_key=header(wire.CACHE_KEY),
        affinity=header(wire.AFFINITY),
    )


def _error_response(error: CsmError, status: int) -> Response:
    """Answer with the error in packed form, from which the client raises it again."""
    return Response(wire.PackedError.of(error).model_dump_json(), status, media_type=JSON)

"""Bodies and streams within their limits, and errors in OpenAI's shape, which all routes use."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress

from anyio import CancelScope, fail_after
from fastapi.exceptions import RequestValidationError
from pydantic import ValidationError
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.types import Message, Receive, Scope, Send

from csm_core import errors, limits

Invalid = ValidationError | RequestValidationError


class TooLargeError(errors.InputError):
    pass


STATUSES = {
    TooLargeError: 413,
    errors.ConflictError: 409,
    errors.JobCancelledError: 409,
    errors.InputError: 400,
    errors.NotFoundError: 404,
    errors.BusyError: 429,
    errors.NotReadyError: 503,
    errors.LoadError: 503,
    errors.StorageError: 507,
}
TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}


def refusal(status: int, message: str, param: str | None = None, **more: object) -> Response:
    kind = TYPES.get(status, "invalid_request_error" if status < 500 else "server_error")
    error = {"message": message.encode(errors="replace").decode(), "type": kind, "param": param}
    headers = {"retry-after": "5"} if status in (429, 503) else {}
    return JSONResponse({"error": error | {"code": None} | more}, status, headers)


def explain(error: errors.CsmError | Invalid) -> tuple[str, str | None]:
    """The message, and the field that it is about."""
    if isinstance(error, errors.CsmError):
        return str(error), None
    first = error.errors()[0]
    field = ".".join(map(str, first["loc"][isinstance(error, RequestValidationError) :]))
    return f"{field or 'The request'}: {first['msg']}.", field or None


def status_of(error: errors.CsmError | Invalid) -> int:
    statuses = (status for kind, status in STATUSES.items() if isinstance(error, kind))
    return next(statuses, 500 if isinstance(error, errors.CsmError) else 400)


def failure(error: errors.CsmError | Invalid) -> Response:
    more = {"choices": error.choices} if isinstance(error, errors.ConflictError) else {}
    message, field = explain(error)
    return refusal(status_of(error), message, field, **more)


async def blocks_of(request: Request, most: int, what: str) -> AsyncIterator[bytes]:
    too_large = TooLargeError(f"{what} is larger than {most / 1e6:,.0f} MB. Send a smaller one.")
    if int(request.headers.get("content-length", 0)) > most:
        raise too_large
    blocks = request.stream()
    size = 0
    try:
        while True:
            with fail_after(limits.STALLED_SECONDS):
                block = await anext(blocks, None)
            if block is None:
                return
            size += len(block)
            if size > most:
                raise too_large
            yield block
    except (ClientDisconnect, TimeoutError) as error:
        raise errors.InputError(f"{what} broke off. Send it again.") from error


async def body_of(request: Request) -> bytes:
    return b"".join([b async for b in blocks_of(request, limits.REQUEST_BYTES, "The request")])


def replaying(body: bytes, receive: Receive) -> Receive:
    """For whoever reads a request after its body has been."""
    bodies = [body]

    async def replay() -> Message:
        return {"type": "http.request", "body": bodies.pop()} if bodies else await receive()

    return replay


class ClosingStream(StreamingResponse):
    """However the response ends, its line is cancelled, which frees its slot."""

    def __init__(
        self,
        body: AsyncIterator[bytes | str],
        close: Callable[[], Awaitable[None]],
        media_type: str,
    ) -> None:
        super().__init__(body, headers={"x-accel-buffering": "no"}, media_type=media_type)
        self._close = close

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_in_time(message: Message) -> None:
            with fail_after(limits.STALLED_SECONDS):
                await send(message)

        try:
            with suppress(TimeoutError):
                await super().__call__(scope, receive, send_in_time)
        finally:
            with CancelScope(shield=True):
                await self._close()

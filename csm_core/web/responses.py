"""Reads bodies and sends streams within their limits, and gives errors OpenAI's shape."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress

from anyio import CancelScope, fail_after
from fastapi.exceptions import RequestValidationError
from pydantic import ValidationError
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.types import Message, Receive, Scope, Send

from csm_core import errors, limits

InvalidRequest = ValidationError | RequestValidationError


class TooLargeError(errors.InputError):
    """A request's body or an upload is larger than its limit."""


#: The HTTP status of each error. The first that matches counts, so subclasses come first.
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
#: What OpenAI calls the errors with these statuses.
ERROR_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}
RETRY_AFTER_SECONDS = 5


def refusal(
    status: int, message: str, param: str | None = None, choices: dict[str, str] | None = None
) -> Response:
    """Build an error response in OpenAI's shape. `param` is the field that is at fault."""
    default_type = "invalid_request_error" if status < 500 else "server_error"
    error: dict[str, object] = {
        "message": message.encode(errors="replace").decode(),  # it may quote lone surrogates
        "type": ERROR_TYPES.get(status, default_type),
        "param": param,
        "code": None,
    }
    if choices is not None:
        error["choices"] = choices
    headers = {"retry-after": str(RETRY_AFTER_SECONDS)} if status in (429, 503) else {}
    return JSONResponse({"error": error}, status, headers)


def explain(error: errors.CsmError | InvalidRequest) -> tuple[str, str | None]:
    """Return an error's message for the user, and the field that it is about, if any."""
    if isinstance(error, errors.CsmError):
        return str(error), None
    problem = error.errors()[0]
    location = problem["loc"]
    if isinstance(error, RequestValidationError):
        location = location[1:]  # FastAPI's location begins with "body", "query" or the like
    field = ".".join(map(str, location))
    return f"{field or 'The request'}: {problem['msg']}.", field or None


def status_of(error: errors.CsmError | InvalidRequest) -> int:
    """Return the HTTP status with which to answer an error."""
    for error_class, status in STATUSES.items():
        if isinstance(error, error_class):
            return status
    return 500 if isinstance(error, errors.CsmError) else 400


def error_response(error: errors.CsmError | InvalidRequest) -> Response:
    """Turn an error into its response."""
    choices = error.choices if isinstance(error, errors.ConflictError) else None
    message, field = explain(error)
    return refusal(status_of(error), message, field, choices)


async def blocks_of(request: Request, max_bytes: int, name: str) -> AsyncIterator[bytes]:
    """Yield a request's body, and raise if it is too large or stalls. Messages call it `name`."""
    too_large = TooLargeError(
        f"{name} is larger than {max_bytes / 1e6:,.0f} MB. Send a smaller one."
    )
    if int(request.headers.get("content-length", 0)) > max_bytes:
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
            if size > max_bytes:
                raise too_large
            yield block
    except (ClientDisconnect, TimeoutError) as error:
        raise errors.InputError(f"{name} broke off. Send it again.") from error


async def body_of(request: Request) -> bytes:
    """Read a request's whole body, up to limits.REQUEST_BYTES. This isn't for file uploads."""
    blocks = [block async for block in blocks_of(request, limits.REQUEST_BYTES, "The request")]
    return b"".join(blocks)


def replaying(body: bytes, receive: Receive) -> Receive:
    """Wrap an ASGI `receive` so that it first gives a body that has already been read."""
    unread = [body]

    async def replay() -> Message:
        if unread:
            return {"type": "http.request", "body": unread.pop()}
        return await receive()

    return replay


class ClosingStream(StreamingResponse):
    """Streams a body, and calls `close` however the response ends, even if the caller stalls.

    The routes pass a `close` that cancels the speech, which frees its slot in the engine.
    """

    def __init__(
        self,
        body: AsyncIterator[bytes | str],
        close: Callable[[], Awaitable[None]],
        media_type: str,
    ) -> None:
        # The header keeps a proxy from holding the stream back.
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

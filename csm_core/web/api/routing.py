"""What all of our FastAPI routes share: who asks, a limit on the body, and one shape of error."""

from collections.abc import Awaitable, Callable
from typing import Annotated, Any

from anyio import CapacityLimiter
from fastapi import APIRouter, Depends, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from pydantic import BaseModel, ConfigDict, ValidationError
from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection

from csm_core import limits
from csm_core.errors import CsmError
from csm_core.studio.store.workspace import Workspace
from csm_core.studio.studio import Studio
from csm_core.web.middleware.access import User, studio_of, user_of
from csm_core.web.responses import body_of, error_response, refusal, replaying

STREAM_THREADS = 5 * limits.QUEUE  # Each line that waits for the engine holds one.


class Message(BaseModel):
    """The base of the page's JSON bodies, in both directions. It refuses unknown fields."""

    model_config = ConfigDict(
        extra="forbid", allow_inf_nan=False, json_schema_serialization_defaults_required=True
    )


class _Route(APIRoute):
    """A route that limits the size of its body, and answers errors in OpenAI's shape."""

    def get_route_handler(self) -> Callable[[Request], Any]:
        handle: Callable[[Request], Awaitable[Response]] = super().get_route_handler()

        async def answer(request: Request) -> Response:
            try:
                if self.body_field:  # Upload routes declare no body, and stream it themselves.
                    body = await body_of(request)
                    request = Request(request.scope, replaying(body, request.receive))
                return await handle(request)
            except (CsmError, ValidationError, RequestValidationError) as error:
                return error_response(error)
            except HTTPException as error:
                return refusal(error.status_code, f"{error.detail}.")

        return answer


def new_router(prefix: str = "") -> APIRouter:
    """Make a router whose routes have the limit on the body and the one shape of error."""
    return APIRouter(prefix=prefix, route_class=_Route)


def stream_threads(request: HTTPConnection) -> CapacityLimiter:
    """Return the thread pool for streamed lines and talks. It is separate, so edits never wait."""
    state = request.app.state
    if not hasattr(state, "stream_threads"):
        state.stream_threads = CapacityLimiter(STREAM_THREADS)
    return state.stream_threads


# These dependencies are async only because FastAPI would otherwise spend a thread on each.
async def _studio(request: Request) -> Studio:
    return studio_of(request)


async def _user(request: Request) -> User:
    return user_of(request)


async def _workspace(request: Request) -> Workspace:
    return user_of(request).workspace


# A route gets the studio, the caller or their workspace by a parameter of one of these types.
TheStudio = Annotated[Studio, Depends(_studio)]
TheUser = Annotated[User, Depends(_user)]
TheWorkspace = Annotated[Workspace, Depends(_workspace)]

"""Decides who is asking, and whose workspace they get, before any route sees a request."""

import re
import secrets
from dataclasses import dataclass

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from csm_core.errors import InputError
from csm_core.studio.store.workspace import Workspace
from csm_core.studio.studio import Studio
from csm_core.web import internals
from csm_core.web.address import Address
from csm_core.web.middleware.origins import refuse_foreign
from csm_core.web.responses import refusal

#: A visitor is known by a random token, which their browser keeps in this cookie.
TOKEN_COOKIE = "csm_studio"
#: In a Hugging Face Space's iframe, Safari keeps no cookie. There the page keeps the token, and
#: sends it in this header, or as a WebSocket's subprotocol.
TOKEN_HEADER = "x-studio-token"
TOKEN = re.compile("[0-9a-f]{32}")
COOKIE_SECONDS = 365 * 24 * 3600
PAGE_ID_CHARACTERS = 32
NO_COOKIE = "The studio needs a cookie to keep your work apart. Reload the page."
NO_LOGIN = "Log in on the page, or send the studio's password as the API key."


@dataclass(frozen=True)
class User:
    """Whoever has sent a request, with their workspace and their rights."""

    workspace: Workspace
    is_owner: bool  # Only the owner may choose the model.
    has_login: bool = False
    can_keep: bool = True  # A program that sends no token may store nothing.

    def check_owner(self) -> None:
        if not self.is_owner:
            raise InputError("Only the studio's owner can switch its model.")

    def check_can_keep(self) -> None:
        """Refuse a caller who has no cookie or token, and so can't store anything."""
        if not self.can_keep:
            raise InputError(NO_COOKIE)


def page_of(request: HTTPConnection) -> str:
    """Return the id that the requesting browser tab has given itself."""
    return request.headers.get("x-studio-page", "")[:PAGE_ID_CHARACTERS]


def studio_of(request: HTTPConnection) -> Studio:
    return request.scope["studio"]


def user_of(request: HTTPConnection) -> User:
    return request.scope["studio_user"]


def find_user(request: HTTPConnection) -> User | None:
    """Return the user, or None for a request that is let in before the login."""
    return request.scope.get("studio_user")


async def has_logged_out(request: HTTPConnection) -> bool:
    """Tell whether a request's login has ended since. Open streams and sockets must check this."""
    return await _lacks_login(request, request.scope["studio_login"])


class Access:
    """Middleware that refuses other sites and missing logins, and notes the user in the scope."""

    def __init__(self, app: ASGIApp, studio: Studio, address: Address) -> None:
        self.app = app
        self.studio = studio
        self.address = address

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self.app(scope, receive, send)
        request = HTTPConnection(scope)
        scope["studio"] = self.studio
        if foreign := refuse_foreign(request, self.address):
            return await foreign(scope, receive, send)
        if await _lacks_login(request, self.address.login):
            answer = self.app if _is_public(scope) else refusal(401, NO_LOGIN)
            return await answer(scope, receive, send)
        internals.end_login_at_logout(request)

        if self.address.local or self.address.as_owner:
            user = User(self.studio.owner(), is_owner=True, has_login=bool(self.address.login))
        elif self.address.login:
            name, _ = self.address.login
            user = User(self.studio.member(name), is_owner=True, has_login=True)
        elif token := _token_of(request):
            user = User(self.studio.visitor(token), is_owner=False)
        elif scope["path"] == "/":
            token = secrets.token_hex(16)
            send = _with_cookie(request, token, send)
            user = User(self.studio.visitor(token), is_owner=False)
        elif scope["path"].startswith("/studio/") and scope.get("method") != "GET":
            return await refusal(403, NO_COOKIE)(scope, receive, send)
        else:
            # A program with no token shares its place in the queue with others at its IP address.
            host = request.client.host if request.client else ""
            user = User(self.studio.visitor(f"from {host}"), is_owner=False, can_keep=False)
        scope["studio_user"] = user
        scope["studio_login"] = self.address.login
        return await self.app(scope, receive, send)


def _is_public(scope: Scope) -> bool:
    """Tell whether a request is answered without a login, and so without a workspace."""
    method_and_path = f"{scope.get('method')} {scope['path']}"
    if method_and_path in ("GET /health", "HEAD /health"):
        return True
    return bool(internals.REQUESTS_BEFORE_LOGIN.fullmatch(method_and_path))


async def _lacks_login(request: HTTPConnection, login: tuple[str, str] | None) -> bool:
    """Tell whether a login is needed, and the request has neither its cookie nor its password."""
    if not login:
        return False
    _, password = login
    scheme, _, key = request.headers.get("authorization", "").partition(" ")
    is_password = secrets.compare_digest(key.encode("latin-1"), password.encode())
    if scheme.lower() == "bearer" and is_password:
        return False
    return not await internals.has_login_cookie(request)


def _token_of(request: HTTPConnection) -> str | None:
    """Return the visitor's token from the header, the subprotocol or the cookie, if it is valid."""
    subprotocols = request.scope.get("subprotocols", ())
    in_subprotocol = next(filter(TOKEN.fullmatch, subprotocols), "")
    in_cookie = request.cookies.get(TOKEN_COOKIE, "")
    token = request.headers.get(TOKEN_HEADER) or in_subprotocol or in_cookie
    return token if TOKEN.fullmatch(token) else None


def _with_cookie(request: HTTPConnection, token: str, send: Send) -> Send:
    """Wrap `send`, so that the response gives the browser its token."""
    scheme = request.headers.get("x-forwarded-proto", request.url.scheme)
    # A Space is shown in another site's frame, where only a partitioned cookie is kept.
    reach = "SameSite=None; Secure; Partitioned" if scheme.startswith("https") else "SameSite=Lax"
    cookie = f"{TOKEN_COOKIE}={token}; Path=/; Max-Age={COOKIE_SECONDS}; HttpOnly; {reach}"

    async def send_with_cookie(message: Message) -> None:
        if message["type"] == "http.response.start":
            MutableHeaders(scope=message).append("set-cookie", cookie)
        await send(message)

    return send_with_cookie

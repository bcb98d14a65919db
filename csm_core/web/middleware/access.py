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

COOKIE = "csm_studio"
# In a Space's frame Safari keeps no cookie. There the page keeps the token, and sends it in this,
# or as a socket's subprotocol.
HEADER = "x-studio-token"
TOKEN = re.compile("[0-9a-f]{32}")
NO_COOKIE = "The studio needs a cookie to keep your work apart. Reload the page."
HEALTH = ("GET /health", "HEAD /health")


@dataclass(frozen=True)
class User:
    workspace: Workspace
    is_owner: bool  # may choose the model
    has_login: bool = False
    can_keep: bool = True  # a program with no token can't

    def check_owner(self) -> None:
        if not self.is_owner:
            raise InputError("Only the studio's owner can switch its model.")

    def check_can_keep(self) -> None:
        if not self.can_keep:
            raise InputError(NO_COOKIE)


def page_of(request: HTTPConnection) -> str:
    """The id that a browser tab gives itself."""
    return request.headers.get("x-studio-page", "")[:32]


def studio_of(request: HTTPConnection) -> Studio:
    return request.scope["studio"]


def user_of(request: HTTPConnection) -> User:
    return request.scope["studio_user"]


async def has_logged_out(request: HTTPConnection) -> bool:
    """Tell whether the login that let a request in has ended. A stream or a socket must ask."""
    login = request.scope["studio_login"]
    return bool(login) and not await _is_logged_in(request, login[1])


class Access:
    def __init__(self, app: ASGIApp, studio: Studio, address: Address) -> None:
        self.app, self.studio, self.address = app, studio, address

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self.app(scope, receive, send)
        request, address, path = HTTPConnection(scope), self.address, scope["path"]
        scope["studio"] = self.studio
        if foreign := refuse_foreign(request, address):
            return await foreign(scope, receive, send)
        if address.login and not await _is_logged_in(request, address.login[1]):
            asked = f"{scope.get('method')} {path}"
            if asked in HEALTH or internals.REQUESTS_BEFORE_LOGIN.fullmatch(asked):
                return await self.app(scope, receive, send)  # as nobody, with no workspace
            message = "Log in on the page, or send the studio's password as the API key."
            return await refusal(401, message)(scope, receive, send)
        if address.local or address.as_owner:
            user = User(self.studio.owner(), is_owner=True, has_login=bool(address.login))
        elif address.login:
            user = User(self.studio.member(address.login[0]), is_owner=True, has_login=True)
        else:
            named = (*filter(TOKEN.fullmatch, scope.get("subprotocols", ())), "")[0]
            token = request.headers.get(HEADER) or named or request.cookies.get(COOKIE, "")
            if not TOKEN.fullmatch(token):
                if path == "/":
                    send = _with_cookie(request, token := secrets.token_hex(16), send)
                elif path.startswith("/studio/") and scope.get("method") != "GET":
                    return await refusal(403, NO_COOKIE)(scope, receive, send)
                else:  # a program: it has its address's share of the queue
                    token = f"from {request.client.host if request.client else ''}"
            user = User(
                self.studio.visitor(token),
                is_owner=False,
                can_keep=bool(TOKEN.fullmatch(token)),
            )
        scope["studio_user"] = user
        scope["studio_login"] = address.login
        return await self.app(scope, receive, send)


async def _is_logged_in(request: HTTPConnection, password: str) -> bool:
    scheme, _, key = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer" and secrets.compare_digest(
        key.encode("latin-1"), password.encode()
    ):
        return True
    return await internals.has_login_cookie(request)


def _with_cookie(request: HTTPConnection, token: str, send: Send) -> Send:
    # A Space is shown in another site's frame, where only a partitioned cookie is kept.
    secure = request.headers.get("x-forwarded-proto", request.url.scheme).startswith("https")
    reach = "SameSite=None; Secure; Partitioned" if secure else "SameSite=Lax"

    async def send_with_cookie(message: Message) -> None:
        if message["type"] == "http.response.start":
            cookie = f"{COOKIE}={token}; Path=/; Max-Age=31536000; HttpOnly; {reach}"
            MutableHeaders(scope=message).append("set-cookie", cookie)
        await send(message)

    return send_with_cookie

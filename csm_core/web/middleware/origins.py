"""Keeps other sites out. Any site that is open in the same browser can send requests here."""

from starlette.middleware.cors import CORSMiddleware
from starlette.requests import HTTPConnection
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from csm_core.web.address import Address
from csm_core.web.responses import refusal


def refuse_foreign(request: HTTPConnection, address: Address) -> Response | None:
    """Return a refusal if the request is for an unknown host or from another site, or else None."""
    forwarded_hosts = request.headers.get("x-forwarded-host", "").replace(",", " ").split()
    hosts = [request.headers.get("host", ""), *forwarded_hosts]
    if address.local:
        for host in hosts:
            if not address.knows(host):
                return _refusal(host)

    _, _, origin = request.headers.get("origin", "").rpartition("://")
    if address.allows(origin):
        return None
    site = request.headers.get("sec-fetch-site")
    # A proxy may drop the port from Host. The origin then doesn't match, so rely on Sec-Fetch-Site.
    is_ours = origin in hosts or (site == "same-origin" and address.knows(origin))
    # Browsers let any site open a WebSocket, and some then send Origin but no Sec-Fetch-Site.
    needs_own_origin = address.local or request.scope["type"] == "websocket"
    if needs_own_origin and origin and not is_ours:
        return _refusal(origin)
    if site in ("cross-site", "same-site") and not _is_harmless(request, address):
        return _refusal(origin)
    return None


def _is_harmless(request: HTTPConnection, address: Address) -> bool:
    """Tell whether another site may send this request.

    Following a link to the page is harmless. So is a request without cookies to a server that isn't
    local-only, since it gets an empty workspace.
    """
    is_navigation = request.headers.get("sec-fetch-mode") == "navigate"
    if request.scope["path"] == "/" and is_navigation:
        return True
    return not address.local and "cookie" not in request.headers


def _refusal(host: str) -> Response:
    remedy = f"To admit {host or 'another'}, start it with --allow-host {host or 'NAME'}."
    return refusal(403, f"This studio answers only its own page. {remedy}")


class Cors:
    """Middleware that allows a preflight exactly if the request itself will be allowed.

    It must run before Gradio's own CORS middleware, which has a different rule.
    """

    def __init__(self, app: ASGIApp, address: Address) -> None:
        self.address = address
        self.app = CORSMiddleware(
            app,
            allow_origin_regex=".*",
            allow_methods=["*"],
            allow_headers=["*"],
            allow_credentials=True,
            allow_private_network=True,
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        foreign = None
        if scope["type"] == "http":
            request = HTTPConnection(scope)
            if "origin" in request.headers:
                foreign = refuse_foreign(request, self.address)
        answer = foreign or self.app
        await answer(scope, receive, send)

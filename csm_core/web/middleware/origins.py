"""Keeps other sites out. Any site that is open in the same browser can send requests here."""

from starlette.middleware.cors import CORSMiddleware
from starlette.requests import HTTPConnection
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from csm_core.web.address import Address
from csm_core.web.responses import refusal


def refuse_foreign(request: HTTPConnection, address: Address) -> Response | None:
    headers, site = request.headers, request.headers.get("sec-fetch-site")
    hosts = [
        headers.get("host", ""),
        *headers.get("x-forwarded-host", "").replace(",", " ").split(),
    ]
    if address.local and (unknown := [host for host in hosts if not address.knows(host)]):
        return _refusal(unknown[0])
    origin = headers.get("origin", "").rpartition("://")[2]
    if address.allows(origin):
        return None
    # A proxy may leave the port out of Host, and then only the browser knows the origin as ours.
    is_ours = origin in hosts or (site == "same-origin" and address.knows(origin))
    # Browsers let any site open a socket, and not all of them say which site it is but by this.
    if (address.local or request.scope["type"] == "websocket") and origin and not is_ours:
        return _refusal(origin)
    opens_the_page = request.scope["path"] == "/" and headers.get("sec-fetch-mode") == "navigate"
    # What another site asks without a cookie gets an empty workspace, and does no harm.
    is_harmless = opens_the_page or not (address.local or "cookie" in headers)
    return _refusal(origin) if site in ("cross-site", "same-site") and not is_harmless else None


def _refusal(name: str) -> Response:
    remedy = f"To admit {name or 'another'}, start it with --allow-host {name or 'NAME'}."
    return refusal(403, f"This studio answers only its own page. {remedy}")


class Cors:
    """Answers a preflight as the request itself will be answered. Gradio has a rule of its own."""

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
        asks = scope["type"] == "http" and "origin" in (request := HTTPConnection(scope)).headers
        await ((asks and refuse_foreign(request, self.address)) or self.app)(scope, receive, send)

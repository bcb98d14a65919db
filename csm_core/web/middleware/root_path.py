"""Takes a proxy's prefix off each path, so that the checks and the routes all see the same one."""

from starlette.datastructures import MutableHeaders
from starlette.responses import RedirectResponse
from starlette.routing import BaseRoute
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from csm_core.web import internals

# Gradio would use the address at which the proxy reaches us, and post the password there.
SET_ROOT = f'{internals.ROOT_IN_BROWSER} = new URL(".", location).href.slice(0, -1)'
OWN_ROOT = f"<script>{SET_ROOT}</script></head>".encode()


class RootPath:
    def __init__(self, app: ASGIApp, prefix: str, routes: list[BaseRoute]) -> None:
        self.app, self.prefix, self.routes = app, prefix, routes

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "lifespan" and self.prefix:
            scope["root_path"] = ""  # or the router would take the prefix off a second time
            if scope["path"] == self.prefix:  # the page's links are relative to its folder
                return await RedirectResponse(f"{self.prefix}/")(scope, receive, send)
            if scope["path"].startswith(f"{self.prefix}/") and not self._is_a_route(scope):
                scope["path"] = scope["path"].removeprefix(self.prefix)
        is_page = scope.get("path") == "/" and scope.get("method") == "GET"
        return await self.app(scope, receive, _with_own_root(send) if is_page else send)

    def _is_a_route(self, scope: Scope) -> bool:
        """With a prefix such as /studio, a path that the proxy has stripped still begins so."""
        return internals.has_route_for(self.routes, scope)


def _with_own_root(send: Send) -> Send:
    async def send_page(message: Message) -> None:
        if message["type"] == "http.response.start":
            del MutableHeaders(scope=message)["content-length"]
        elif "body" in message:
            message["body"] = message["body"].replace(b"</head>", OWN_ROOT, 1)
        await send(message)

    return send_page

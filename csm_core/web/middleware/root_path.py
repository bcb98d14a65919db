"""Takes a proxy's prefix off each path, so that the checks and the routes all see the same path."""

from starlette.datastructures import MutableHeaders
from starlette.responses import RedirectResponse
from starlette.routing import BaseRoute
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from csm_core.web.internals import ROOT_IN_BROWSER, has_route_for

#: This makes the page send its requests to where it was loaded from. Gradio would use the address
#: at which the proxy reaches the studio, and would post the password there.
ROOT_SCRIPT = f'<script>{ROOT_IN_BROWSER} = new URL(".", location).href.slice(0, -1)</script>'


class RootPath:
    """Middleware that serves the studio behind a proxy, whether or not that strips the prefix."""

    def __init__(self, app: ASGIApp, prefix: str, routes: list[BaseRoute]) -> None:
        self.app = app
        self.prefix = prefix
        self.routes = routes

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "lifespan" and self.prefix:
            scope["root_path"] = ""  # Otherwise the router would take the prefix off again.
            if scope["path"] == self.prefix:  # The page's links are relative to its folder.
                return await RedirectResponse(f"{self.prefix}/")(scope, receive, send)
            if self._has_prefix(scope):
                scope["path"] = scope["path"].removeprefix(self.prefix)
        if scope.get("path") == "/" and scope.get("method") == "GET":
            send = _with_root_script(send)
        return await self.app(scope, receive, send)

    def _has_prefix(self, scope: Scope) -> bool:
        """Tell whether the proxy has left the prefix on the path.

        With a prefix such as /studio, a stripped path can still begin with it, as the studio's own
        routes do. So a path that already matches a route counts as stripped.
        """
        if not scope["path"].startswith(f"{self.prefix}/"):
            return False
        return not has_route_for(self.routes, scope)


def _with_root_script(send: Send) -> Send:
    """Wrap `send`, so that the page's head ends with ROOT_SCRIPT."""
    end_of_head = b"</head>"

    async def send_page(message: Message) -> None:
        if message["type"] == "http.response.start":
            del MutableHeaders(scope=message)["content-length"]
        elif "body" in message:
            with_script = ROOT_SCRIPT.encode() + end_of_head
            message["body"] = message["body"].replace(end_of_head, with_script, 1)
        await send(message)

    return send_page

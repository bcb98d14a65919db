"""Takes a proxy's prefix off each path, so that the checks and the routes all see the same one."""

from starlette.responses import RedirectResponse
from starlette.routing import BaseRoute, Match
from starlette.types import ASGIApp, Receive, Scope, Send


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
        return await self.app(scope, receive, send)

    def _is_a_route(self, scope: Scope) -> bool:
        """With a prefix such as /studio, a path that the proxy has stripped still begins so."""
        return any(route.matches(scope)[0] != Match.NONE for route in self.routes)

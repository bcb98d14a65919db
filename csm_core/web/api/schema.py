"""Prints the routes' OpenAPI schema, from which the page's types are made."""

import json

from fastapi import FastAPI

from csm_core.web.api.routes import all_routes
from csm_core.web.api.studio.talk import FromPage, ToPage


def _socket(message: FromPage) -> None:
    """Stand in for Talk's socket, which OpenAPI can't describe, so that its messages get types."""


if __name__ == "__main__":
    app = FastAPI(routes=all_routes())
    app.post("/socket", response_model=ToPage)(_socket)
    print(json.dumps(app.openapi()))

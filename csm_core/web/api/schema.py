"""Prints the routes' OpenAPI schema, from which the page's types are made."""

import json

from fastapi import FastAPI

from csm_core.web.api.routes import all_routes

if __name__ == "__main__":
    print(json.dumps(FastAPI(routes=all_routes()).openapi()))

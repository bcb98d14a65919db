"""Serves the engine's routes on one port, until Ctrl-C."""

import logging
import socket
from asyncio import CancelledError
from collections.abc import Callable
from contextlib import AbstractContextManager

import uvicorn
from starlette.routing import request_response

from csm_core.web.address import Address
from csm_core.web.engine.routes import Replicas, Routes

log = logging.getLogger(__name__)


def serve(address: Address, start: Callable[[], AbstractContextManager[Replicas]]) -> None:
    """A port in use is refused before the model loads. It answers once that is ready."""
    with _bound(address) as listener, start() as replicas:
        if address.has_visitors:
            log.warning("Whoever reaches this address can use the engine. --auth asks for a login.")
        try:
            listener.listen()
        except OSError as error:  # another has loaded sooner
            raise address.unusable() from error
        log.info("The engine is ready at http://%s:%d.", address.host, listener.getsockname()[1])
        app = request_response(Routes(replicas, address.login).answer)
        options = {"log_level": "warning", "lifespan": "off", "ws": "none", "interface": "asgi3"}
        config = uvicorn.Config(app, timeout_graceful_shutdown=2, timeout_keep_alive=60, **options)  # type: ignore[arg-type]
        logging.getLogger("uvicorn.error").addFilter(_is_news)
        uvicorn.Server(config).run([listener])


def _is_news(record: logging.LogRecord) -> bool:
    """Ctrl-C cancels the lines under way, which their clients resume."""
    return not (record.exc_info and isinstance(record.exc_info[1], CancelledError))


def _bound(address: Address) -> socket.socket:
    try:
        family, kind, protocol, _, where = socket.getaddrinfo(
            address.host.strip("[]"), address.port, type=socket.SOCK_STREAM
        )[0]
        listener = socket.socket(family, kind, protocol)
        if not hasattr(socket, "SO_EXCLUSIVEADDRUSE"):  # on Windows it would share a port in use
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(where)
    except OSError as error:
        raise address.unusable() from error
    return listener

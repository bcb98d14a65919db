"""Serves the engine's routes on one port, until Ctrl-C."""

import logging
import socket
from asyncio import CancelledError
from collections.abc import Callable
from contextlib import AbstractContextManager

import uvicorn

from csm_core.web.address import Address
from csm_core.web.engine.routes import Replicas, Routes

log = logging.getLogger(__name__)
SHUTDOWN_SECONDS = 2  # After Ctrl-C, the lines under way get this long to finish.
KEEP_ALIVE_SECONDS = 60


def serve(address: Address, start: Callable[[], AbstractContextManager[Replicas]]) -> None:
    """Serve the replicas that `start` loads.

    The port is bound before the model loads, so that a port in use fails early. It accepts
    connections only once the model is ready.
    """
    with _bind(address) as listener, start() as replicas:
        if address.has_visitors:
            log.warning("Whoever reaches this address can use the engine. --auth asks for a login.")
        try:
            listener.listen()
        except OSError as error:  # Another engine bound this port too, and began to listen first.
            raise address.unusable() from error
        port = listener.getsockname()[1]
        log.info("The engine is ready at http://%s:%d.", address.host, port)

        config = uvicorn.Config(
            Routes(replicas, address.login),
            timeout_graceful_shutdown=SHUTDOWN_SECONDS,
            timeout_keep_alive=KEEP_ALIVE_SECONDS,
            log_level="warning",
            lifespan="off",
            ws="none",
            interface="asgi3",
        )
        logging.getLogger("uvicorn.error").addFilter(_is_worth_logging)
        uvicorn.Server(config).run([listener])


def _is_worth_logging(record: logging.LogRecord) -> bool:
    """Filter out the tracebacks of lines that Ctrl-C cancels, since their clients resume them."""
    error = record.exc_info[1] if record.exc_info else None
    return not isinstance(error, CancelledError)


def _bind(address: Address) -> socket.socket:
    """Return a socket that is bound to the address, but doesn't listen yet."""
    try:
        host = address.host.strip("[]")  # An IPv6 address may be written in brackets.
        candidates = socket.getaddrinfo(host, address.port, type=socket.SOCK_STREAM)
        family, kind, protocol, _, socket_address = candidates[0]
        listener = socket.socket(family, kind, protocol)
        is_windows = hasattr(socket, "SO_EXCLUSIVEADDRUSE")
        if not is_windows:  # On Windows, SO_REUSEADDR would allow binding a port that is in use.
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(socket_address)
    except OSError as error:
        raise address.unusable() from error
    return listener

"""Makes HTTP requests to a `csm-studio engine`, and turns its refusals into our own errors."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus
from typing import Any

import httpx
from pydantic import ValidationError

from csm_core import __version__
from csm_core.bundled import ENGINE_PORT
from csm_core.errors import BusyError, CsmError, InputError, LoadError, NotReadyError
from csm_core.synthesis import wire

ESCAPING_ADVICE = "with any /, ?, # or % in the password as %2F, %3F, %23 or %25"
CONNECT_SECONDS = 5
INFO_SECONDS = 8
#: The engine sends heartbeats while a request is open, so one that is silent this long is gone.
SILENT_SECONDS = 30

# Such as "gpu-box", "10.0.0.2:7870" or "https://ann:secret@example.com/engine".
ADDRESS = re.compile(
    r"""
    (?P<scheme> https?:// )?
    (?P<login> [^/?#]*@ )?
    (?P<host>
        [\w.-]*[a-z][\w.-]*   # a name, which has a letter
      | \d+(?:\.\d+){3}       # IPv4
      | \[[0-9a-f:]+\]        # IPv6
    )
    (?: : (?P<port> \d{1,5} ) )?
    (?P<path> /[^@?#]* )?
    """,
    re.IGNORECASE | re.VERBOSE,
)
MAX_PORT = 65535


class Connection:
    """An HTTP client for the engine at one address, with the login that the address holds."""

    def __init__(self, address: str) -> None:
        url = _parse_address(address.strip())
        self.host = url.netloc.decode()
        self._client = httpx.Client(
            base_url=url.copy_with(userinfo=b""),  # or the login would be logged with the URL
            auth=(url.username, url.password) if url.userinfo else None,
            headers={wire.VERSION: __version__},
            timeout=httpx.Timeout(SILENT_SECONDS, connect=CONNECT_SECONDS),
            limits=httpx.Limits(max_connections=None),
        )

    def describe(self) -> wire.Description:
        """Ask the engine which model it has."""
        with self.request("GET", "info", timeout=INFO_SECONDS) as response:
            return wire.Description.model_validate_json(response.read())

    @contextmanager
    def request(self, method: str, path: str, **httpx_options: Any) -> Iterator[httpx.Response]:
        """Send a request, and give its successful response to be read as a stream.

        NotReadyError means that the engine can't be reached, and LoadError that what answers can't
        be used. Failures to read or parse the response inside the block are raised as these too.
        """
        try:
            with self._client.stream(method, path, **httpx_options) as response:
                if not response.is_success:
                    response.read()
                    raise self._refusal(response)
                yield response
        except httpx.HTTPError:
            raise self.away() from None
        except ValidationError:
            raise self._not_an_engine() from None

    def away(self) -> NotReadyError:
        """Return the error which says that the engine can't be reached."""
        return NotReadyError(
            f"The engine at {self.host} can't be reached. Check that it is running."
        )

    def close(self) -> None:
        self._client.close()

    def _not_an_engine(self) -> LoadError:
        return LoadError(
            f"What answers at {self.host} isn't a `csm-studio engine`. Check --engine."
        )

    def _refusal(self, response: httpx.Response) -> CsmError:
        """Return the error that an unsuccessful response stands for."""
        status = response.status_code
        if status == HTTPStatus.UNAUTHORIZED:
            return LoadError(
                f"The engine at {self.host} wants another login. Give --engine as "
                f"http://USER:PASSWORD@HOST:PORT, {ESCAPING_ADVICE}."
            )
        with suppress(ValidationError):
            return wire.PackedError.model_validate_json(response.content).raised

        # The response isn't the engine's own, so it is a proxy's or another server's.
        if status == HTTPStatus.REQUEST_ENTITY_TOO_LARGE:
            return InputError(
                f"A proxy before the engine at {self.host} refuses so large a request. Raise its "
                "limit: in nginx, client_max_body_size."
            )
        if status == HTTPStatus.TOO_MANY_REQUESTS:
            return BusyError("The engine is full. Try again in a moment.")
        if status >= HTTPStatus.INTERNAL_SERVER_ERROR:
            return self.away()
        return self._not_an_engine()


def _parse_address(address: str) -> httpx.URL:
    """Complete an address as a person gives it to --engine, or raise if it isn't one."""
    match = ADDRESS.fullmatch(address)
    if match and int(match["port"] or 0) <= MAX_PORT:
        scheme, login, host, port, path = match.groups(default="")
        # HTTPS or a path means a proxy, which listens on the scheme's usual port.
        is_proxied = scheme.lower() == "https://" or bool(path.strip("/"))
        if not port and not is_proxied:
            port = str(ENGINE_PORT)
        host_and_port = f"{host}:{port}" if port else host
        with suppress(httpx.InvalidURL):
            return httpx.URL(f"{scheme or 'http://'}{login}{host_and_port}{path}")
    raise InputError(
        "Give --engine as http://HOST:PORT, or as http://USER:PASSWORD@HOST:PORT "
        f"{ESCAPING_ADVICE}."
    )

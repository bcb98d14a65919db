"""HTTP to a `csm-studio engine`: its address, its login, and its refusals as our errors."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import httpx
from pydantic import ValidationError

from csm_core import __version__
from csm_core.bundled import ENGINE_PORT
from csm_core.errors import BusyError, CsmError, InputError, LoadError, NotReadyError
from csm_core.synthesis import wire

ESCAPES = "with any /, ?, # or % in the password as %2F, %3F, %23 or %25"
CONNECT_SECONDS = 5
INFO_SECONDS = 8
SILENT_SECONDS = 30  # a line has a heartbeat, so an engine that says nothing for so long is gone


class Connection:
    def __init__(self, address: str) -> None:
        url = _parsed(address.strip())
        self.host = url.netloc.decode()
        self._client = httpx.Client(
            base_url=url.copy_with(userinfo=b""),  # which would be logged with it
            auth=(url.username, url.password) if url.userinfo else None,
            headers={wire.VERSION: __version__},
            timeout=httpx.Timeout(SILENT_SECONDS, connect=CONNECT_SECONDS),
            limits=httpx.Limits(max_connections=None),
        )

    def describe(self) -> wire.Description:
        with self.asking("GET", "info", timeout=INFO_SECONDS) as response:
            return wire.Description.model_validate_json(response.read())

    @contextmanager
    def asking(self, method: str, path: str, **more: Any) -> Iterator[httpx.Response]:
        """NotReadyError means that the engine is away, and LoadError that it isn't ours to use."""
        try:
            with self._client.stream(method, path, **more) as response:
                if not response.is_success:
                    response.read()
                    raise self._refusal(response)
                yield response
        except httpx.HTTPError:
            raise self.away() from None
        except ValidationError:
            raise self._foreign() from None

    def away(self) -> NotReadyError:
        return NotReadyError(
            f"The engine at {self.host} can't be reached. Check that it is running."
        )

    def close(self) -> None:
        self._client.close()

    def _foreign(self) -> LoadError:
        return LoadError(
            f"What answers at {self.host} isn't a `csm-studio engine`. Check --engine."
        )

    def _refusal(self, response: httpx.Response) -> CsmError:
        if (status := response.status_code) == 401:
            return LoadError(
                f"The engine at {self.host} wants another login. Give --engine as "
                f"http://USER:PASSWORD@HOST:PORT, {ESCAPES}."
            )
        with suppress(ValidationError):
            return wire.Failure.model_validate_json(response.content).raised
        if status == 413:  # these are a proxy's
            return InputError(
                f"A proxy before the engine at {self.host} refuses so large a request. Raise its "
                "limit: in nginx, client_max_body_size."
            )
        if status == 429:
            return BusyError("The engine is full. Try again in a moment.")
        return self.away() if status >= 500 else self._foreign()


def _parsed(address: str) -> httpx.URL:
    found = re.fullmatch(
        r"(https?://)?([^/?#]*@)?((?:[\w.-]*[a-z][\w.-]*|\d+(?:\.\d+){3}|\[[0-9a-f:]+\]))"
        r"(?::(\d{1,5}))?(/[^@?#]*)?",
        address,
        re.IGNORECASE,
    )
    if found and int(found[4] or 0) < 65536:
        scheme, login, host, port, path = found.groups("")
        is_proxied = scheme.lower() == "https://" or path.strip("/")
        port = f":{port or ENGINE_PORT}" if port or not is_proxied else ""
        with suppress(httpx.InvalidURL):
            return httpx.URL(f"{scheme or 'http://'}{login}{host}{port}{path}")
    raise InputError(
        f"Give --engine as http://HOST:PORT, or as http://USER:PASSWORD@HOST:PORT {ESCAPES}."
    )

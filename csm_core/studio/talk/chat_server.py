"""The ChatModel behind a server that has OpenAI's chat API."""

import json
import re
import time
from collections.abc import Generator, Iterator, Sequence
from http import HTTPStatus
from typing import Any

import httpx

from csm_core import limits
from csm_core.errors import GenerationError, InputError
from csm_core.studio.talk.chat import ChatMessage, ChatStatus, TooLongError

CONNECT_SECONDS = 5
QUOTED_CHARACTERS = 200  # how much of a server's error message our own error quotes

HTTP_URL = re.compile(r"https?://[^\s/]+\S*")
VISIBLE_ASCII = re.compile("[!-~]*")
# How servers say that a prompt doesn't fit, such as "maximum context length is 4096".
TOO_LONG = re.compile(r"(?i)context.(length|size|window)|too (long|many tokens)")
# The JSON string in a body such as {"error": {"message": "Slow down"}}.
ERROR_MESSAGE = re.compile(r'"(?:message|error|detail)": ?"((?:[^"\\]|\\.)*)"')


class ChatServer:
    """Asks a server for answers. No error shows the key, or the password in the address."""

    def __init__(self, url: str, model: str | None = None, key: str | None = None) -> None:
        base = _parse_url(url.strip())
        key = (key or "").strip()
        if not VISIBLE_ASCII.fullmatch(key):
            raise InputError("The chat key has a space or a character that no key has.")
        path = base.path.rstrip("/").removesuffix("/chat/completions") or "/v1"
        # Credentials in an address would be logged with it.
        self._url = base.copy_with(path=f"{path}/chat/completions", userinfo=b"")
        self._model = model
        self._secrets = [secret for secret in (key, base.password) if secret]
        self._name = f"The chat server at {base.netloc.decode()}"
        self._client = httpx.Client(
            headers={"authorization": f"Bearer {key}"} if key else {},
            auth=(base.username, base.password) if base.userinfo and not key else None,
            timeout=httpx.Timeout(limits.CHAT_SECONDS, connect=CONNECT_SECONDS),
        )

    def status(self) -> ChatStatus:
        model = f" ({self._model})" if self._model else ""
        host = self._url.netloc.decode()
        return ChatStatus(
            f"The conversation's words, but not its sound, are sent to {host}{model}."
        )

    def prepare(self) -> None:
        pass

    def write(self, messages: Sequence[ChatMessage], cache_key: str) -> Generator[str, None, None]:
        body: dict[str, Any] = {"messages": messages, "stream": True}
        if self._model:
            body["model"] = self._model
        try:
            with self._client.stream("POST", self._url, json=body) as response:
                if not response.is_success:
                    response.read()
                    raise self._refusal(response.status_code, response.text)
                if "event-stream" in response.headers.get("content-type", ""):
                    yield from self._streamed_reply(response)
                else:
                    yield _whole_reply(response)
        except (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError):
            raise self._error("can't be reached. Check that it is running.") from None
        except httpx.TimeoutException:
            raise self._error(f"took more than {limits.CHAT_SECONDS} seconds.") from None
        except httpx.HTTPError:
            raise self._error("stopped half-way.") from None
        except (ValueError, LookupError, TypeError, AttributeError):  # not the JSON that we expect
            raise self._error("doesn't answer as OpenAI's API does. Check --chat-url.") from None

    def _streamed_reply(self, response: httpx.Response) -> Iterator[str]:
        """Yield the text in each line of server-sent events, or "" for a line that has none.

        A stream that takes too long or breaks off raises httpx's errors, for `write` to explain.
        """
        deadline = time.monotonic() + limits.CHAT_SECONDS
        for line in response.iter_lines():
            if time.monotonic() > deadline:
                raise httpx.ReadTimeout("")
            field, _, data = line.partition(":")
            if data.strip() == "[DONE]":
                return
            event: dict[str, Any] = {}
            if field == "data" and data.strip():
                event = json.loads(data)
            if event.get("error"):
                raise self._refusal(HTTPStatus.INTERNAL_SERVER_ERROR.value, data)
            choices = event.get("choices") or [{}]
            delta = choices[0].get("delta") or {}
            yield str(delta.get("content") or "")
            if choices[0].get("finish_reason"):
                return
        raise httpx.ReadError("")

    def _refusal(self, status: int, body: str) -> GenerationError:
        """Return the error for a response that holds no reply."""
        if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):  # the body may quote the key
            return self._error("refuses the key. The studio's owner sets it with --chat-key.")
        if TOO_LONG.search(body):
            return TooLongError(f"{self._name} has too small a context for this turn. Say less.")

        cause = f"HTTP {status}"
        if message := self._message_in(body):
            cause += f": {message[:QUOTED_CHARACTERS]}"
        is_redirect = status < HTTPStatus.BAD_REQUEST
        if is_redirect or status in (HTTPStatus.BAD_REQUEST, HTTPStatus.NOT_FOUND):
            return self._error(f"refused ({cause}). Check --chat-url and --chat-model.")
        return self._error(f"refused ({cause}).")

    def _message_in(self, body: str) -> str:
        """Return the server's own error message, if it gave one, with our secrets taken out."""
        match = ERROR_MESSAGE.search(body)
        if not match:
            return ""
        message = match[1].replace('\\"', "'")
        for secret in self._secrets:
            message = message.replace(secret, "…")
        return message

    def _error(self, what: str) -> GenerationError:
        return GenerationError(f"{self._name} {what}")


def _parse_url(url: str) -> httpx.URL:
    if not HTTP_URL.fullmatch(url):
        raise InputError("Give --chat-url as an address such as http://127.0.0.1:11434/v1.")
    try:
        return httpx.URL(url)
    except httpx.InvalidURL:
        raise InputError("The host or the port of --chat-url can't be read.") from None


def _whole_reply(response: httpx.Response) -> str:
    """Return the text from a server that answers in one piece, though it was asked to stream."""
    completion = json.loads(response.read())
    return str(completion["choices"][0]["message"]["content"] or "")

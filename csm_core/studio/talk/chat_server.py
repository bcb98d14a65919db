"""A language model behind an OpenAI-compatible server."""

import json
import re
import time
from collections.abc import Generator, Iterator, Sequence
from typing import Any

import httpx

from csm_core import limits
from csm_core.errors import GenerationError, InputError
from csm_core.studio.talk.chat import ChatMessage, ChatStatus, TooLongError

CONNECT_SECONDS = 5
TOO_LONG = re.compile(r"(?i)context.(length|size|window)|too (long|many tokens)")


class ChatServer:
    def __init__(self, url: str, model: str | None = None, key: str | None = None) -> None:
        if not re.fullmatch(r"https?://[^\s/]+\S*", url.strip()):
            raise InputError("Give --chat-url as an address such as http://127.0.0.1:11434/v1.")
        try:
            base = httpx.URL(url.strip())
        except httpx.InvalidURL:
            raise InputError("The host or the port of --chat-url can't be read.") from None
        if not re.fullmatch("[!-~]*", key := (key or "").strip()):
            raise InputError("The chat key has a space or a character that no key has.")
        path = base.path.rstrip("/").removesuffix("/chat/completions") or "/v1"
        # Credentials in an address would be logged with it.
        self._url = base.copy_with(path=f"{path}/chat/completions", userinfo=b"")
        self._model, self._secrets = model, [*filter(None, (key, base.password))]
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
        body = {"messages": messages, "stream": True} | (
            {"model": self._model} if self._model else {}
        )
        try:
            with self._client.stream("POST", self._url, json=body) as response:
                if not response.is_success:
                    response.read()
                    raise self._refusal(response.status_code, response.text)
                yield from self._pieces(response)
        except (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError):
            raise self._error("can't be reached. Check that it is running.") from None
        except httpx.TimeoutException:
            raise self._error(f"took more than {limits.CHAT_SECONDS} seconds.") from None
        except httpx.HTTPError:
            raise self._error("stopped half-way.") from None
        except (ValueError, LookupError, TypeError, AttributeError):
            raise self._error("doesn't answer as OpenAI's API does. Check --chat-url.") from None

    def _pieces(self, response: httpx.Response) -> Iterator[str]:
        deadline = time.monotonic() + limits.CHAT_SECONDS
        if "event-stream" not in response.headers.get("content-type", ""):
            yield str(json.loads(response.read())["choices"][0]["message"]["content"] or "")
            return
        for line in response.iter_lines():
            if time.monotonic() > deadline:
                raise httpx.ReadTimeout("")
            field, _, data = line.partition(":")
            if data.strip() == "[DONE]":
                return
            event: dict[str, Any] = json.loads(data) if field == "data" and data.strip() else {}
            if event.get("error"):
                raise self._refusal(500, data)
            choice = (event.get("choices") or [{}])[0]
            yield str((choice.get("delta") or {}).get("content") or "")
            if choice.get("finish_reason"):
                return
        raise httpx.ReadError("")

    def _refusal(self, status: int, body: str) -> GenerationError:
        if status in (401, 403):  # whose text may quote the key
            return self._error("refuses the key. The studio's owner sets it with --chat-key.")
        if TOO_LONG.search(body):
            return TooLongError(f"{self._name} has too small a context for this turn. Say less.")
        found = re.search(r'"(?:message|error|detail)": ?"((?:[^"\\]|\\.)*)"', body)
        said = found[1].replace('\\"', "'") if found else ""
        for secret in self._secrets:
            said = said.replace(secret, "…")
        remedy = (
            " Check --chat-url and --chat-model." if status in (400, 404) or status < 400 else ""
        )
        return self._error(f"refused (HTTP {status}{said and ': '}{said[:200]}).{remedy}")

    def _error(self, what: str) -> GenerationError:
        return GenerationError(f"{self._name} {what}")

"""The ChatModel behind a server that has OpenAI's chat API."""

import json
import re
import time
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from http import HTTPStatus
from typing import Any, NamedTuple

import httpx

from csm_core import limits
from csm_core.errors import GenerationError, InputError
from csm_core.studio.talk.chat import ChatMessage, ChatStatus, TooLongError
from csm_core.text.machine_text import first_block_mark

CONNECT_SECONDS = 5
QUOTED_CHARACTERS = 200  # how much of a server's error message our own error quotes

HTTP_URL = re.compile(r"https?://[^\s/]+\S*")
VISIBLE_ASCII = re.compile("[!-~]*")
# How servers say that a prompt doesn't fit, such as "maximum context length is 4096".
TOO_LONG = re.compile(r"(?i)context.(length|size|window)|too (long|many tokens)")
# The JSON string in a body such as {"error": {"message": "Slow down"}}.
ERROR_MESSAGE = re.compile(r'"(?:message|error|detail)": ?"((?:[^"\\]|\\.)*)"')

NO_REASONING = {"reasoning_effort": "none"}  # for Ollama and OpenAI
NO_THINKING_IN_TEMPLATE = {"chat_template_kwargs": {"enable_thinking": False}}  # vLLM, llama.cpp
#: The fields that ask a model not to think. A server that refuses one set is sent the next.
NO_THINKING_FIELDS: tuple[dict[str, Any], ...] = (
    NO_REASONING | NO_THINKING_IN_TEMPLATE,
    NO_THINKING_IN_TEMPLATE,
    NO_REASONING,
    {},
)
UNKNOWN_FIELD_STATUSES = (HTTPStatus.BAD_REQUEST, HTTPStatus.UNPROCESSABLE_ENTITY)
#: The reply to this shows whether the server's model thinks.
TRIAL_MESSAGE = ChatMessage(role="user", content="Say only: OK")


class _Delta(NamedTuple):
    """The next part of a reply."""

    text: str
    is_cut_off: bool = False  # whether the reply ends here because it has run out of tokens


class ChatServer:
    """Asks a server for answers. No error shows the key, or the password in the address.

    Some chat templates open a thought in the prompt, whatever is asked for. The reply then begins
    with thinking that no tag announces. Only a closing tag gives that away, so a reply is held back
    unless the server's last reply has shown that this doesn't happen.
    """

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
        self._accepted_fields = NO_THINKING_FIELDS[0]
        # Whether the last reply began in the middle of a thought. It is None before the first.
        self._begins_in_thought: bool | None = None

    def status(self) -> ChatStatus:
        model = f" ({self._model})" if self._model else ""
        host = self._url.netloc.decode()
        return ChatStatus(
            f"The conversation's words, but not its sound, are sent to {host}{model}."
        )

    def prepare(self) -> None:
        """Find out whether the model thinks, so that the first answer needn't be held back."""
        if self._begins_in_thought is None:
            for _ in self.write([TRIAL_MESSAGE], cache_key=""):
                pass

    def write(self, messages: Sequence[ChatMessage], cache_key: str) -> Generator[str, None, None]:
        may_begin_in_thought = self._begins_in_thought is not False
        with closing(self._reply(messages)) as deltas:
            if may_begin_in_thought:
                yield from self._skip_opening_thought(deltas)
            text = ""
            for delta in deltas:
                text += delta.text
                if not may_begin_in_thought and (tag := first_block_mark(text)):
                    self._begins_in_thought = _is_closing(tag)  # The server's model has changed.
                yield delta.text

    def _skip_opening_thought(self, deltas: Iterator[_Delta]) -> Iterator[str]:
        """Read up to the first thinking tag, or to the end, and yield only heartbeats until then.

        Then yield what has been read, without any thought that the tag has closed.
        """
        held = ""
        for delta in deltas:
            held += delta.text
            if tag := first_block_mark(held):
                self._begins_in_thought = _is_closing(tag)
                yield held[tag.end() :] if _is_closing(tag) else held
                return
            if delta.is_cut_off:
                raise self._error("ran out of tokens, and may still have been thinking.")
            yield ""
        if held.strip():  # An empty reply shows nothing about the model.
            self._begins_in_thought = False
        yield held

    def _reply(self, messages: Sequence[ChatMessage]) -> Generator[_Delta, None, None]:
        """Yield the reply as the server sends it, or raise an error that says what went wrong."""
        try:
            with closing(self._post(messages)) as response:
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

    def _post(self, messages: Sequence[ChatMessage]) -> httpx.Response:
        """Ask for a reply without thinking, in the first way that the server accepts."""
        body: dict[str, Any] = {"messages": messages, "stream": True}
        if self._model:
            body["model"] = self._model
        for fields in NO_THINKING_FIELDS[NO_THINKING_FIELDS.index(self._accepted_fields) :]:
            request = self._client.build_request("POST", self._url, json=body | fields)
            response = self._client.send(request, stream=True)
            if response.is_success:
                self._accepted_fields = fields
                return response
            with closing(response):
                response.read()
            refusal = self._refusal(response.status_code, response.text)
            is_too_long = isinstance(refusal, TooLongError)
            if is_too_long or response.status_code not in UNKNOWN_FIELD_STATUSES:
                break
        raise refusal

    def _streamed_reply(self, response: httpx.Response) -> Iterator[_Delta]:
        """Yield the text in each line of server-sent events, or "" for a line that has none.

        A stream that takes too long or breaks off raises httpx's errors, for `_reply` to explain.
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
            finish_reason = choices[0].get("finish_reason")
            yield _Delta(str(delta.get("content") or ""), is_cut_off=finish_reason == "length")
            if finish_reason:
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


def _is_closing(thinking_tag: re.Match[str]) -> bool:
    return not thinking_tag["opening"]


def _whole_reply(response: httpx.Response) -> _Delta:
    """Return the text from a server that answers in one piece, though it was asked to stream."""
    choice = json.loads(response.read())["choices"][0]
    text = str(choice["message"]["content"] or "")
    return _Delta(text, is_cut_off=choice.get("finish_reason") == "length")

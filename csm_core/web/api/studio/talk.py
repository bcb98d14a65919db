"""Talk's socket, and the suggestion of a next line."""

import asyncio
import time
from collections import deque
from contextlib import suppress
from functools import partial
from typing import Annotated, Literal

from anyio import CancelScope, to_thread
from fastapi import Query, Request, WebSocket, WebSocketDisconnect
from pydantic import Field, TypeAdapter, ValidationError

from csm_core import limits
from csm_core.audio.samples import from_pcm16
from csm_core.errors import CsmError, InputError
from csm_core.studio.conversation.values import Count, Id, Name, Text, new_id
from csm_core.studio.notifier import LiveAudio
from csm_core.studio.store.opened import OpenConversation
from csm_core.studio.talk.answer import explained
from csm_core.studio.talk.session import Session, Signal, TalkStatus
from csm_core.studio.talk.suggestion import suggest
from csm_core.studio.talk.turns import TalkTurns
from csm_core.web.api.routing import Message, new_router, stream_threads
from csm_core.web.api.studio.events import Sound, Trouble, event_of
from csm_core.web.api.studio.opened import PREFIX, Opened
from csm_core.web.api.waiting import result_of
from csm_core.web.internals import is_stopping
from csm_core.web.middleware.access import has_logged_out, studio_of, user_of
from csm_core.web.responses import explain

router = new_router(PREFIX)
PROTOCOL = "csm-talk"
MAX_BLOCK_BYTES = 65_536  # of the microphone's 16-bit samples, in one message
MAX_UNHANDLED_BYTES = 12_000_000  # two minutes of a microphone at 48 kHz
MESSAGE_OVERHEAD_BYTES = 100  # counted for each message, on top of its length
BATCH_MESSAGES = 100  # the most that are passed to the session in one visit to a thread
POLL_SECONDS = 1  # how often a quiet talk checks whether it should end
IDLE_TOO_LONG = (
    f"Nothing was said for {limits.TALK_IDLE_SECONDS // 60} minutes, so the talk has ended."
)
LOGGED_OUT = "You have logged out, so the talk has ended."


class Played(Message):
    """The page reports how much of an answer it has played."""

    kind: Literal["played"]
    run: Name  # as in the answer's `Sound` events
    samples: Count


class Written(Message):
    """The person has typed a line, in the place of saying it."""

    kind: Literal["typed"]
    text: Text
    turn: Id = Field(default_factory=new_id)  # the new turn's id, so the page can see it was saved


class Pressed(Message):
    """The person has pressed or released the key to talk, or has stopped the answer."""

    kind: Literal["down", "up", "hush"]


FromPage = Played | Written | Pressed
ToPage = TalkStatus | Signal | Sound | Trouble
_from_page = TypeAdapter[FromPage](Annotated[FromPage, Field(discriminator="kind")])
_to_page = TypeAdapter[ToPage](ToPage)


class Suggestion(Message):
    """A line that the language model has written."""

    text: str


@router.post("/suggestion")
async def suggestion(request: Request, opened: Opened, speaker: Id) -> Suggestion:
    """Suggest what this speaker could say next."""
    job = suggest(opened.studio.talk_services(), opened, speaker)
    return Suggestion(text=await result_of(job, cancel_with=request))


@router.websocket("/talk")
async def talk(
    socket: WebSocket,
    conversation: str,
    rate: Annotated[int, Query(ge=8000, le=192_000)] = 24_000,
    page: Name = "",
) -> None:
    """Hold a spoken conversation. The microphone's samples arrive at `rate`."""
    opened = OpenConversation(user_of(socket).workspace, conversation, page)
    turns = TalkTurns(studio_of(socket).talk_services(), opened)
    outbox = _Outbox(socket)

    await socket.accept(PROTOCOL if PROTOCOL in socket.scope["subprotocols"] else None)
    delivering = asyncio.create_task(outbox.deliver())
    try:
        await _converse(socket, turns, rate, outbox)
    except (CsmError, ValidationError) as error:
        message, _ = explain(error)
        outbox.send(message)
    except Exception as error:  # Report it, or the page would think the talk ended normally.
        outbox.send(explained(error))
    finally:
        outbox.close()
        await delivering


class _Outbox:
    """Takes a talk's messages on any thread, and sends them to the page in order."""

    def __init__(self, socket: WebSocket) -> None:
        self._socket = socket
        self._loop = asyncio.get_running_loop()
        self._events: asyncio.Queue[ToPage | None] = asyncio.Queue()  # None ends the talk
        self.last_status_at = time.monotonic()  # used to tell how long the talk has been idle

    def send(self, message: TalkStatus | Signal | LiveAudio | str) -> None:
        """Queue a message. A string is an error to show."""
        if isinstance(message, TalkStatus):
            self.last_status_at = time.monotonic()
        self._put(event_of(message) if isinstance(message, LiveAudio | str) else message)

    def close(self) -> None:
        """Have the socket closed once the queued messages are sent."""
        self._put(None)

    async def deliver(self) -> None:
        """Send the messages as they come, until the outbox is closed."""
        with suppress(WebSocketDisconnect, RuntimeError):  # the page has gone
            while event := await self._events.get():
                await self._socket.send_text(_to_page.dump_json(event).decode())
            await self._socket.close()

    def _put(self, event: ToPage | None) -> None:
        with suppress(RuntimeError):  # the server has just stopped
            self._loop.call_soon_threadsafe(self._events.put_nowait, event)


class _Inbox:
    """Reads the page's messages as they come, and keeps them until the session has time.

    If a busy machine left them unread, the browser's answer to the server's ping would wait behind
    them, and both sides would take the connection for lost. Only a flood gets backpressure.
    """

    def __init__(self, socket: WebSocket) -> None:
        self._socket = socket
        self._messages: deque[bytes | str] = deque()
        self._bytes = 0
        self._has_news = asyncio.Event()
        self._has_room = asyncio.Event()
        self._has_page_gone = False

    @property
    def has_ended(self) -> bool:
        """Whether the page has gone, and all of its messages have been taken."""
        return self._has_page_gone and not self._messages

    async def read(self) -> None:
        """Read messages until the page goes."""
        try:
            while (event := await self._socket.receive())["type"] != "websocket.disconnect":
                message = event.get("bytes") or event.get("text") or ""
                self._messages.append(message)
                self._bytes += len(message) + MESSAGE_OVERHEAD_BYTES
                self._has_news.set()
                while self._bytes > MAX_UNHANDLED_BYTES:
                    self._has_room.clear()
                    await self._has_room.wait()
        finally:
            self._has_page_gone = True
            self._has_news.set()

    async def take(self) -> list[bytes | str]:
        """Return the next messages, or an empty list if none comes within POLL_SECONDS."""
        if not self._messages:
            self._has_news.clear()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._has_news.wait(), POLL_SECONDS)
        count = min(len(self._messages), BATCH_MESSAGES)
        messages = [self._messages.popleft() for _ in range(count)]
        self._bytes -= sum(len(message) + MESSAGE_OVERHEAD_BYTES for message in messages)
        self._has_room.set()
        return messages


async def _converse(socket: WebSocket, turns: TalkTurns, rate: int, outbox: _Outbox) -> None:
    """Start a session, and pass the page's messages to it until the talk ends."""
    on_thread = partial(to_thread.run_sync, limiter=stream_threads(socket))
    session = await on_thread(_start_session, turns, rate, outbox)
    inbox = _Inbox(socket)
    reading = asyncio.create_task(inbox.read())
    try:
        while not is_stopping(socket) and not inbox.has_ended:
            messages = await inbox.take()
            if time.monotonic() - outbox.last_status_at > limits.TALK_IDLE_SECONDS:
                raise InputError(IDLE_TOO_LONG)
            if await has_logged_out(socket):
                raise InputError(LOGGED_OUT)
            if messages:
                await on_thread(_pass_on_all, session, messages)
    finally:
        reading.cancel()
        with CancelScope(shield=True):
            await on_thread(session.close)


def _start_session(turns: TalkTurns, rate: int, outbox: _Outbox) -> Session:
    turns.opened.read()  # raises if the caller has no such conversation
    return Session(turns, rate, outbox.send)


def _pass_on_all(session: Session, messages: list[bytes | str]) -> None:
    for message in messages:
        _pass_on(session, message)


def _pass_on(session: Session, message: bytes | str) -> None:
    """Give the session one message of the page's: the microphone's samples, or JSON."""
    if isinstance(message, bytes):
        if len(message) > MAX_BLOCK_BYTES or len(message) % 2:
            raise InputError(f"Send 16-bit samples, at most {MAX_BLOCK_BYTES} bytes at a time.")
        session.hear(from_pcm16(message))
        return
    match _from_page.validate_json(message):
        case Played(run=run, samples=samples):
            session.played(run, samples)
        case Written(turn=turn, text=text):
            session.type(turn, text)
        case Pressed(kind="hush"):
            session.hush()
        case Pressed(kind=kind):
            session.key(kind == "down")

"""Talk's socket, and the suggestion of a next line."""

import asyncio
import time
from collections.abc import Callable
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
from csm_core.web.middleware.access import has_logged_out, studio_of, user_of
from csm_core.web.responses import explain

router = new_router(PREFIX)
PROTOCOL = "csm-talk"
BLOCK_BYTES = 65_536  # of the microphone's 16-bit samples, in one message
IDLE = f"Nothing was said for {limits.TALK_IDLE_SECONDS // 60} minutes, so the talk has ended."
LOGGED_OUT = "You have logged out, so the talk has ended."


class Played(Message):
    kind: Literal["played"]
    run: Name
    samples: Count


class Written(Message):
    kind: Literal["typed"]
    text: Text
    turn: Id = Field(default_factory=new_id)  # by which the page sees that it is saved


class Pressed(Message):
    kind: Literal["down", "up", "hush"]


FromPage = Played | Written | Pressed
ToPage = TalkStatus | Signal | Sound | Trouble
_from_page = TypeAdapter[FromPage](Annotated[FromPage, Field(discriminator="kind")])
_to_page = TypeAdapter[ToPage](ToPage)


class Suggestion(Message):
    text: str


@router.post("/suggestion")
async def suggestion(request: Request, opened: Opened, speaker: Id) -> Suggestion:
    job = suggest(opened.studio.talk_services(), opened, speaker)
    return Suggestion(text=await result_of(job, cancel_with=request))


@router.websocket("/talk")
async def talk(
    socket: WebSocket,
    conversation: str,
    rate: Annotated[int, Query(ge=8000, le=192_000)] = 24_000,
    page: Name = "",
) -> None:
    loop, outbox = asyncio.get_running_loop(), asyncio.Queue[ToPage | None]()
    opened = OpenConversation(user_of(socket).workspace, conversation, page)
    turns = TalkTurns(studio_of(socket).talk_services(), opened)
    last_event = time.monotonic()

    def send(message: TalkStatus | Signal | LiveAudio | str | None) -> None:
        nonlocal last_event
        if isinstance(message, TalkStatus):
            last_event = time.monotonic()
        event = event_of(message) if isinstance(message, LiveAudio | str) else message
        with suppress(RuntimeError):  # the server has just stopped
            loop.call_soon_threadsafe(outbox.put_nowait, event)

    async def deliver() -> None:
        with suppress(WebSocketDisconnect, RuntimeError):  # the page has gone
            while event := await outbox.get():
                await socket.send_text(_to_page.dump_json(event).decode())
            await socket.close()

    await socket.accept(PROTOCOL if PROTOCOL in socket.scope["subprotocols"] else None)
    delivering = asyncio.create_task(deliver())
    try:
        await _converse(socket, partial(_start, turns, rate, send), lambda: last_event)
    except (CsmError, ValidationError) as error:
        send(explain(error)[0])
    except Exception as error:  # or the page would take it for an ordinary end
        send(explained(error))
    finally:
        send(None)
        await delivering


def _start(turns: TalkTurns, rate: int, send: Callable[..., None]) -> Session:
    turns.opened.read()  # which raises if it isn't theirs
    return Session(turns, rate, send)


async def _converse(
    socket: WebSocket, start: Callable[[], Session], last_event: Callable[[], float]
) -> None:
    """A message is read only when the one before is done with, so a flood just waits."""
    on_thread = partial(to_thread.run_sync, limiter=stream_threads(socket))
    session = await on_thread(start)
    try:
        while not socket.app.stop_event.is_set():
            if time.monotonic() - last_event() > limits.TALK_IDLE_SECONDS:
                raise InputError(IDLE)
            if await has_logged_out(socket):
                raise InputError(LOGGED_OUT)
            with suppress(TimeoutError):
                message = await asyncio.wait_for(socket.receive(), 1)
                if message["type"] == "websocket.disconnect":
                    return
                if not await has_logged_out(socket):
                    await on_thread(_pass_on, session, message.get("bytes") or message.get("text"))
    finally:
        with CancelScope(shield=True):
            await on_thread(session.close)


def _pass_on(session: Session, message: bytes | str | None) -> None:
    if isinstance(message, bytes):
        if len(message) > BLOCK_BYTES or len(message) % 2:
            raise InputError(f"Send 16-bit samples, at most {BLOCK_BYTES} bytes at a time.")
        return session.hear(from_pcm16(message))
    match _from_page.validate_json(message or ""):
        case Played(run=run, samples=samples):
            session.played(run, samples)
        case Written(turn=turn, text=text):
            session.type(turn, text)
        case Pressed(kind="hush"):
            session.hush()
        case Pressed(kind=kind):
            session.key(kind == "down")
    return None

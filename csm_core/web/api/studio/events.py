"""The stream of server-sent events by which an open page follows the studio."""

import asyncio
import base64
import time
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from dataclasses import replace
from typing import Literal

from anyio import to_thread
from fastapi import Request
from fastapi.responses import StreamingResponse

from csm_core.audio.samples import to_pcm16
from csm_core.errors import CsmError, NotFoundError
from csm_core.jobs import JobStatus
from csm_core.studio.notifier import LiveAudio, Watcher
from csm_core.studio.speech.lane import QueueStatus
from csm_core.studio.talk.chat import ChatStatus
from csm_core.synthesis.loader import ModelStatus
from csm_core.web.api.routing import Message, new_router
from csm_core.web.api.studio.opened import PREFIX, Opened, OpenOnPage
from csm_core.web.api.studio.views import ConversationChanges
from csm_core.web.middleware.access import has_logged_out

router = new_router(PREFIX)
LOOK_SECONDS = 0.5  # for what announces nothing: downloads, progress and other servers' writes
SILENT_SECONDS = 15  # after which a proxy might give the stream up
IDLE_SECONDS = 3600  # after which a page must ask again, which counts as a visit
BACKLOG = 2000  # events, beyond which a page that doesn't read misses audio


class State(Message):
    kind: Literal["state"] = "state"
    changes: ConversationChanges | None
    stamp: str  # changes when anything in the workspace does
    queue: QueueStatus | None
    jobs: list[JobStatus]
    transcribing: dict[str, float]  # by take, the fraction that is done
    model: ModelStatus
    transcriber: str
    speakers: str  # why people can't be told apart
    chat: ChatStatus
    is_metered: bool  # whether lines are spoken only while the page's Gradio event runs


class Sound(Message):
    kind: Literal["sound"] = "sound"
    run: str
    offset: int
    pcm: str  # 16-bit samples in base64; empty at the take's end
    expected: float


class Trouble(Message):
    kind: Literal["trouble", "deleted"]
    message: str


Event = State | Sound | Trouble


@router.get("/events", response_model=Event)
async def events(request: Request, opened: Opened) -> StreamingResponse:
    headers = {"cache-control": "no-store", "x-accel-buffering": "no"}
    stream = _stream(opened, request)
    return StreamingResponse(stream, headers=headers, media_type="text/event-stream")


async def _stream(opened: OpenOnPage, request: Request) -> AsyncIterator[str]:
    loop, changed = asyncio.get_running_loop(), asyncio.Event()
    outbox: asyncio.Queue[Event | None] = asyncio.Queue(BACKLOG)

    def offer(event: Event) -> None:
        with suppress(asyncio.QueueFull):
            outbox.put_nowait(event)

    def soon(function: Callable[..., None], *arguments: object) -> None:
        with suppress(RuntimeError):  # the server has just stopped
            loop.call_soon_threadsafe(function, *arguments)

    watcher = Watcher(
        opened.page,
        opened.id,
        lambda: soon(changed.set),
        lambda message: soon(offer, event_of(message)),
    )
    with opened.studio.notifier.watching(opened.workspace.key, watcher):
        following = asyncio.create_task(_follow(opened, changed, outbox, request))
        try:
            while event := await outbox.get():
                yield f"data: {event.model_dump_json()}\n\n"
        finally:
            following.cancel()


async def _follow(
    opened: OpenOnPage,
    changed: asyncio.Event,
    outbox: asyncio.Queue[Event | None],
    request: Request,
) -> None:
    """Apart from the audio, which so never waits for the database."""
    last, sent, busy = None, 0.0, time.monotonic()
    try:
        while not request.app.stop_event.is_set() and time.monotonic() - busy < IDLE_SECONDS:
            changed.clear()
            state = await to_thread.run_sync(_state, opened)
            if await has_logged_out(request):  # the page asks again, and is told to log in
                break
            if state.changes or state != last or time.monotonic() - sent > SILENT_SECONDS:
                await outbox.put(state)
                last, sent = state.model_copy(update={"changes": None}), time.monotonic()
            if state.changes:
                opened, busy = replace(opened, cursor=state.changes.cursor), sent
            with suppress(TimeoutError):
                await asyncio.wait_for(changed.wait(), LOOK_SECONDS)
    except CsmError as error:
        kind: Literal["trouble", "deleted"] = (
            "deleted" if isinstance(error, NotFoundError) else "trouble"
        )
        await outbox.put(Trouble(kind=kind, message=str(error)))
    finally:
        while outbox.full():
            outbox.get_nowait()
        outbox.put_nowait(None)


def _state(opened: OpenOnPage) -> State:
    studio, workspace = opened.studio, opened.workspace
    # These first: work leaves them only after its result is stored, so the page sees no gap.
    queue = studio.queue.status(opened)
    transcribing = studio.recordings.pending(opened)
    jobs = studio.jobs.shown_to(workspace.owner)
    changes = opened.changes()
    return State(
        changes=None if changes.cursor == opened.cursor else changes,
        stamp=workspace.stamp(),
        queue=queue,
        jobs=jobs,
        transcribing=transcribing,
        model=studio.models.status(),
        transcriber=studio.transcriber.status,
        speakers=studio.speakers.status,
        chat=studio.chat.status(),
        is_metered=studio.models.capabilities.needs_visitors_request,
    )


def event_of(message: LiveAudio | str) -> Sound | Trouble:
    if isinstance(message, str):
        return Trouble(kind="trouble", message=message)
    pcm = base64.b64encode(to_pcm16(message.audio)).decode()
    return Sound(run=message.run, offset=message.offset, pcm=pcm, expected=message.expected)

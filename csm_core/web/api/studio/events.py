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
from csm_core.web.internals import is_stopping
from csm_core.web.middleware.access import has_logged_out

router = new_router(PREFIX)
# The state is also polled, since downloads, progress and other servers' writes don't notify us.
POLL_SECONDS = 0.5
KEEP_ALIVE_SECONDS = 15  # An unchanged state is resent this often, so proxies keep the stream open.
# A stream ends after this long without an edit. The page then reconnects, which counts as a visit
# and so keeps a visitor's workspace from being deleted.
IDLE_SECONDS = 3600
MAX_BACKLOG = 2000  # While this many events wait for a page to read them, new audio is dropped.


class State(Message):
    """All that a page shows of the studio, and what has changed in its conversation."""

    kind: Literal["state"] = "state"
    changes: ConversationChanges | None  # None if the page is up to date
    stamp: str  # a checksum that changes when anything in the workspace does
    queue: QueueStatus | None  # None if the conversation has no lines queued
    jobs: list[JobStatus]
    transcribing: dict[str, float]  # by take, the fraction that is done
    model: ModelStatus
    transcriber: str  # why Whisper failed to load, or ""
    speakers: str  # why the model that tells speakers apart failed to load, or ""
    chat: ChatStatus
    is_metered: bool  # whether speech needs a Gradio event from the page, as on ZeroGPU


class Sound(Message):
    """A chunk of a take that is being spoken."""

    kind: Literal["sound"] = "sound"
    run: str  # the same for all chunks of one take
    offset: int  # in samples from the take's start
    pcm: str  # 16-bit samples in base64; empty at the take's end
    expected: float  # roughly how many seconds the whole take will last


class Trouble(Message):
    """An error for the page to show. "deleted" says that its conversation is gone."""

    kind: Literal["trouble", "deleted"]
    message: str


Event = State | Sound | Trouble
Outbox = asyncio.Queue[Event | None]  # None ends the stream


@router.get("/events", response_model=Event)
async def events(request: Request, opened: Opened) -> StreamingResponse:
    """Stream the studio's state and the live audio to a page, as server-sent events."""
    headers = {"cache-control": "no-store", "x-accel-buffering": "no"}
    stream = _stream(opened, request)
    return StreamingResponse(stream, headers=headers, media_type="text/event-stream")


async def _stream(opened: OpenOnPage, request: Request) -> AsyncIterator[str]:
    """Yield the events from both sources: states from `_follow_state`, and the notifier's."""
    loop = asyncio.get_running_loop()
    changed = asyncio.Event()
    outbox: Outbox = asyncio.Queue(MAX_BACKLOG)

    def put_unless_full(event: Event) -> None:
        with suppress(asyncio.QueueFull):
            outbox.put_nowait(event)

    def call_on_the_loop(function: Callable[..., None], *arguments: object) -> None:
        with suppress(RuntimeError):  # the server has just stopped
            loop.call_soon_threadsafe(function, *arguments)

    watcher = Watcher(
        page=opened.page,
        conversation_id=opened.id,
        on_change=lambda: call_on_the_loop(changed.set),
        on_message=lambda message: call_on_the_loop(put_unless_full, event_of(message)),
    )
    with opened.studio.notifier.watching(opened.workspace.key, watcher):
        following = asyncio.create_task(_follow_state(opened, changed, outbox, request))
        try:
            while event := await outbox.get():
                yield f"data: {event.model_dump_json()}\n\n"
        finally:
            following.cancel()


async def _follow_state(
    opened: OpenOnPage, changed: asyncio.Event, outbox: Outbox, request: Request
) -> None:
    """Put each new state in the outbox. On returning, end the stream.

    This is a task of its own, so that audio never waits for the database.
    """
    sent_state = None  # without its changes
    sent_at = 0.0
    edited_at = time.monotonic()
    try:
        while not is_stopping(request) and time.monotonic() - edited_at < IDLE_SECONDS:
            changed.clear()
            state = await to_thread.run_sync(_read_state, opened)
            if await has_logged_out(request):  # the page asks again, and is told to log in
                break
            is_news = state.changes or state != sent_state
            if is_news or time.monotonic() - sent_at > KEEP_ALIVE_SECONDS:
                await outbox.put(state)
                sent_state = state.model_copy(update={"changes": None})
                sent_at = time.monotonic()
            if state.changes:
                opened = replace(opened, cursor=state.changes.cursor)
                edited_at = sent_at
            with suppress(TimeoutError):
                await asyncio.wait_for(changed.wait(), POLL_SECONDS)
    except NotFoundError as error:
        await outbox.put(Trouble(kind="deleted", message=str(error)))
    except CsmError as error:
        await outbox.put(Trouble(kind="trouble", message=str(error)))
    finally:
        while outbox.full():  # The end must fit in, even if the page has stopped reading.
            outbox.get_nowait()
        outbox.put_nowait(None)


def _read_state(opened: OpenOnPage) -> State:
    studio = opened.studio
    workspace = opened.workspace
    # Read pending work before the changes. Work stays pending until its result is stored, so in
    # this order the page always sees either the pending work or its result.
    queue = studio.queue.status(opened)
    transcribing = studio.recordings.pending(opened)
    jobs = studio.jobs.shown_to(workspace.job_owner)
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
    """Turn live audio, or an error's message, into the event that a page gets."""
    if isinstance(message, str):
        return Trouble(kind="trouble", message=message)
    pcm = base64.b64encode(to_pcm16(message.audio)).decode()
    return Sound(
        run=message.stream_id, offset=message.offset, pcm=pcm, expected=message.expected_seconds
    )

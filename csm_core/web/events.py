"""Wires the page's Gradio events, so that each knows who is asking and shows its refusals."""

import html
import json
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import gradio as gr
from anyio import to_thread
from pydantic import ValidationError
from starlette.requests import HTTPConnection

from csm_core.errors import CsmError
from csm_core.jobs import Job, JobKind, Resource, Steps
from csm_core.jobs.resources import READING
from csm_core.studio.store.opened import OpenConversation
from csm_core.studio.store.workspace import Workspace
from csm_core.studio.studio import Studio
from csm_core.web import internals
from csm_core.web.api.waiting import result_of
from csm_core.web.cached_files import CachedFiles
from csm_core.web.middleware.access import User, page_of, studio_of, user_of
from csm_core.web.middleware.gradio_route_filter import cached_files_of
from csm_core.web.responses import explain

#: A method that attaches a listener, such as `button.click` or `event.success`.
Trigger = Callable[..., Any]
Triggers = Trigger | list[Trigger]
#: A new value, or a `gr.update`, for each of some components.
Updates = dict[Any, Any]
#: A file as the browser describes it, with its `path` in Gradio's cache and its `orig_name`.
UploadedFile = dict[str, Any]

#: The page's events show no spinner, are no part of the API, and don't wait in Gradio's queue.
EVENT_OPTIONS: dict[str, Any] = {
    "show_progress": "hidden",
    "api_visibility": "private",
    "queue": False,
}
FILE_NAME_CHARACTERS = 200  # that a message shows
NOTE_CLASS = "note"
NOT_DELIVERED = "That didn't get through to the studio. Try again."


@dataclass(frozen=True)
class Caller:
    """The person and the browser tab that a request comes from."""

    studio: Studio
    user: User
    files: CachedFiles
    page: str  # the id of their browser tab
    data: Any = None  # what a component has passed to `trigger`

    @classmethod
    def of(cls, request: HTTPConnection, data: Any = None) -> "Caller":
        """Identify the caller, and refuse one who has no workspace that would be kept."""
        user = user_of(request)
        user.check_can_keep()
        return cls(studio_of(request), user, cached_files_of(request), page_of(request), data)

    @property
    def workspace(self) -> Workspace:
        return self.user.workspace

    def open(self, conversation_id: str) -> OpenConversation:
        """Open one of their conversations, so that changes become steps of their tab's undo."""
        return OpenConversation(self.workspace, conversation_id, self.page)

    def start(
        self, kind: JobKind, resource: Resource, steps: Steps[Updates], title: str
    ) -> Job[Updates]:
        """Start a job of theirs, for an event's function to return."""
        return self.studio.jobs.submit(kind, self.workspace.job_owner, resource, steps, title=title)

    def start_reading(
        self, kind: JobKind, file: UploadedFile, read: Callable[[Path, str], Steps[Updates]]
    ) -> Job[Updates]:
        """Start a job that reads an upload. `read` gets the upload's path and its original name.

        The upload is deleted at the job's end, even if the job is refused or never begins.
        """
        upload, name = self.upload(file)
        with ExitStack() as stack:
            steps = read(stack.enter_context(upload), name)
            job = self.studio.jobs.open(kind, self.workspace.job_owner, title=name)
            job.on_end = stack.pop_all().close
        return self.studio.jobs.run(job, READING, steps)

    def upload(self, file: UploadedFile) -> tuple[AbstractContextManager[Path], str]:
        """Return an upload, which is deleted after its `with` block, and its original name."""
        path = Path(file["path"])
        name = str(file.get("orig_name") or path.name)
        return self.files.using(self.user, path), name[-FILE_NAME_CHARACTERS:]


def new_note(js_on_load: str | None = None) -> gr.HTML:
    """Make an empty place that shows what `note` returns."""
    return gr.HTML("", elem_classes=NOTE_CLASS, js_on_load=js_on_load, apply_default_css=False)


def note(text: str, is_refusal: bool = False) -> str:
    """Turn a message into HTML in which it stays plain text."""
    role = "alert" if is_refusal else "status"
    return f'<p role="{role}">{html.escape(text)}</p>'


def on(
    triggers: Triggers,
    function: Callable[..., Updates | Job[Updates] | None],
    inputs: Sequence[Any] = (),
    outputs: Sequence[Any] = (),
    *,
    notes: gr.HTML | None = None,
    doing: str = "",
    cancel_on_leaving: bool = False,
    **options: Any,
) -> Any:
    """Call a function with a Caller and the inputs, as the browser sent them. Return the event.

    `notes` shows the message `doing` while the function runs, and then any refusal. The other
    options are those of `gr.on`.

    For long work the function returns a job, whose result is then the updates. With
    `cancel_on_leaving`, that job is cancelled if the person closes the page first.
    """

    async def handle(request: gr.Request, event: gr.EventData, *values: Any) -> Any:
        updates: Updates = {notes: ""} if notes else {}
        try:
            connection = internals.request_of(request)
            caller = Caller.of(connection, internals.data_of(event))
            outcome = await to_thread.run_sync(function, caller, *values)
            if isinstance(outcome, Job):
                outcome.page = caller.page  # so that the tab asks before it is left
                outcome = await result_of(outcome, connection if cancel_on_leaving else None)
            updates |= outcome or {}
        except (CsmError, ValidationError) as error:
            message, _ = explain(error)
            if not notes:
                raise gr.Error(html.escape(message), print_exception=False) from None
            updates[notes] = note(message, is_refusal=True)
        return updates or gr.skip()

    if doing:
        set_in_browser(triggers, {notes: note(doing)})
    all_outputs = [*outputs, notes] if notes else list(outputs)
    defaults = EVENT_OPTIONS | {"preprocess": False, "api_name": f"page_{function.__name__}"}
    listen = partial(gr.on, triggers) if isinstance(triggers, list) else triggers
    event = listen(handle, list(inputs), all_outputs, **(defaults | options))
    if notes:
        set_in_browser(event.failure, {notes: note(NOT_DELIVERED, is_refusal=True)})
    return event


def dismiss_undelivered(trigger: Trigger, page: gr.Blocks) -> None:
    """Empty each of the page's notes that says NOT_DELIVERED, whenever the trigger fires."""
    components = internals.components_in(page, gr.HTML)
    notes = [component for component in components if component.elem_classes == [NOTE_CLASS]]
    undelivered = json.dumps(note(NOT_DELIVERED, is_refusal=True))
    js = f"(...notes) => notes.map((note) => (note === {undelivered} ? '' : undefined))"
    in_browser(trigger, js, notes, notes)


def in_browser(
    triggers: Triggers, js: str, inputs: Sequence[Any] = (), outputs: Sequence[Any] = ()
) -> None:
    """Run a JavaScript function on each trigger, with no request to the server."""
    if not isinstance(triggers, list):
        triggers = [triggers]
    for trigger in triggers:
        trigger(None, list(inputs), list(outputs), js=js, **EVENT_OPTIONS)


def set_in_browser(triggers: Triggers, updates: Updates) -> None:
    """Make the same updates on each trigger, with no request to the server."""
    values = json.dumps(list(updates.values()))
    in_browser(triggers, f"() => {values}", outputs=list(updates))

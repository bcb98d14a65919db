"""How the page's Gradio events are wired: who asks, and where a refusal appears."""

import html
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import gradio as gr
from pydantic import ValidationError

from csm_core.errors import CsmError
from csm_core.studio.store.opened import OpenConversation
from csm_core.studio.store.workspace import Workspace
from csm_core.studio.studio import Studio
from csm_core.web import internals
from csm_core.web.cached_files import CachedFiles
from csm_core.web.middleware.access import User, page_of, studio_of, user_of
from csm_core.web.responses import explain

Updates = dict[Any, Any]  # by component
QUIET: dict[str, Any] = {"show_progress": "hidden", "api_visibility": "private", "queue": False}


@dataclass(frozen=True)
class Caller:
    studio: Studio
    user: User
    files: CachedFiles
    page: str  # the id of their browser tab
    data: Any = None  # that came with the event

    @classmethod
    def of(cls, request: gr.Request, data: Any = None) -> "Caller":
        connection = internals.request_of(request)
        (user := user_of(connection)).check_can_keep()
        studio, page = studio_of(connection), page_of(connection)
        return cls(studio, user, connection.scope["cached_files"], page, data)

    @property
    def workspace(self) -> Workspace:
        return self.user.workspace

    def open(self, conversation_id: str) -> OpenConversation:
        """Open one of their conversations, so that changes become steps of their tab's undo."""
        return OpenConversation(self.workspace, conversation_id, self.page)

    def upload(self, file: dict[str, Any]) -> tuple[AbstractContextManager[Path], str]:
        """An uploaded file, for one use, and its name as the person knows it."""
        path = Path(file["path"])
        return self.files.using(self.user, path), str(file.get("orig_name") or path.name)[-200:]


def new_note(**options: Any) -> gr.HTML:
    """A place for `note`."""
    return gr.HTML("", elem_classes="note", js_on_load=None, apply_default_css=False, **options)


def note(text: str, is_refusal: bool = False) -> str:
    return f'<p role="{"alert" if is_refusal else "status"}">{html.escape(text)}</p>'


def on(
    triggers: Any,
    function: Callable[..., Updates | None],
    inputs: Sequence[Any] = (),
    outputs: Sequence[Any] = (),
    *,
    notes: gr.HTML | None = None,
    doing: str = "",
    **options: Any,
) -> Any:
    """Calls the function with a Caller and the inputs, as the browser sent them.

    `notes` says what it is `doing` meanwhile, and then any refusal.
    """

    def handle(request: gr.Request, event: gr.EventData, *values: Any) -> Any:
        updates = {notes: ""} if notes else {}
        try:
            updates |= function(Caller.of(request, internals.data_of(event)), *values) or {}
        except (CsmError, ValidationError) as error:
            if not notes:
                raise gr.Error(html.escape(explain(error)[0]), print_exception=False) from None
            updates[notes] = note(explain(error)[0], is_refusal=True)
        return updates or gr.skip()

    if doing:
        in_browser(triggers, f"() => {note(doing)!r}", [], [notes])
    options = QUIET | {"preprocess": False, "api_name": f"page_{function.__name__}"} | options
    listen = partial(gr.on, triggers) if isinstance(triggers, list) else triggers
    event = listen(handle, [*inputs], [*outputs, *([notes] if notes else [])], **options)
    if notes:
        failed = note("That didn't get through to the studio. Try again.", is_refusal=True)
        in_browser(event.failure, f"() => {failed!r}", [], [notes])
    return event


def in_browser(
    triggers: Any, js: str, inputs: Sequence[Any] = (), outputs: Sequence[Any] = ()
) -> None:
    for trigger in triggers if isinstance(triggers, list) else [triggers]:
        trigger(None, [*inputs], [*outputs], js=js, **QUIET)

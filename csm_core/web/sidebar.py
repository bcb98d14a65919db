"""The sidebar: the saved conversations, and the buttons that act on a whole conversation."""

import time
from pathlib import Path
from zipfile import BadZipFile, ZipFile

import gradio as gr

from csm_core import limits
from csm_core.errors import InputError
from csm_core.jobs import Job, Steps
from csm_core.studio.export.jobs import IMPORTING
from csm_core.studio.export.project import INDEX, SUFFIX, import_project
from csm_core.studio.store.listing import Summary
from csm_core.web.assets import js_call
from csm_core.web.events import Caller, Updates, UploadedFile, in_browser, new_note, note, on
from csm_core.web.frame import Frame

LISTED_CONVERSATIONS = 200  # The search finds older ones.
VISITOR_IDLE_DAYS = limits.VISITOR_IDLE_SECONDS // (24 * 3600)
FOR_VISITORS = (
    f"Only this browser can see your work. It is deleted after {VISITOR_IDLE_DAYS} days without a "
    "visit, so export what you want to keep."
)


def sidebar(frame: Frame) -> None:
    """Add the sidebar to the page."""
    conversation = frame.conversation
    with gr.Sidebar(width=264, elem_id="sidebar") as bar:
        gr.Markdown("# CSM Studio", elem_id="brand")
        new_button = gr.Button("New conversation", size="md", elem_classes="once")
        search = gr.Textbox(label="Search", show_label=False, placeholder="Search", max_lines=1)
        with gr.Column():
            saved = gr.Radio(
                label="Conversations", show_label=False, elem_id="saved", elem_classes="list"
            )
            search_notes = new_note()
        with gr.Accordion("Recently deleted", open=False, visible=False) as deleted_section:
            deleted = gr.Radio(label="Choose one to restore it", elem_classes="list")
        with gr.Row(elem_classes="quiet"):
            duplicate_button = gr.Button("Duplicate", size="sm", min_width=0, elem_classes="once")
            import_button = gr.UploadButton("Import", size="sm", min_width=0, elem_classes="once")
            delete_button = gr.Button("Delete", size="sm", min_width=0, elem_classes="once")
        notes = new_note()
        visitor_notes = new_note()
        log_out_button = gr.Button("Log out", size="sm", visible=False)

    def greet(caller: Caller) -> Updates:
        return {
            visitor_notes: "" if caller.user.is_owner else note(FOR_VISITORS),
            log_out_button: gr.update(visible=caller.user.has_login),
        }

    def list_saved(caller: Caller, words: str, conversation_id: str) -> Updates:
        store = caller.workspace.conversations
        matches = store.search(words or "", LISTED_CONVERSATIONS + 1)
        restorable = store.deleted()
        return {
            saved: gr.update(choices=_choices(matches), value=conversation_id),
            search_notes: note(_search_hint(words, matches)),
            deleted_section: gr.update(visible=bool(restorable)),
            deleted: gr.update(choices=_choices(restorable), value=None),
        }

    def opening(conversation_id: str) -> Updates:
        """Return the updates that open a conversation, and clear the search so it is listed."""
        return {conversation: conversation_id, search: ""}

    def begin(caller: Caller) -> Updates:
        return opening(caller.workspace.conversations.add())

    def copy(caller: Caller, conversation_id: str) -> Updates:
        return opening(caller.workspace.conversations.duplicate(conversation_id))

    def remove(caller: Caller, conversation_id: str) -> None:
        caller.workspace.conversations.set_deleted(conversation_id, True)
        caller.studio.queue.stop(caller.open(conversation_id))

    def restore(caller: Caller, conversation_id: str) -> Updates:
        caller.workspace.conversations.set_deleted(conversation_id, False)
        return opening(conversation_id)

    def add_project(caller: Caller, file: UploadedFile | None = None) -> Job[Updates]:
        """Import the button's file, or else the one that was dropped on the conversation."""

        def read(path: Path, name: str) -> Steps[Updates]:
            _check_is_project(path, name)
            yield 0
            return opening(import_project(caller.workspace, path, name))

        return caller.start_reading(IMPORTING, file or caller.data, read)

    on(conversation.start, greet, outputs=[visitor_notes, log_out_button])
    on(
        [conversation.change, search.change],
        list_saved,
        [search, conversation],
        [saved, search_notes, deleted_section, deleted],
        trigger_mode="always_last",
    )
    opening_outputs = [conversation, search]
    on(new_button.click, begin, [], opening_outputs, notes=notes)
    on(duplicate_button.click, copy, [conversation], opening_outputs, notes=notes)
    on(delete_button.click, remove, [conversation], notes=notes)
    on(deleted.input, restore, [deleted], opening_outputs, notes=notes)
    for trigger, inputs in [(import_button.upload, [import_button]), (conversation.project, [])]:
        on(
            trigger,
            add_project,
            inputs,
            opening_outputs,
            notes=notes,
            doing="Importing…",
            trigger_mode="multiple",
        )
    in_browser(saved.input, "(chosen) => chosen", [saved], [conversation])
    in_browser(log_out_button.click, js_call("frame.js", "logOut"))

    frame.show([new_button.click, delete_button.click, import_button.upload], "Conversation")
    done_with_sidebar = [saved.input, new_button.click, duplicate_button.click, delete_button.click]
    fit_sidebar = js_call("frame.js", "fitSidebar")
    in_browser([frame.page.load, *done_with_sidebar], fit_sidebar, outputs=[bar])


def _check_is_project(path: Path, name: str) -> None:
    """Refuse a file that isn't a project. Importing would report it as a damaged project."""
    if not name.lower().endswith(f".{SUFFIX}") and not _has_project_index(path):
        raise InputError(
            f"{name} is not a project (.{SUFFIX}). Open a script under Script, "
            "or drop a recording on the conversation."
        )


def _has_project_index(path: Path) -> bool:
    try:
        with ZipFile(path) as archive:
            return INDEX in archive.namelist()
    except (BadZipFile, OSError, ValueError, NotImplementedError):
        return False


def _search_hint(words: str, matches: list[Summary]) -> str:
    if words and not matches:
        return "Nothing has those words."
    if len(matches) > LISTED_CONVERSATIONS:
        return "Search to find older ones."
    return ""


def _choices(summaries: list[Summary]) -> list[tuple[str, str]]:
    return [(_label(summary), summary.id) for summary in summaries[:LISTED_CONVERSATIONS]]


def _label(summary: Summary) -> str:
    """Describe a conversation in two lines: its title, and then its length and last change."""
    turns = "1 turn" if summary.turns == 1 else f"{summary.turns} turns"
    updated = time.localtime(summary.updated)
    month = time.strftime("%b", updated)
    return f"{summary.title}\n{turns} · {month} {updated.tm_mday}"

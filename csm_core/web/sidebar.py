"""The sidebar: the saved conversations, and what acts on one as a whole."""

import time
from typing import Any

import gradio as gr

from csm_core import limits
from csm_core.studio.export.project import import_project
from csm_core.studio.store.listing import Summary
from csm_core.web.assets import calling
from csm_core.web.events import Caller, Updates, in_browser, new_note, note, on
from csm_core.web.frame import Frame

LISTED = 200  # conversations; the search finds older ones
KEPT = (
    "Only this browser can see your work. It is deleted after "
    f"{limits.VISITOR_IDLE_SECONDS // 86400} days without a visit, so export what you want to keep."
)


def sidebar(frame: Frame) -> None:
    conversation = frame.conversation
    with gr.Sidebar(width=264, elem_id="sidebar") as bar:
        gr.Markdown("# CSM Studio", elem_id="brand")
        new = gr.Button("New conversation", size="md", elem_classes="once")
        search = gr.Textbox(label="Search", show_label=False, placeholder="Search", max_lines=1)
        with gr.Column():
            saved = gr.Radio(
                label="Conversations", show_label=False, elem_id="saved", elem_classes="list"
            )
            found = new_note()
        with gr.Accordion("Recently deleted", open=False, visible=False) as bin_:
            deleted = gr.Radio(label="Choose one to restore it", elem_classes="list")
        with gr.Row(elem_classes="quiet"):
            small: dict[str, Any] = {"size": "sm", "min_width": 0, "elem_classes": "once"}
            duplicate = gr.Button("Duplicate", **small)
            upload = gr.UploadButton("Import", **small)
            delete = gr.Button("Delete", **small)
        notes, about = new_note(), new_note()
        log_out = gr.Button("Log out", size="sm", visible=False)

    def greet(caller: Caller) -> Updates:
        user = caller.user
        return {
            about: "" if user.is_owner else note(KEPT),
            log_out: gr.update(visible=user.has_login),
        }

    def list_saved(caller: Caller, words: str, opened: str) -> Updates:
        store = caller.workspace.conversations
        matches, gone = store.search(words or "", LISTED + 1), store.deleted()
        more = "Search to find older ones." * (len(matches) > LISTED)
        return {
            saved: gr.update(choices=_choices(matches), value=opened),
            found: note("Nothing has those words." if words and not matches else more),
            bin_: gr.update(visible=bool(gone)),
            deleted: gr.update(choices=_choices(gone), value=None),
        }

    def begin(caller: Caller) -> Updates:
        return {conversation: caller.workspace.conversations.add(), search: ""}

    def copy(caller: Caller, opened: str) -> Updates:
        return {conversation: caller.workspace.conversations.duplicate(opened), search: ""}

    def remove(caller: Caller, opened: str) -> None:
        caller.workspace.conversations.set_deleted(opened, True)
        caller.studio.queue.stop(caller.workspace, opened)

    def restore(caller: Caller, chosen: str) -> Updates:
        caller.workspace.conversations.set_deleted(chosen, False)
        return {conversation: chosen, search: ""}

    def add_project(caller: Caller, file: dict[str, Any] | None = None) -> Updates:
        upload, name = caller.upload(file or caller.data)
        with upload as path:
            return {conversation: import_project(caller.workspace, path, name), search: ""}

    on(conversation.start, greet, [], [about, log_out])
    on(
        [conversation.change, search.change],
        list_saved,
        [search, conversation],
        [saved, found, bin_, deleted],
        trigger_mode="always_last",
    )
    opens = [conversation, search]
    on(new.click, begin, [], opens, notes=notes)
    on(duplicate.click, copy, [conversation], opens, notes=notes)
    on(delete.click, remove, [conversation], notes=notes)
    on(deleted.input, restore, [deleted], opens, notes=notes)
    for trigger, inputs in ((upload.upload, [upload]), (conversation.project, [])):
        on(
            trigger,
            add_project,
            inputs,
            opens,
            notes=notes,
            doing="Importing…",
            trigger_mode="multiple",
        )
    in_browser(saved.input, "(chosen) => chosen", [saved], [conversation])
    in_browser(log_out.click, calling("frame.js", "logOut"))

    frame.show([new.click, delete.click, upload.upload], "Conversation")
    leaves = [frame.page.load, saved.input, new.click, duplicate.click, delete.click]
    in_browser(leaves, calling("frame.js", "fitSidebar"), [], [bar])


def _choices(summaries: list[Summary]) -> list[tuple[str, str]]:
    def facts(one: Summary) -> str:
        day = time.localtime(one.updated)
        return (
            f"{one.turns} turn{'s' * (one.turns != 1)} · {time.strftime('%b', day)} {day.tm_mday}"
        )

    return [(f"{one.title}\n{facts(one)}", one.id) for one in summaries[:LISTED]]

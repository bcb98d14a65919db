"""The conversation as a script to edit, paste or open."""

from contextlib import suppress
from typing import Any

import gradio as gr
from pydantic import TypeAdapter

from csm_core.errors import CsmError, NotFoundError
from csm_core.studio.conversation import edits
from csm_core.studio.conversation.fields import KEEP_MINE
from csm_core.studio.conversation.scripts import Rewording, as_script, read_over
from csm_core.studio.scripts.editing import edit_script
from csm_core.text.script.files import read_text
from csm_core.text.script.reader import FORMATS
from csm_core.web.events import Caller, Updates, in_browser, new_note, note, on
from csm_core.web.forms import Asked, Form, Said
from csm_core.web.frame import Frame

HELP = (
    "Write `Name: line`, or paste or open a table, a screenplay, subtitles, a transcript or prose. "
    "What is in [brackets] isn't read aloud, and [pause 2s] is a pause. Unchanged lines keep their "
    "takes."
)
READ_AS = [("Whatever it is", ""), *((one.title, name) for name, one in FORMATS.items())]
CONFLICT = "The conversation has changed since you began this script. Yours would replace that."
# Once the script is saved, the conversation shows it and asks for its cast.
ARRIVED = """(answer) => {
    const { isSaved, said } = JSON.parse(answer).saved[0]?.[1] ?? {};
    if (!isSaved) return Array(3).fill({ __type__: "update" });
    dispatchEvent(new CustomEvent("csm-script", { detail: said }));
    return [{ __type__: "update", selected: "conversation" }, "", ""];
}"""
BRING_BACK = '(typed) => [typed, { __type__: "update", visible: false }, ""]'


def script_tab(frame: Frame) -> None:
    with frame.tab("Script") as tab:
        gr.Markdown(HELP, elem_classes="hint")
        form = Form("script", frame.conversation, CONFLICT)
        script = gr.Code(
            "",
            label="The script",
            show_label=False,
            lines=14,
            wrap_lines=True,
            interactive=True,
            buttons=[],
            render=False,
        )
        form.add(script, _read, _write)
        found = new_note()
        with gr.Row(elem_classes="buttons"):
            apply = gr.Button("Make these the turns", variant="primary", elem_classes="once")
            upload = gr.UploadButton("Open a file")
            discard = gr.Button("Discard the changes")
            back = gr.Button("Bring back my own script", visible=False)
        notes, replaced = new_note(), gr.Textbox("", visible=False)
        with gr.Row():
            format = gr.Dropdown(
                READ_AS, value="", label="Read it as", filterable=False, interactive=True
            )
            columns = gr.Textbox(
                label="A table's columns", placeholder="speaker=2, text=Line", max_lines=1
            )
        lines = Form("lines", frame.conversation)
        label = "Lines are independent: each hears only its voice, as a game's do"
        lines.add(gr.Checkbox(False, label=label, render=False), _is_independent, _set_independent)

    def describe(caller: Caller, opened: str, typed: str, *how: str | None) -> Updates:
        """Errors wait for the button, since half a line is typed at every moment."""
        with suppress(CsmError):
            conversation = caller.workspace.conversations.snapshot(opened).conversation
            if typed.strip() and typed != as_script(conversation):
                read = read_over(conversation, typed, *(one or "" for one in how))
                return {found: note("\n".join(read.summary()))}
        return {found: ""}

    def open_script(caller: Caller, opened: str, typed: str, file: Any = None) -> Updates:
        upload, name = caller.upload(file or caller.data)
        with upload as path:
            updates: Updates = {script: read_text(path, name)}
        if typed.strip() and typed != _read(Asked(caller, opened)):
            said = note(f"{name} has taken the place of a script that you hadn't applied.")
            updates |= {replaced: typed, back: gr.update(visible=True), notes: said}
        return updates

    saved = form.connect(frame.refreshes(tab), apply, discard, [format, columns])
    lines.connect(frame.refreshes(tab))
    in_browser(saved.success, ARRIVED, [form.answer], [frame.tabs, format, columns])
    changes, shown = [script.change, format.change, columns.change], [script, format, columns]
    on(changes, describe, [frame.conversation, *shown], [found], trigger_mode="always_last")
    for trigger, file in ((upload.upload, [upload]), (frame.conversation.script, [])):
        inputs = [frame.conversation, script, *file]
        on(trigger, open_script, inputs, [script, replaced, back], notes=notes)
    hide = '() => [{ __type__: "update", visible: false }, ""]'
    in_browser(apply.click, hide, [], [back, notes])
    in_browser(back.click, BRING_BACK, [replaced], [script, back, notes])
    frame.show(frame.conversation.script, "Script")


def _read(asked: Asked) -> str:
    try:
        return as_script(asked.caller.workspace.conversations.snapshot(asked.scope).conversation)
    except NotFoundError:  # writing says so
        return ""


def _write(asked: Asked, script: str) -> Said:
    caller, answer = asked.caller, None if asked.answer == KEEP_MINE else asked.answer
    rewording: Rewording | None = TypeAdapter(Rewording | None).validate_python(answer)
    format, columns = (str(one or "") for one in asked.options)
    library, opened = caller.studio.library, caller.open(asked.scope)
    read = edit_script(library, opened, script, asked.stored, rewording, None, format, columns)
    is_only_an_edit = asked.stored and read.format == "named" and not read.left_out
    return Said("" if is_only_an_edit else "\n".join(read.summary()))


def _is_independent(asked: Asked) -> bool:
    try:
        snapshot = asked.caller.workspace.conversations.snapshot(asked.scope)
        return snapshot.conversation.details.independent
    except NotFoundError:
        return False


def _set_independent(asked: Asked, is_so: bool) -> None:
    with asked.caller.open(asked.scope).edit("independent lines") as conversation:
        edits.set_independent(conversation, bool(is_so))

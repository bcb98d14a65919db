"""The conversation as a script to edit, paste or open."""

from typing import Any

import gradio as gr
from pydantic import TypeAdapter

from csm_core.errors import NotFoundError
from csm_core.studio.conversation.fields import KEEP_MINE
from csm_core.studio.conversation.scripts import Rewording, as_script, edit_script
from csm_core.text.script.reader import read_text
from csm_core.web.events import Caller, Updates, in_browser, new_note, note, on
from csm_core.web.forms import Asked, Form
from csm_core.web.frame import Frame

HELP = (
    "Write `Name: line`, or paste Markdown, CSV or alternating lines. What is in [brackets] isn't "
    "read aloud, and [pause 2s] is a pause. Unchanged lines keep their takes."
)
CONFLICT = "The conversation has changed since you began this script. Yours would replace that."
# Once the script is saved, the conversation shows it and asks for its cast.
ARRIVED = """(answer) => {
    if (!JSON.parse(answer).saved[0]?.[1].isSaved) return { __type__: "update" };
    dispatchEvent(new Event("csm-script"));
    return { __type__: "update", selected: "conversation" };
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
        with gr.Row(elem_classes="buttons"):
            apply = gr.Button("Make these the turns", variant="primary", elem_classes="once")
            upload = gr.UploadButton("Open a file")
            discard = gr.Button("Discard the changes")
            back = gr.Button("Bring back my own script", visible=False)
        notes, replaced = new_note(), gr.Textbox("", visible=False)

    def open_script(caller: Caller, opened: str, typed: str, file: Any = None) -> Updates:
        upload, name = caller.upload(file or caller.data)
        with upload as path:
            updates: Updates = {script: read_text(path, name)}
        if typed.strip() and typed != _read(Asked(caller, opened)):
            said = note(f"{name} has taken the place of a script that you hadn't applied.")
            updates |= {replaced: typed, back: gr.update(visible=True), notes: said}
        return updates

    saved = form.connect(frame.refreshes(tab), apply, discard)
    in_browser(saved.success, ARRIVED, [form.answer], [frame.tabs])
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


def _write(asked: Asked, script: str) -> None:
    caller, answer = asked.caller, None if asked.answer == KEEP_MINE else asked.answer
    rewording: Rewording | None = TypeAdapter(Rewording | None).validate_python(answer)
    library, workspace = caller.studio.library, caller.workspace
    edit_script(library, workspace, asked.scope, script, asked.stored, rewording, page=caller.page)

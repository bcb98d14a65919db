"""The Script tab, which shows the conversation as a script to edit, paste or open."""

import hashlib

import gradio as gr
from pydantic import TypeAdapter

from csm_core.errors import CsmError
from csm_core.studio.conversation import edits
from csm_core.studio.conversation.scripts import Rewording, as_script, read_edited_script
from csm_core.studio.scripts.editing import edit_script, script_once_applied
from csm_core.text.script.files import read_text
from csm_core.text.script.reader import FORMATS
from csm_core.web.assets import js_call
from csm_core.web.events import (
    Caller,
    Trigger,
    Updates,
    UploadedFile,
    in_browser,
    new_note,
    note,
    on,
    set_in_browser,
)
from csm_core.web.forms import FieldRequest, Form, Notice, keep_typed
from csm_core.web.frame import Frame

HELP = (
    "Write `Name: line`, or paste or open a table, a screenplay, subtitles, a transcript or prose. "
    "What is in [brackets] isn't read aloud, and [pause 2s] is a pause. Unchanged lines keep their "
    "takes."
)
READ_AS = [("Whatever it is", "")] + [(known.title, name) for name, known in FORMATS.items()]
CONFLICT = "The conversation has changed since you began this script. Yours would replace that."
INDEPENDENT = "Lines are independent: each hears only its voice, as a game's do"


def script_tab(frame: Frame) -> None:
    """Add the Script tab to the page."""
    conversation = frame.conversation
    with frame.tab("Script") as tab:
        gr.Markdown(HELP, elem_classes="hint")
        script_form = Form("script", scope=conversation, conflict=CONFLICT)
        script = gr.Code(
            "",
            label="The script",
            show_label=False,
            lines=14,
            wrap_lines=True,
            buttons=[],
            render=False,
        )
        script_form.add(script, _read_script, _write_script, _tidy_script)
        summary = new_note()
        with gr.Row(elem_classes="buttons"):
            apply_button = gr.Button("Make these the turns", variant="primary", elem_classes="once")
            open_button = gr.UploadButton("Open a file")
            discard_button = gr.Button("Discard the changes")
            back_button = gr.Button("Bring back my own script", visible=False, elem_classes="once")
        notes = new_note()
        with gr.Row():
            read_as = gr.Dropdown(READ_AS, value="", label="Read it as", filterable=False)
            columns = gr.Textbox(
                label="A table's columns", placeholder="speaker=2, text=Line", max_lines=1
            )
        lines_form = Form("lines", scope=conversation)
        independent = gr.Checkbox(False, label=INDEPENDENT, render=False)
        lines_form.add(independent, _read_independent, _write_independent)

    def describe(
        caller: Caller, conversation_id: str, typed: str, format: str | None, columns: str | None
    ) -> Updates:
        """Say how the typed script would be read."""
        try:
            stored = caller.open(conversation_id).read()
            if not typed.strip() or typed == as_script(stored):
                return {summary: ""}
            reading = read_edited_script(stored, typed, format or "", columns or "")
        except CsmError:  # Show errors only on Apply, since a line is usually half typed.
            return {summary: ""}
        return {summary: note("\n".join(reading.summary()))}

    options = [read_as, columns]
    # `conversation.script` fires when a script file is dropped on the conversation. Refresh then
    # too, so that the text which the file replaces is up to date.
    refreshes = [*frame.refreshes(tab), conversation.script]
    applied = script_form.connect(refreshes, apply_button, discard_button, options)
    frame.show(applied, "Conversation")
    show_script = js_call("components/conversation/main.js", "showAppliedScript")
    in_browser(applied, show_script, [script_form.notice])
    lines_form.connect(frame.refreshes(tab))
    on(
        [script.change, read_as.change, columns.change],
        describe,
        [conversation, script, *options],
        [summary],
        trigger_mode="always_last",
    )
    with tab:  # Its hidden components need a place.
        _connect_files(frame, script, open_button, back_button, notes, applied)


def _connect_files(
    frame: Frame,
    script: gr.Code,
    open_button: gr.UploadButton,
    back_button: gr.Button,
    notes: gr.HTML,
    applied: Trigger,
) -> None:
    """Let an opened file replace the editor's text, and keep unapplied text for the back button."""
    conversation = frame.conversation
    replaced = gr.JSON([], visible=False)  # the scripts that weren't applied, the latest last
    file_digest = gr.Textbox("", visible=False)  # of the last file's text

    def open_script(
        caller: Caller,
        conversation_id: str,
        typed: str,
        earlier: list[str],
        last_digest: str,
        file: UploadedFile | None = None,
    ) -> Updates:
        """Show the text of the button's file, or else of the one dropped on the conversation."""
        upload, name = caller.upload(file or caller.data)
        with upload as path:
            text = read_text(path, name)
        updates: Updates = {script: text, file_digest: _digest(text)}
        is_unapplied = typed.strip() and typed != as_script(caller.open(conversation_id).read())
        # If the editor holds just the last file's text, don't stack it on the person's own script:
        # that file can simply be opened again.
        would_bury = earlier and _digest(typed) == last_digest
        if is_unapplied and not would_bury:
            updates[replaced] = [*earlier, typed]
        if is_unapplied:
            message = f"{name} has taken the place of a script that you hadn't applied."
            updates[notes] = note(message)
        return updates

    inputs = [conversation, script, replaced, file_digest]
    outputs = [script, replaced, file_digest]
    on(open_button.upload, open_script, [*inputs, open_button], outputs, notes=notes)
    on(conversation.script, open_script, inputs, outputs, notes=notes)
    frame.show(conversation.script, "Script")

    keep_typed("replaced scripts", conversation, [replaced, file_digest], scope=conversation)
    in_browser(replaced.change, js_call("frame.js", "showIfAny"), [replaced], [back_button])
    in_browser(back_button.click, js_call("frame.js", "takeLast"), [replaced], [script, replaced])
    set_in_browser(applied, {replaced: [], file_digest: ""})
    set_in_browser([applied, back_button.click, conversation.open], {notes: ""})


def _digest(text: str) -> str:
    """Identify a text whatever its line endings are, since the editor changes those."""
    lines = "\n".join(text.splitlines())
    return hashlib.sha256(lines.encode(errors="replace")).hexdigest()


def _read_script(request: FieldRequest) -> str:
    return as_script(request.caller.open(request.scope).read())


def _format_and_columns(request: FieldRequest) -> tuple[str, str]:
    format, columns = request.options or ("", "")
    return str(format or ""), str(columns or "")


def _tidy_script(request: FieldRequest, script: str) -> str:
    conversation = request.caller.open(request.scope).read()
    return script_once_applied(conversation, script, *_format_and_columns(request))


def _write_script(request: FieldRequest, script: str) -> Notice:
    """Apply the script, and say how it was read unless it is a plain edit of the stored one."""
    rewording: Rewording | None = TypeAdapter(Rewording | None).validate_python(request.answer)
    format, columns = _format_and_columns(request)
    reading = edit_script(
        request.caller.studio.library,
        request.caller.open(request.scope),
        script,
        was=request.stored,
        rewording=rewording,
        format=format,
        columns=columns,
    )
    is_plain_edit = request.stored and reading.format == "named" and not reading.left_out
    return Notice("" if is_plain_edit else "\n".join(reading.summary()))


def _read_independent(request: FieldRequest) -> bool:
    return request.caller.open(request.scope).read().details.independent


def _write_independent(request: FieldRequest, is_independent: bool) -> None:
    with request.caller.open(request.scope).edit("independent lines") as conversation:
        edits.set_independent(conversation, bool(is_independent))

"""The Script tab, which shows the conversation as a script to edit, paste or open."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace

import gradio as gr
from pydantic import TypeAdapter

from csm_core.errors import CsmError
from csm_core.studio.conversation import edits
from csm_core.studio.conversation.conversation import Conversation
from csm_core.studio.conversation.scripts import ReadAs, Rewording, as_script, read_edited_script
from csm_core.studio.scripts.editing import edit_script, script_once_applied
from csm_core.text.script.files import read_text
from csm_core.text.script.speakers import NO_CORRECTIONS
from csm_core.text.script.summary import FORMAT_TITLES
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
from csm_core.web.tabs.script_preview import Preview, corrections_from

HELP = (
    "Write `Name: line`, or paste or open a table, a screenplay, subtitles, a transcript or prose. "
    "What is in [brackets] isn't read aloud, and [pause 2s] is a pause. Unchanged lines keep their "
    "takes."
)
READ_AS = [("Whatever it is", "")] + [(title, name) for name, title in FORMAT_TITLES.items()]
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
        with gr.Row(elem_classes="buttons"):
            apply_button = gr.Button("Make these the turns", variant="primary", elem_classes="once")
            open_button = gr.UploadButton("Open a file")
            discard_button = gr.Button("Discard the changes")
            back_button = gr.Button("Bring back my own script", visible=False, elem_classes="once")
        notes = new_note()
        preview = Preview()  # It is below the buttons, so that they don't move as it changes.
        with gr.Row():
            read_as = gr.Dropdown(READ_AS, value="", label="Read it as", filterable=False)
            columns = gr.Textbox(
                label="A table's columns", placeholder="speaker=2, text=Line", max_lines=1
            )
        lines_form = Form("lines", scope=conversation)
        independent = gr.Checkbox(False, label=INDEPENDENT, render=False)
        lines_form.add(independent, _read_independent, _write_independent)

    def describe(
        caller: Caller, conversation_id: str, typed: str, first_shown: object, *options: object
    ) -> Updates:
        """Show how the typed script would be read."""
        try:
            stored = caller.open(conversation_id).read()
            return _preview_of(preview, stored, typed, _read_as(options), first_shown)
        except CsmError:  # Show errors only on Apply, since a line is usually half typed.
            return preview.hidden()

    options = [read_as, columns, preview.choices]
    # `conversation.script` fires when a script file is dropped on the conversation. Refresh then
    # too, so that the text which the file replaces is up to date.
    refreshes = [*frame.refreshes(tab), conversation.script]
    applied = script_form.connect(refreshes, apply_button, discard_button, options)
    frame.show(applied, "Conversation")
    show_script = js_call("components/conversation/main.js", "showAppliedScript")
    in_browser(applied, show_script, [script_form.notice])
    lines_form.connect(frame.refreshes(tab))
    in_browser(preview.who_speaks.input, "(format) => format", [preview.who_speaks], [read_as])
    set_in_browser(discard_button.click, {preview.choices: [], read_as: "", columns: ""})
    on(
        [script.change, preview.first_shown.input, *(option.change for option in options)],
        describe,
        [conversation, script, preview.first_shown, *options],
        preview.outputs,
        trigger_mode="always_last",
    )
    with tab:  # Its hidden components need a place.
        # Corrections change the script for good, so its own text can be brought back afterwards.
        uncorrected = gr.JSON([], visible=False)
        keep = js_call("frame.js", "keepIfCorrected")
        in_browser(apply_button.click, keep, [script, preview.choices], [uncorrected])
        set_in_browser(conversation.open, {uncorrected: []})
        replaced = _connect_files(frame, script, open_button, back_button, notes, applied)
        in_browser(applied, "(scripts) => [scripts]", [uncorrected], [replaced])


def _preview_of(
    preview: Preview, stored: Conversation, typed: str, read_as: ReadAs, first_shown: object
) -> Updates:
    """Return the updates that show how this text would be read as the conversation's script."""
    try:
        reading = read_edited_script(stored, typed, read_as)
    except CsmError as error:
        if not read_as.corrections.names:
            raise
        # The corrections may be the cause, so the speakers stay in view, to take those back.
        reading = read_edited_script(stored, typed, replace(read_as, corrections=NO_CORRECTIONS))
        refusal = note(str(error), is_refusal=True)
        return preview.showing(reading, read_as.corrections, refusal, first_shown)
    is_unchanged = (
        typed == as_script(stored) and not read_as.format and not read_as.corrections.names
    )
    summary = "" if is_unchanged else note("\n".join(reading.summary()))
    return preview.showing(reading, read_as.corrections, summary, first_shown)


def _connect_files(
    frame: Frame,
    script: gr.Code,
    open_button: gr.UploadButton,
    back_button: gr.Button,
    notes: gr.HTML,
    applied: Trigger,
) -> gr.JSON:
    """Let an opened file replace the editor's text, and keep unapplied text for the back button.

    Return the list of the scripts that this button brings back.
    """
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
    set_in_browser(applied, {file_digest: ""})
    set_in_browser([applied, back_button.click, conversation.open], {notes: ""})
    return replaced


def _digest(text: str) -> str:
    """Identify a text whatever its line endings are, since the editor changes those."""
    lines = "\n".join(text.splitlines())
    return hashlib.sha256(lines.encode(errors="replace")).hexdigest()


def _read_script(request: FieldRequest) -> str:
    return as_script(request.caller.open(request.scope).read())


def _read_as(options: Sequence[object]) -> ReadAs:
    """Read the values of the form's options. A draft of an earlier release has fewer of them."""
    format, columns, choices, *_ = [*options, "", "", ""]
    return ReadAs(str(format or ""), str(columns or ""), corrections_from(choices))


def _tidy_script(request: FieldRequest, script: str) -> str:
    conversation = request.caller.open(request.scope).read()
    return script_once_applied(conversation, script, _read_as(request.options))


def _write_script(request: FieldRequest, script: str) -> Notice:
    """Apply the script, and say how it was read unless it is a plain edit of the stored one."""
    rewording: Rewording | None = TypeAdapter(Rewording | None).validate_python(request.answer)
    read_as = _read_as(request.options)
    reading = edit_script(
        request.caller.studio.library,
        request.caller.open(request.scope),
        script,
        was=request.stored,
        rewording=rewording,
        read_as=read_as,
    )
    is_plain_edit = request.stored and reading.format == "named" and not reading.needs_a_look
    return Notice("" if is_plain_edit else "\n".join(reading.summary()))


def _read_independent(request: FieldRequest) -> bool:
    return request.caller.open(request.scope).read().details.independent


def _write_independent(request: FieldRequest, is_independent: bool) -> None:
    with request.caller.open(request.scope).edit("independent lines") as conversation:
        edits.set_independent(conversation, bool(is_independent))

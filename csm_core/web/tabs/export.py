"""Downloads the conversation, or some of its turns."""

from collections import Counter
from typing import Any

import gradio as gr

from csm_core import limits
from csm_core.errors import InputError
from csm_core.studio.conversation.timeline import PAUSE
from csm_core.studio.export.exports import Export, write_export
from csm_core.studio.export.mix import AUDIO_KINDS
from csm_core.web.assets import calling
from csm_core.web.events import Caller, Updates, in_browser, new_note, note, on
from csm_core.web.frame import Frame

FORMATS = {
    "WAV": "wav",
    "FLAC": "flac",
    "MP3": "mp3",
    "Opus": "opus",
    "Captions (SRT)": "srt",
    "Captions (VTT)": "vtt",
    "Project, with every take": "project",
}
# Which of the pause and the tracks apply to a format.
APPLIES = f"""(kind) => [kind !== "project", {[*AUDIO_KINDS]}.includes(kind)]
    .map((interactive) => ({{ __type__: "update", interactive }}))"""


def export_tab(frame: Frame) -> None:
    conversation = frame.conversation
    with frame.tab("Export") as tab:
        gr.Markdown(
            "Every turn is brought to the same loudness. Generated speech is watermarked.",
            elem_classes="hint",
        )
        kind = gr.Radio([*FORMATS.items()], value="wav", label="Format")
        with gr.Row():
            turns = gr.Textbox(label="Turns", placeholder="all, or 1-3, 7", max_lines=1)
            pause = gr.Number(PAUSE, label="Seconds between turns", step=0.05)
        tracks = gr.Checkbox(label="A track for each speaker")
        with gr.Row(elem_classes="buttons"):
            download = gr.Button("Download", variant="primary", elem_classes="once")
        notes = new_note()
        file = gr.File(visible=False)

    def warn(caller: Caller, opened: str) -> Updates:
        snapshot = caller.workspace.conversations.snapshot(opened)
        need = caller.studio.staleness(caller.workspace, snapshot).need
        needs = Counter(need(turn) for turn in snapshot.conversation.in_order() if turn.in_export)
        unspoken, stale = needs["unspoken"], needs.total() - needs[""] - needs["check"]
        said = f"Turns that aren't spoken yet ({unspoken}) can go only into a project. " * bool(
            unspoken
        )
        if stale := stale - unspoken:
            said += f"Stale takes ({stale}) are exported as they were spoken, not as since edited."
        return {notes: note(said)}

    def export(caller: Caller, opened: str, *options: Any) -> Updates:
        kind, turns, pause, tracks = options
        if pause is None or not 0 <= pause <= limits.PAUSE_SECONDS:
            raise InputError(f"Give from 0 to {limits.PAUSE_SECONDS} seconds between turns.")
        asked = Export(kind=kind, turns=turns or "", pause=pause, tracks=tracks)
        workspace, folder = caller.workspace, caller.files.new_folder(caller.user)
        whole = workspace.conversations.snapshot(opened).conversation
        path, lacks = write_export(whole, workspace.files, asked, folder, workspace.quota)
        said = note(lacks, is_refusal=True) if lacks else note(f"{path.name} is downloaded.")
        return {file: str(path), notes: said}

    in_browser(kind.input, APPLIES, [kind], [pause, tracks])
    on(tab.select, warn, [conversation], notes=notes)
    in_browser(conversation.open, '() => ["", ""]', [], [turns, notes])
    in_browser(download.click, "() => [null]", [], [file])
    inputs = [conversation, kind, turns, pause, tracks]
    made = on(download.click, export, inputs, [file], notes=notes, doing="Preparing the file…")
    in_browser(made.success, calling("frame.js", "download"), [file])

    def choose_turns(caller: Caller) -> Updates:
        return {turns: str(caller.data["turns"])}

    on(conversation.export, choose_turns, [], [turns])
    frame.show(conversation.export, "Export")

"""The Export tab, which downloads the conversation or some of its turns."""

import json
import shutil
from functools import partial
from typing import Any

import gradio as gr

from csm_core.audio.encoding import FILE_KINDS
from csm_core.errors import CsmError
from csm_core.jobs import Job, one_step
from csm_core.jobs.resources import WRITING
from csm_core.studio.conversation.staleness import Staleness
from csm_core.studio.conversation.timeline import PAUSE, exported_turns
from csm_core.studio.export.exports import Export, write_export
from csm_core.studio.export.jobs import EXPORTING
from csm_core.studio.export.notices import export_notice
from csm_core.studio.export.sound import RATES
from csm_core.text.asides import Silence
from csm_core.web.assets import js_call
from csm_core.web.events import Caller, Updates, in_browser, new_note, note, on, set_in_browser
from csm_core.web.frame import Frame

FORMATS = [
    ("WAV", "wav"),
    ("FLAC", "flac"),
    ("MP3", "mp3"),
    ("Opus", "opus"),
    ("Captions (SRT)", "srt"),
    ("Captions (VTT)", "vtt"),
    ("Labels for Audacity", "txt"),
    ("Project, to open again", "project"),
]
LAYOUTS = [
    ("One mix", "mix"),
    ("A track for each speaker", "speakers"),
    ("A file for each line", "lines"),
]


def export_tab(frame: Frame) -> None:
    """Add the Export tab to the page."""
    conversation = frame.conversation
    with frame.tab("Export") as tab:
        gr.Markdown("Generated speech is watermarked.", elem_classes="hint")
        kind = gr.Radio(FORMATS, value="wav", label="Format")
        with gr.Row():
            turns = gr.Textbox(
                label="Turns", info="By their numbers.", placeholder="all, or 1-3, 7", max_lines=1
            )
            pause = gr.Textbox(
                f"{PAUSE.amount:g}",
                label="Seconds between turns",
                info="Or 1x, for as long as the line before.",
                max_lines=1,
            )
        layout = gr.Radio(LAYOUTS, value="mix", label="Files")
        with gr.Accordion("For an editor", open=False):
            rate = gr.Radio(
                [(f"{hertz / 1000:g} kHz", hertz) for hertz in RATES],
                value=RATES[0],
                label="Sample rate",
                info="Above 24 kHz, recordings come from their originals.",
            )
            levelled = gr.Checkbox(True, label="Bring every turn to the same loudness")
            markers = gr.Checkbox(label="A marker for each turn")
        with gr.Row(elem_classes="buttons"):
            download_button = gr.Button("Download", variant="primary", elem_classes="once")
        notes = new_note()
        file = gr.File(visible=False)

    def warn(caller: Caller, conversation_id: str) -> Updates:
        """Warn of the turns that an export would leave out, and of those with stale takes."""
        staleness = _staleness(caller, conversation_id)
        notice = export_notice(staleness, exported_turns(staleness.conversation))
        return {notes: note(f"About the export: {notice}" if notice else "")}

    def export(caller: Caller, conversation_id: str, *options: Any) -> Job[Updates]:
        steps = one_step(partial(write, caller, conversation_id, _export_of(*options)))
        return caller.start(EXPORTING, WRITING, steps, caller.open(conversation_id).read().name)

    def write(caller: Caller, conversation_id: str, wanted: Export) -> Updates:
        workspace = caller.workspace
        staleness = _staleness(caller, conversation_id)
        folder = caller.files.new_folder(caller.user)
        try:
            align = partial(caller.studio.words.for_captions, workspace)
            path, notice = write_export(
                staleness, workspace.files, wanted, folder, workspace.quota, align
            )
        except CsmError:  # Only a few downloads are kept, and a partial file would count as one.
            shutil.rmtree(folder, ignore_errors=True)
            raise
        message = f"{path.name} is downloaded. {notice}".strip()
        return {file: str(path), notes: note(message, is_refusal=bool(notice))}

    def choose_turns(caller: Caller) -> Updates:
        return {turns: str(caller.data["turns"])}

    availability = json.dumps({name: _available_options(name) for _, name in FORMATS})
    in_browser(
        kind.input,
        f"(kind) => ({availability})[kind]",
        [kind],
        [pause, layout, rate, levelled, markers],
    )
    on(tab.select, warn, [conversation], notes=notes)
    set_in_browser(conversation.open, {turns: "", notes: ""})

    set_in_browser(download_button.click, {file: None})
    exporting = on(
        download_button.click,
        export,
        [conversation, kind, turns, pause, layout, rate, levelled, markers],
        [file],
        notes=notes,
        doing="Preparing the file…",
        cancel_on_leaving=True,
    )
    in_browser(exporting.success, js_call("frame.js", "download"), [file])

    on(conversation.export, choose_turns, outputs=[turns])
    frame.show(conversation.export, "Export")


def _available_options(kind: str) -> list[Any]:
    """Enable those of the pause, layout, rate, levelling and markers that apply to a format."""
    is_audio = kind in FILE_KINDS
    applies = [kind != "project", is_audio, is_audio, is_audio, kind == "wav"]
    return [gr.update(interactive=is_enabled) for is_enabled in applies]


def _export_of(
    kind: Any, turns: Any, pause: Any, layout: Any, rate: Any, levelled: Any, markers: Any
) -> Export:
    """Validate the tab's options, which are whatever the browser has sent."""
    return Export(
        kind=kind,
        turns=turns or "",
        pause=Silence.parse(str(pause or "")),
        files=layout,
        rate=rate,
        levelled=levelled,
        markers=markers,
    )


def _staleness(caller: Caller, conversation_id: str) -> Staleness:
    snapshot = caller.workspace.conversations.snapshot(conversation_id)
    return caller.studio.staleness(caller.workspace, snapshot)

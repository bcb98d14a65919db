"""Downloads the conversation, or some of its turns."""

from typing import Any

import gradio as gr

from csm_core.audio.encoding import FILE_KINDS
from csm_core.studio.conversation.staleness import Staleness
from csm_core.studio.conversation.timeline import PAUSE, exported_turns
from csm_core.studio.export.exports import Export, write_export
from csm_core.studio.export.notices import export_notice
from csm_core.studio.export.sound import RATES
from csm_core.text.asides import Silence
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
    "Labels for Audacity": "txt",
    "Project, to open again": "project",
}
LAYOUTS = {
    "One mix": "mix",
    "A track for each speaker": "speakers",
    "A file for each line": "lines",
}
# Which of the pause, the layout, the rate, the levelling and the markers apply to a format.
APPLIES = f"""(kind) => [
    kind !== "project", ...Array(3).fill({[*FILE_KINDS]}.includes(kind)), kind === "wav",
].map((interactive) => ({{ __type__: "update", interactive }}))"""


def export_tab(frame: Frame) -> None:
    conversation = frame.conversation
    with frame.tab("Export") as tab:
        gr.Markdown("Generated speech is watermarked.", elem_classes="hint")
        kind = gr.Radio([*FORMATS.items()], value="wav", label="Format")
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
        layout = gr.Radio([*LAYOUTS.items()], value="mix", label="Files")
        with gr.Accordion("For an editor", open=False):
            rates = [(f"{rate / 1000:g} kHz", rate) for rate in RATES]
            rate = gr.Radio(
                rates,
                value=RATES[0],
                label="Sample rate",
                info="Above 24 kHz, recordings come from their originals.",
            )
            level = gr.Checkbox(True, label="Bring every turn to the same loudness")
            markers = gr.Checkbox(label="A marker for each turn")
        with gr.Row(elem_classes="buttons"):
            download = gr.Button("Download", variant="primary", elem_classes="once")
        notes = new_note()
        file = gr.File(visible=False)

    def warn(caller: Caller, opened: str) -> Updates:
        staleness = _staleness(caller, opened)
        notice = export_notice(staleness, exported_turns(staleness.conversation))
        return {notes: note(notice and f"About the export: {notice}")}

    def export(caller: Caller, opened: str, *options: Any) -> Updates:
        kind, turns, pause, layout, rate, level, markers = options
        finish = {"rate": rate, "levelled": level, "markers": markers}
        asked = Export(
            kind=kind,
            turns=turns or "",
            pause=Silence.parse(str(pause or "")),
            files=layout,
            **finish,
        )
        workspace, folder = caller.workspace, caller.files.new_folder(caller.user)
        staleness = _staleness(caller, opened)
        path, notice = write_export(staleness, workspace.files, asked, folder, workspace.quota)
        said = note(f"{path.name} is downloaded. {notice}".strip(), is_refusal=bool(notice))
        return {file: str(path), notes: said}

    in_browser(kind.input, APPLIES, [kind], [pause, layout, rate, level, markers])
    on(tab.select, warn, [conversation], notes=notes)
    in_browser(conversation.open, '() => ["", ""]', [], [turns, notes])
    in_browser(download.click, "() => [null]", [], [file])
    inputs = [conversation, kind, turns, pause, layout, rate, level, markers]
    made = on(download.click, export, inputs, [file], notes=notes, doing="Preparing the file…")
    in_browser(made.success, calling("frame.js", "download"), [file])

    def choose_turns(caller: Caller) -> Updates:
        return {turns: str(caller.data["turns"])}

    on(conversation.export, choose_turns, [], [turns])
    frame.show(conversation.export, "Export")


def _staleness(caller: Caller, conversation_id: str) -> Staleness:
    snapshot = caller.workspace.conversations.snapshot(conversation_id)
    return caller.studio.staleness(caller.workspace, snapshot)

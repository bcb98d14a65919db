"""The library of voices, and cutting a new one from a recording."""

from typing import Any

import gradio as gr

from csm_core.audio.encoding import write_audio
from csm_core.audio.samples import Samples
from csm_core.errors import InputError, NotFoundError
from csm_core.studio.voices.clips import add_clip, part_of
from csm_core.web.assets import calling
from csm_core.web.components import Recorder
from csm_core.web.events import Caller, Updates, in_browser, new_note, note, on
from csm_core.web.forms import Asked, Form, keep_typed
from csm_core.web.frame import Frame

PLAYER: dict[str, Any] = {
    "interactive": False,
    "editable": False,
    "buttons": [],
    "waveform_options": gr.WaveformOptions(waveform_progress_color="#14a396"),
}


def voices_tab(frame: Frame) -> None:
    with frame.tab("Voices") as tab:
        _library(frame, tab)
        _new_voice(frame)
    frame.show(frame.conversation.voices, "Voices")


def _library(frame: Frame, tab: gr.Tab) -> None:
    # A person's own voice is known by its id, and any other by its name.
    voices = gr.Radio(
        label="Voices", info="Choose one to hear it. Give it to a speaker under Cast."
    )
    player = gr.Audio(label="Its sample", autoplay=True, visible=False, **PLAYER)
    form = Form("voice", voices)
    with gr.Row(visible=False, elem_classes="beside") as own:
        form.add(gr.Textbox("", label="Its name", max_lines=1, render=False), _name, _rename)
        delete = gr.Button("Delete this voice", scale=0, elem_classes="once")
    notes = new_note()
    deleted = gr.Radio(label="Recently deleted", info="Choose one to restore it.", visible=False)

    def list_voices(caller: Caller, chosen: str | None) -> Updates:
        mine, gone = (caller.workspace.voices(deleted) for deleted in (False, True))
        choices = [(voice.name, key) for key, voice in mine.items()]
        choices += [(name, name) for name in caller.studio.library.shipped()]
        restorable = [(voice.name, key) for key, voice in gone.items()]
        updates = {
            voices: gr.update(choices=choices),
            own: gr.update(visible=chosen in mine),
            deleted: gr.update(choices=restorable, value=None, visible=bool(gone)),
        }
        if all(key != chosen for _, key in choices):
            updates[player] = gr.update(value=None, visible=False)
        return updates

    def hear_voice(caller: Caller, chosen: str) -> Updates:
        voice = caller.workspace.voices().get(chosen)
        sample = caller.studio.library.sample(caller.workspace, voice.name if voice else chosen)
        sound = gr.update(value=_playable(caller, sample.audio), visible=True)
        said = note(f"It says: {sample.transcript}")
        return {player: sound, own: gr.update(visible=bool(voice)), notes: said}

    def delete_voice(caller: Caller, chosen: str) -> Updates:
        caller.workspace.set_voice_deleted(chosen, True)
        return {notes: note("It is deleted. Conversations that use it keep their copy.")}

    def restore_voice(caller: Caller, chosen: str) -> None:
        caller.studio.library.restore(caller.workspace, chosen)

    form.connect([voices.change, frame.conversation.refresh])
    on(voices.input, hear_voice, [voices], [player, own], notes=notes, trigger_mode="always_last")
    changes = [
        on(delete.click, delete_voice, [voices], notes=notes).then,
        on(deleted.input, restore_voice, [deleted], notes=notes).then,
    ]
    for trigger in (frame.refreshes(tab), *changes):
        outputs = [voices, own, deleted, player]
        on(trigger, list_voices, [voices], outputs, trigger_mode="always_last")


def _name(asked: Asked) -> str:
    voice = asked.caller.workspace.voices().get(asked.scope)
    return voice.name if voice else ""


def _rename(asked: Asked, name: str) -> None:
    asked.caller.studio.library.rename(asked.caller.workspace, asked.scope, " ".join(name.split()))


def _new_voice(frame: Frame) -> None:
    gr.Markdown("## Add a voice")
    gr.Markdown(
        "Five to twenty seconds of one person talking naturally work best.", elem_classes="hint"
    )
    with gr.Row(elem_classes="buttons"):
        recorder = Recorder(label="Record a voice")
        upload = gr.UploadButton("Upload a voice")
    notes = new_note()
    clip, heard, filled = (gr.Textbox("", visible=False) for _ in range(3))
    with gr.Column(visible=False) as cutting:
        player = gr.Audio(label="The part that is kept", **PLAYER)
        with gr.Row():
            start = gr.Number(0, label="From second", step=0.1, min_width=100)
            stop = gr.Number(0, label="To second", step=0.1, min_width=100)
            name = gr.Textbox(label="Name", max_lines=1)
        part_notes = new_note()
        words = gr.Textbox(label="What is said in that part", lines=2)
        consent = gr.Checkbox(label="This is my voice, or its speaker has agreed to its use.")
        with gr.Row(elem_classes="buttons"):
            save = gr.Button("Save the voice", variant="primary", elem_classes="once")
            discard = gr.Button("Discard")
        save_notes = new_note()
    part, typed = [clip, start, stop], [name, words, consent]
    emptied = dict(zip([*part, *typed, filled], ["", 0, 0, "", "", False, ""], strict=True))
    emptied[cutting] = gr.update(visible=False)

    def read_clip(caller: Caller, file: dict[str, Any]) -> Updates:
        upload, known_as = caller.upload(file)
        with upload as path:
            stored, seconds = add_clip(caller.workspace, path, known_as)
        return {clip: stored, start: 0, stop: seconds, consent: False}

    def show_part(caller: Caller, stored: str, first: float, last: float) -> Updates:
        if not stored:
            return {}
        try:
            audio = part_of(caller.workspace, stored, first or 0, last or 0)
        except InputError as error:
            return {cutting: gr.update(visible=True), part_notes: note(str(error), True)}
        except NotFoundError:
            return emptied
        return {cutting: gr.update(visible=True), player: _playable(caller, audio), part_notes: ""}

    def transcribe_part(
        caller: Caller, stored: str, first: float, last: float, *shown: str
    ) -> Updates:
        if not stored:
            return {}
        workspace = caller.workspace
        audio = part_of(workspace, stored, first or 0, last or 0)
        options = workspace.settings().for_transcripts
        text = caller.studio.transcriber.transcribe(audio, options, workspace.key).result()
        check = note(f"Your own words are kept. Check them: Whisper now hears “{text}”", True)
        return {heard: text, part_notes: "" if shown[0] in ("", None, shown[1], text) else check}

    def save_voice(caller: Caller, stored: str, first: float, last: float, *more: Any) -> Updates:
        called, transcript, has_consent = " ".join((more[0] or "").split()), more[1] or "", more[2]
        if not has_consent:
            raise InputError("A voice can be added only with its speaker's consent. Tick the box.")
        audio = part_of(caller.workspace, stored, first or 0, last or 0)
        caller.studio.library.add(caller.workspace, called, audio, transcript)
        return emptied | {notes: note(f"{called} is saved. Give it to a speaker under Cast.")}

    def discard_clip(_: Caller) -> Updates:
        return emptied

    restored = keep_typed("voice", frame.conversation, [*part, *typed, filled])
    changes = [restored.then, [start.blur, stop.blur, start.submit, stop.submit]]
    for trigger, source in ((upload.upload, upload), (recorder.stop_recording, recorder)):
        read = on(trigger, read_clip, [source], [*part, consent], notes=notes, doing="Reading…")
        changes.append(read.success)
    for trigger in changes:
        # Whisper's words were for another part, and must not be saved with this one.
        in_browser(trigger, "(old, now) => (now === old ? '' : now)", [filled, words], [words])
        on(trigger, show_part, part, [*emptied, player, part_notes], trigger_mode="always_last")
        listened = on(
            trigger,
            transcribe_part,
            [*part, words, filled],
            [heard],
            notes=part_notes,
            trigger_mode="always_last",
        )
        fill = calling("frame.js", "fillTranscript")
        in_browser(listened.success, fill, [heard, filled, words], [words, filled])
    on(save.click, save_voice, [*part, *typed], [*emptied, notes], notes=save_notes)
    on(discard.click, discard_clip, [], [*emptied])


def _playable(caller: Caller, audio: Samples) -> str:
    with (path := caller.files.new_folder(caller.user) / "sample.wav").open("wb") as file:
        write_audio(file, [audio[:]], "wav")
    return str(path)

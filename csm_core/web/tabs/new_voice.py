"""Cutting a voice from a recording, and trying it before it is saved."""

from contextlib import nullcontext
from typing import Any

import gradio as gr
import numpy as np

from csm_core.errors import InputError, NotFoundError
from csm_core.studio.speech.streaming import GivenTurn, StreamRequest
from csm_core.studio.voices.clips import add_clip, part_of
from csm_core.web.assets import calling
from csm_core.web.components import Recorder
from csm_core.web.events import Caller, Updates, in_browser, new_note, note, on
from csm_core.web.forms import keep_typed
from csm_core.web.frame import Frame
from csm_core.web.tabs.players import PLAYER, playable


def new_voice(frame: Frame) -> None:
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
        excerpts = gr.Radio(label="Its best parts", visible=False)
        player = gr.Audio(label="The part that is kept", **PLAYER)
        with gr.Row():
            start = gr.Number(0, label="From second", step=0.1, min_width=100)
            stop = gr.Number(0, label="To second", step=0.1, min_width=100)
            name = gr.Textbox(label="Name", max_lines=1)
        part_notes = new_note()
        words = gr.Textbox(label="What is said in that part", lines=2)
        with gr.Row(elem_classes="beside"):
            line = gr.Textbox("Hello, how are you today?", label="A line to try", max_lines=1)
            attempt = gr.Button("Try it", scale=0, elem_classes="once")
        tried, trial_notes = (
            gr.Audio(label="How it sounds", autoplay=True, visible=False, **PLAYER),
            new_note(),
        )
        consent = gr.Checkbox(label="This is my voice, or its speaker has agreed to its use.")
        with gr.Row(elem_classes="buttons"):
            save = gr.Button("Save the voice", variant="primary", elem_classes="once")
            extend = gr.Button("Add it to my voice of that name", elem_classes="once")
            discard = gr.Button("Discard")
        save_notes = new_note()
    part, typed = [clip, start, stop], [name, words, consent]
    emptied = dict(zip([*part, *typed, filled], ["", 0, 0, "", "", False, ""], strict=True))
    emptied[cutting] = gr.update(visible=False)

    def read_clip(caller: Caller, file: dict[str, Any]) -> Updates:
        upload, known_as = caller.upload(file)
        with upload as path:
            stored, parts, people = add_clip(
                caller.studio.library, caller.workspace, path, known_as
            )
        choices = [
            (
                f"Person {one.person + 1}, " * (people > 1) + f"{one.start:g} to {one.stop:g} s",
                f"{one.start} {one.stop}",
            )
            for one in parts
        ]
        said = f"{known_as} holds {people} people. A voice is made of one: choose a part." * (
            people > 1
        )
        offered = gr.update(choices=choices, value=choices[0][1], visible=len(choices) > 1)
        return {
            clip: stored,
            start: parts[0].start,
            stop: parts[0].stop,
            consent: False,
            excerpts: offered,
            notes: note(said),
        }

    def choose_excerpt(_: Caller, chosen: str) -> Updates:
        return dict(zip([start, stop], map(float, chosen.split()), strict=True))

    def try_line(caller: Caller, stored: str, first: float, last: float, *typed: str) -> Updates:
        audio = part_of(caller.workspace, stored, first or 0, last or 0)
        voice = GivenTurn(0, typed[0] or "", "This part", lambda: nullcontext(audio))
        asked = StreamRequest(typed[1] or "", context=[voice])
        speech = np.concatenate([*caller.studio.streams.speak(caller.workspace, asked)])
        return {tried: gr.update(value=playable(caller, speech), visible=True)}

    def show_part(caller: Caller, stored: str, first: float, last: float) -> Updates:
        if not stored:
            return {}
        try:
            audio = part_of(caller.workspace, stored, first or 0, last or 0)
        except InputError as error:
            return {cutting: gr.update(visible=True), part_notes: note(str(error), True)}
        except NotFoundError:
            return emptied
        return {cutting: gr.update(visible=True), player: playable(caller, audio), part_notes: ""}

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

    def save_voice(
        caller: Caller, stored: str, first: float, last: float, *more: Any, to: str = ""
    ) -> Updates:
        called, transcript, has_consent = " ".join((more[0] or "").split()), more[1] or "", more[2]
        if not has_consent:
            raise InputError("A voice can be added only with its speaker's consent. Tick the box.")
        audio = part_of(caller.workspace, stored, first or 0, last or 0)
        notice = caller.studio.library.add(caller.workspace, called, audio, transcript, to)
        return emptied | {
            notes: note(f"{called} is saved. Give it to a speaker under Cast. {notice}".strip())
        }

    def extend_voice(caller: Caller, *fields: Any) -> Updates:
        called = " ".join((fields[3] or "").split()).casefold()
        for key, voice in caller.workspace.voices().items():
            if voice.name.casefold() == called:
                return save_voice(caller, *fields, to=key)
        raise InputError("Under Name, type the name of one of your own voices.")

    def discard_clip(_: Caller) -> Updates:
        return emptied

    restored = keep_typed("voice", frame.conversation, [*part, *typed, filled])
    changes = [restored.then, [start.blur, stop.blur, start.submit, stop.submit]]
    for trigger, source in ((upload.upload, upload), (recorder.stop_recording, recorder)):
        read = on(
            trigger, read_clip, [source], [*part, consent, excerpts], notes=notes, doing="Reading…"
        )
        changes.append(read.success)
    changes.append(on(excerpts.input, choose_excerpt, [excerpts], [start, stop]).success)
    for trigger in changes:
        in_browser(trigger, '() => [{ __type__: "update", visible: false }]', [], [tried])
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
    on(extend.click, extend_voice, [*part, *typed], [*emptied, notes], notes=save_notes)
    on(attempt.click, try_line, [*part, words, line], [tried], notes=trial_notes, doing="Speaking…")
    on(discard.click, discard_clip, [], [*emptied])

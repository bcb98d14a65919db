"""Checks, pronunciations, transcripts, sampling, the model, and the watermark's detector."""

from collections.abc import Callable
from typing import Any

import gradio as gr

from csm_core.audio.files import open_audio
from csm_core.errors import InputError
from csm_core.model.watermark.detector import detect
from csm_core.studio.store.settings import Settings
from csm_core.text.spoken.pronunciations import read_pronunciations, write_pronunciations
from csm_core.web.events import Caller, Updates, new_note, note, on
from csm_core.web.forms import Asked, Form, keep_typed
from csm_core.web.frame import Frame

LANGUAGES = (
    "English en, Arabic ar, Chinese zh, Czech cs, Danish da, Dutch nl, Finnish fi, French fr, "
    "German de, Greek el, Hebrew he, Hindi hi, Hungarian hu, Indonesian id, Italian it, "
    "Japanese ja, Korean ko, Norwegian no, Polish pl, Portuguese pt, Romanian ro, Russian ru, "
    "Spanish es, Swedish sv, Thai th, Turkish tr, Ukrainian uk, Vietnamese vi"
)
SIZES = [("Quick", "tiny"), ("Usual", "base"), ("Careful", "small")]
TASKS = [("As they are said", "transcribe"), ("Translated to English", "translate")]
KEYS = """
| key | action |
| --- | --- |
| Enter, Shift+Enter | speak, or save a turn; a new line |
| Esc | stop; cancel a recording; put a field back |
| Alt+1 to Alt+8 | choose who is next |
| Alt+R, Alt+P | record; play all |
| Ctrl+Z, Ctrl+Shift+Z | undo; redo (outside a text field) |
"""


def settings_tab(frame: Frame) -> None:
    def add(
        name: str,
        kind: Any,
        show: Callable[[Any], Any] = lambda value: value,
        parse: Callable[[Any], Any] = lambda value: value,
        **options: Any,
    ) -> None:
        def read(asked: Asked) -> Any:
            return show(getattr(asked.caller.workspace.settings(), name))

        def write(asked: Asked, value: Any) -> None:
            asked.caller.workspace.change_settings(**{name: parse(value)})
            if name in ("whisper", "check"):
                asked.caller.studio.transcriber.retry()

        component = kind(
            value=show(getattr(Settings(), name)), render=False, interactive=True, **options
        )
        form.add(component, read, write, tidy=lambda value: show(parse(value)))

    with frame.tab("Settings") as tab:
        form = Form("settings")
        gr.Markdown("## Speech")
        add("check", gr.Checkbox, label="Listen to each take, and speak a bad one again")
        add(
            "pronunciations",
            gr.Textbox,
            write_pronunciations,
            read_pronunciations,
            label="Pronunciations",
            info="One on each line: the word, =, and how to say it.",
            placeholder="SQL = sequel",
            lines=3,
        )
        gr.Markdown("## Transcripts of recordings")
        languages = [*(tuple(one.split()) for one in LANGUAGES.split(", ")), ("Any: find out", "")]
        with gr.Row():
            add("whisper", gr.Radio, choices=SIZES, label="Listening")
            add("language", gr.Dropdown, choices=languages, label="Language", filterable=False)
        add("task", gr.Radio, choices=TASKS, label="Words")
        with gr.Accordion("Sampling", open=False):
            add(
                "temperature",
                gr.Slider,
                buttons=[],
                maximum=5,
                step=0.01,
                label="Variety",
                info="The temperature. Lower is steadier, and higher is livelier. Usually 0.9.",
            )
            add(
                "top_k",
                gr.Slider,
                buttons=[],
                minimum=1,
                maximum=2048,
                step=1,
                label="Choices",
                info="Top-k: among how many of the likeliest sounds each is picked. Usually 50.",
            )
            add(
                "seed",
                gr.Textbox,
                lambda seed: "" if seed is None else str(seed),
                _seed,
                label="Seed",
                info="With a number here, the same line in the same place always sounds the same.",
                placeholder="random",
                max_lines=1,
            )
        _model(frame, tab)
        _watermark()
        with gr.Accordion("Keys", open=False):
            gr.Markdown(KEYS)
    form.connect(frame.refreshes(tab))


def _seed(typed: str) -> int | None:
    if not (typed := typed.strip()):
        return None
    if not (typed.isdecimal() and len(typed) < 16):
        raise InputError("A seed is a whole number from 0, of up to 15 digits.")
    return int(typed)


def _model(frame: Frame, tab: gr.Tab) -> None:
    with gr.Accordion("Model", open=False, visible=False) as section:
        with gr.Row():
            model = gr.Textbox(label="Hub name or folder", max_lines=1)
            lora = gr.Textbox(label="LoRA adapter", placeholder="none", max_lines=1)
        with gr.Row(elem_classes="buttons"):
            switch = gr.Button("Switch", elem_classes="once")
        notes = new_note()

    def offer_models(caller: Caller) -> Updates:
        now = gr.update(placeholder=caller.studio.models.spec.model)
        may_switch = caller.user.is_owner and not caller.studio.models.status().engine
        return {section: gr.update(visible=True), model: now} if may_switch else {}

    def switch_model(caller: Caller, name: str, adapter: str) -> Updates:
        caller.user.check_owner()
        models = caller.studio.models
        models.switch((name or "").strip() or models.spec.model, (adapter or "").strip() or None)
        return {frame.tabs: gr.update(selected="conversation")}  # which shows how the loading goes

    keep_typed("model", frame.conversation, [model, lora])
    on(tab.select, offer_models, [], [section, model])
    on([switch.click, model.submit], switch_model, [model, lora], [frame.tabs], notes=notes)


def _watermark() -> None:
    with gr.Accordion("Watermark", open=False):
        with gr.Row(elem_classes="buttons"):
            upload = gr.UploadButton("Check a file for the watermark")
        notes = new_note()

    def look_for_watermark(caller: Caller, file: dict[str, Any]) -> Updates:
        upload, name = caller.upload(file)
        with upload as path, open_audio(path, name, folder=path.parent) as audio:
            return {notes: note(detect(audio).verdict(name))}

    on(upload.upload, look_for_watermark, [upload], notes=notes, doing="Listening…")

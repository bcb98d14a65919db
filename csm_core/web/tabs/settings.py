"""The Settings tab: checks, pronunciations, transcripts, sampling, the model and the watermark."""

from pathlib import Path

import gradio as gr

from csm_core.audio.files import open_audio
from csm_core.errors import InputError
from csm_core.jobs import Job, JobKind, Steps
from csm_core.jobs.kinds import UPLOADS
from csm_core.model.watermark.detector import detect
from csm_core.studio.store.settings import Settings, parse_pronunciations
from csm_core.text.spoken.pronunciations import write_pronunciations
from csm_core.web.events import Caller, Updates, UploadedFile, new_note, note, on
from csm_core.web.forms import Form, keep_typed
from csm_core.web.frame import Frame
from csm_core.web.tabs.setting_fields import add_setting

DEFAULTS = Settings()
SEED_DIGITS = 15  # JavaScript holds every number of this length exactly.
LANGUAGES = [
    ("Any: find out", ""),
    ("English", "en"),
    ("Arabic", "ar"),
    ("Chinese", "zh"),
    ("Czech", "cs"),
    ("Danish", "da"),
    ("Dutch", "nl"),
    ("Finnish", "fi"),
    ("French", "fr"),
    ("German", "de"),
    ("Greek", "el"),
    ("Hebrew", "he"),
    ("Hindi", "hi"),
    ("Hungarian", "hu"),
    ("Indonesian", "id"),
    ("Italian", "it"),
    ("Japanese", "ja"),
    ("Korean", "ko"),
    ("Norwegian", "no"),
    ("Polish", "pl"),
    ("Portuguese", "pt"),
    ("Romanian", "ro"),
    ("Russian", "ru"),
    ("Spanish", "es"),
    ("Swedish", "sv"),
    ("Thai", "th"),
    ("Turkish", "tr"),
    ("Ukrainian", "uk"),
    ("Vietnamese", "vi"),
]
WHISPER_SIZES = [("Quick", "tiny"), ("Usual", "base"), ("Careful", "small")]
WHISPER_TASKS = [("As they are said", "transcribe"), ("Translated to English", "translate")]
KEYS = """
| key | action |
| --- | --- |
| Enter, Shift+Enter | speak, or save a turn; a new line |
| Esc | stop; cancel a recording; put a field back |
| Alt+1 to Alt+8 | choose who is next |
| Alt+R, Alt+P | record; play all |
| Ctrl+Z, Ctrl+Shift+Z | undo; redo (outside a text field) |
"""

DETECTING = JobKind("detection", "Looking for the watermark in", share=UPLOADS)


def settings_tab(frame: Frame) -> None:
    """Add the Settings tab to the page."""
    with frame.tab("Settings") as tab:
        form = Form("settings")
        _speech_section(form)
        _transcripts_section(form)
        _sampling_section(form)
        _model_section(frame, tab)
        _watermark_section()
        with gr.Accordion("Keys", open=False):
            gr.Markdown(KEYS)
    form.connect(frame.refreshes(tab))


def _speech_section(form: Form) -> None:
    gr.Markdown("## Speech")
    check = gr.Checkbox(
        DEFAULTS.check, label="Listen to each take, and speak a bad one again", render=False
    )
    add_setting(form, "check", check)
    pronunciations = gr.Textbox(
        "",
        label="Pronunciations",
        info="One on each line: the word, =, and how to say it.",
        placeholder="SQL = sequel",
        lines=3,
        render=False,
    )
    add_setting(
        form,
        "pronunciations",
        pronunciations,
        show=write_pronunciations,
        parse=parse_pronunciations,
    )


def _transcripts_section(form: Form) -> None:
    gr.Markdown("## Transcripts of recordings")
    size = gr.Radio(WHISPER_SIZES, value=DEFAULTS.whisper, label="Listening", render=False)
    language = gr.Dropdown(
        LANGUAGES, value=DEFAULTS.language, label="Language", filterable=False, render=False
    )
    task = gr.Radio(WHISPER_TASKS, value=DEFAULTS.task, label="Words", render=False)
    with gr.Row():
        add_setting(form, "whisper", size)
        add_setting(form, "language", language)
    add_setting(form, "task", task)


def _sampling_section(form: Form) -> None:
    temperature = gr.Slider(
        minimum=0,
        maximum=5,
        value=DEFAULTS.temperature,
        step=0.01,
        label="Variety",
        info="The temperature. Lower is steadier, and higher is livelier. Usually 0.9.",
        buttons=[],
        render=False,
    )
    top_k = gr.Slider(
        minimum=1,
        maximum=2048,
        value=DEFAULTS.top_k,
        step=1,
        label="Choices",
        info="Top-k: among how many of the likeliest sounds each is picked. Usually 50.",
        buttons=[],
        render=False,
    )
    seed = gr.Textbox(
        "",
        label="Seed",
        info="With a number here, the same line in the same place always sounds the same.",
        placeholder="random",
        max_lines=1,
        render=False,
    )
    with gr.Accordion("Sampling", open=False):
        add_setting(form, "temperature", temperature, refusal="Variety is a number from 0 to 5.")
        add_setting(form, "top_k", top_k, refusal="Choices is a whole number from 1 to 2048.")
        add_setting(form, "seed", seed, show=_show_seed, parse=_parse_seed)


def _show_seed(seed: int | None) -> str:
    return "" if seed is None else str(seed)


def _parse_seed(typed: str) -> int | None:
    digits = typed.strip()
    if not digits:
        return None
    if not digits.isdecimal() or len(digits) > SEED_DIGITS:
        raise InputError(f"A seed is a whole number from 0, of up to {SEED_DIGITS} digits.")
    return int(digits)


def _model_section(frame: Frame, tab: gr.Tab) -> None:
    with gr.Accordion("Model", open=False, visible=False) as section:
        with gr.Row():
            model = gr.Textbox(label="Hub name or folder", max_lines=1)
            lora = gr.Textbox(label="LoRA adapter", placeholder="none", max_lines=1)
        with gr.Row(elem_classes="buttons"):
            switch_button = gr.Button("Switch", elem_classes="once")
        notes = new_note()

    def offer_models(caller: Caller) -> Updates:
        """Show the section to the owner, unless the model runs in a separate engine."""
        models = caller.studio.models
        if not caller.user.is_owner or models.status().engine:
            return {}
        return {section: gr.update(visible=True), model: gr.update(placeholder=models.spec.model)}

    def switch_model(caller: Caller, typed_model: str | None, typed_lora: str | None) -> Updates:
        caller.user.check_owner()
        models = caller.studio.models
        name = (typed_model or "").strip() or models.spec.model
        adapter = (typed_lora or "").strip() or None
        models.switch(name, adapter)
        return {frame.tabs: gr.update(selected="conversation")}  # It shows how the loading goes.

    keep_typed("model", frame.conversation, [model, lora])
    on(tab.select, offer_models, outputs=[section, model])
    on([switch_button.click, model.submit], switch_model, [model, lora], [frame.tabs], notes=notes)


def _watermark_section() -> None:
    with gr.Accordion("Watermark", open=False):
        with gr.Row(elem_classes="buttons"):
            button = gr.UploadButton("Check a file for the watermark")
        notes = new_note()

    def listen(path: Path, name: str) -> Steps[Updates]:
        with open_audio(path, name, folder=path.parent) as audio:
            yield 0
            return {notes: note(detect(audio).verdict(name))}

    def look_for_watermark(caller: Caller, file: UploadedFile) -> Job[Updates]:
        return caller.start_reading(DETECTING, file, listen)

    on(button.upload, look_for_watermark, [button], notes=notes, doing="Listening…")

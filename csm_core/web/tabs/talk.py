"""The Talk tab: whom to talk with, and the talk itself."""

import gradio as gr

from csm_core import limits
from csm_core.studio.store.settings import Settings
from csm_core.studio.talk.roles import talk_voice
from csm_core.web.components import Talk
from csm_core.web.events import Caller, Updates, on, set_in_browser
from csm_core.web.forms import FieldRequest, Form
from csm_core.web.frame import Frame
from csm_core.web.tabs.setting_fields import add_setting

TOO_LONG = f"The description may have {limits.PERSONA_CHARACTERS:,} characters. Shorten it."
#: The description that each button puts into the field.
CHARACTERS = {
    "Friend": Settings().character,
    "Teacher": "A patient English teacher, who gently corrects mistakes",
    "Interview": "A job interviewer, who asks one question at a time",
    "Story": "A storyteller, who asks what should happen next",
    "Sceptic": "A dry-witted sceptic",
}


def talk_tab(frame: Frame) -> None:
    """Add the Talk tab to the page."""
    voice = gr.Dropdown(["Linda"], label="Voice", filterable=False, render=False)
    character = gr.Textbox(
        Settings().character,
        label="Character: describe one, or choose below",
        max_lines=1,
        render=False,
    )
    with frame.tab("Talk") as tab:
        form = Form("talk")
        with gr.Row():
            form.add(voice, _read_voice, _write_voice)
            with gr.Column(min_width=300):
                add_setting(form, "character", character, refusal=TOO_LONG)
                with gr.Row(elem_classes="buttons"):
                    buttons = {name: gr.Button(name, size="sm") for name in CHARACTERS}
        Talk()

    def list_talk_voices(caller: Caller) -> Updates:
        return {voice: gr.update(choices=caller.studio.library.offered(caller.workspace))}

    for name, description in CHARACTERS.items():
        set_in_browser(buttons[name].click, {character: description})
    on(frame.refreshes(tab), list_talk_voices, outputs=[voice])
    form.connect(frame.refreshes(tab))


def _read_voice(request: FieldRequest) -> str:
    return talk_voice(request.caller.studio.library, request.caller.workspace)


def _write_voice(request: FieldRequest, name: str | None) -> None:
    request.caller.workspace.change_settings(talk_voice=name or "")

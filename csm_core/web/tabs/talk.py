"""Talk: whom to talk with, and the talk itself."""

import gradio as gr

from csm_core.studio.store.settings import Settings
from csm_core.studio.talk.roles import talk_voice
from csm_core.web.components import Talk
from csm_core.web.events import Caller, Updates, in_browser, on
from csm_core.web.forms import Asked, Form
from csm_core.web.frame import Frame

CHARACTERS = {
    "Friend": Settings().character,
    "Teacher": "A patient English teacher, who gently corrects mistakes",
    "Interview": "A job interviewer, who asks one question at a time",
    "Story": "A storyteller, who asks what should happen next",
    "Sceptic": "A dry-witted sceptic",
}


def talk_tab(frame: Frame) -> None:
    def read_voice(asked: Asked) -> str:
        return talk_voice(asked.caller.studio.library, asked.caller.workspace)

    def list_talk_voices(caller: Caller) -> Updates:
        return {voice: gr.update(choices=caller.studio.library.offered(caller.workspace))}

    with frame.tab("Talk") as tab:
        form = Form("talk")
        voice = gr.Dropdown(
            ["Linda"], label="Voice", filterable=False, interactive=True, render=False
        )
        character = gr.Textbox(
            Settings().character,
            label="Character: describe one, or choose below",
            max_lines=1,
            interactive=True,
            render=False,
        )
        with gr.Row():
            form.add(
                voice,
                read_voice,
                lambda asked, name: asked.caller.workspace.change_settings(talk_voice=name or ""),
            )
            with gr.Column(min_width=300):
                form.add(
                    character,
                    lambda asked: asked.caller.workspace.settings().character,
                    lambda asked, text: asked.caller.workspace.change_settings(
                        character=text or ""
                    ),
                )
                with gr.Row(elem_classes="buttons"):
                    offers = [gr.Button(name, size="sm").click for name in CHARACTERS]
        Talk()
    for offer, text in zip(offers, CHARACTERS.values(), strict=True):
        in_browser(offer, f"() => {text!r}", [], [character])
    on(frame.refreshes(tab), list_talk_voices, [], [voice])
    form.connect([*frame.refreshes(tab), *offers])

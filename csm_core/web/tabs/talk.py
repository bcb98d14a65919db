"""Talk: whom to talk with, and the talk itself."""

import gradio as gr

from csm_core.studio.conversation.schema import Settings
from csm_core.studio.talk.roles import talk_voice
from csm_core.web.components import Talk
from csm_core.web.events import Caller, Updates, on
from csm_core.web.forms import Asked, Form
from csm_core.web.frame import Frame

CHARACTERS = [
    Settings().character,
    "A patient English teacher, who gently corrects mistakes",
    "A job interviewer, who asks one question at a time",
    "A storyteller, who asks what should happen next",
    "A dry-witted sceptic",
]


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
        character = gr.Dropdown(
            CHARACTERS,
            label="Character: choose one, or describe your own",
            allow_custom_value=True,
            interactive=True,
            render=False,
        )
        with gr.Row():
            form.add(
                voice,
                read_voice,
                lambda asked, name: asked.caller.workspace.change_settings(talk_voice=name or ""),
            )
            form.add(
                character,
                lambda asked: asked.caller.workspace.settings().character,
                lambda asked, text: asked.caller.workspace.change_settings(character=text or ""),
            )
        Talk()
    on(frame.refreshes(tab), list_talk_voices, [], [voice])
    form.connect(frame.refreshes(tab))

"""The Talk tab: whom to talk with, and the talk itself."""

from contextlib import suppress

import gradio as gr
from pydantic import ValidationError

from csm_core import limits
from csm_core.errors import InputError, NotFoundError
from csm_core.studio.store.settings import Settings
from csm_core.studio.talk.roles import choose_character, choose_voice, partner_of, talk_voice
from csm_core.web.components import Talk
from csm_core.web.events import Caller, Updates, on, set_in_browser
from csm_core.web.forms import FieldRequest, Form
from csm_core.web.frame import Frame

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
        form = Form("talk", scope=frame.conversation)
        with gr.Row():
            form.add(voice, _read_voice, _write_voice)
            with gr.Column(min_width=300):
                form.add(character, _read_character, _write_character)
                with gr.Row(elem_classes="buttons"):
                    buttons = {name: gr.Button(name, size="sm") for name in CHARACTERS}
        Talk()

    def list_talk_voices(caller: Caller, conversation_id: str) -> Updates:
        """List the library's voices, and the answerer's if that isn't among them."""
        library = caller.studio.library
        names = library.offered(caller.workspace)
        with suppress(NotFoundError):  # The conversation has been deleted.
            names.append(talk_voice(library, caller.open(conversation_id)))
        return {voice: gr.update(choices=list(dict.fromkeys(names)))}

    for name, description in CHARACTERS.items():
        set_in_browser(buttons[name].click, {character: description})
    on(frame.refreshes(tab), list_talk_voices, [frame.conversation], [voice])
    form.connect(frame.refreshes(tab))


def _read_voice(request: FieldRequest) -> str:
    return talk_voice(request.caller.studio.library, request.caller.open(request.scope))


def _write_voice(request: FieldRequest, name: str | None) -> None:
    choose_voice(request.caller.studio.library, request.caller.open(request.scope), name or "")


def _read_character(request: FieldRequest) -> str:
    conversation = request.caller.open(request.scope).read()
    return partner_of(request.caller.workspace, conversation).character


def _write_character(request: FieldRequest, character: str) -> None:
    try:
        choose_character(request.caller.open(request.scope), character)
    except ValidationError:
        raise InputError(TOO_LONG) from None

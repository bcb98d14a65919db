"""The library of voices."""

import gradio as gr

from csm_core.studio.voices.library import HUMANS
from csm_core.web.events import Caller, Updates, new_note, note, on
from csm_core.web.forms import Asked, Form
from csm_core.web.frame import Frame
from csm_core.web.tabs.new_voice import new_voice
from csm_core.web.tabs.players import PLAYER, playable


def voices_tab(frame: Frame) -> None:
    with frame.tab("Voices") as tab:
        _library(frame, tab)
        new_voice(frame)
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
        shorten = gr.Button("Remove its last clip", scale=0, elem_classes="once")
        delete = gr.Button("Delete this voice", scale=0, elem_classes="once")
    notes = new_note()
    deleted = gr.Radio(label="Recently deleted", info="Choose one to restore it.", visible=False)

    def list_voices(caller: Caller, chosen: str | None) -> Updates:
        mine, gone = (caller.workspace.voices(deleted) for deleted in (False, True))
        library = caller.studio.library
        choices = [(voice.name, key) for key, voice in mine.items()]
        choices += [(name, name) for name in library.shipped_for(caller.workspace)]
        restorable = [(voice.name, key) for key, voice in gone.items()]
        updates = {
            voices: gr.update(choices=choices),
            own: gr.update(visible=chosen in mine),
            shorten: gr.update(visible=chosen in mine and len(mine[chosen].clips) > 1),
            deleted: gr.update(choices=restorable, value=None, visible=bool(gone)),
        }
        if all(key != chosen for _, key in choices):
            updates[player] = gr.update(value=None, visible=False)
        return updates

    def hear_voice(caller: Caller, chosen: str) -> Updates:
        voice = caller.workspace.voices().get(chosen)
        sample = caller.studio.library.sample(caller.workspace, voice.name if voice else chosen)
        sound = gr.update(value=playable(caller, sample.audio), visible=True)
        credit = HUMANS[chosen][1] if chosen in HUMANS else ""
        said = note(f"It says: {sample.transcript} {credit}".strip())
        clips = gr.update(visible=bool(voice and len(voice.clips) > 1))
        return {player: sound, own: gr.update(visible=bool(voice)), shorten: clips, notes: said}

    def shorten_voice(caller: Caller, chosen: str) -> Updates:
        caller.studio.library.remove_last_clip(caller.workspace, chosen)
        return hear_voice(caller, chosen)

    def delete_voice(caller: Caller, chosen: str) -> Updates:
        caller.workspace.set_voice_deleted(chosen, True)
        return {notes: note("It is deleted. Conversations that use it keep their copy.")}

    def restore_voice(caller: Caller, chosen: str) -> None:
        caller.studio.library.restore(caller.workspace, chosen)

    form.connect([voices.change, frame.conversation.refresh])
    on(
        voices.input,
        hear_voice,
        [voices],
        [player, own, shorten],
        notes=notes,
        trigger_mode="always_last",
    )
    on(shorten.click, shorten_voice, [voices], [player, own, shorten], notes=notes)
    changes = [
        on(delete.click, delete_voice, [voices], notes=notes).then,
        on(deleted.input, restore_voice, [deleted], notes=notes).then,
    ]
    for trigger in (frame.refreshes(tab), *changes):
        outputs = [voices, own, shorten, deleted, player]
        on(trigger, list_voices, [voices], outputs, trigger_mode="always_last")


def _name(asked: Asked) -> str:
    voice = asked.caller.workspace.voices().get(asked.scope)
    return voice.name if voice else ""


def _rename(asked: Asked, name: str) -> None:
    asked.caller.studio.library.rename(asked.caller.workspace, asked.scope, name)

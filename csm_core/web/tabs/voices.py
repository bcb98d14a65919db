"""The Voices tab: the library of voices, and below it the section that adds one."""

import gradio as gr

from csm_core.studio.conversation.values import one_line
from csm_core.studio.conversation.voice import Voice
from csm_core.studio.voices.clips import own_voice_of, transcript_lines, with_transcript_lines
from csm_core.studio.voices.library import HUMANS
from csm_core.web.events import Caller, Updates, new_note, note, on
from csm_core.web.forms import FieldRequest, Form
from csm_core.web.frame import Frame
from csm_core.web.tabs.new_voice import COPIES_STAY, new_voice_section
from csm_core.web.tabs.players import new_player, playable

ABOUT_WORDS = f"One line for each clip. {COPIES_STAY}"


def voices_tab(frame: Frame) -> None:
    """Add the Voices tab to the page."""
    with frame.tab("Voices") as tab:
        _library_section(frame, tab)
        new_voice_section(frame)
    frame.show(frame.conversation.voices, "Voices")


def _library_section(frame: Frame, tab: gr.Tab) -> None:
    # The value is the id of one of the person's own voices, or the name of any other.
    voices = gr.Radio(
        label="Voices", info="Choose one to hear it. Give it to a speaker under Cast."
    )
    player = new_player("Its sample", autoplay=True, visible=False)
    form = Form("voice", scope=voices)
    name = gr.Textbox("", label="Its name", max_lines=1, render=False)
    words = gr.Textbox("", label="What it says", info=ABOUT_WORDS, lines=2, render=False)
    with gr.Column(visible=False) as editor:
        with gr.Row(elem_classes="beside"):
            form.add(name, _read_name, _write_name, _tidy_name)
            shorten_button = gr.Button("Remove its last clip", scale=0, elem_classes="once")
            delete_button = gr.Button("Delete this voice", scale=0, elem_classes="once")
        form.add(words, _read_words, _write_words, _tidy_words)
    notes = new_note()
    deleted = gr.Radio(label="Recently deleted", info="Choose one to restore it.", visible=False)

    def show_editor(own_voice: Voice | None) -> Updates:
        """Return the updates that offer what can be changed of the chosen voice."""
        has_several_clips = own_voice is not None and len(own_voice.clips) > 1
        return {
            editor: gr.update(visible=own_voice is not None),
            shorten_button: gr.update(visible=has_several_clips),
        }

    def list_voices(caller: Caller, chosen: str) -> Updates:
        own = caller.workspace.voices()
        shipped = caller.studio.library.shipped_for(caller.workspace)
        restorable = caller.workspace.voices(deleted=True)
        updates = show_editor(own.get(chosen))
        updates[voices] = gr.update(choices=_choices(own) + [(name, name) for name in shipped])
        updates[deleted] = gr.update(
            choices=_choices(restorable), value=None, visible=bool(restorable)
        )
        if chosen not in own and chosen not in shipped:
            updates[player] = gr.update(value=None, visible=False)
        return updates

    def hear_voice(caller: Caller, chosen: str) -> Updates:
        own_voice = caller.workspace.voices().get(chosen)
        voice_name = own_voice.name if own_voice else chosen
        sample = caller.studio.library.sample(caller.workspace, voice_name)
        _, credit = HUMANS.get(chosen, ("", ""))
        updates = show_editor(own_voice)
        updates[player] = gr.update(value=playable(caller, sample.audio), visible=True)
        if not own_voice:  # For the person's own voices, the editor already shows the words.
            updates[notes] = note(f"It says: {sample.transcript} {credit}".strip())
        return updates

    def shorten_voice(caller: Caller, chosen: str) -> Updates:
        caller.studio.library.remove_last_clip(caller.workspace, chosen)
        return hear_voice(caller, chosen) | {notes: note(f"The clip is removed. {COPIES_STAY}")}

    def delete_voice(caller: Caller, chosen: str) -> Updates:
        caller.workspace.set_voice_deleted(chosen, True)
        return {notes: note("It is deleted. Conversations that use it keep their copy.")}

    def restore_voice(caller: Caller, chosen: str) -> None:
        caller.studio.library.restore(caller.workspace, chosen)

    form.connect(frame.refreshes(tab))
    of_chosen = [player, editor, shorten_button]
    on(voices.input, hear_voice, [voices], of_chosen, notes=notes, trigger_mode="always_last")
    on(shorten_button.click, shorten_voice, [voices], of_chosen, notes=notes)
    deleting = on(delete_button.click, delete_voice, [voices], notes=notes)
    restoring = on(deleted.input, restore_voice, [deleted], notes=notes)
    for triggers in (frame.refreshes(tab), deleting.then, restoring.then):
        outputs = [voices, deleted, *of_chosen]
        on(triggers, list_voices, [voices], outputs, trigger_mode="always_last")


def _choices(voices: dict[str, Voice]) -> list[tuple[str, str]]:
    return [(voice.name, voice_id) for voice_id, voice in voices.items()]


def _read_name(request: FieldRequest) -> str:
    return own_voice_of(request.caller.workspace, request.scope).name


def _write_name(request: FieldRequest, name: str) -> None:
    request.caller.studio.library.rename(request.caller.workspace, request.scope, name)


def _tidy_name(_request: FieldRequest, name: str) -> str:
    return one_line(name)


def _read_words(request: FieldRequest) -> str:
    return transcript_lines(own_voice_of(request.caller.workspace, request.scope))


def _write_words(request: FieldRequest, words: str) -> None:
    workspace = request.caller.workspace
    voice = own_voice_of(workspace, request.scope)
    workspace.save_voice(request.scope, with_transcript_lines(voice, words))


def _tidy_words(request: FieldRequest, words: str) -> str:
    voice = own_voice_of(request.caller.workspace, request.scope)
    return transcript_lines(with_transcript_lines(voice, words))

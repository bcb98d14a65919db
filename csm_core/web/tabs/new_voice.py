"""The section of the Voices tab that cuts a voice from a recording, tries it, and saves it."""

from contextlib import nullcontext
from pathlib import Path
from typing import Any, TypedDict

import gradio as gr
import numpy as np

from csm_core.audio.samples import Samples
from csm_core.errors import InputError, NotFoundError
from csm_core.jobs import Job, Steps
from csm_core.jobs.resources import QUICK_RECOGNITION, READING
from csm_core.recognition.passage import foreign_language_notice
from csm_core.recognition.transcriber import TRANSCRIBING
from csm_core.studio.speech.streaming import GivenTurn, StreamRequest
from csm_core.studio.voices.clips import Part, StoredClip, add_clip, part_of
from csm_core.studio.voices.library import ADDING_A_VOICE
from csm_core.web.assets import js_call
from csm_core.web.components import Recorder
from csm_core.web.events import (
    Caller,
    Trigger,
    Triggers,
    Updates,
    UploadedFile,
    in_browser,
    new_note,
    note,
    on,
    set_in_browser,
)
from csm_core.web.forms import keep_typed
from csm_core.web.frame import Frame
from csm_core.web.tabs.players import new_player, playable

HINT = "Five to twenty seconds of one person talking naturally work best."
COPIES_STAY = (
    "A speaker who already has this voice keeps it as it was, until you choose it again under Cast."
)
NO_CONSENT = "A voice can be added only with its speaker's consent. Tick the box."


class Transcript(TypedDict):
    """Whisper's words, and the part that they are for: its clip, start and stop."""

    words: str
    part: list[Any]


def new_voice_section(frame: Frame) -> None:
    """Add the section to the tab that is being built."""
    NewVoice().connect(frame)


class NewVoice:
    """Holds the section's components. Its public methods are their events.

    A *clip* is the stored recording, and its *part* is what lies between `start` and `stop`.
    """

    def __init__(self) -> None:
        gr.Markdown("## Add a voice")
        gr.Markdown(HINT, elem_classes="hint")
        with gr.Row(elem_classes="buttons"):
            self.recorder = Recorder(label="Record a voice")
            self.upload_button = gr.UploadButton("Upload a voice")
        self.notes = new_note()
        self.clip = gr.Textbox("", visible=False)  # the name of its stored file
        self.new_transcript = gr.JSON(visible=False)  # Whisper's latest, for fillTranscript
        self.last_transcript = gr.JSON(visible=False)  # the one that fillTranscript last handled
        with gr.Column(visible=False) as self.editor:
            self.best_parts = gr.Radio(label="Its best parts", visible=False)
            self.player = new_player("The part that is kept")
            with gr.Row():
                self.start = gr.Number(0, label="From second", step=0.1, min_width=100)
                self.stop = gr.Number(0, label="To second", step=0.1, min_width=100)
                self.name = gr.Textbox(label="Name", max_lines=1)
            self.part_notes = new_note()
            self.words = gr.Textbox(label="What is said in that part", lines=2)
            with gr.Row(elem_classes="beside"):
                self.trial_line = gr.Textbox(
                    "Hello, how are you today?", label="A line to try", max_lines=1
                )
                self.try_button = gr.Button("Try it", scale=0, elem_classes="once")
            self.trial_player = new_player("How it sounds", autoplay=True, visible=False)
            self.trial_notes = new_note()
            self.consent = gr.Checkbox(
                label="This is my voice, or its speaker has agreed to its use."
            )
            with gr.Row(elem_classes="buttons"):
                self.save_button = gr.Button(
                    "Save the voice", variant="primary", elem_classes="once"
                )
                self.extend_button = gr.Button(
                    "Add it to my voice of that name", elem_classes="once"
                )
                self.discard_button = gr.Button("Discard")
            self.save_notes = new_note()
        self.part = [self.clip, self.start, self.stop]

    def connect(self, frame: Frame) -> None:
        """Wire the section's events."""
        typed = [*self.part, self.words, self.last_transcript, self.name, self.consent]
        restored = keep_typed("new voice", frame.conversation, typed)
        self._follow_part(restored)
        self._follow_part([self.start.blur, self.stop.blur, self.start.submit, self.stop.submit])
        self._connect_source(self.upload_button.upload, self.upload_button)
        self._connect_source(self.recorder.stop_recording, self.recorder)
        choosing = on(
            self.best_parts.input, self.choose_part, [self.best_parts], [self.start, self.stop]
        )
        self._follow_part(choosing.success)
        on(
            self.try_button.click,
            self.try_line,
            [*self.part, self.words, self.last_transcript, self.trial_line],
            [self.trial_player],
            notes=self.trial_notes,
            doing="Speaking…",
        )
        inputs = [*self.part, self.words, self.last_transcript, self.name, self.consent]
        outputs = [*self._emptied(), self.notes]
        on(self.save_button.click, self.save_voice, inputs, outputs, notes=self.save_notes)
        on(self.extend_button.click, self.extend_voice, inputs, outputs, notes=self.save_notes)
        set_in_browser(self.discard_button.click, self._emptied())

    def _connect_source(self, trigger: Trigger, source: Any) -> None:
        """Read the recording that a component holds whenever the trigger fires."""
        outputs = [*self.part, self.consent, self.best_parts]
        reading = on(
            trigger,
            self.read_clip,
            [source],
            outputs,
            notes=self.notes,
            doing="Reading…",
            cancel_on_leaving=True,
        )
        self._follow_part(reading.success)

    def _follow_part(self, triggers: Triggers) -> None:
        """After each trigger, load the part into the player and transcribe it again."""
        set_in_browser(triggers, {self.trial_player: gr.update(visible=False)})
        in_browser(
            triggers,
            js_call("frame.js", "clearTranscript"),
            [self.last_transcript, self.words],
            [self.words],
        )
        outputs = [*self._emptied(), self.player, self.part_notes]
        on(triggers, self.show_part, self.part, outputs, trigger_mode="always_last")
        transcribing = on(
            triggers,
            self.transcribe_part,
            [*self.part, self.words, self.last_transcript],
            [self.new_transcript],
            notes=self.part_notes,
            trigger_mode="always_last",
        )
        in_browser(
            transcribing.success,
            js_call("frame.js", "fillTranscript"),
            [self.new_transcript, self.last_transcript, self.words],
            [self.words, self.last_transcript],
        )

    def _emptied(self) -> Updates:
        """Return the updates that empty the section and hide its editor."""
        return {
            self.clip: "",
            self.start: 0,
            self.stop: 0,
            self.name: "",
            self.words: "",
            self.consent: False,
            self.last_transcript: None,
            self.editor: gr.update(visible=False),
        }

    def read_clip(self, caller: Caller, file: UploadedFile) -> Job[Updates]:
        """Store a recording, and offer its best parts."""

        def read(path: Path, file_name: str) -> Steps[Updates]:
            clip = yield from add_clip(caller.studio.samples, caller.workspace, path, file_name)
            return self._offering(clip, file_name)

        return caller.start_reading(ADDING_A_VOICE, file, read)

    def _offering(self, stored: StoredClip, file_name: str) -> Updates:
        """Return the updates that show a clip's best parts, with the first of them chosen."""
        clip, parts, people = stored
        choices = [(_label(part, people), f"{part.start} {part.stop}") for part in parts]
        _, first_choice = choices[0]
        notice = ""
        if people > 1:
            notice = f"{file_name} holds {people} people. A voice is made of one: choose a part."
        return {
            self.clip: clip,
            self.start: parts[0].start,
            self.stop: parts[0].stop,
            self.consent: False,
            self.best_parts: gr.update(choices=choices, value=first_choice, visible=len(parts) > 1),
            self.notes: note(notice),
        }

    def choose_part(self, _caller: Caller, chosen: str) -> Updates:
        start, stop = chosen.split()
        return {self.start: float(start), self.stop: float(stop)}

    def show_part(self, caller: Caller, clip: str, start: float, stop: float) -> Updates:
        """Put the part into the player, or say why it can't be a voice."""
        if not clip:
            return {}
        updates: Updates = {self.editor: gr.update(visible=True), self.part_notes: ""}
        try:
            updates[self.player] = playable(caller, _audio_of(caller, clip, start, stop))
        except InputError as error:
            updates[self.part_notes] = note(str(error), is_refusal=True)
        except NotFoundError:  # The clip has expired since the page last showed it.
            return self._emptied()
        return updates

    def transcribe_part(
        self,
        caller: Caller,
        clip: str,
        start: float,
        stop: float,
        words: str,
        last: Transcript | None,
    ) -> Updates | Job[Updates]:
        """Have Whisper transcribe the part, and warn if the person has typed other words."""
        if not clip:
            return {self.new_transcript: None}
        audio = _audio_of(caller, clip, start, stop)
        options = caller.workspace.settings().for_transcripts

        def steps() -> Steps[Updates]:
            heard = yield from caller.studio.transcriber.transcript(audio, options)
            text = heard.text
            transcript = Transcript(words=text, part=[clip, start, stop])
            updates: Updates = {self.new_transcript: transcript}
            if heard.foreign_language:
                notice = foreign_language_notice(heard.foreign_language, "This part")
                updates[self.part_notes] = note(notice)
            if words and words != text and not _are_whispers(words, last):
                warning = f"Your own words are kept. Check them: Whisper now hears “{text}”"
                updates[self.part_notes] = note(warning, is_refusal=True)
            return updates

        return caller.start(TRANSCRIBING, QUICK_RECOGNITION, steps(), "the chosen part")

    def try_line(
        self,
        caller: Caller,
        clip: str,
        start: float,
        stop: float,
        words: str,
        last: Transcript | None,
        line: str,
    ) -> Updates:
        """Speak a line with the part as its voice."""
        audio = _audio_of(caller, clip, start, stop)
        words = _words_for([clip, start, stop], words, last)
        voice = GivenTurn(0, words, "This part", lambda: nullcontext(audio))
        request = StreamRequest(line or "", context=[voice])
        speech = np.concatenate(list(caller.studio.streams.speak(caller.workspace, request)))
        return {self.trial_player: gr.update(value=playable(caller, speech), visible=True)}

    def save_voice(self, caller: Caller, *fields: Any) -> Job[Updates]:
        """Save the part as a new voice."""
        return self._save(caller, *fields, is_new=True)

    def extend_voice(self, caller: Caller, *fields: Any) -> Job[Updates]:
        """Add the part to the person's voice that has the typed name."""
        return self._save(caller, *fields, is_new=False)

    def _save(
        self,
        caller: Caller,
        clip: str,
        start: float,
        stop: float,
        words: str,
        last: Transcript | None,
        typed_name: str,
        has_consent: bool,
        *,
        is_new: bool,
    ) -> Job[Updates]:
        name = " ".join((typed_name or "").split())
        voice_id = "" if is_new else _id_of_own_voice(caller, name)
        if not has_consent:
            raise InputError(NO_CONSENT)
        audio = _audio_of(caller, clip, start, stop)
        words = _words_for([clip, start, stop], words, last)
        if is_new:
            message = f"{name} is saved. Give it to a speaker under Cast."
        else:
            message = f"The clip is added to {name}. {COPIES_STAY}"

        def steps() -> Steps[Updates]:
            library = caller.studio.library
            notice = yield from library.add(caller.workspace, name, audio, words, voice_id)
            return self._emptied() | {self.notes: note(f"{message} {notice}".strip())}

        return caller.start(ADDING_A_VOICE, READING, steps(), "the chosen part")


def _audio_of(caller: Caller, clip: str, start: float | None, stop: float | None) -> Samples:
    """Read a part of a clip. An empty box counts as second 0."""
    return part_of(caller.workspace, clip, start or 0, stop or 0)


def _are_whispers(words: str, transcript: Transcript | None) -> bool:
    return bool(transcript and transcript["words"] == words)


def _words_for(part: list[Any], words: str | None, transcript: Transcript | None) -> str:
    """Return the words in the box, or "" if they are Whisper's for another part.

    Without words, the part is transcribed when it is used.
    """
    if transcript and transcript["words"] == words and transcript["part"] != part:
        return ""
    return words or ""


def _label(part: Part, people: int) -> str:
    seconds = f"{part.start:g} to {part.stop:g} s"
    if part.person is None:
        return "All of it"
    return f"Person {part.person + 1}, {seconds}" if people > 1 else seconds


def _id_of_own_voice(caller: Caller, name: str) -> str:
    for voice_id, voice in caller.workspace.voices().items():
        if voice.name.casefold() == name.casefold():
            return voice_id
    raise InputError("Under Name, type the name of one of your own voices.")

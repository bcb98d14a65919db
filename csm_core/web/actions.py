"""What the page can ask of the studio. Each public method is POST /studio/api/<its name>."""

from collections import deque
from collections.abc import Callable
from dataclasses import asdict
from typing import Annotated, Any, Literal

from pydantic import Field, validate_call

from csm_core import limits
from csm_core.errors import InputError, NotFoundError, NotReadyError
from csm_core.rates import SAMPLE_RATE, Audio
from csm_core.studio import edits, scripts
from csm_core.studio.examples import examples, load_example
from csm_core.studio.records import File, Id, Name, SpeakerId, Text
from csm_core.studio.speaking import spelt_words
from csm_core.studio.staleness import spoken
from csm_core.studio.studio import Studio
from csm_core.studio.voices import keep
from csm_core.web import views
from csm_core.web.access import Person
from csm_core.web.views import Json

# Each edit, and what the Undo button calls it.
EDITS: dict[Callable[..., None], str] = {
    edits.rename: "title",
    edits.insert_blank: "inserted turn",
    edits.move: "move",
    edits.delete: "deletion",
    edits.clear: "clearing",
    edits.set_text: "text edit",
    edits.set_spoken: "pronunciation",
    edits.set_speaker: "change of speaker",
    edits.set_pause: "pause",
    edits.set_excerpt: "transcript",
    edits.include: "leaving in or out",
    edits.choose: "choice of take",
    edits.accept: "accepting a take",
    edits.add_speaker: "new speaker",
    edits.remove_last_speaker: "removed speaker",
    edits.rename_speaker: "speaker's name",
    scripts.apply_script: "script",
}
_CHECKED = {edit.__name__: (validate_call(edit), label) for edit, label in EDITS.items()}
Seconds = Annotated[float, Field(ge=0, le=limits.RECORDING_SECONDS)]


class Actions:
    def __init__(self, studio: Studio, person: Person, stopped: deque[str]) -> None:
        self._studio, self._person, self._stopped = studio, person, stopped
        self._workspace = person.workspace
        self._conversations = person.workspace.conversations

    def start(self) -> Json:
        return {
            "settings": self._workspace.settings().model_dump(),
            "examples": [*examples()],
            "isOwner": self._person.is_owner,
            "workspace": None if self._person.is_owner else self._workspace.folder.name,
            "notice": self._workspace.notice() if self._person.is_owner else "",
            "keptDays": None if self._person.is_owner else limits.VISITOR_IDLE_SECONDS // 86400,
            "limits": {name: value for name, value in vars(limits).items() if name.isupper()},
        }

    def sync(self, conversation: str, revision: int) -> Json:
        transcribing = self._studio.recordings.pending(conversation)
        snapshot = self._conversations.since(conversation, revision)
        return {
            "changes": snapshot and views.changes(snapshot, self._workspace.settings()),
            "transcribing": transcribing,
            "model": asdict(self._studio.models.status()),
            "listener": self._studio.listener.status,
        }

    def edit(self, conversation: str, revision: int, name: str, arguments: Json) -> Json:
        if name not in _CHECKED:
            raise NotFoundError("There is no such edit. Reload the page.")
        function, label = _CHECKED[name]
        with self._conversations.edit(conversation, label) as opened:
            function(opened, **arguments)
        return self.sync(conversation, revision)

    def step(self, conversation: str, stack: Literal["undo", "redo"]) -> None:
        self._conversations.step(conversation, stack)

    def context(self, conversation: str, speaker: SpeakerId) -> Json | None:
        opened, settings = self._conversations.get(conversation), self._workspace.settings()
        try:
            return views.context(opened, settings, self._studio.models.engine(), speaker)
        except (InputError, NotReadyError):  # speaking would say why
            return None

    def preview(self, text: Text) -> Json:
        said = spoken(text, self._workspace.settings().pronunciations)
        loaded = self._studio.models.status().speaking_with
        return {"spoken": said, "spelt": loaded and spelt_words(self._studio.models.engine(), said)}

    def stop(self, run: Name) -> None:
        self._stopped.append(run)

    def transcribe(self, conversation: str, take: Id) -> None:
        if found := self._conversations.get(conversation).takes.get(take):
            self._studio.listener.retry()
            self._studio.recordings.transcribe(self._workspace, conversation, found)

    def script(self, conversation: str) -> str:
        return scripts.as_script(self._conversations.get(conversation))

    def example(self, conversation: str, title: str) -> None:
        if title not in examples():
            raise NotFoundError("There is no such example. Reload the page.")
        load_example(self._studio.library, self._workspace, conversation, title)

    def conversations(self, words: Text = "") -> list[Json]:
        return [asdict(summary) for summary in self._conversations.search(words)]

    def new_conversation(self) -> str:
        return self._conversations.add()

    def duplicate(self, conversation: str) -> str:
        copy = self._conversations.get(conversation)
        copy.title = f"{copy.title[: limits.NAME_CHARACTERS - 7]} (copy)"
        return self._conversations.add(copy)

    def set_deleted(self, conversation: str, deleted: bool) -> None:
        self._conversations.set_deleted(conversation, deleted)

    def voices(self) -> list[Json]:
        shipped = [{"name": name} for name in self._studio.library.shipped()]
        own = self._workspace.voices().items()
        return shipped + [{"id": voice_id, **voice.model_dump()} for voice_id, voice in own]

    def cast(self, conversation: str, speaker: SpeakerId, voice: Name) -> None:
        """With no voice, the speaker's own first turn gives it."""
        library, workspace = self._studio.library, self._workspace
        kept = keep(workspace, library.find(workspace, voice)) if voice else None
        with self._conversations.edit(conversation, "choice of voice") as opened:
            edits.cast(opened, speaker, kept)

    def hear_clip(self, clip: File, start: Seconds, stop: Seconds) -> str:
        audio = self._trimmed(clip, start, stop)
        return self._studio.listener.transcribe(audio, self._workspace.settings())

    def add_voice(
        self, name: Name, clip: File, start: Seconds, stop: Seconds, transcript: Text, consent: bool
    ) -> None:
        if not consent:
            raise InputError("A voice can be added only with its speaker's consent.")
        audio = self._trimmed(clip, start, stop)
        self._studio.library.add(self._workspace, name, audio, transcript)

    def rename_voice(self, voice: Id, name: Name) -> None:
        self._studio.library.rename(self._workspace, voice, name)

    def set_voice_deleted(self, voice: Id, deleted: bool) -> None:
        self._workspace.set_voice_deleted(voice, deleted)

    def change_settings(self, changes: Json) -> Json:
        return self._workspace.change_settings(**changes).model_dump()

    def retry_model(self) -> None:
        self._studio.listener.retry()
        self._studio.models.start()

    def switch_model(self, model: Annotated[Text, Field(min_length=1)], lora: Text) -> None:
        if not self._person.is_owner:
            raise InputError("Only the studio's owner can switch its model.")
        self._studio.models.switch(model, lora or None)

    def _trimmed(self, clip: str, start: float, stop: float) -> Audio:
        audio = self._workspace.files.audio(clip)[
            int(start * SAMPLE_RATE) : int(stop * SAMPLE_RATE)
        ]
        if len(audio) < SAMPLE_RATE:
            raise InputError("Choose at least a second of the recording.")
        return audio


ACTIONS: dict[str, Callable[..., Any]] = {
    name: validate_call(method) for name, method in vars(Actions).items() if name[0] != "_"
}

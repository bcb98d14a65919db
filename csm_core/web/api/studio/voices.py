"""The library of voices, and cutting a new one from an uploaded clip."""

from typing import Annotated

from fastapi import Body
from fastapi.responses import FileResponse
from pydantic import Field

from csm_core import limits
from csm_core.audio.samples import Samples, between
from csm_core.errors import InputError, NotFoundError
from csm_core.rates import SAMPLE_RATE
from csm_core.studio.conversation.schema import File, Id, Name, Text
from csm_core.studio.store.workspace import Workspace
from csm_core.studio.voices.recordings import WHOLE_SAMPLES, WHOLE_SECONDS
from csm_core.web.api.routing import Message, TheStudio, TheWorkspace, new_router

router = new_router("/studio/voices")
Seconds = Annotated[float, Field(ge=0, le=limits.RECORDING_SECONDS + 1)]


class LibraryVoice(Message):
    name: str
    id: str | None = None  # a person's own has these
    audio: str | None = None


class ClipPart(Message):
    clip: File
    start: Seconds
    stop: Seconds

    def audio(self, workspace: Workspace) -> Samples:
        whole = workspace.files.audio(self.clip)
        start, stop = (min(int(s * SAMPLE_RATE), len(whole)) for s in (self.start, self.stop))
        if not SAMPLE_RATE <= stop - start <= WHOLE_SAMPLES:
            raise InputError(
                f"Choose at least a second of the recording, and {WHOLE_SECONDS} at most."
            )
        return between(whole, start, stop)


class NewVoice(ClipPart):
    name: Name
    transcript: Text
    consent: bool


@router.get("")
def voices(studio: TheStudio, workspace: TheWorkspace) -> list[LibraryVoice]:
    own = (
        LibraryVoice(name=v.name, id=key, audio=v.audio) for key, v in workspace.voices().items()
    )
    return [*(LibraryVoice(name=name) for name in studio.library.shipped()), *own]


@router.get("/shipped/{name}")
def shipped(studio: TheStudio, name: str) -> FileResponse:
    if not (clip := studio.library.shipped().get(name)):
        raise NotFoundError("There is no such voice. Reload the page.")
    return FileResponse(clip)


@router.post("/transcript")
def transcript(studio: TheStudio, workspace: TheWorkspace, part: ClipPart) -> str:
    options = workspace.settings().for_transcripts
    return studio.transcriber.transcribe(part.audio(workspace), options, workspace.key).result()


@router.post("")
def add(studio: TheStudio, workspace: TheWorkspace, voice: NewVoice) -> None:
    if not voice.consent:
        raise InputError("A voice can be added only with its speaker's consent.")
    studio.library.add(workspace, voice.name, voice.audio(workspace), voice.transcript)


@router.put("/{voice}/name")
def rename(
    studio: TheStudio, workspace: TheWorkspace, voice: Id, name: Annotated[Name, Body(embed=True)]
) -> None:
    studio.library.rename(workspace, voice, name)


@router.delete("/{voice}")
def delete(workspace: TheWorkspace, voice: Id) -> None:
    workspace.set_voice_deleted(voice, True)


@router.post("/{voice}/restore")
def restore(workspace: TheWorkspace, voice: Id) -> None:
    workspace.set_voice_deleted(voice, False)

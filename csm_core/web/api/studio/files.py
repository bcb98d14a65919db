"""Audio to and from the page: stored files, the library's voices, and recordings as turns."""

from functools import partial
from pathlib import Path
from typing import Annotated

from fastapi import Query, Request
from fastapi.responses import FileResponse

from csm_core import limits
from csm_core.jobs import one_step
from csm_core.jobs.resources import READING
from csm_core.studio.conversation.speakers import next_speaker
from csm_core.studio.conversation.values import Id, Text
from csm_core.studio.recordings.listening import ADDING_A_RECORDING
from csm_core.web.api.routing import Message, TheStudio, TheWorkspace, new_router
from csm_core.web.api.studio.opened import Opened
from csm_core.web.api.studio.views import ConversationChanges
from csm_core.web.api.uploads import FILE_NAME_CHARACTERS, uploaded_blocks
from csm_core.web.api.waiting import result_of

router = new_router("/studio")


class LibraryVoice(Message):
    """A voice that a speaker can be given."""

    name: str
    audio: str | None = None  # the stored file of a person's own voice; a shipped one has none


@router.get("/files/{name}")
def stored(workspace: TheWorkspace, name: str) -> FileResponse:
    """Send one of the workspace's stored files."""
    path = workspace.files.path(name)
    headers = {"cache-control": "private, no-cache", "x-content-type-options": "nosniff"}
    media_type = "audio/flac" if path.suffix == ".flac" else "application/octet-stream"
    return FileResponse(path, headers=headers, media_type=media_type)


@router.get("/voices")
def voices(studio: TheStudio, workspace: TheWorkspace) -> list[LibraryVoice]:
    """List the person's own voices, and then the shipped ones."""
    own_voices = [
        LibraryVoice(name=voice.name, audio=voice.audio) for voice in workspace.voices().values()
    ]
    shipped_voices = [LibraryVoice(name=name) for name in studio.library.shipped_for(workspace)]
    return own_voices + shipped_voices


@router.get("/voices/shipped/{name}")
def shipped(studio: TheStudio, name: str) -> FileResponse:
    """Send the clip of a voice that comes with the studio or the model."""
    return FileResponse(studio.library.clip_of(name))


@router.post("/conversations/{conversation}/recordings")
async def record(
    request: Request,
    opened: Opened,
    name: str,
    speaker: Id | None = None,
    transcript: Text = "",
    people: Annotated[int | None, Query(ge=1, le=limits.PEOPLE)] = None,
) -> ConversationChanges:
    """Add a recording as the last turn, by default of the speaker who is next.

    The request's whole body is the file, and `name` is what the person calls it. `people` is how
    many speak in it, if that is known.
    """
    workspace = opened.workspace
    jobs = opened.studio.jobs
    name = name[-FILE_NAME_CHARACTERS:]

    def add(path: Path) -> ConversationChanges:
        speaker_id = next_speaker(opened.snapshot()) if speaker is None else speaker
        opened.studio.recordings.add(opened, speaker_id, path, name, transcript, people)
        return opened.changes()

    with (
        jobs.open(
            ADDING_A_RECORDING, workspace.job_owner, title=name, conversation=opened.id
        ) as job,
        workspace.files.scratch() as scratch,
    ):
        path = scratch / "upload"
        with path.open("wb") as file:
            async for block in uploaded_blocks(request, workspace, job, name):
                file.write(block)
        # A recording that has arrived whole is kept, even if its tab is closed now.
        steps = one_step(partial(add, path))
        return await result_of(jobs.run(job, READING, steps))

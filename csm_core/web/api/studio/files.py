"""Audio to and from the page: stored files, the library's voices, and recordings as turns."""

from pathlib import Path

from anyio import to_thread
from fastapi import Request
from fastapi.responses import FileResponse

from csm_core import limits
from csm_core.studio.conversation.speakers import next_speaker
from csm_core.studio.conversation.values import Id, Text
from csm_core.web.api.routing import (
    Message,
    TheStudio,
    TheWorkspace,
    new_router,
    threads_for,
)
from csm_core.web.api.studio.opened import Opened
from csm_core.web.api.studio.views import ConversationChanges
from csm_core.web.responses import blocks_of

router = new_router("/studio")
AT_ONCE = 16  # uploads that are worked on, each in little memory, on threads of their own


class LibraryVoice(Message):
    name: str
    audio: str | None = None  # of a person's own


@router.get("/files/{name}")
def stored(workspace: TheWorkspace, name: str) -> FileResponse:
    path = workspace.files.path(name)
    headers = {"cache-control": "private, no-cache", "x-content-type-options": "nosniff"}
    media_type = "audio/flac" if path.suffix == ".flac" else "application/octet-stream"
    return FileResponse(path, headers=headers, media_type=media_type)


@router.get("/voices")
def voices(studio: TheStudio, workspace: TheWorkspace) -> list[LibraryVoice]:
    own = (
        LibraryVoice(name=voice.name, audio=voice.audio) for voice in workspace.voices().values()
    )
    return [*own, *(LibraryVoice(name=name) for name in studio.library.shipped_for(workspace))]


@router.get("/voices/shipped/{name}")
def shipped(studio: TheStudio, name: str) -> FileResponse:
    return FileResponse(studio.library.clip_of(name))


@router.post("/conversations/{conversation}/recordings")
async def record(
    request: Request,
    opened: Opened,
    name: str,
    speaker: Id | None = None,
    transcript: Text = "",
) -> ConversationChanges:
    """The request's whole body is the file, and `name` is what the person calls it."""
    workspace, name = opened.workspace, name[-200:]
    most = min(limits.UPLOAD_BYTES, workspace.quota or limits.UPLOAD_BYTES)

    def add(path: Path) -> ConversationChanges:
        who = next_speaker(opened.snapshot()) if speaker is None else speaker
        opened.studio.recordings.add(opened, who, path, name, transcript)
        return opened.changes()

    with workspace.files.scratch() as scratch:
        with (path := scratch / "upload").open("wb") as file:
            async for block in blocks_of(request, most, name):
                file.write(block)
        return await to_thread.run_sync(add, path, limiter=threads_for(request, "uploads", AT_ONCE))

"""Files that the page fetches: stored audio, exports, and its own scripts and styles."""

from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryFile, gettempdir
from typing import IO, Literal
from urllib.parse import quote

from fastapi.responses import FileResponse, StreamingResponse

from csm_core.errors import NotFoundError
from csm_core.studio.conversation.schema import Id, Pause
from csm_core.studio.conversation.timeline import PAUSE, Timeline
from csm_core.studio.export import project
from csm_core.studio.export.mix import CAPTION_KINDS, Mix, file_name
from csm_core.studio.store.database import storage_errors
from csm_core.web.api.routing import Message, TheStudio, TheUser, new_router
from csm_core.web.api.studio.opened import Opened
from csm_core.web.middleware.access import TOKEN

router = new_router("/studio")
STATIC = Path(__file__).parents[2] / "static"
MEDIA_TYPES = {".js": "text/javascript", ".css": "text/css", ".flac": "audio/flac"}
NAMED = 5  # of the things that a project lacks


class Export(Message):
    kind: Literal["wav", "flac", "mp3", "opus", "srt", "vtt", "project"]
    pause: Pause = PAUSE
    tracks: bool = False
    turn: Id | None = None


@router.get("/files/{name}")
def stored(studio: TheStudio, user: TheUser, name: str, workspace: str = "") -> FileResponse:
    # An <audio> can't send the token. The folder's name opens only files whose names are known.
    by_name = not user.is_owner and TOKEN.fullmatch(workspace)
    return _file((studio.visitor_in(workspace) if by_name else user.workspace).files.path(name))


@router.get("/static/{name}")
async def static(name: str) -> FileResponse:
    if name not in (path.name for path in STATIC.iterdir()):
        raise NotFoundError("The studio has nothing of that name. Reload the page.")
    return _file(STATIC / name)


@router.post("/conversations/{conversation}/export")
def export(opened: Opened, asked: Export) -> StreamingResponse:
    """The header x-notice says what the file lacks, if anything."""
    with storage_errors(Path(gettempdir())), ExitStack() as on_failure:
        file = on_failure.enter_context(TemporaryFile())
        name, lost = _write(opened, asked, file)
        on_failure.pop_all()  # it stays open until it has been sent
    headers = {"content-disposition": f"attachment; filename*=UTF-8''{quote(name)}"}
    if lost:
        more = f"; and {len(lost) - NAMED} more" if len(lost) > NAMED else ""
        headers["x-notice"] = quote(
            "Some files are missing or damaged, so the project lacks "
            f"{'; '.join(lost[:NAMED])}{more}. {project.LEFT_OUT} inside it has the list."
        )
    return StreamingResponse(_read(file), headers=headers, media_type="application/octet-stream")


def _write(opened: Opened, asked: Export, file: IO[bytes]) -> tuple[str, list[str]]:
    """Returns the name to save it under, and what had to be left out."""
    conversation, files = opened.snapshot().conversation, opened.workspace.files
    title = conversation.title
    if asked.kind == "project":
        return file_name(title, project.SUFFIX), project.write_project(conversation, files, file)
    mix = Mix(timeline := Timeline(conversation, asked.pause, asked.turn), files)
    if asked.tracks and asked.kind not in CAPTION_KINDS:
        mix.write_tracks(file, asked.kind)
        return file_name(title, "zip"), []
    mix.write(file, asked.kind)
    return file_name(f"{title} {timeline.placed[0].number if asked.turn else ''}", asked.kind), []


def _file(path: Path) -> FileResponse:
    headers = {"cache-control": "private, no-cache", "x-content-type-options": "nosniff"}
    media_type = MEDIA_TYPES.get(path.suffix, "application/octet-stream")
    return FileResponse(path, headers=headers, media_type=media_type)


def _read(file: IO[bytes]) -> Iterator[bytes]:
    with file:
        file.seek(0)
        while block := file.read(1 << 20):
            yield block

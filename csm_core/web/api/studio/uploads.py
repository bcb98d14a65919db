"""Files that the page sends, each as a request's whole body. None passes through Gradio's cache."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TypeVar

from anyio import to_thread
from fastapi import Request

from csm_core import limits
from csm_core.audio.files import open_audio
from csm_core.audio.level import as_context, outline
from csm_core.audio.watermark import detect
from csm_core.rates import SAMPLE_RATE
from csm_core.studio.conversation.casting import next_speaker
from csm_core.studio.conversation.schema import SpeakerId, Text
from csm_core.studio.export.project import import_project
from csm_core.studio.voices.recordings import excerpt
from csm_core.text.script.reader import read_text
from csm_core.web.api.routing import Message, TheWorkspace, new_router, threads_for
from csm_core.web.api.studio.opened import Opened
from csm_core.web.api.studio.views import ConversationChanges
from csm_core.web.middleware.access import user_of
from csm_core.web.responses import blocks_of

router = new_router("/studio")
AT_ONCE = 16  # uploads that are worked on, each in little memory, on threads of their own
T = TypeVar("T")


class Clip(Message):
    clip: str
    seconds: float
    suggested: float  # seconds to keep
    outline: str


class Verdict(Message):
    marked: bool
    verdict: str


@router.post("/conversations/{conversation}/recordings")
async def record(
    request: Request,
    opened: Opened,
    name: str,
    speaker: SpeakerId | None = None,
    transcript: Text = "",
) -> ConversationChanges:
    def add(path: Path, name: str) -> ConversationChanges:
        who = next_speaker(opened.snapshot()) if speaker is None else speaker
        opened.studio.recordings.add(opened.workspace, opened.id, who, path, name, transcript)
        return opened.changes()

    return await _received(request, name, add)


@router.post("/uploads/clip")
async def clip(request: Request, workspace: TheWorkspace, name: str) -> Clip:
    """A recording to cut a voice from. Unless that is saved, it goes as deleted things do."""

    def prepare(path: Path, name: str) -> Clip:
        with open_audio(path, name, folder=path.parent) as decoded:
            audio = as_context(decoded, name)
            return Clip(
                clip=workspace.files.put_audio(audio),
                seconds=len(audio) / SAMPLE_RATE,
                suggested=len(excerpt(audio)) / SAMPLE_RATE,
                outline=outline(audio, 120),
            )

    return await _received(request, name, prepare)


@router.post("/uploads/script")
async def script(request: Request, name: str) -> str:
    return await _received(request, name, read_text, limits.SCRIPT_BYTES)


@router.post("/uploads/project")
async def project(request: Request, workspace: TheWorkspace, name: str) -> str:
    return await _received(request, name, partial(import_project, workspace), limits.PROJECT_BYTES)


@router.post("/uploads/detect")
async def watermark(request: Request, name: str) -> Verdict:
    def look(path: Path, name: str) -> Verdict:
        with open_audio(path, name, folder=path.parent) as audio:
            found = detect(audio)
        return Verdict(marked=found.marked, verdict=found.verdict(name))

    return await _received(request, name, look)


async def _received(
    request: Request, name: str, use: Callable[[Path, str], T], most: int | None = None
) -> T:
    """`name` is the file's as the person knows it."""
    workspace, name, most = user_of(request).workspace, name[-200:], most or limits.UPLOAD_BYTES
    with workspace.files.scratch() as scratch:
        with (path := scratch / "upload").open("wb") as file:
            async for block in blocks_of(request, min(most, workspace.quota or most), name):
                file.write(block)
        return await to_thread.run_sync(
            use, path, name, limiter=threads_for(request, "uploads", AT_ONCE)
        )

"""Receives an uploaded recording, as the first part of the job that will read it."""

from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from shutil import copyfileobj
from typing import Any

from starlette.datastructures import FormData, UploadFile
from starlette.requests import Request

from csm_core import limits
from csm_core.errors import InputError
from csm_core.jobs import Job, claimed_disk
from csm_core.scratch import scratch_folder
from csm_core.studio.store.workspace import Workspace
from csm_core.web.internals import parse_multipart
from csm_core.web.responses import blocks_of

PROGRESS_WHEN_RECEIVED = 0.2
MAX_FIELDS = 50
FILE_NAME_CHARACTERS = 200  # that messages show, from the name's end


async def uploaded_blocks(
    request: Request, workspace: Workspace, job: Job[Any], name: str
) -> AsyncIterator[bytes]:
    """Yield a request's body. Its bytes count to the owner's share until the job ends."""
    max_bytes = min(limits.UPLOAD_BYTES, workspace.quota or limits.UPLOAD_BYTES)
    expected_bytes = int(request.headers.get("content-length", max_bytes))
    async for block in blocks_of(request, max_bytes, name):
        job.check_not_cancelled()
        job.registry.claim_disk(job, len(block))
        job.report(PROGRESS_WHEN_RECEIVED * job.disk_bytes / max(expected_bytes, 1))
        yield block
    job.portion = PROGRESS_WHEN_RECEIVED, 1


@dataclass(frozen=True)
class RecordingForm:
    """The multipart form in which OpenAI's clients send a recording."""

    fields: FormData
    upload: UploadFile

    @property
    def file_name(self) -> str:
        """The recording's name as the caller knows it, which messages use."""
        return Path(self.upload.filename or "The file").name[-FILE_NAME_CHARACTERS:]

    @contextmanager
    def saved(self) -> Iterator[Path]:
        """Copy the recording into a folder of its own, which is removed after the block."""
        with scratch_folder() as scratch, claimed_disk() as claim:
            claim(self.upload.size or 0)  # The copy takes room beside the parser's own file.
            path = scratch / "upload"
            with path.open("wb") as file:
                copyfileobj(self.upload.file, file)
            yield path


@asynccontextmanager
async def recording_form(
    request: Request, workspace: Workspace, job: Job[Any], field: str
) -> AsyncIterator[RecordingForm]:
    """Read a form that has one recording, in the field of this name, and title the job by it."""
    not_as_expected = InputError(f"Send the recording as the field `{field}` of a multipart form.")
    if not request.headers.get("content-type", "").startswith("multipart/form-data"):
        raise not_as_expected
    blocks = uploaded_blocks(request, workspace, job, "The recording")
    try:
        fields = await parse_multipart(request.headers, blocks, max_files=1, max_fields=MAX_FIELDS)
    except ValueError as error:
        raise not_as_expected from error
    try:
        upload = fields.get(field)
        if not isinstance(upload, UploadFile):
            raise not_as_expected
        form = RecordingForm(fields, upload)
        job.title = form.file_name
        yield form
    finally:
        await fields.close()

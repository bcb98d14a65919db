"""Reads the multipart forms in which OpenAI's clients send a recording."""

from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from shutil import copyfileobj
from typing import Any

from starlette.datastructures import FormData, UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import Request

from csm_core import limits
from csm_core.errors import InputError
from csm_core.scratch import scratch_folder
from csm_core.studio.store.workspace import Workspace
from csm_core.web.responses import blocks_of

MOST_FIELDS = 50


@dataclass(frozen=True)
class RecordingForm:
    fields: FormData
    upload: UploadFile

    @property
    def file_name(self) -> str:
        """The recording's name as the caller knows it, for messages."""
        return Path(self.upload.filename or "The file").name[-200:]

    @contextmanager
    def saved(self) -> Iterator[Path]:
        """Copy the recording into a folder of its own, which goes at the end of the block."""
        with scratch_folder() as scratch:
            path = scratch / "upload"
            with path.open("wb") as file:
                copyfileobj(self.upload.file, file)
            yield path


@asynccontextmanager
async def recording_form(
    request: Request, workspace: Workspace, field: str
) -> AsyncIterator[RecordingForm]:
    """Read a form that has one recording, in the field of this name."""
    not_as_expected = InputError(f"Send the recording as the field `{field}` of a multipart form.")
    if not request.headers.get("content-type", "").startswith("multipart/form-data"):
        raise not_as_expected
    most = min(limits.UPLOAD_BYTES, workspace.quota or limits.UPLOAD_BYTES)
    blocks: Any = blocks_of(request, most, "The recording")
    parser = MultiPartParser(request.headers, blocks, max_files=1, max_fields=MOST_FIELDS)
    try:
        form = await parser.parse()
    except (MultiPartException, ValueError) as error:
        raise not_as_expected from error
    try:
        upload = form.get(field)
        if not isinstance(upload, UploadFile):
            raise not_as_expected
        yield RecordingForm(form, upload)
    finally:
        await form.close()

"""The HTTP routes beside Gradio's."""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryFile, gettempdir
from typing import IO, Any
from urllib.parse import quote

from anyio import CapacityLimiter, to_thread
from pydantic import TypeAdapter
from pydantic_core import to_json
from starlette.requests import Request
from starlette.responses import FileResponse, JSONResponse, Response, StreamingResponse
from starlette.routing import BaseRoute, Route

from csm_core import limits
from csm_core.errors import NotFoundError
from csm_core.studio.store.database import storage_errors
from csm_core.studio.studio import Studio
from csm_core.web.access import TOKEN, person_of
from csm_core.web.actions import ACTIONS, Actions
from csm_core.web.responses import answering_errors, blocks_of, body_of
from csm_core.web.speech_api import SpeechApi
from csm_core.web.transfers import UPLOADS, Download, Upload

STATIC = Path(__file__).with_name("static")
MEDIA_TYPES = {".js": "text/javascript", ".css": "text/css"}
UPLOADS_AT_ONCE = 16  # that are worked on, each in little memory, on threads of their own
ARGUMENTS = TypeAdapter(dict[str, Any])


def build_routes(studio: Studio, stopped: deque[str]) -> list[BaseRoute]:
    uploads = CapacityLimiter(UPLOADS_AT_ONCE)

    async def health(_: Request) -> Response:
        status = asdict(studio.models.status())
        del status["detail"]  # this route needs no login, and a cause can name a path
        return JSONResponse({"ready": studio.models.ready, **status})

    async def action(request: Request) -> Response:
        arguments = ARGUMENTS.validate_json(await body_of(request))
        actions = Actions(studio, person_of(request), stopped)
        return await _answer(_named(ACTIONS, request), actions, arguments)

    async def upload(request: Request) -> Response:
        function, arguments = _named(UPLOADS, request), dict(request.query_params)
        name = arguments.pop("name", "The file")[-200:]
        most = limits.PROJECT_BYTES if function is UPLOADS["project"] else limits.UPLOAD_BYTES
        most = min(most, person_of(request).workspace.quota or most)
        with person_of(request).workspace.files.scratch() as scratch:
            with (path := scratch / "upload").open("wb") as file:
                async for block in blocks_of(request, most, name):
                    file.write(block)
            received = Upload(studio, person_of(request).workspace, path, name)
            return await _answer(function, received, arguments, uploads)

    async def export(request: Request) -> Response:
        arguments = ARGUMENTS.validate_json(await body_of(request))
        with storage_errors(Path(gettempdir())), ExitStack() as on_failure:
            file = on_failure.enter_context(TemporaryFile())
            download = Download(person_of(request).workspace, file)
            name = await to_thread.run_sync(lambda: download.export(**arguments))
            on_failure.pop_all()  # it stays open until it has been sent
        headers = {"content-disposition": f"attachment; filename*=UTF-8''{quote(name)}"}
        if download.notice:
            headers["x-notice"] = quote(download.notice)
        return StreamingResponse(
            _read(file), headers=headers, media_type="application/octet-stream"
        )

    async def stored(request: Request) -> Response:
        person, folder = person_of(request), request.query_params.get("workspace", "")
        # An <audio> can't send the token. The folder's name opens only files whose names are known.
        by_name = not person.is_owner and TOKEN.fullmatch(folder)
        workspace = studio.visitor_in(folder) if by_name else person.workspace
        path = workspace.files.path(request.path_params["name"])
        return _file(path, "audio/flac" if path.suffix == ".flac" else "application/octet-stream")

    async def shipped(request: Request) -> Response:
        return FileResponse(_named(studio.library.shipped(), request))

    async def static(request: Request) -> Response:
        path = _named({path.name: path for path in STATIC.iterdir()}, request)
        return _file(path, MEDIA_TYPES.get(path.suffix, "text/plain"))

    speech = SpeechApi(studio)
    routes = [
        ("GET", "/health", health),
        ("POST", "/studio/api/{name}", action),
        ("POST", "/studio/upload/{name}", upload),
        ("POST", "/studio/export", export),
        ("GET", "/studio/files/{name}", stored),
        ("GET", "/studio/voices/{name}", shipped),
        ("GET", "/studio/static/{name}", static),
        ("POST", "/v1/audio/speech", speech.speech),
        ("GET", "/v1/audio/voices", speech.voices),
        ("GET", "/v1/models", speech.models),
    ]
    return [Route(path, answering_errors(f), methods=[method]) for method, path, f in routes]


def _named(table: dict[str, Any], request: Request) -> Any:
    if request.path_params["name"] not in table:
        raise NotFoundError("The studio has nothing of that name. Reload the page.")
    return table[request.path_params["name"]]


async def _answer(
    function: Callable[..., Any],
    target: object,
    arguments: dict[str, Any],
    threads: CapacityLimiter | None = None,
) -> Response:
    body = await to_thread.run_sync(lambda: to_json(function(target, **arguments)), limiter=threads)
    return Response(body, media_type="application/json")


def _file(path: Path, media_type: str) -> Response:
    headers = {"cache-control": "private, no-cache", "x-content-type-options": "nosniff"}
    return FileResponse(path, headers=headers, media_type=media_type)


def _read(file: IO[bytes]) -> Iterator[bytes]:
    with file:
        file.seek(0)
        while block := file.read(1 << 20):
            yield block

"""A conversation as one file: a zip of project.json and the files that it names."""

import zlib
from pathlib import Path
from typing import IO, Annotated, Any
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile

from pydantic import Field, ValidationError

from csm_core import limits
from csm_core.errors import InputError, NotFoundError
from csm_core.jobs import in_portions
from csm_core.studio.conversation import edits
from csm_core.studio.conversation.conversation import Conversation, files_of
from csm_core.studio.conversation.invariants import InvariantError
from csm_core.studio.conversation.records import Details, Speaker, Turn
from csm_core.studio.conversation.take import Recording, StoredTake
from csm_core.studio.conversation.values import Record, Several
from csm_core.studio.export.project_checks import (
    check_counts,
    check_sounds,
    parse_index,
    samples_in,
)
from csm_core.studio.export.salvage import salvage
from csm_core.studio.recordings.leftovers import without_leftovers
from csm_core.studio.store.files import Files
from csm_core.studio.store.migration import convert_project
from csm_core.studio.store.tables import FORMAT
from csm_core.studio.store.workspace import Workspace

SUFFIX = "csmstudio"
INDEX = "project.json"
LEFT_OUT = "left-out.txt"
#: What reading a damaged zip, or JSON of the wrong shape, raises.
DAMAGE = (
    *(BadZipFile, zlib.error, EOFError, OSError, RuntimeError),
    *(AttributeError, LookupError, TypeError, ValueError, InvariantError),
)


class Project(Record):
    format: int = FORMAT
    details: Details
    speakers: Annotated[Several[Speaker], Field(min_length=1, max_length=limits.SPEAKERS)]
    turns: Annotated[Several[Turn], Field(max_length=limits.TURNS)]  # in order
    takes: Several[StoredTake]
    recordings: Several[Recording]


def write_project(conversation: Conversation, files: Files, file: IO[bytes]) -> list[str]:
    """Write the turns with their takes, and no sound that they don't use.

    Return a phrase for each thing that is left out because its file is missing or damaged.
    """
    whole, lost = salvage(conversation, files)
    with files.scratch() as scratch:
        shortened = Workspace(scratch).files
        exported = without_leftovers(whole, files, shortened)
        paths = {name: _path(name, shortened, files) for name in sorted(_files_of(exported))}
        index = _index_of(exported)
        # A project that is too large to import is refused now, while something can be done.
        _check_size("The project", sum(path.stat().st_size for path in paths.values()), len(index))
        with ZipFile(file, "w") as archive:
            archive.writestr(INDEX, index, ZIP_DEFLATED)
            for name, path in in_portions(paths.items()):
                archive.write(path, f"files/{name}")
            if lost:
                archive.writestr(LEFT_OUT, "".join(f"{line}\n" for line in lost))
    return lost


def import_project(workspace: Workspace, path: Path, name: str) -> str:
    """Add a project as a conversation, and return its id. No name in the zip is used as a path."""
    try:
        with ZipFile(path) as archive:
            _check_packing(archive, name, path.stat().st_size)
            conversation = _read_index(archive, name)
            for wanted in in_portions(_files_of(conversation)):
                with archive.open(f"files/{wanted}") as entry:
                    if workspace.files.put(entry, wanted.partition(".")[2]) != wanted:
                        raise ValueError("a file has been altered")
        check_sounds(conversation, workspace.files)
        return workspace.conversations.add(conversation)
    except DAMAGE as error:
        raise InputError(
            f"{name} is damaged or not a CSM Studio project ({_cause(error)}). Export it again."
        ) from error


def _index_of(conversation: Conversation) -> bytes:
    project = Project(
        details=conversation.details,
        speakers=tuple(conversation.speakers),
        turns=tuple(conversation.in_order()),
        takes=tuple(conversation.takes.values()),
        recordings=tuple(conversation.recordings.values()),
    )
    local = {"turns": {"__all__": {"position", "failure"}}}  # which mean nothing elsewhere
    return project.model_dump_json(indent=1, exclude=local).encode()


def _read_index(archive: ZipFile, name: str) -> Conversation:
    index = parse_index(archive.read(INDEX), name)
    version = index.get("format", 1)
    if isinstance(version, int) and version > FORMAT:
        raise InputError(f"{name} was made by a newer CSM Studio. Upgrade to open it.")
    check_counts(index)
    if version == FORMAT:
        return _conversation_of(Project.model_validate(index))

    def length_of(file_name: str) -> int:
        with archive.open(f"files/{file_name}") as entry:
            return samples_in(entry)

    return convert_project(index, length_of)


def _conversation_of(project: Project) -> Conversation:
    for records in (project.speakers, project.turns, project.takes, project.recordings):
        if len({record.id for record in records}) < len(records):
            raise ValueError("two of its records have one id")
    conversation = Conversation(items=[project.details, *project.speakers, *project.takes])
    edits.arrange(conversation, list(project.turns))
    for recording in project.recordings:
        if conversation.is_in_use(recording.id):
            conversation.put(recording)
    return conversation


def _files_of(conversation: Conversation) -> set[str]:
    return {name for item in conversation.items() for name in files_of(item)}


def _path(name: str, first: Files, second: Files) -> Path:
    try:
        return first.path(name)
    except NotFoundError:
        return second.path(name)


def _check_packing(archive: ZipFile, name: str, packed: int) -> None:
    """Judge by the sizes that the zip claims, since zipfile reads no more of an entry than that."""
    index = archive.getinfo(INDEX).file_size
    sound = sum(entry.file_size for entry in archive.infolist()) - index
    _check_size(name, sound, index)
    if sound > limits.PROJECT_PACKING * packed:
        raise InputError(
            f"{name} unpacks to more than {limits.PROJECT_PACKING} times its size, "
            "which no sound does. Export it again."
        )


def _check_size(name: str, sound: int, index: int) -> None:
    if sound + index > limits.PROJECT_BYTES or index > limits.PROJECT_INDEX_BYTES:
        raise InputError(
            f"{name} unpacks to more than {limits.PROJECT_BYTES / 1e9:g} GB, or holds more than "
            f"{limits.PROJECT_INDEX_BYTES / 1e6:g} MB of text. Split the conversation."
        )


def _cause(error: Any) -> str:
    if isinstance(error, ValidationError):
        return error.errors()[0]["msg"]
    return error.reason if isinstance(error, InvariantError) else str(error)

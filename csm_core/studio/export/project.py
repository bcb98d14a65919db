"""Writes and reads a project: a conversation as a zip of project.json and the files it uses."""

import zlib
from pathlib import Path
from typing import IO, Annotated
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
LEFT_OUT = "left-out.txt"  # lists what the project lacks, because its files were lost
#: What reading a damaged zip, or JSON of the wrong shape, raises.
DAMAGE_ERRORS = (
    BadZipFile,
    zlib.error,
    EOFError,
    OSError,
    RuntimeError,
    AttributeError,
    LookupError,
    TypeError,
    ValueError,
    InvariantError,
)


class Project(Record):
    """The content of project.json, which is called the index."""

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
    salvaged, lost = salvage(conversation, files)
    with files.scratch() as scratch:
        # Cutting the unused sound out of recordings makes new files. Only the project needs them,
        # so they go into a temporary workspace.
        shortened_files = Workspace(scratch).files
        exported = without_leftovers(salvaged, files, shortened_files)
        names = sorted(_files_of(exported))
        paths = {name: _path_in_either(name, shortened_files, files) for name in names}
        index = _index_of(exported)
        # A project that is too large to import is refused now, while it can still be split.
        sound_bytes = sum(path.stat().st_size for path in paths.values())
        _check_size("The project", sound_bytes, len(index))
        with ZipFile(file, "w") as archive:
            archive.writestr(INDEX, index, ZIP_DEFLATED)
            for name, path in in_portions(paths.items()):
                archive.write(path, f"files/{name}")
            if lost:
                archive.writestr(LEFT_OUT, "".join(f"{line}\n" for line in lost))
    return lost


def import_project(workspace: Workspace, path: Path, name: str) -> str:
    """Add a project as a conversation, and return its id. Messages call the project `name`."""
    try:
        with ZipFile(path) as archive:
            _check_packing(archive, name, path.stat().st_size)
            conversation = _read_index(archive, name)
            for file_name in in_portions(_files_of(conversation)):
                _import_file(archive, file_name, workspace.files)
        check_sounds(conversation, workspace.files)
        return workspace.conversations.add(conversation)
    except DAMAGE_ERRORS as error:
        raise InputError(
            f"{name} is damaged or not a CSM Studio project ({_cause(error)}). Export it again."
        ) from error


def _import_file(archive: ZipFile, file_name: str, files: Files) -> None:
    """Store one of a project's files, and check that its name matches its content.

    The store names each file by its hash, so no name in the zip is ever used as a path.
    """
    _, _, suffix = file_name.partition(".")
    with archive.open(f"files/{file_name}") as entry:
        if files.put(entry, suffix) != file_name:
            raise ValueError("a file has been altered")


def _index_of(conversation: Conversation) -> bytes:
    project = Project(
        details=conversation.details,
        speakers=tuple(conversation.speakers),
        turns=tuple(conversation.in_order()),
        takes=tuple(conversation.takes.values()),
        recordings=tuple(conversation.recordings.values()),
    )
    # These fields of each turn mean nothing in another workspace.
    local_fields = {"turns": {"__all__": {"position", "failure"}}}
    return project.model_dump_json(indent=1, exclude=local_fields).encode()


def _read_index(archive: ZipFile, name: str) -> Conversation:
    """Read the conversation from a project's index, in this format or an older one."""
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
    """Build a conversation from a project's records, without recordings that no take uses."""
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
    """Return the names of all the stored files that a conversation needs."""
    return {name for item in conversation.items() for name in files_of(item)}


def _path_in_either(name: str, first: Files, second: Files) -> Path:
    try:
        return first.path(name)
    except NotFoundError:
        return second.path(name)


def _check_packing(archive: ZipFile, name: str, packed_bytes: int) -> None:
    """Refuse a zip that would unpack to too much.

    The sizes that the zip claims can be trusted, since zipfile reads no more of an entry than that.
    """
    index_bytes = archive.getinfo(INDEX).file_size
    sound_bytes = sum(entry.file_size for entry in archive.infolist()) - index_bytes
    _check_size(name, sound_bytes, index_bytes)
    if sound_bytes > limits.PROJECT_PACKING * packed_bytes:
        raise InputError(
            f"{name} unpacks to more than {limits.PROJECT_PACKING} times its size, "
            "which no sound does. Export it again."
        )


def _check_size(name: str, sound_bytes: int, index_bytes: int) -> None:
    if sound_bytes + index_bytes > limits.PROJECT_BYTES or index_bytes > limits.PROJECT_INDEX_BYTES:
        raise InputError(
            f"{name} unpacks to more than {limits.PROJECT_BYTES / 1e9:g} GB, or holds more than "
            f"{limits.PROJECT_INDEX_BYTES / 1e6:g} MB of text. Split the conversation."
        )


def _cause(error: Exception) -> str:
    """Say in a few words what is wrong with a damaged project."""
    if isinstance(error, ValidationError):
        return error.errors()[0]["msg"]
    return error.reason if isinstance(error, InvariantError) else str(error)

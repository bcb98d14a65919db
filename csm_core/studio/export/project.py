"""A whole conversation as one file: a zip of project.json and the files that it names."""

import json
import zlib
from pathlib import Path
from typing import IO, Annotated, Self
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile

import soundfile
from pydantic import Field, ValidationError, model_validator

from csm_core import limits
from csm_core.errors import InputError
from csm_core.rates import SAMPLE_RATE
from csm_core.studio.conversation.schema import (
    FORMAT,
    Conversation,
    Name,
    Record,
    Speaker,
    StoredTake,
    Turn,
)
from csm_core.studio.export.salvage import salvage
from csm_core.studio.store.files import Files
from csm_core.studio.store.workspace import Workspace

SUFFIX = "csmstudio"
INDEX = "project.json"
LEFT_OUT = "left-out.txt"


class Project(Record):
    format: int = FORMAT
    title: Name
    speakers: Annotated[tuple[Speaker, ...], Field(min_length=1, max_length=limits.SPEAKERS)]
    turns: Annotated[tuple[Turn, ...], Field(max_length=limits.TURNS)]
    takes: tuple[StoredTake, ...]
    independent: bool = False

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        owners = {take.id: take.turn for take in self.takes}
        if len({turn.id for turn in self.turns}) < len(self.turns):
            raise ValueError("two turns have one id")
        for turn in self.turns:
            if turn.kind == "speech" and turn.speaker >= len(self.speakers):
                raise ValueError("a turn's speaker is missing")
            if turn.chosen and (owners.get(turn.chosen) != turn.id or turn.kind != "speech"):
                raise ValueError("a turn's take is missing")
        return self

    def sounds(self) -> dict[str, int]:
        """Each audio file, with its length in samples."""
        voices = [speaker.voice for speaker in self.speakers if speaker.voice]
        return {v.audio: v.samples for v in voices} | {t.audio: t.samples for t in self.takes}

    def files(self) -> list[str]:
        originals = [take.original for take in self.takes]
        originals += [take.source.audio for take in self.takes if take.source]
        codes = [take.generation.codes for take in self.takes if take.generation]
        return sorted(filter(None, {*self.sounds(), *originals, *codes}))


def write_project(conversation: Conversation, files: Files, file: IO[bytes]) -> list[str]:
    """Returns what had to be left out, because its file is missing or damaged."""
    conversation, lost = salvage(conversation, files)
    project = Project(
        title=conversation.title,
        speakers=conversation.speakers,
        turns=tuple(conversation.in_order()),
        takes=tuple(conversation.takes.values()),
        independent=conversation.independent,
    )
    index = project.model_dump_json(indent=1).encode()
    sound = sum(files.path(name).stat().st_size for name in project.files())
    _check_size("The project", sound + len(index), len(index))  # or it could never be imported
    with ZipFile(file, "w") as archive:
        archive.writestr(INDEX, index, ZIP_DEFLATED)
        for name in project.files():
            archive.write(files.path(name), f"files/{name}")
        if lost:
            archive.writestr(LEFT_OUT, "".join(f"{line}\n" for line in lost))
    return lost


def import_project(workspace: Workspace, path: Path, name: str) -> str:
    """Returns the new conversation's id. No name in the zip is ever used as a path."""
    try:
        with ZipFile(path) as archive:
            project = _read_index(archive, name)
            for wanted in project.files():
                with archive.open(f"files/{wanted}") as entry:
                    if workspace.files.put(entry, wanted.partition(".")[2]) != wanted:
                        raise ValueError("a file has been altered")
        for sound, samples in project.sounds().items():
            if _length(workspace, sound) != samples:
                raise ValueError("an audio file isn't as described")
            if not 0 < samples / SAMPLE_RATE <= 2 * limits.RECORDING_SECONDS:
                raise ValueError("an audio file is empty or too long")
        for take in project.takes:
            if take.source and take.source.start + take.samples > _length(
                workspace, take.source.audio
            ):
                raise ValueError("a take isn't part of its recording")
    except (BadZipFile, zlib.error, EOFError, KeyError, OSError, RuntimeError, ValueError) as error:
        cause = error.errors()[0]["msg"] if isinstance(error, ValidationError) else error
        raise InputError(
            f"{name} is damaged or not a CSM Studio project ({cause}). Export it again."
        ) from error
    turns, takes = {t.id: t for t in project.turns}, {t.id: t for t in project.takes}
    conversation = Conversation("", project.title, project.speakers, tuple(turns), turns, takes)
    conversation.independent = project.independent
    return workspace.conversations.add(conversation)


def _length(workspace: Workspace, sound: str) -> int:
    found = soundfile.info(workspace.files.path(sound))
    return found.frames if (found.samplerate, found.channels) == (SAMPLE_RATE, 1) else -1


def _read_index(archive: ZipFile, name: str) -> Project:
    # zipfile reads no more of an entry than the size that it claims.
    unpacked = sum(entry.file_size for entry in archive.infolist())
    _check_size(name, unpacked, archive.getinfo(INDEX).file_size)
    with archive.open(INDEX) as entry:
        index = json.loads(entry.read(limits.PROJECT_INDEX_BYTES))
    if isinstance(index, dict) and index.get("format") not in (None, *range(1, FORMAT + 1)):
        raise InputError(f"{name} was made by a newer CSM Studio. Upgrade to open it.")
    return Project.model_validate(index)


def _check_size(name: str, whole: int, index: int) -> None:
    if whole > limits.PROJECT_BYTES or index > limits.PROJECT_INDEX_BYTES:
        raise InputError(
            f"{name} unpacks to more than {limits.PROJECT_BYTES / 1e9:g} GB, or holds more than "
            f"{limits.PROJECT_INDEX_BYTES / 1e6:g} MB of text. Split the conversation."
        )

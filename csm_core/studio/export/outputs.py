"""Checks and writes the files that a command is asked for: a mix, captions, and each line."""

import os
import sys
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from shutil import copyfileobj
from tempfile import TemporaryFile

from csm_core.audio.encoding import kind_of
from csm_core.errors import InputError
from csm_core.scratch import replacing
from csm_core.studio.conversation.conversation import Conversation
from csm_core.studio.conversation.phrases import listed
from csm_core.studio.conversation.staleness import Staleness
from csm_core.studio.conversation.timeline import PAUSE, Timeline, exported_turns
from csm_core.studio.export.lines import (
    MANIFEST,
    Writer,
    check_names,
    files_in_manifest,
    line_files,
    lines_of,
)
from csm_core.studio.export.mix import CAPTION_KINDS, Mix
from csm_core.studio.export.notices import export_notice
from csm_core.studio.export.sound import SoundOptions
from csm_core.studio.store.database import storage_errors
from csm_core.studio.store.files import Files
from csm_core.text.asides import Silence

STANDARD_OUTPUT = Path("-")
REMOVED_FOLDER = "removed"  # within `each`, for the files of lines that are no longer there


@dataclass(frozen=True)
class OutputFiles:
    """The paths to which a conversation is to be written, and the options for its sound."""

    mix: Path | None = None
    each: Path | None = None  # a folder, which gets a file for each line
    captions: Path | None = None
    pause: Silence = PAUSE
    finish: SoundOptions = field(default_factory=SoundOptions)

    def check(self) -> None:
        """Refuse what can't be written, before anything is spoken."""
        if self.mix == STANDARD_OUTPUT and sys.stdout.isatty():
            raise InputError("With -o -, send the output to a file or into another program.")
        kind = kind_of(self.mix) if self.mix and self.mix != STANDARD_OUTPUT else "wav"
        if self.finish.markers and kind != "wav":
            raise InputError("Only a .wav file holds markers. For others, --captions takes a .txt.")
        if self.captions:
            kind_of(self.captions, CAPTION_KINDS)  # raises for any other suffix
        if self.each:
            _check_folder(self.each)

    def check_overwrites(self, inputs: Iterable[Path], conversation: Conversation) -> None:
        """Refuse to write two lines to one file, or to replace or move one of the `inputs`."""
        touched = [path for path in (self.mix, self.captions) if path and path != STANDARD_OUTPUT]
        if self.each:
            lines = lines_of(conversation)
            check_names(lines)
            names = {f"{line.stem}.wav" for line in lines}
            names.add(MANIFEST)
            names.update(files_in_manifest(self.each))
            touched += [self.each / name for name in names]
        existing = [path for path in touched if path.exists()]
        for source in inputs:
            if source.is_file() and any(source.samefile(path) for path in existing):
                raise InputError(
                    f"{source} is read by this command, and would be written over. "
                    "Copy it elsewhere first, or write to another place."
                )

    def write(self, staleness: Staleness, files: Files) -> list[str]:
        """Write `staleness.conversation`, and return notices about the files."""
        conversation = staleness.conversation
        notices = [export_notice(staleness, exported_turns(conversation))]
        timeline = Timeline(conversation, self.pause)
        paths = [path for path in (self.mix, self.captions) if path]
        # An empty mix is refused here, before any file has been moved.
        mixes = {path: Mix(timeline, files, self.finish) for path in paths}
        if self.each:
            notices.append(self._write_each(self.each, staleness, files))
        for path, mix in mixes.items():
            kind = path.suffix[1:].lower() or "wav"  # standard output has no suffix
            _write(path, partial(mix.write, kind=kind))
        return [notice for notice in notices if notice]

    def _write_each(self, folder: Path, staleness: Staleness, files: Files) -> str:
        """Write a file for each line, and move aside the files that only the old manifest lists.

        Return a notice that names the moved files, or an empty string.
        """
        folder.mkdir(parents=True, exist_ok=True)
        earlier = files_in_manifest(folder)
        written = set()
        for name, write in line_files(staleness, files, "wav", self.finish):
            _write(folder / name, write)
            written.add(_identity(folder / name))
        obsolete = [name for name in earlier if _identity(folder / name) not in written]
        if not obsolete:
            return ""
        removed_folder = folder / REMOVED_FOLDER
        with storage_errors(folder):
            removed_folder.mkdir(exist_ok=True)
            for name in obsolete:
                (folder / name).replace(_free_path(removed_folder / name))
        return (
            "The files of lines that are gone, or are no longer spoken, have been moved to "
            f"{removed_folder}: {listed(obsolete)}."
        )


def _check_folder(folder: Path) -> None:
    """Raise unless the folder can be written to, or can be made."""
    candidates = [folder, *folder.absolute().parents]
    nearest = next(path for path in candidates if path.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise InputError(f"{folder} can't be a folder of yours. Choose another.")


def _free_path(path: Path) -> Path:
    """Return this path if it is free, or else the first free one of "name (2)", "name (3)"…."""
    candidate = path
    number = 1
    while candidate.exists():
        number += 1
        candidate = path.with_stem(f"{path.stem} ({number})")
    return candidate


def _identity(path: Path) -> tuple[int, str]:
    """Identify a file, even on a file system that ignores the case of names."""
    return path.stat().st_ino, path.name.casefold()


def _write(path: Path, write: Writer) -> None:
    """Write a file, or standard output, only once all of its content is there."""
    if path != STANDARD_OUTPUT:
        with replacing(path) as file:
            write(file)
        return
    # An encoder goes back to put the length into its header, which it can't do in a pipe.
    with TemporaryFile() as seekable:
        write(seekable)
        seekable.seek(0)
        copyfileobj(seekable, sys.stdout.buffer)
        sys.stdout.buffer.flush()

"""The files that a command writes."""

import os
import sys
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, count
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
    Write,
    check_names,
    files_in_manifest,
    line_files,
    lines_of,
)
from csm_core.studio.export.mix import CAPTION_KINDS, Mix
from csm_core.studio.export.notices import export_notice
from csm_core.studio.export.sound import Finish
from csm_core.studio.store.database import storage_errors
from csm_core.studio.store.files import Files
from csm_core.text.asides import Silence

STANDARD_OUTPUT = Path("-")
REMOVED = "removed"  # the folder, within `each`, for the files of lines that are no longer there


@dataclass(frozen=True)
class Outputs:
    mix: Path | None = None
    each: Path | None = None  # a folder, for a file for each line
    captions: Path | None = None
    pause: Silence = PAUSE
    finish: Finish = field(default_factory=Finish)

    def check(self) -> None:
        """Refuse what can't be written, before anything is spoken."""
        if self.mix == STANDARD_OUTPUT and sys.stdout.isatty():
            raise InputError("With -o -, send the output to a file or into another program.")
        kind = kind_of(self.mix) if self.mix and self.mix != STANDARD_OUTPUT else "wav"
        if self.finish.markers and kind != "wav":
            raise InputError("Only a .wav file holds markers. For others, --captions takes a .txt.")
        if self.captions:
            kind_of(self.captions, CAPTION_KINDS)
        if self.each:
            nearest = next(p for p in (self.each, *self.each.absolute().parents) if p.exists())
            if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
                raise InputError(f"{self.each} can't be a folder of yours. Choose another.")

    def check_spares(self, inputs: Iterable[Path], conversation: Conversation) -> None:
        """Refuse to write two lines to one file, or to replace or move a file that is read."""
        touched = [path for path in (self.mix, self.captions) if path and path != STANDARD_OUTPUT]
        if self.each:
            lines = lines_of(conversation)
            check_names(lines)
            names = {f"{line.stem}.wav" for line in lines}
            names |= {MANIFEST, *files_in_manifest(self.each)}
            touched += [self.each / name for name in names]
        existing = [path for path in touched if path.exists()]
        for source in inputs:
            if source.is_file() and any(source.samefile(path) for path in existing):
                raise InputError(
                    f"{source} is read by this command, and would be written over. "
                    "Copy it elsewhere first, or write to another place."
                )

    def write(self, staleness: Staleness, files: Files) -> list[str]:
        """Write the conversation that `staleness` judges, and return what to know of the files."""
        conversation = staleness.conversation
        notices = [export_notice(staleness, exported_turns(conversation))]
        timeline = Timeline(conversation, self.pause)
        paths = [path for path in (self.mix, self.captions) if path]
        # An empty mix is refused here, before any file has been moved.
        mixes = {path: Mix(timeline, files, self.finish) for path in paths}
        if self.each:
            notices.append(self._write_each(self.each, staleness, files))
        for path, mix in mixes.items():
            _write(path, partial(mix.write, kind=path.suffix[1:].lower() or "wav"))
        return [notice for notice in notices if notice]

    def _write_each(self, folder: Path, staleness: Staleness, files: Files) -> str:
        """Leave in the folder no file of an earlier run that its new manifest doesn't list."""
        folder.mkdir(parents=True, exist_ok=True)
        earlier = files_in_manifest(folder)
        written = set()
        for name, write in line_files(staleness, files, "wav", self.finish):
            _write(folder / name, write)
            written.add(_identity(folder / name))
        names = [name for name in earlier if _identity(folder / name) not in written]
        if not names:
            return ""
        with storage_errors(folder):
            (folder / REMOVED).mkdir(exist_ok=True)
            for name in names:
                (folder / name).replace(_unused(folder / REMOVED / name))
        return (
            "The files of lines that are gone, or are no longer spoken, have been moved to "
            f"{folder / REMOVED}: {listed(names)}."
        )


def _unused(path: Path) -> Path:
    """Return this path if it is free, or else the first free one of "name (2)", "name (3)"…."""
    numbered = (path.with_stem(f"{path.stem} ({number})") for number in count(2))
    return next(one for one in chain([path], numbered) if not one.exists())


def _identity(path: Path) -> tuple[int, str]:
    """Tell files apart even where the system takes two spellings of a name for one."""
    return path.stat().st_ino, path.name.casefold()


def _write(path: Path, write: Write) -> None:
    with TemporaryFile() if path == STANDARD_OUTPUT else replacing(path) as file:
        write(file)
        if path == STANDARD_OUTPUT:  # only now does its header have the length
            file.seek(0)
            copyfileobj(file, sys.stdout.buffer)
            sys.stdout.buffer.flush()

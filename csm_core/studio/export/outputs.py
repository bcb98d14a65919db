"""The files that a command writes."""

import os
import sys
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from shutil import copyfileobj
from tempfile import TemporaryFile

from csm_core.audio.encoding import kind_of
from csm_core.errors import InputError
from csm_core.scratch import replacing
from csm_core.studio.conversation.schema import Conversation
from csm_core.studio.conversation.timeline import PAUSE, Timeline
from csm_core.studio.export.exports import left_out
from csm_core.studio.export.lines import Write, line_files
from csm_core.studio.export.mix import CAPTION_KINDS, Mix
from csm_core.studio.export.sound import Finish
from csm_core.studio.store.files import Files
from csm_core.text.asides import Silence

STANDARD_OUTPUT = Path("-")


@dataclass(frozen=True)
class Outputs:
    mix: Path | None = None
    each: Path | None = None  # a folder, for a file for each line
    captions: Path | None = None
    pause: Silence = PAUSE
    finish: Finish = field(default_factory=Finish)

    def check(self) -> None:
        """Before anything is spoken."""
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

    def write(self, conversation: Conversation, files: Files) -> str:
        """Returns what they lack."""
        timeline = Timeline(conversation, self.pause)
        if self.each:
            self.each.mkdir(parents=True, exist_ok=True)
            for name, write in line_files(conversation, files, "wav", self.finish):
                _write(self.each / name, write)
        for path in filter(None, (self.mix, self.captions)):
            kind = path.suffix[1:].lower() or "wav"
            _write(path, partial(Mix(timeline, files, self.finish).write, kind=kind))
        return left_out(timeline)


def _write(path: Path, write: Write) -> None:
    with TemporaryFile() if path == STANDARD_OUTPUT else replacing(path) as file:
        write(file)
        if path == STANDARD_OUTPUT:  # only now does its header have the length
            file.seek(0)
            copyfileobj(file, sys.stdout.buffer)
            sys.stdout.buffer.flush()

"""A conversation, or some of its turns, as the file that a person asks for."""

import re
from pathlib import Path
from typing import IO, Literal
from zipfile import ZipFile

from csm_core.audio.encoding import FILE_KINDS
from csm_core.errors import InputError
from csm_core.studio.conversation.conversation import Conversation
from csm_core.studio.conversation.phrases import listed, turns_numbered
from csm_core.studio.conversation.records import Turn
from csm_core.studio.conversation.staleness import Staleness
from csm_core.studio.conversation.timeline import PAUSE, Timeline, exported_turns
from csm_core.studio.export import project
from csm_core.studio.export.lines import line_files
from csm_core.studio.export.mix import Mix, add_to_zip, file_name
from csm_core.studio.export.notices import export_notice
from csm_core.studio.export.sound import SoundOptions
from csm_core.studio.store.database import storage_errors
from csm_core.studio.store.files import Files
from csm_core.text.asides import Silence

SAMPLE_BYTES = 2


class Export(SoundOptions):
    kind: Literal["wav", "flac", "mp3", "opus", "srt", "vtt", "txt", "project"]
    pause: Silence = PAUSE
    files: Literal["mix", "speakers", "lines"] = "mix"
    turns: str = ""  # as one types the pages to print; empty for all

    @property
    def layout(self) -> str:
        """Only sound can be several files."""
        return self.files if self.kind in FILE_KINDS else "mix"

    @property
    def suffix(self) -> str:
        if self.kind == "project":
            return project.SUFFIX
        return self.kind if self.layout == "mix" else "zip"


def write_export(
    staleness: Staleness, files: Files, asked: Export, folder: Path, most_bytes: int | None = None
) -> tuple[Path, str]:
    """Export the conversation that `staleness` judges.

    Return the file, and what the person should know of it.
    """
    conversation = staleness.conversation
    only = _turns_named(conversation, asked.turns)
    turns = exported_turns(conversation, only)
    part = _part(conversation, turns, has_whole_cast=only is None)
    path = folder / file_name(f"{part.name} {asked.turns}", asked.suffix)
    with storage_errors(folder), path.open("w+b") as file:
        if asked.kind == "project":
            lost = project.write_project(part, files, file)
            return path, _project_notice(conversation, only, lost)
        timeline = Timeline(conversation, asked.pause, only)
        if most_bytes and asked.kind in FILE_KINDS:
            _check_size(timeline, asked, most_bytes)
        mix = Mix(timeline, files, asked)
        if asked.layout == "lines":
            _write_lines(staleness, files, asked, only, file)
        elif asked.layout == "speakers":
            mix.write_tracks(file, asked.kind)
        else:
            mix.write(file, asked.kind)
    return path, export_notice(staleness, turns)


def _write_lines(
    staleness: Staleness, files: Files, asked: Export, only: set[str] | None, file: IO[bytes]
) -> None:
    with ZipFile(file, "w") as archive:
        for name, write in line_files(staleness, files, asked.kind, asked, only):
            add_to_zip(archive, name, write)


def _check_size(timeline: Timeline, asked: Export, most_bytes: int) -> None:
    speakers = {placed.take.speaker for placed in timeline.placed}
    tracks = len(speakers) if asked.layout == "speakers" else 1
    if SAMPLE_BYTES * asked.scaled(timeline.length) * tracks > most_bytes:
        raise InputError(
            f"As plain audio this is more than {most_bytes / 1e6:,.0f} MB. Export fewer turns."
        )


def _project_notice(conversation: Conversation, only: set[str] | None, lost: list[str]) -> str:
    sentences = []
    turns = enumerate(conversation.in_order(), start=1)
    left_out = [number for number, turn in turns if not turn.in_export]
    if left_out and only is None:
        sentences.append(
            f"It lacks {turns_numbered(left_out)}, which you have left out of the export. "
            f"For a project with all turns, write 1-{len(conversation.order)} under Turns."
        )
    if lost:
        sentences.append(
            f"Some files are missing or damaged, so the project lacks {listed(lost, '; ')}. "
            f"{project.LEFT_OUT} inside it has the list."
        )
    return " ".join(sentences)


def _turns_named(conversation: Conversation, typed: str) -> set[str] | None:
    """Read numbers and ranges, such as "1-3, 7". Return None if there are none."""
    chosen: set[str] = set()
    count = len(conversation.order)
    for part in re.findall(r"[^\s,;]+", re.sub(r"\s*(?:-|\u2013|to)\s*", "-", typed)):
        found = re.fullmatch(r"([0-9]{1,9})(?:-([0-9]{1,9}))?", part)
        first, last = (int(found[1]), int(found[2] or found[1])) if found else (0, 0)
        if not 1 <= first <= last <= count:
            raise InputError(
                f"{part!r} names no turns. Write numbers from 1 to {count}, such as 1-3, 7."
            )
        chosen.update(conversation.order[first - 1 : last])
    return chosen or None


def _part(conversation: Conversation, turns: list[Turn], has_whole_cast: bool) -> Conversation:
    """Return a copy with these turns alone. Some of the turns come with only their speakers."""
    part = conversation.copy()
    for turn_id in conversation.turns.keys() - {turn.id for turn in turns}:
        part.remove(conversation.turns[turn_id])
    part.remove_unused_recordings()
    if has_whole_cast or len(turns) == len(conversation.turns):
        return part
    heard = {turn.speaker for turn in turns} | {take.speaker for take in part.takes.values()}
    for speaker in conversation.speakers:
        if speaker.id not in heard:
            part.remove(speaker)
    if not part.speakers:
        part.put(conversation.speakers[0].replace(voice=None))
    return part

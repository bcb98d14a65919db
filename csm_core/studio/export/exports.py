"""A conversation, or some of its turns, as the file that a person asks for."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Literal
from zipfile import ZipFile

from csm_core.audio.encoding import FILE_KINDS
from csm_core.errors import InputError
from csm_core.studio.conversation.schema import Conversation
from csm_core.studio.conversation.timeline import PAUSE, Timeline
from csm_core.studio.export import project
from csm_core.studio.export.lines import line_files
from csm_core.studio.export.mix import Mix, add_to_zip, file_name
from csm_core.studio.export.sound import Finish
from csm_core.studio.store.database import storage_errors
from csm_core.studio.store.files import Files
from csm_core.text.asides import Silence

NAMED = 5  # of the things that a project lacks


class Export(Finish):
    kind: Literal["wav", "flac", "mp3", "opus", "srt", "vtt", "txt", "project"]
    pause: Silence = PAUSE
    files: Literal["mix", "speakers", "lines"] = "mix"
    turns: str = ""  # as one types the pages to print; empty for all


def write_export(
    conversation: Conversation, files: Files, asked: Export, folder: Path, most: int | None = None
) -> tuple[Path, str]:
    """Returns the file, and what a person should know that it lacks. `most` is in bytes."""
    only = _turns(conversation, asked.turns)
    layout = asked.files if asked.kind in FILE_KINDS else "mix"
    suffix = project.SUFFIX if asked.kind == "project" else asked.kind if layout == "mix" else "zip"
    path = folder / file_name(f"{conversation.name} {asked.turns}", suffix)
    with storage_errors(folder), path.open("w+b") as file:
        if asked.kind == "project":
            return path, _lacking(project.write_project(_part(conversation, only), files, file))
        mix = Mix(timeline := Timeline(conversation, asked.pause, only), files, asked)
        tracks = len({one.turn.speaker for one in timeline.placed}) if layout == "speakers" else 1
        if most and asked.kind in FILE_KINDS and 2 * asked.scaled(timeline.length) * tracks > most:
            raise InputError(
                f"As plain audio this is more than {most / 1e6:,.0f} MB. Export fewer turns."
            )
        if layout == "lines":
            with ZipFile(file, "w") as archive:
                for name, write in line_files(conversation, files, asked.kind, asked, only):
                    add_to_zip(archive, name, write)
        else:
            (mix.write if layout == "mix" else mix.write_tracks)(file, asked.kind)
    return path, left_out(timeline)


def left_out(timeline: Timeline) -> str:
    numbers = [*map(str, timeline.unspoken)]
    listed = ", ".join(numbers[:NAMED]) + f" and {len(numbers) - NAMED} more" * (
        len(numbers) > NAMED
    )
    return listed and f"It lacks the turns that aren't spoken yet: {listed}."


def _lacking(lost: list[str]) -> str:
    if not lost:
        return ""
    more = f"; and {len(lost) - NAMED} more" if len(lost) > NAMED else ""
    return (
        "Some files are missing or damaged, so the project lacks "
        f"{'; '.join(lost[:NAMED])}{more}. {project.LEFT_OUT} inside it has the list."
    )


def _turns(conversation: Conversation, typed: str) -> set[str] | None:
    chosen, count = set[str](), len(conversation.order)
    for part in re.findall(r"[^\s,;]+", re.sub(r"\s*(?:-|\u2013|to)\s*", "-", typed)):
        found = re.fullmatch(r"([0-9]{1,9})(?:-([0-9]{1,9}))?", part)
        if not (found and 1 <= (first := int(found[1])) <= int(found[2] or first) <= count):
            raise InputError(
                f"{part!r} names no turns. Write numbers from 1 to {count}, such as 1-3, 7."
            )
        chosen.update(conversation.order[first - 1 : int(found[2] or first)])
    return chosen or None


def _part(conversation: Conversation, only: set[str] | None) -> Conversation:
    if only is None:
        return conversation
    turns = {turn.id: turn for turn in conversation.in_order() if turn.id in only}
    takes = {key: take for key, take in conversation.takes.items() if take.turn in only}
    return replace(conversation, order=tuple(turns), turns=turns, takes=takes)

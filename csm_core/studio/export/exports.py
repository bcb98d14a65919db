"""A conversation, or some of its turns, as the file that a person asks for."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Literal

from csm_core.errors import InputError
from csm_core.studio.conversation.schema import Conversation, Pause, Record
from csm_core.studio.conversation.timeline import PAUSE, Timeline
from csm_core.studio.export import project
from csm_core.studio.export.mix import AUDIO_KINDS, Mix, file_name
from csm_core.studio.store.database import storage_errors
from csm_core.studio.store.files import Files

NAMED = 5  # of the things that a project lacks


class Export(Record):
    kind: Literal["wav", "flac", "mp3", "opus", "srt", "vtt", "project"]
    pause: Pause = PAUSE
    tracks: bool = False
    turns: str = ""  # as one types the pages to print; empty for all


def write_export(
    conversation: Conversation, files: Files, asked: Export, folder: Path, most: int | None = None
) -> tuple[Path, str]:
    """Returns the file, and what a person should know that it lacks. `most` is in bytes."""
    only = _turns(conversation, asked.turns)
    is_zip = asked.tracks and asked.kind in AUDIO_KINDS
    suffix = project.SUFFIX if asked.kind == "project" else "zip" if is_zip else asked.kind
    path, lost = folder / file_name(f"{conversation.name} {asked.turns}", suffix), []
    with storage_errors(folder), path.open("w+b") as file:
        if asked.kind == "project":
            lost = project.write_project(_part(conversation, only), files, file)
        else:
            mix = Mix(timeline := Timeline(conversation, asked.pause, only), files)
            tracks = len({placed.turn.speaker for placed in timeline.placed}) if is_zip else 1
            if most and asked.kind in AUDIO_KINDS and 2 * timeline.length * tracks > most:
                raise InputError(
                    f"As plain audio this is more than {most / 1e6:,.0f} MB. Export fewer turns."
                )
            (mix.write_tracks if is_zip else mix.write)(file, asked.kind)
    if not lost:
        return path, ""
    more = f"; and {len(lost) - NAMED} more" if len(lost) > NAMED else ""
    return path, (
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

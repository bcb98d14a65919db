"""Writes a conversation, or some of its turns, as the file that a person asks for."""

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
from csm_core.studio.export.mix import Aligner, Mix, add_to_zip, file_name
from csm_core.studio.export.notices import export_notice
from csm_core.studio.export.sound import SoundOptions
from csm_core.studio.store.database import storage_errors
from csm_core.studio.store.files import Files
from csm_core.text.asides import Silence

SAMPLE_BYTES = 2  # An export's size limit is measured as uncompressed 16-bit audio.
#: Matches what stands between the ends of a range, as in "1 - 3" or "1 to 3", or an en dash.
RANGE_SIGN = re.compile(r"\s*(?:-|\u2013|to)\s*")
#: Matches "7" or "1-3".
NUMBER_OR_RANGE = re.compile(r"(?P<first>[0-9]{1,9})(?:-(?P<last>[0-9]{1,9}))?")


class Export(SoundOptions):
    """The options of one export."""

    kind: Literal["wav", "flac", "mp3", "opus", "srt", "vtt", "txt", "project"]
    pause: Silence = PAUSE  # between turns
    #: One file for everything, for each speaker, or for each line.
    files: Literal["mix", "speakers", "lines"] = "mix"
    turns: str = ""  # their numbers as they were typed, such as "1-3, 7"; empty for all

    @property
    def layout(self) -> str:
        """The choice of `files` that applies, since only sound can be several files."""
        return self.files if self.kind in FILE_KINDS else "mix"

    @property
    def suffix(self) -> str:
        """The suffix of the exported file. Several files come in a zip."""
        if self.kind == "project":
            return project.SUFFIX
        return self.kind if self.layout == "mix" else "zip"


def write_export(
    staleness: Staleness,
    files: Files,
    asked: Export,
    folder: Path,
    max_bytes: int | None = None,
    align: Aligner | None = None,
) -> tuple[Path, str]:
    """Export `staleness.conversation` into a new file in `folder`.

    Return the file's path, and a notice for the person, which may be empty. Sound that would take
    more than `max_bytes` uncompressed is refused. `align` times the captions of recordings.
    """
    conversation = staleness.conversation
    only = _parse_turn_numbers(conversation, asked.turns)
    turns = exported_turns(conversation, only)
    part = _copy_with_only(conversation, turns, has_whole_cast=only is None)
    path = folder / file_name(f"{part.name} {asked.turns}", asked.suffix)
    with storage_errors(folder), path.open("w+b") as file:
        if asked.kind == "project":
            lost = project.write_project(part, files, file)
            return path, _project_notice(conversation, only, lost)
        timeline = Timeline(conversation, asked.pause, only)
        if max_bytes and asked.kind in FILE_KINDS:
            _check_size(timeline, asked, max_bytes)
        mix = Mix(timeline, files, asked, align=align)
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
    """Write a zip with a file for each line."""
    with ZipFile(file, "w") as archive:
        for name, write in line_files(staleness, files, asked.kind, asked, only):
            add_to_zip(archive, name, write)


def _check_size(timeline: Timeline, asked: Export, max_bytes: int) -> None:
    speakers = {placed.take.speaker for placed in timeline.placed}
    tracks = len(speakers) if asked.layout == "speakers" else 1
    if SAMPLE_BYTES * asked.scaled(timeline.length) * tracks > max_bytes:
        raise InputError(
            f"As plain audio this is more than {max_bytes / 1e6:,.0f} MB. Export fewer turns."
        )


def _project_notice(conversation: Conversation, only: set[str] | None, lost: list[str]) -> str:
    """Say what an exported project lacks: turns that were left out, and `lost` files."""
    sentences = []
    numbered_turns = enumerate(conversation.in_order(), start=1)
    left_out = [number for number, turn in numbered_turns if not turn.in_export]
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


def _parse_turn_numbers(conversation: Conversation, typed: str) -> set[str] | None:
    """Return the ids of the turns that a text such as "1-3, 7" selects, or None for all turns."""
    turn_ids: set[str] = set()
    count = len(conversation.order)
    entries = re.findall(r"[^\s,;]+", RANGE_SIGN.sub("-", typed))
    for entry in entries:
        first = last = 0  # An entry that doesn't match keeps these, and is refused below.
        if match := NUMBER_OR_RANGE.fullmatch(entry):
            first = int(match["first"])
            last = int(match["last"] or match["first"])
        if not 1 <= first <= last <= count:
            raise InputError(
                f"{entry!r} names no turns. Write numbers from 1 to {count}, such as 1-3, 7."
            )
        turn_ids.update(conversation.order[first - 1 : last])
    return turn_ids or None


def _copy_with_only(
    conversation: Conversation, turns: list[Turn], has_whole_cast: bool
) -> Conversation:
    """Return a copy of the conversation with these turns alone.

    If other turns are dropped, so are the speakers who are then unused, unless `has_whole_cast`.
    """
    part = conversation.copy()
    dropped_ids = conversation.turns.keys() - {turn.id for turn in turns}
    for turn_id in dropped_ids:
        part.remove(conversation.turns[turn_id])
    part.remove_unused_recordings()
    if has_whole_cast or len(turns) == len(conversation.turns):
        return part

    used_speaker_ids = {turn.speaker for turn in turns}
    used_speaker_ids.update(take.speaker for take in part.takes.values())
    for speaker in conversation.speakers:
        if speaker.id not in used_speaker_ids:
            part.remove(speaker)
    if not part.speakers:  # A conversation needs a speaker. Keep one, but don't export their voice.
        part.put(conversation.speakers[0].replace(voice=None))
    return part

"""Exports a file for each line, named by its id or else its number, and a manifest of them."""

import csv
import io
import re
import unicodedata
from collections.abc import Callable, Collection, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO

from csm_core.errors import InputError
from csm_core.jobs import in_portions
from csm_core.rates import SAMPLE_RATE
from csm_core.studio.conversation.conversation import Conversation
from csm_core.studio.conversation.records import Turn
from csm_core.studio.conversation.staleness import STALE, Staleness
from csm_core.studio.conversation.timeline import Timeline, exported_turns
from csm_core.studio.export.mix import Mix
from csm_core.studio.export.sound import Originals, SoundOptions
from csm_core.studio.store.files import Files

MANIFEST = "manifest.csv"
MANIFEST_COLUMNS = ["id", "file", "speaker", "text", "note", "seconds", "problems"]
FORMULA_STARTS = ("=", "+", "-", "@")  # a spreadsheet runs a cell that begins with one of these

AUDIO_SUFFIX = re.compile(r"(?i)\.(wav|flac|mp3|opus|ogg)$")
UNSAFE_IN_NAME = re.compile(r"[^\w.-]+|\.{2,}")  # such as "/", ": " or ".."
RESERVED_BY_WINDOWS = re.compile(r"(?i)(?:con|prn|aux|nul|com\d|lpt\d)(?:\..*)?")  # "NUL", "com1.a"
MAX_STEM_BYTES = 200
MAX_LISTED_CLASHES = 20

Writer = Callable[[IO[bytes]], object]  # writes one file's content


@dataclass(frozen=True)
class ExportedLine:
    """A line of the script, which becomes one file."""

    id: str  # the script's id for the line, or else its number
    turns: list[Turn]  # more than one, if it has pauses

    @property
    def note(self) -> str:
        return "; ".join(turn.note for turn in self.turns if turn.note)

    @property
    def stem(self) -> str:
        """The line's id as a file name that is safe on any system, without a suffix."""
        name = unicodedata.normalize("NFC", self.id)
        name = AUDIO_SUFFIX.sub("", name)
        name = UNSAFE_IN_NAME.sub("_", name)
        name = name.strip(".").lstrip("-") or "_"
        shortened = name.encode()[:MAX_STEM_BYTES].decode(errors="ignore")
        if RESERVED_BY_WINDOWS.fullmatch(name):
            return f"_{shortened}"
        return shortened


def lines_of(conversation: Conversation) -> list[ExportedLine]:
    """Group a conversation's turns into the lines of its script.

    A script's line with pauses in it has become several turns, all with that line's id. Those are
    joined again. Any other turn of speech is a line by itself.
    """
    lines: list[ExportedLine] = []
    speech_count = 0
    pauses: list[Turn] = []  # the pauses that have a line id and follow the last turn of speech
    for turn in conversation.in_order():
        if turn.kind == "pause" and turn.line_id:
            pauses.append(turn)
        elif turn.kind == "speech":
            speech_count += 1
            previous = lines[-1] if lines else None
            if previous:
                previous.turns.extend(_with_line_id(pauses, previous.id))
            own_pauses = _with_line_id(pauses, turn.line_id)
            if previous and previous.id == turn.line_id and own_pauses:
                previous.turns.append(turn)  # the line goes on after its pause
            else:
                lines.append(ExportedLine(turn.line_id or str(speech_count), [*own_pauses, turn]))
            pauses = []
    if lines:
        last = lines[-1]
        last.turns.extend(_with_line_id(pauses, last.id))
    return lines


def _with_line_id(turns: list[Turn], line_id: str) -> list[Turn]:
    return [turn for turn in turns if turn.line_id == line_id]


def check_names(lines: list[ExportedLine]) -> None:
    """Raise if two lines would get the same file name, on a system that ignores case."""
    first_by_stem: dict[str, ExportedLine] = {}
    clashes = []
    for line in lines:
        first = first_by_stem.setdefault(line.stem.casefold(), line)
        if first is not line:
            clashes.append(line.id if line.id == first.id else f"{first.id} and {line.id}")
    if clashes:
        distinct = list(dict.fromkeys(clashes))
        listed = "; ".join(distinct[:MAX_LISTED_CLASHES])
        raise InputError(f"Several lines would get one file name: {listed}. Give each its own id.")


def line_files(
    staleness: Staleness,
    files: Files,
    kind: str,
    finish: SoundOptions,
    only: Collection[str] | None = None,
) -> Iterator[tuple[str, Writer]]:
    """Yield the name of each file and a function that writes it, with the manifest last.

    A line that isn't wholly spoken gets no file, and is only listed in the manifest.
    """
    conversation = staleness.conversation
    lines = _lines_to_export(conversation, only)
    check_names(lines)
    rows = [MANIFEST_COLUMNS]
    with closing(Originals(files, conversation, finish)) as originals:
        for line in in_portions(lines):
            timeline = Timeline(conversation, only=[turn.id for turn in line.turns])
            if timeline.placed and not timeline.unspoken:
                name = f"{line.stem}.{kind}"
                mix = Mix(timeline, files, finish, originals)
                yield name, partial(mix.write, kind=kind)
                rows.append(_row_of_file(line, name, timeline, staleness))
            else:
                rows.append(_row_of_unspoken(line, conversation))
    yield MANIFEST, lambda file: file.write(_as_csv(rows))


def _lines_to_export(
    conversation: Conversation, only: Collection[str] | None
) -> list[ExportedLine]:
    """List the lines that have speech in the export, each with only its exported turns."""
    exported_ids = {turn.id for turn in exported_turns(conversation, only)}
    lines = []
    for line in lines_of(conversation):
        turns = [turn for turn in line.turns if turn.id in exported_ids]
        if any(turn.kind == "speech" for turn in turns):
            lines.append(ExportedLine(line.id, turns))
    return lines


def files_in_manifest(folder: Path) -> list[str]:
    """List the WAV files in a folder that are in its manifest, if the studio wrote that."""
    try:
        with (folder / MANIFEST).open(encoding="utf-8-sig", newline="") as file:
            header, *rows = csv.reader(file)
    except (OSError, ValueError, csv.Error):
        return []
    if header != MANIFEST_COLUMNS:
        return []
    file_column = header.index("file")
    named = dict.fromkeys(row[file_column] for row in rows if len(row) == len(header))
    present = {path.name for path in folder.glob("*.wav") if path.is_file()}
    return [name for name in named if name in present]


def _row_of_file(
    line: ExportedLine, name: str, timeline: Timeline, staleness: Staleness
) -> list[str]:
    """Make a file's manifest row from its takes, since the turns may have been edited since."""
    takes = [placed.take for placed in timeline.placed]
    problems = [problem for take in takes if take.failed for problem in take.problems]
    if any(staleness.need(turn) in STALE for turn in line.turns):
        problems.append("Stale: the line has been changed since this was spoken.")
    speakers = dict.fromkeys(timeline.conversation.speaker_name(take.speaker) for take in takes)
    text = " ".join(take.text for take in takes)
    seconds = f"{timeline.length / SAMPLE_RATE:.2f}"
    return [line.id, name, ", ".join(speakers), text, line.note, seconds, " ".join(problems)]


def _row_of_unspoken(line: ExportedLine, conversation: Conversation) -> list[str]:
    speech = [turn for turn in line.turns if turn.kind == "speech"]
    speaker = conversation.speaker_name(speech[0].speaker)
    text = " ".join(map(conversation.text_of, speech))
    return [line.id, "", speaker, text, line.note, "", "Not spoken yet."]


def _as_csv(rows: list[list[str]]) -> bytes:
    """Encode rows as CSV, with the byte order mark by which Excel recognizes UTF-8."""
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_ALL)
    for row in rows:
        writer.writerow([_escape_formula(cell) for cell in row])
    return text.getvalue().encode("utf-8-sig")


def _escape_formula(cell: str) -> str:
    """Keep a spreadsheet from running the cell as a formula."""
    return f"'{cell}" if cell.startswith(FORMULA_STARTS) else cell

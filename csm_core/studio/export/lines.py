"""A file for each line, named by its id or else its number, and a manifest of them."""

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
from csm_core.rates import SAMPLE_RATE
from csm_core.studio.conversation.conversation import Conversation
from csm_core.studio.conversation.records import Turn
from csm_core.studio.conversation.staleness import STALE, Staleness
from csm_core.studio.conversation.timeline import Timeline, exported_turns
from csm_core.studio.export.mix import Mix
from csm_core.studio.export.sound import Finish, Originals
from csm_core.studio.store.files import Files

MANIFEST = "manifest.csv"
COLUMNS = ["id", "file", "speaker", "text", "note", "seconds", "problems"]
RESERVED = re.compile(r"(?i)(?:con|prn|aux|nul|com\d|lpt\d)(?:\..*)?")  # by Windows
Write = Callable[[IO[bytes]], object]


@dataclass(frozen=True)
class Line:
    id: str
    turns: list[Turn]  # more than one, if it has pauses

    @property
    def note(self) -> str:
        return "; ".join(turn.note for turn in self.turns if turn.note)

    @property
    def stem(self) -> str:
        name = re.sub(r"(?i)\.(wav|flac|mp3|opus|ogg)$", "", unicodedata.normalize("NFC", self.id))
        name = re.sub(r"[^\w.-]+|\.{2,}", "_", name).strip(".").lstrip("-") or "_"
        return "_" * bool(RESERVED.fullmatch(name)) + name.encode()[:200].decode(errors="ignore")


def lines_of(conversation: Conversation) -> list[Line]:
    lines, number = list[Line](), 0
    joined = list[Turn]()  # the pauses of a line that has an id, since its last speech
    for turn in conversation.in_order():
        if turn.kind == "pause" and turn.line_id:
            joined.append(turn)
        elif turn.kind == "speech":
            number, own = number + 1, [one for one in joined if one.line_id == turn.line_id]
            if lines:
                lines[-1].turns.extend(one for one in joined if one.line_id == lines[-1].id)
            if own and lines and lines[-1].id == turn.line_id:
                lines[-1].turns.append(turn)
            else:
                lines.append(Line(turn.line_id or str(number), [*own, turn]))
            joined = []
    if lines:
        lines[-1].turns.extend(one for one in joined if one.line_id == lines[-1].id)
    return lines


def check_names(lines: list[Line]) -> None:
    """Some systems take no notice of case."""
    first, clashes = dict[str, Line](), []
    for line in lines:
        if (other := first.setdefault(line.stem.casefold(), line)) is not line:
            clashes.append(line.id if line.id == other.id else f"{other.id} and {line.id}")
    if clashes:
        listed = "; ".join([*dict.fromkeys(clashes)][:20])
        raise InputError(f"Several lines would get one file name: {listed}. Give each its own id.")


def line_files(
    staleness: Staleness,
    files: Files,
    kind: str,
    finish: Finish,
    only: Collection[str] | None = None,
) -> Iterator[tuple[str, Write]]:
    """Yield the name of each file, and what writes it. An unspoken line is only listed."""
    conversation = staleness.conversation
    exported = {turn.id for turn in exported_turns(conversation, only)}
    lines = []
    for line in lines_of(conversation):
        turns = [turn for turn in line.turns if turn.id in exported]
        if any(turn.kind == "speech" for turn in turns):
            lines.append(Line(line.id, turns))
    check_names(lines)
    rows = [COLUMNS]
    with closing(Originals(files, conversation, finish)) as originals:
        for line in lines:
            timeline = Timeline(conversation, only=[turn.id for turn in line.turns])
            if timeline.placed and not timeline.unspoken:
                name = f"{line.stem}.{kind}"
                yield name, partial(Mix(timeline, files, finish, originals).write, kind=kind)
                rows.append(_row_of_file(line, name, timeline, staleness))
            else:
                rows.append(_row_of_unspoken(line, conversation))
    yield MANIFEST, lambda file: file.write(_csv(rows))


def files_in_manifest(folder: Path) -> list[str]:
    """List the sound files in a folder that its manifest names, if the studio wrote that."""
    try:
        with (folder / MANIFEST).open(encoding="utf-8-sig", newline="") as file:
            header, *rows = csv.reader(file)
    except (OSError, ValueError, csv.Error):
        return []
    if header != COLUMNS:
        return []
    named = dict.fromkeys(row[1] for row in rows if len(row) == len(COLUMNS))
    present = {path.name for path in folder.glob("*.wav") if path.is_file()}
    return [name for name in named if name in present]


def _row_of_file(line: Line, name: str, timeline: Timeline, staleness: Staleness) -> list[str]:
    """Describe what the file says and who says it, whatever has been edited since."""
    takes = [placed.take for placed in timeline.placed]
    checks = [piece.check for take in takes if take.failed for piece in take.pieces]
    problems = [problem for check in checks if check for problem in check.problems]
    if any(staleness.need(turn) in STALE for turn in line.turns):
        problems.append("Stale: the line has been changed since this was spoken.")
    speakers = dict.fromkeys(timeline.conversation.speaker_name(take.speaker) for take in takes)
    text = " ".join(take.text for take in takes)
    seconds = f"{timeline.length / SAMPLE_RATE:.2f}"
    return [line.id, name, ", ".join(speakers), text, line.note, seconds, " ".join(problems)]


def _row_of_unspoken(line: Line, conversation: Conversation) -> list[str]:
    speech = [turn for turn in line.turns if turn.kind == "speech"]
    speaker = conversation.speaker_name(speech[0].speaker)
    text = " ".join(map(conversation.text_of, speech))
    return [line.id, "", speaker, text, line.note, "", "Not spoken yet."]


def _csv(rows: list[list[str]]) -> bytes:
    """With the mark by which Excel knows UTF-8, and no cell that it would run as a formula."""
    inert = (["'" * cell.startswith(tuple("=+-@")) + cell for cell in row] for row in rows)
    csv.writer(text := io.StringIO(), quoting=csv.QUOTE_ALL).writerows(inert)
    return text.getvalue().encode("utf-8-sig")

"""A file for each line, named by its id or else its number, and a manifest of them."""

import csv
import io
import re
import unicodedata
from collections.abc import Callable, Collection, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from typing import IO

from csm_core.errors import InputError
from csm_core.rates import SAMPLE_RATE
from csm_core.studio.conversation.schema import Conversation, Turn
from csm_core.studio.conversation.timeline import Timeline
from csm_core.studio.export.mix import Mix
from csm_core.studio.export.sound import Finish, Originals
from csm_core.studio.store.files import Files

MANIFEST = "manifest.csv"
RESERVED = re.compile(r"(?i)(?:con|prn|aux|nul|com\d|lpt\d)(?:\..*)?")  # by Windows
Write = Callable[[IO[bytes]], object]


@dataclass(frozen=True)
class Line:
    id: str
    turns: list[Turn]  # more than one, if it has pauses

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
    conversation: Conversation,
    files: Files,
    kind: str,
    finish: Finish,
    only: Collection[str] | None = None,
) -> Iterator[tuple[str, Write]]:
    """The name of each file, and what writes it. Lines that aren't spoken yet are only listed."""
    lines = [
        line
        for line in lines_of(conversation)
        if any(turn.id in only if only else turn.in_export for turn in line.turns)
    ]
    check_names(lines)
    with closing(Originals(files, finish)) as originals:
        yield from _files_of(
            conversation, lines, kind, lambda line: Mix(line, files, finish, originals)
        )


def _files_of(
    conversation: Conversation, lines: list[Line], kind: str, mix: Callable[[Timeline], Mix]
) -> Iterator[tuple[str, Write]]:
    rows = [["id", "file", "speaker", "text", "note", "seconds", "problems"]]
    for line in lines:
        alone = replace(conversation, order=tuple(turn.id for turn in line.turns))
        timeline = Timeline(alone, only=alone.order)
        name = f"{line.stem}.{kind}" * bool(timeline.placed and not timeline.unspoken)
        if name:
            yield name, partial(mix(timeline).write, kind=kind)
        said = [turn for turn in line.turns if turn.kind == "speech"]
        checks = (p.check for one in timeline.placed if one.take.failed for p in one.take.pieces)
        rows.append(
            [
                line.id,
                name,
                conversation.speakers[said[0].speaker].name,
                " ".join(map(conversation.text_of, said)),
                "; ".join(turn.note for turn in said if turn.note),
                f"{timeline.length / SAMPLE_RATE:.2f}" * bool(name),
                " ".join(p for c in checks if c for p in c.problems) if name else "Not spoken yet.",
            ]
        )
    yield MANIFEST, lambda file: file.write(_csv(rows))


def _csv(rows: list[list[str]]) -> bytes:
    """With the mark by which Excel knows UTF-8, and no cell that it would run as a formula."""
    inert = (["'" * cell.startswith(tuple("=+-@")) + cell for cell in row] for row in rows)
    csv.writer(text := io.StringIO(), quoting=csv.QUOTE_ALL).writerows(inert)
    return text.getvalue().encode("utf-8-sig")

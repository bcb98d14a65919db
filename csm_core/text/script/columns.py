"""Finds the columns of a table, and reads its records. CSV, a workbook and JSON all end here."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache

from csm_core import limits
from csm_core.errors import InputError
from csm_core.text.script.names import line_of
from csm_core.text.script.reading import NARRATOR, Line, Reading

#: The titles that each column may have, the likeliest first.
TITLES = {
    "speaker": "speaker, character, name, role, who, voice, actor, person, from, sender, npc",
    "text": "text, dialogue, dialog, utterance, speech, says, transcript, content, message, "
    "sentence, quote, line, lines, script, value",
    "id": "id, line id, string id, key, file name, filename, file, asset, cue id, dialogue id",
    "note": "note, notes, direction, directions, delivery, emotion, mood, tone, context, comment, "
    "comments, parenthetical",
    "speed": "speed",
    "gain": "gain, gain db",
}
PLAIN = re.compile(  # titles of columns that hold no speakers
    r"|(?:\w+ ){0,2}(?:no|number|index|time|timestamp|start|end|duration|scene|spoken|seek|ratio|"
    r"temperature|(?:log)?prob|confidence|tokens|words)"
)
RANGES = {"speed": limits.SPEEDS, "gain": limits.DECIBELS}
CHOOSE = "Name the columns, as in speaker=2, text=Line."

Columns = dict[str, list[int]]  # by what they hold


def parse_columns(typed: str) -> dict[str, str]:
    """From "speaker=Character, text=3". With nothing after the sign, there is no such column."""
    pairs = [part.partition("=") for part in re.split("[,;]", typed) if part.strip()]
    if not all(sign and role.strip().lower() in TITLES for role, sign, _ in pairs):
        raise InputError(f"{CHOOSE} They may be {', '.join(TITLES)}.")
    return {role.strip().lower(): title.strip() for role, _, title in pairs}


def plain_title(cell: str) -> str:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", cell[:80].replace("#", " no "))
    return " ".join(re.sub(r"[\W_]+", " ", spaced).lower().split())


def find_columns(header: Sequence[str], chosen: Mapping[str, str]) -> Columns:
    titles, found = [*map(plain_title, header)], Columns()
    for role, title in chosen.items():
        if title.isdecimal() and 0 < int(title) <= len(titles):
            found[role] = [int(title) - 1]
        else:
            found[role] = [n for n, one in enumerate(titles) if title and one == plain_title(title)]
    for role in (role for role in TITLES if role not in found):
        taken = {index for indices in found.values() for index in indices}
        free = {n: title for n, title in enumerate(titles) if n not in taken}
        if role == "note":
            words = TITLES[role].split(", ")
            found[role] = [n for n, title in free.items() if title.rpartition(" ")[2] in words]
            continue
        pattern = _title_pattern(role)
        ranks = {}
        for index, title in free.items():
            if match := pattern.fullmatch(title):
                ranks[index] = match.lastindex or 0
        best = min(ranks.values(), default=0)
        found[role] = [index for index, rank in ranks.items() if rank == best]
    return found


@cache
def _title_pattern(role: str) -> re.Pattern[str]:
    """Return a pattern with a group for each title of this column, the likeliest first."""
    titles = TITLES[role].split(", ")
    if role == "speaker":
        titles = [f"{title}{more}" for title in titles for more in ("", " name", " label", " id")]
    elif role == "text":  # such as "Text (English)", which beats a bare "Line"
        titles.insert(-4, r"(?:\w+ )?(?:text|dialogue)(?: (?!id|no|type|key)\w+)?")
    return re.compile("|".join(f"({title})" for title in titles))


def read_records(
    reading: Reading,
    header: Sequence[str],
    records: Iterable[tuple[int, Sequence[str]]],
    number: int,
) -> None:
    """`number` is the header's, and each record comes with its own."""
    reading.budget.tables.charge(1)
    columns, records = find_columns(header, reading.columns), [*records]
    if problem := _problem(header, columns, reading.columns, [cells for _, cells in records]):
        reading.doubt(
            number, f"{problem} Its columns are {', '.join(filter(None, header))[:300]}. {CHOOSE}"
        )
        return
    for role in RANGES:  # a column of words is something else
        values = [typed_number(cells[n]) for _, cells in records for n in columns[role] if cells[n]]
        if role not in reading.columns and not all(v is not None for v in values):
            columns[role] = []
    unused: dict[int, list[str]] = defaultdict(list)
    used = {index for indices in columns.values() for index in indices}
    for place, cells in records:
        fields = {
            role: "; ".join(filter(None, (cells[n] for n in columns[role]))) for role in TITLES
        }
        _read_record(reading, place, fields, bool(columns["speaker"]))
        for index, cell in enumerate(cells):
            if cell and index not in used:
                unused[index].append(cell)
    for index, title in enumerate(header):
        if index not in used and (unused[index] or title):
            reading.leave_out(
                f"the column {title or index + 1} ({', '.join(unused[index])})".removesuffix(" ()")
            )
    detail = ", ".join(
        f"{role}={' and '.join(header[n] for n in indices)}"
        for role in TITLES
        if (indices := columns[role])
    )
    if detail not in reading.detail:  # another sheet's may differ
        reading.detail = "; ".join(filter(None, (reading.detail, detail)))


def _problem(
    header: Sequence[str], columns: Columns, chosen: Mapping[str, str], records: list[Sequence[str]]
) -> str:
    if missing := [title for role, title in chosen.items() if title and not columns[role]]:
        return f"the table has no column {missing[0]!r}."
    texts = [cells[n] for cells in records for n in columns["text"]]
    if not columns["text"] or (texts and "text" not in chosen and all(map(str.isdigit, texts))):
        return "the table has no column of text."
    if twice := [role for role in ("speaker", "text", "id") if len(columns[role]) > 1]:
        return f"more than one column could hold the {twice[0]}."
    used = {index for indices in columns.values() for index in indices}
    unknown = [
        t for n, t in enumerate(header) if n not in used and not PLAIN.fullmatch(plain_title(t))
    ]
    if unknown and not columns["speaker"] and "speaker" not in chosen:
        return f"does {unknown[0]!r} hold the speakers? If there are none, give speaker= alone."
    return ""


def _read_record(reading: Reading, number: int, fields: dict[str, str], has_names: bool) -> None:
    name, said = fields["speaker"].strip("*_: ") if has_names else NARRATOR, fields["text"]
    if name.startswith("#") or not re.search(r"\w", said + name * has_names):
        reading.leave_out(" ".join(fields.values()))
    elif (not name or not has_names) and re.fullmatch(r"\([^()]*\)|\[[^\[\]]*\]", said):
        reading.lines.append(Line(number, "", said[1:-1].strip()))
        reading.leave_out(f"{fields['id']} {fields['note']}")
    elif not name:
        reading.doubt(
            number, f"who says {said[:40]!r}? Fill in the speaker, or put it in [brackets]."
        )
    elif not said:
        reading.doubt(number, f"{name[:40]} says nothing. Add the words, or remove the row.")
    else:
        speed, gain = (_setting(reading, number, role, fields[role]) for role in RANGES)
        line = line_of(number, name, said, fields["note"])
        reading.lines.append(replace(line, id=fields["id"], speed=speed, gain=gain))


def _setting(reading: Reading, number: int, role: str, cell: str) -> float | None:
    value, (low, high) = typed_number(cell), RANGES[role]
    if cell and (value is None or not low <= value <= high):
        reading.doubt(number, f"its {role} is {cell[:20]}, and must be from {low:g} to {high:g}.")
    return value


def typed_number(cell: str) -> float | None:
    found = re.fullmatch(
        r"(?i)([+-]?\d{0,4}[.,]?\d{1,17}) ?(?:x|\u00d7|db)?", cell.replace("\u2212", "-")
    )
    return float(found[1].replace(",", ".")) if found else None

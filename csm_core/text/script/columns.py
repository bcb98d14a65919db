"""Finds out from a table's header which column holds the speaker, which the text, and so on.

What a column holds is its *role*. The roles are the keys of TITLES.
"""

import re
from collections.abc import Mapping, Sequence
from functools import cache

from csm_core import limits
from csm_core.errors import InputError

#: The titles that the column of each role may have, the likeliest first.
TITLES = {
    "speaker": "speaker, character, name, role, who, voice, actor, person, from, sender, npc",
    "text": (
        "text, dialogue, dialog, utterance, speech, says, transcript, content, message, "
        "narration, voiceover, voice over, sentence, quote, line, lines, script, value"
    ),
    "id": "id, line id, string id, key, file name, filename, file, asset, cue id, dialogue id",
    "note": (
        "note, notes, direction, directions, delivery, emotion, mood, tone, context, comment, "
        "comments, parenthetical"
    ),
    "speed": "speed",
    "gain": "gain, gain db",
}
NOTE_TITLES = TITLES["note"].split(", ")
#: Matches "text english" or "final dialogue", but not "text id".
QUALIFIED_TEXT_TITLE = r"(?:\w+ )?(?:text|dialogue|narration|voiceover)(?: (?!id|no|type|key)\w+)?"
#: The lowest and the highest value of each role that holds a number.
NUMBER_RANGES = {"speed": limits.SPEEDS, "gain": limits.DECIBELS}
TYPED_NUMBER = re.compile(r"(?i)([+-]?\d{0,4}[.,]?\d{1,17}) ?(?:x|\u00d7|db)?")
NAME_THE_COLUMNS = "Name the columns, as in speaker=2, text=Line."

Columns = dict[str, list[int]]  # for each role, the indices of the columns that may have it


def parse_columns(typed: str) -> dict[str, str]:
    """Parse a choice such as "speaker=Character, text=3" into each role's title or number.

    With nothing after its sign, as in "id=", no column has that role.
    """
    chosen = {}
    for choice in re.split("[,;]", typed):
        if not choice.strip():
            continue
        role, sign, title = choice.partition("=")
        role = role.strip().lower()
        if not sign or role not in TITLES:
            raise InputError(f"{NAME_THE_COLUMNS} They may be {', '.join(TITLES)}.")
        chosen[role] = title.strip()
    return chosen


def parse_number(cell: str) -> float | None:
    """Parse a speed or a gain such as "1,5x" or "-3 dB". Return None if it is no number."""
    match = TYPED_NUMBER.fullmatch(cell.replace("\u2212", "-"))
    return float(match[1].replace(",", ".")) if match else None


def normalize_title(cell: str) -> str:
    """Return a title as words in small letters: "lineId" is "line id", "Line #" is "line no"."""
    title = cell[:80].replace("#", " no ")
    title = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", title)
    title = re.sub(r"[\W_]+", " ", title)
    return " ".join(title.lower().split())


def find_columns(header: Sequence[str], chosen: Mapping[str, str]) -> Columns:
    """Return the columns of every role: those that the person has chosen, or else the likeliest."""
    titles = [normalize_title(cell) for cell in header]
    columns = {role: _find_chosen(titles, choice) for role, choice in chosen.items()}
    for role in TITLES:
        if role in columns:
            continue
        taken = used_indices(columns)
        free_titles = {index: title for index, title in enumerate(titles) if index not in taken}
        columns[role] = (
            _find_notes(free_titles) if role == "note" else _find_best(free_titles, role)
        )
    return columns


def used_indices(columns: Columns) -> set[int]:
    """Return the indices of all columns that have a role."""
    return {index for indices in columns.values() for index in indices}


def _find_chosen(titles: list[str], choice: str) -> list[int]:
    """Return the columns that a person means by a number, which counts from 1, or by a title."""
    if not choice:
        return []
    if choice.isdecimal() and 0 < int(choice) <= len(titles):
        return [int(choice) - 1]
    wanted = normalize_title(choice)
    return [index for index, title in enumerate(titles) if title == wanted]


def _find_notes(titles: dict[int, str]) -> list[int]:
    """Return every column whose title ends with a word for a note, as "acting notes" does."""
    return [index for index, title in titles.items() if title.rpartition(" ")[2] in NOTE_TITLES]


def _find_best(titles: dict[int, str], role: str) -> list[int]:
    """Return the column with the likeliest title for this role, or several if they are equal."""
    pattern = _title_pattern(role)
    ranks = {}
    for index, title in titles.items():
        if match := pattern.fullmatch(title):
            ranks[index] = match.lastindex or 0
    best_rank = min(ranks.values(), default=0)
    return [index for index, rank in ranks.items() if rank == best_rank]


@cache
def _title_pattern(role: str) -> re.Pattern[str]:
    """Return a pattern with a group for each title of this role, the likeliest first."""
    titles = TITLES[role].split(", ")
    if role == "speaker":
        suffixes = ("", " name", " label", " id")
        titles = [title + suffix for title in titles for suffix in suffixes]
    elif role == "text":  # "Text (English)" beats a bare "Line"
        titles.insert(titles.index("line"), QUALIFIED_TEXT_TITLE)
    return re.compile("|".join(f"({title})" for title in titles))

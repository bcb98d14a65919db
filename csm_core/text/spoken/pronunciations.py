"""Reads and writes a person's own pronunciations as text, with one on each line."""

import re
from collections.abc import Mapping

from csm_core.errors import InputError

SEPARATOR = re.compile(r"=+>?|->|→|\t|: ")


def read_pronunciations(text: str) -> dict[str, str]:
    """Parse lines such as "SQL = sequel" into what is said for each written word or phrase."""
    pronunciations = {}
    for number, line in enumerate(text.splitlines(), start=1):
        if not line.strip():
            continue
        sides = [side.strip() for side in SEPARATOR.split(line.strip(), maxsplit=1)]
        if len(sides) < 2 or not all(sides):
            raise InputError(f"Write line {number} ({line[:40]}) as: word = how to say it")
        written, said = sides
        pronunciations[written] = said
    return pronunciations


def write_pronunciations(pronunciations: Mapping[str, str]) -> str:
    return "\n".join(f"{written} = {said}" for written, said in pronunciations.items())

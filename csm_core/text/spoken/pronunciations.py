"""A person's own pronunciations as text, one on each line."""

import re
from collections.abc import Mapping

from csm_core.errors import InputError


def read_pronunciations(text: str) -> dict[str, str]:
    pairs = {}
    for number, line in enumerate(text.splitlines(), start=1):
        written, *said = (
            part.strip() for part in re.split(r"=+>?|->|→|\t|: ", line.strip(), maxsplit=1)
        )
        if written and any(said):
            pairs[written] = said[0]
        elif line.strip():
            raise InputError(f"Write line {number} ({line[:40]}) as: word = how to say it")
    return pairs


def write_pronunciations(pairs: Mapping[str, str]) -> str:
    return "\n".join(f"{written} = {said}" for written, said in pairs.items())

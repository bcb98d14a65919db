"""Text as an English speaker would say it, in letters and plain punctuation alone."""

import re
from collections.abc import Mapping

from csm_core.errors import InputError
from csm_core.text.spoken import abbreviations, markup, quantities, times
from csm_core.text.spoken.rules import any_of

PASSES = 8


def spoken_form(text: str, pronunciations: Mapping[str, str] | None = None) -> str:
    """`pronunciations` says how to say whole words or phrases, in any case, and comes first."""
    if not isinstance(text, str):
        raise InputError(f"The text must be a string, not {type(text).__name__}.")
    if pronunciations:
        text = _pronounced(text, pronunciations)
    # One rule can uncover work for an earlier one, so go on until nothing changes.
    for _ in range(PASSES):
        before, text = text, markup.plain(text)
        for rules in (
            abbreviations.before_numbers,
            times.rules,
            quantities.rules,
            abbreviations.rules,
        ):
            text = rules(text)
        if text == before:
            break
    return text


def _pronounced(text: str, pronunciations: Mapping[str, str]) -> str:
    def even(words: str) -> str:
        return " ".join(words.replace("\u2019", "'").lower().split())

    said = {even(written): spoken for written, spoken in pronunciations.items() if written.strip()}
    pattern = any_of(said).replace("'", "['\u2019]").replace(r"\ ", r"\s+") or "(?!)"
    return re.sub(rf"(?i)(?<!\w)(?:{pattern})(?!\w)", lambda m: said.get(even(m[0]), m[0]), text)

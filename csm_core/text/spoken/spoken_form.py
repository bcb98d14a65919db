"""Text as an English speaker would say it, in letters and plain punctuation alone."""

import re
from collections.abc import Iterable, Mapping

from csm_core.errors import InputError
from csm_core.text.asides import Silence, stretches
from csm_core.text.spoken import abbreviations, arithmetic, markup, quantities, times
from csm_core.text.spoken.rules import any_of

PASSES = 8


def spoken_form(text: str, pronunciations: Mapping[str, str] | None = None) -> str:
    """`pronunciations` says how to say whole words or phrases, in any case, and comes first."""
    if not isinstance(text, str):
        raise InputError(f"The text must be a string, not {type(text).__name__}.")
    said = " ".join(stretch.said for stretch in stretches(text))
    # With nothing beside them, round brackets hold no direction.
    return _in_words(said if said.strip() or text.strip()[:1] != "(" else text, pronunciations)


def spoken_parts(text: str, pronunciations: Mapping[str, str]) -> list[tuple[str, Silence]]:
    """The spoken form up to each pause, with that pause. Only the first can have no words."""
    parts: list[tuple[str, Silence]] = []
    for stretch in stretches(text):
        said, pause = _in_words(stretch.said, pronunciations), stretch.pause or Silence()
        if parts and not said:
            said, earlier = parts.pop()
            if earlier.is_relative == pause.is_relative or not pause.amount:
                pause = Silence(earlier.amount + pause.amount, earlier.is_relative)
        is_void = pause.is_relative and not said
        parts.append(
            (said, Silence() if is_void else pause._replace(amount=round(pause.amount, 3)))
        )
    return parts


def with_pauses(parts: Iterable[tuple[str, Silence]]) -> str:
    """As one text, which has these parts again."""
    words = (f"{said} [pause {pause}]" if pause.amount else said for said, pause in parts)
    return " ".join(words).strip()


def _in_words(text: str, pronunciations: Mapping[str, str] | None) -> str:
    if pronunciations:
        text = _pronounced(text, pronunciations)
    # One rule can uncover work for an earlier one, so go on until nothing changes.
    for _ in range(PASSES):
        before, text = text, markup.plain(text)
        for rules in (
            abbreviations.before_numbers,
            arithmetic.rules,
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

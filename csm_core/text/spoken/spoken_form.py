"""Rewrites text as an English speaker would say it, in letters and plain punctuation alone."""

import re
from collections.abc import Iterable, Mapping

from csm_core.errors import InputError
from csm_core.text.asides import NO_PAUSE, Silence, split_into_phrases
from csm_core.text.spoken import abbreviations, arithmetic, markup, quantities, times
from csm_core.text.spoken.rules import Match, any_of

#: Once the markup is gone, these are applied in this order.
RULE_LISTS = (
    abbreviations.before_numbers,
    arithmetic.rules,
    times.rules,
    quantities.rules,
    abbreviations.after_numbers,
)
MAX_PASSES = 8


def spoken_form(text: str, pronunciations: Mapping[str, str] | None = None) -> str:
    """Return the words that are said for a text, without its directions and pauses.

    `pronunciations` says how to say whole words or phrases. They match in any letter case, and
    are applied before all other rules.
    """
    if not isinstance(text, str):
        raise InputError(f"The text must be a string, not {type(text).__name__}.")
    said = " ".join(phrase.said for phrase in split_into_phrases(text))
    if not said.strip() and text.strip().startswith("("):
        said = text  # a text that is all in round brackets is spoken, not taken for a direction
    return _rewrite(said, pronunciations)


def spoken_parts(text: str, pronunciations: Mapping[str, str]) -> list[tuple[str, Silence]]:
    """Split a text at its pauses, and return each part's spoken form with the pause after it.

    Pauses with no words between them become one, so only the first part can be without words.
    """
    parts: list[tuple[str, Silence]] = []
    for phrase in split_into_phrases(text):
        said = _rewrite(phrase.said, pronunciations)
        pause = phrase.pause or NO_PAUSE
        if parts and not said:
            said, earlier_pause = parts.pop()
            pause = _merge_pauses(earlier_pause, pause)
        if pause.is_relative and not said:  # it multiplies the words' length, and there are none
            pause = NO_PAUSE
        parts.append((said, Silence(round(pause.amount, 3), pause.is_relative)))
    return parts


def with_pauses(parts: Iterable[tuple[str, Silence]]) -> str:
    """Join spoken parts into one text, from which `spoken_parts` gives the same parts again."""
    texts = (f"{said} [pause {pause}]" if pause.amount else said for said, pause in parts)
    return " ".join(texts).strip()


def _merge_pauses(earlier: Silence, later: Silence) -> Silence:
    """Add two pauses. A relative one ("2x") can't be added to seconds, so then the later wins."""
    if earlier.is_relative == later.is_relative or not later.amount:
        return Silence(earlier.amount + later.amount, earlier.is_relative)
    return later


def _rewrite(text: str, pronunciations: Mapping[str, str] | None) -> str:
    """Apply the person's pronunciations, and then all of the rules."""
    if pronunciations:
        text = _apply_pronunciations(text, pronunciations)
    # One rule can uncover work for an earlier one, so go on until nothing changes.
    for _ in range(MAX_PASSES):
        before = text
        text = markup.to_plain_text(text)
        for rules in RULE_LISTS:
            text = rules.apply(text)
        if text == before:
            break
    return text


def _apply_pronunciations(text: str, pronunciations: Mapping[str, str]) -> str:
    said_by_key = {
        _lookup_key(written): said for written, said in pronunciations.items() if written.strip()
    }
    if not said_by_key:
        return text

    def pronounce(match: Match) -> str:
        return said_by_key.get(_lookup_key(match[0]), match[0])

    # The text may have either kind of apostrophe, and any space between the words of a phrase.
    pattern = any_of(said_by_key).replace("'", "['\u2019]").replace(r"\ ", r"\s+")
    return re.sub(rf"(?i)(?<!\w)(?:{pattern})(?!\w)", pronounce, text)


def _lookup_key(written: str) -> str:
    """Return a phrase in small letters, with straight apostrophes and single spaces."""
    return " ".join(written.replace("\u2019", "'").lower().split())

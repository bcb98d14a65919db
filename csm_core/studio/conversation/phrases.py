"""Phrases by which messages name turns and files."""

from collections.abc import Sequence

NAMED = 5  # things, after which the others are only counted


def listed(things: Sequence[object], separator: str = ", ") -> str:
    """Name the first few things, and count the rest."""
    named = separator.join(map(str, things[:NAMED]))
    return f"{named} and {len(things) - NAMED:,} more" if len(things) > NAMED else named


def turns_numbered(numbers: Sequence[int]) -> str:
    """Return a phrase such as "turn 2" or "turns 2, 5"."""
    return f"turn {numbers[0]}" if len(numbers) == 1 else f"turns {listed(numbers)}"

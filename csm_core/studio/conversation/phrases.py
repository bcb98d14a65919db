"""Phrases by which messages name turns and files."""

import textwrap
from collections.abc import Sequence

from csm_core.studio.conversation.conversation import Conversation
from csm_core.studio.conversation.records import Turn

MAX_LISTED = 5  # any further things are only counted
QUOTED_CHARACTERS = 40


def listed(things: Sequence[object], separator: str = ", ") -> str:
    """Name the first few things and count the rest, as in "1, 2, 3, 4, 5 and 7 more"."""
    named = separator.join(map(str, things[:MAX_LISTED]))
    if len(things) <= MAX_LISTED:
        return named
    return f"{named} and {len(things) - MAX_LISTED:,} more"


def turns_numbered(numbers: Sequence[int]) -> str:
    """Return a phrase such as "turn 2" or "turns 2, 5"."""
    return f"turn {numbers[0]}" if len(numbers) == 1 else f"turns {listed(numbers)}"


def quoted_turn(conversation: Conversation, turn: Turn) -> str:
    """Name a turn by its number and its first words, for someone who sees no list of the turns."""
    text = conversation.text_of(turn)
    words = textwrap.shorten(text, QUOTED_CHARACTERS, placeholder="...")
    if words == "...":  # The text has no space to be cut at, as in Chinese or in an address.
        words = f"{text[:QUOTED_CHARACTERS]}..."
    return f"Turn {conversation.index_of(turn.id) + 1} ({words})"

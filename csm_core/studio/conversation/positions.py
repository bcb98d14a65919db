"""Makes the positions by which turns are sorted, so that placing one turn changes no other.

A position is a string of hex digits, read as a fraction: between any two there is room for more.
"""

from csm_core.errors import InputError
from csm_core.studio.conversation.records import Turn

SHORTEST = 8  # digits
MORE_DIGITS = 4  # that are added where there is no room
WIDEST_STEP = 16**3  # which leaves room for a million turns at the end, and some between each two


def positions_between(before: Turn | None, after: Turn | None, count: int = 1) -> list[str]:
    """Return positions in order, between two neighbours. None stands for either end."""
    lower = before.sort_key if before else ""
    upper = after.sort_key if after else "f" * (len(lower) + 2 * SHORTEST)
    for digits in range(SHORTEST, max(len(lower), len(upper)) + 2 * SHORTEST, MORE_DIGITS):
        low = int(lower[:digits].ljust(digits, "0"), 16)
        high = int(upper[:digits].ljust(digits, "0"), 16)
        step = min((high - low) // (count + 1), WIDEST_STEP)
        if step > 0:
            return [f"{low + step * number:0{digits}x}" for number in range(1, count + 1)]
    raise InputError("There is no room between these two turns. Move one of them first.")


def position_in_place_of(turn: Turn, number: int) -> str:
    """Return a position for one of the turns that replace this one.

    These lie so close behind it that no turn which undo or redo brings back falls among them.
    """
    return f"{turn.sort_key}{number + 1:0{MORE_DIGITS}x}"

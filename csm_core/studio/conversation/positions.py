"""Makes the positions by which turns are sorted, so that placing one turn changes no other.

A position is a string of hex digits, read as a fraction: between any two there is room for more.
"""

from csm_core.errors import InputError
from csm_core.studio.conversation.records import Turn

MIN_DIGITS = 8
DIGITS_STEP = 4  # how many digits are added where there is no room
SPARE_DIGITS = 2 * MIN_DIGITS  # how much longer than its neighbours' keys a position may get
#: The largest step between new positions. It leaves room in MIN_DIGITS to append a million turns,
#: and to insert some between each two.
MAX_GAP = 16**3


def positions_between(before: Turn | None, after: Turn | None, count: int = 1) -> list[str]:
    """Return `count` ascending positions between two turns. None stands for either end."""
    lower = before.sort_key if before else ""
    upper = after.sort_key if after else "f" * (len(lower) + SPARE_DIGITS)
    digits_limit = max(len(lower), len(upper)) + SPARE_DIGITS
    for digits in range(MIN_DIGITS, digits_limit, DIGITS_STEP):
        low = _leading_digits(lower, digits)
        high = _leading_digits(upper, digits)
        gap = min((high - low) // (count + 1), MAX_GAP)
        if gap > 0:
            return [_as_hex(low + gap * number, digits) for number in range(1, count + 1)]
    raise InputError("There is no room between these two turns. Move one of them first.")


def position_in_place_of(turn: Turn, number: int) -> str:
    """Return a position for one of the turns that replace this one, which are numbered from 0.

    The positions extend the turn's own sort key. So they sort directly after it, and no turn that
    undo or redo brings back can fall among them.
    """
    return turn.sort_key + _as_hex(number + 1, DIGITS_STEP)


def _leading_digits(key: str, digits: int) -> int:
    """Read a key's first hex digits as a number. A shorter key is padded with zeros."""
    return int(key[:digits].ljust(digits, "0"), 16)


def _as_hex(value: int, digits: int) -> str:
    return f"{value:0{digits}x}"

"""Numbers as words."""

from functools import cache, lru_cache
from typing import Any

# With or without thousands separators and decimals. It never begins in the middle of a number.
NUMBER = r"(?<![\d.])(?:(?:\d{1,3}(?:,\d{3}){1,6}(?!\d)|\d++)(?:\.\d++)?|(?<!\w)\.\d++)"


@cache
def _inflect() -> Any:
    import inflect  # which takes a second, and most lines have no number

    return inflect.engine()


@lru_cache(maxsize=4096)
def cardinal(value: int) -> str:
    return _inflect().number_to_words(value, andword="").replace(",", "")


@cache
def small_numbers() -> set[str]:
    """Those of one word below a hundred."""
    return {cardinal(value) for value in (*range(20), *range(20, 100, 10))}


def ordinal(value: int) -> str:
    return _inflect().ordinal(cardinal(value))


def plural(words: str) -> str:
    """Of a number's words: "sixes", "eighties"."""
    return {"y": words[:-1] + "ies", "x": words + "es"}.get(words[-1], words + "s")


def digits(written: str) -> str:
    return " ".join(cardinal(int(digit)) for digit in written if digit.isdigit())


def number(written: str) -> str:
    whole, _, decimals = written.replace(",", "").partition(".")
    is_code = len(whole) > (21 if "," in written else 9) or (whole[1:] and whole[0] == "0")
    words = digits(whole) if is_code or not whole else cardinal(int(whole))
    return f"{words} point {digits(decimals)}".strip() if decimals else words


def two_digits(value: int) -> str:
    """As the second half of a year or a time: "oh five"."""
    return f"oh {cardinal(value)}" if value < 10 else cardinal(value)


def year(value: int) -> str:
    century, rest = divmod(value, 100)
    if century < 10 or value % 1000 < 10:
        return cardinal(value)
    return f"{cardinal(century)} {two_digits(rest) if rest else 'hundred'}"


def fraction(top: int, bottom: int) -> str:
    if bottom < 2 or (bottom > 16 and bottom not in (32, 64, 100, 1000)):
        return f"{cardinal(top)} over {cardinal(bottom)}"
    part = {2: "half", 4: "quarter"}.get(bottom) or ordinal(bottom).removeprefix("one ")
    return f"{cardinal(top)} {part if top == 1 else 'halves' if bottom == 2 else part + 's'}"

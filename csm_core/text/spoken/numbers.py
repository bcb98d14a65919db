"""Spells numbers as English words."""

from functools import cache, lru_cache
from typing import Any

#: Matches "12", "1,234.5" or ".5". A match never begins in the middle of a number.
NUMBER = r"(?<![\d.])(?:(?:\d{1,3}(?:,\d{3}){1,6}(?!\d)|\d++)(?:\.\d++)?|(?<!\w)\.\d++)"

# A number with more digits is taken for a code, and is said digit by digit.
MAX_DIGITS_WITH_COMMAS = 21
MAX_DIGITS_WITHOUT_COMMAS = 9
#: These are said as in "three eighths". Any other is said as in "five over thirty-seven".
NAMED_DENOMINATORS = (*range(2, 17), 32, 64, 100, 1000)


@cache
def _inflect_engine() -> Any:
    import inflect  # the import takes a second, and most lines have no number

    return inflect.engine()


@lru_cache(maxsize=4096)
def cardinal(value: int) -> str:
    """Spell 101 as "one hundred one"."""
    return _inflect_engine().number_to_words(value, andword="").replace(",", "")


def ordinal(value: int) -> str:
    """Spell 23 as "twenty-third"."""
    return _inflect_engine().ordinal(cardinal(value))


@cache
def one_word_numbers() -> set[str]:
    """Return the numbers below a hundred that are a single word, such as "twelve" and "forty"."""
    return {cardinal(value) for value in (*range(20), *range(20, 100, 10))}


def pluralize(number_words: str) -> str:
    """Return the plural of a spelt number, such as "sixes" or "eighties"."""
    if number_words.endswith("y"):
        return number_words[:-1] + "ies"
    if number_words.endswith("x"):
        return number_words + "es"
    return number_words + "s"


def say_digits(written: str) -> str:
    """Spell "007" as "zero zero seven". Characters that aren't digits are dropped."""
    return " ".join(cardinal(int(digit)) for digit in written if digit.isdigit())


def say_number(written: str) -> str:
    """Spell a match of NUMBER. A very long one, or one with a leading zero, goes digit by digit."""
    whole, _, decimals = written.replace(",", "").partition(".")
    max_digits = MAX_DIGITS_WITH_COMMAS if "," in written else MAX_DIGITS_WITHOUT_COMMAS
    has_leading_zero = len(whole) > 1 and whole[0] == "0"
    is_code = len(whole) > max_digits or has_leading_zero
    words = say_digits(whole) if is_code or not whole else cardinal(int(whole))
    if not decimals:
        return words
    return f"{words} point {say_digits(decimals)}".strip()


def say_two_digits(value: int) -> str:
    """Spell the second half of a year or a time, in which 5 is "oh five"."""
    return f"oh {cardinal(value)}" if value < 10 else cardinal(value)


def say_year(value: int) -> str:
    """Spell 1984 as "nineteen eighty-four", and 2007 as "two thousand seven"."""
    century, rest = divmod(value, 100)
    if century < 10 or value % 1000 < 10:
        return cardinal(value)
    if rest == 0:
        return f"{cardinal(century)} hundred"
    return f"{cardinal(century)} {say_two_digits(rest)}"


def say_fraction(numerator: int, denominator: int) -> str:
    """Spell 3/4 as "three quarters", and an improper or unusual fraction with "over"."""
    if numerator >= denominator or denominator not in NAMED_DENOMINATORS:
        return f"{cardinal(numerator)} over {cardinal(denominator)}"
    if denominator == 2:
        singular = "half"
        plural = "halves"
    else:
        singular = "quarter" if denominator == 4 else ordinal(denominator).removeprefix("one ")
        plural = singular + "s"
    return f"{cardinal(numerator)} {singular if numerator == 1 else plural}"

"""Rewrites powers, and signs such as "-" that are said differently in a formula ("sum") and prose.

The rules apply in the order of this file. They leave the digits for `quantities.py`.
"""

import re

from csm_core.text.spoken.rules import Match, Rules, text_after, text_before

SIGN_OF_A_SUM = re.compile(
    r"[\w)] ?[=^] ?[\w(-]"  # "x = 1", "2^n"
    r"|[\da-z)] [+*] [\d(]"  # "x + 1"
    r"|\d ?\+ ?\d"  # "1+1"
    r"| times \d| squared"
)
# These two match at the end of the text before a dash, and at the start of the text after it.
NUMBER_BEFORE_DASH = re.compile(r"(?<![\d:-])(\d{1,9})$")
NUMBER_AFTER_DASH = re.compile(r"\d{1,9}(?![\d:]| ?-|\w| ?[ap]\.?m)")  # but no time or date
SCORE_OR_RANGE_WORD = re.compile(
    r"(?i)\b(?:w[io]ns?|lost|beat|scored?|led|leads?|from|open|hours)\b"
)
#: Matches the "What is 9" of "What is 9-4?".
ARITHMETIC_QUESTION = re.compile(r"(?i)\b(?:what(?: is|'s)|calculate|much is) [\d.,]+$")

rules = Rules()


def _is_in_a_sum(match: Match) -> bool:
    context = text_before(match, 20) + match[0] + text_after(match, 20)
    return bool(SIGN_OF_A_SUM.search(context))


def _numbers_fall(dash: Match) -> bool:
    """Tell whether the number before a dash is the larger, and isn't a year as in "2019 - 20"."""
    left = NUMBER_BEFORE_DASH.search(text_before(dash))
    right = NUMBER_AFTER_DASH.match(text_after(dash))
    if not left or not right:
        return False
    is_year = len(left[1]) == 4
    return int(left[1]) > int(right[0]) and not is_year


def _is_minus(dash: Match) -> bool:
    """Tell whether a dash is a minus, and not part of a range ("4 - 9") or score ("won 9 - 4")."""
    before = text_before(dash, 40)
    if ARITHMETIC_QUESTION.search(before):
        return True
    if dash[0] != " - ":
        return False
    if _is_in_a_sum(dash):
        return True
    return _numbers_fall(dash) and not SCORE_OR_RANGE_WORD.search(before)


# A dash between numbers or variables: "9 - 4", "4x - y".
rules.replace(
    r"(?:(?<=[\d)])|(?<=\b[a-z])|(?<=\d[a-z]))(?: - |-)(?=[\d(]|[a-z]\b(?!'))",
    lambda match: " minus " if _is_minus(match) else match[0],
)


def _separate_variable(match: Match) -> str:
    """Put a space before the x of "4x + 1", so that it isn't read as in "4x faster"."""
    is_variable = _is_in_a_sum(match) and not re.match(r" ?\d", text_after(match))
    return " x" if is_variable else "x"


rules.replace(r"(?<=\d)x\b", _separate_variable)


def _mark_power_of_unit(match: Match) -> str:
    """Rewrite the "m2" of "40 m2" or "40m2" as "m^2"."""
    unit = match[1] or match[3]
    power = match[2] or match[4]
    return f"{unit}^{power}"


rules.replace(
    r"(?<=\d )([kcm]?m|ft|mi)([23])\b|(?<=\d)([kcm]?m|ft|mi)([23])\b", _mark_power_of_unit
)
rules.replace(  # "x^2", "x^3"
    r"(?<=[\w)]) ?\^ ?([23])(?![\d]|\.\d)",
    lambda match: " squared " if match[1] == "2" else " cubed ",
)
rules.replace(r"(?<=[\w)])\^(?=-?[\w(])", " to the power of ")  # "2^n"
rules.replace(r"(?<=[\d)]) / (?=[\d(])", " divided by ")  # "100 / 4"
rules.replace(r"(?<=\d)!(?= ?=)", " factorial")  # "5! = 120"
rules.replace(  # "1e-5"
    r"(?<![\w.])(\d(?:\.\d{1,9})?)e([+-]?\d{1,3})\b", r"\1 times 10 to the power of \2"
)

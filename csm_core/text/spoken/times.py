"""Rewrites weekdays, dates, clock times and decades. The rules apply in the order of this file."""

import re

from csm_core.text.spoken.numbers import (
    cardinal,
    ordinal,
    pluralize,
    say_digits,
    say_two_digits,
    say_year,
)
from csm_core.text.spoken.rules import (
    Match,
    Rules,
    any_of,
    full_stop,
    text_after,
    text_before,
    word_table,
)

MONTHS = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
]
SHORT_MONTHS = {month[:3]: month for month in MONTHS} | {"Sept": "September"}
SHORT_WEEKDAYS = word_table(
    "Mon Monday, Tue|Tues Tuesday, Wed Wednesday, Thu|Thur|Thurs Thursday, Fri Friday, "
    "Sat Saturday, Sun Sunday"
)
AMBIGUOUS_WEEKDAYS = ("Mon", "Wed", "Sat", "Sun")  # these are also ordinary words

# The rules' patterns are built from these. Each has one group, but for WEEKDAY, which has none.
WEEKDAY = rf"(?:{any_of(SHORT_WEEKDAYS)})\b"
# In small letters, "may" and "march" are other words.
MONTH = rf"((?!may|mar)(?i:{any_of(MONTHS)}|(?:{any_of(SHORT_MONTHS)})\b\.?))"
DAY = r"(3[01]|[12]\d|0?[1-9])(?:st|nd|rd|th)?"
YEAR = r"([12]\d{3})\b"
AM_OR_PM = r"(?: ?([AaPp])(?:\.[Mm]\.?|[Mm]\b))"

rules = Rules()


# Weekdays

rules.replace(  # "Mon-Fri"
    rf"\b({WEEKDAY})\.? ?- ?(?={WEEKDAY})", lambda match: f"{SHORT_WEEKDAYS[match[1]]} to "
)


@rules.say(rf"\b({WEEKDAY})\.?")
def _weekday(match: Match) -> str:
    """Expand a weekday. One that is also a word must stand before a date, or end a range."""
    short = match[1]
    before = text_before(match)
    precedes_date = re.match(rf",? (?:{MONTH} )?\d", text_after(match))
    is_the_sun = short == "Sun" and before.lower().endswith("the ")
    if precedes_date and not is_the_sun:
        return SHORT_WEEKDAYS[short]
    ends_range = before.endswith("day to ")
    if short in AMBIGUOUS_WEEKDAYS and not ends_range:
        return match[0]
    return SHORT_WEEKDAYS[short] + full_stop(match)


# Dates

#: Matches the words that announce a date, at the end of a text: "due ", "Friday, ", "born: ".
BEFORE_A_DATE = re.compile(
    r"(?i)(?:\b(?:on|due|until|till|since|dated?|born|deadline)|[a-z]{3}day)(?: is| by|[,:])? $"
)
AFTER_A_FRACTION = re.compile(r" (?:of|an?|cups?|inch|tanks?|miles?|scale|power|speed)\b")


def _full_month(written: str) -> str:
    return SHORT_MONTHS[written[:3].title()]


def _year(written: str) -> str:
    return say_two_digits(int(written)) if len(written) == 2 else say_year(int(written))


def _with_year(date: str, year: str | None) -> str:
    return f"{date}, {_year(year)}" if year else date


def _month_and_day(month: int, day: int) -> str:
    return f"{MONTHS[month - 1]} {ordinal(day)}"


def _is_date(month: int, day: int) -> bool:
    return 1 <= month <= 12 and day <= 31


def _is_order_unclear(month: int, day: int) -> bool:
    """Tell whether the day could be the month, and the month the day.

    The caller passes the smaller number as `month`. Countries differ on the order of the two, so
    such a date is said as its numbers, and the listener decides, as a reader does.
    """
    return month < day <= 12


@rules.say(r"(?<![\d-])([12]\d{3})-(0[1-9]|1[0-2])-(0[1-9]|[12]\d|3[01])(?![\d-])(T(?=\d))?")
def _iso_date(match: Match) -> str:
    """Rewrite "2025-03-04", and the "T" that joins a time to it."""
    year, month, day, time_separator = match.groups()
    date = _with_year(_month_and_day(int(month), int(day)), year)
    return f"{date} at" if time_separator else date


@rules.say(r"(?<![\d/.-])(\d\d?)([/.-])(\d\d?)\2([12]\d{3}|(?<=/)\d\d)(?![\d/])")
def _numeric_date(match: Match) -> str:
    """Rewrite "12/25/2024", "25.12.2024" or "12/25/24"."""
    first, _separator, second, year = match.groups()
    month, day = sorted((int(first), int(second)))
    if not _is_date(month, day):
        return match[0]
    if _is_order_unclear(month, day):
        return f"{cardinal(int(first))} {cardinal(int(second))} {_year(year)}"
    return _with_year(_month_and_day(month, day), year)


@rules.say(r"(?<![\w/.-])(\d\d?)/(\d\d?)(?![\w/]|\.\d)")
def _date_without_year(match: Match) -> str:
    """Rewrite "3/14" where the words around it show that it is a date, and no fraction."""
    first, second = map(int, match.groups())
    month, day = sorted((first, second))
    if not _is_date(month, day) or match[0] in ("9/11", "24/7"):
        return match[0]
    if not BEFORE_A_DATE.search(text_before(match)) or AFTER_A_FRACTION.match(text_after(match)):
        return match[0]
    if _is_order_unclear(month, day):
        return f"{cardinal(first)} {cardinal(second)}"
    return _month_and_day(month, day)


@rules.say(rf"\b{MONTH} {DAY}(?: ?- ?{DAY})?\b(?![:.,]\d)(?:,? {YEAR})?")
def _month_first(match: Match) -> str:
    """Rewrite "March 4", "Jan. 1st, 2000" or "June 3-5"."""
    month, day, last_day, year = match.groups()
    date = f"{_full_month(month)} {ordinal(int(day))}"
    if last_day:
        date += f" to {ordinal(int(last_day))}"
    return _with_year(date, year)


@rules.say(rf"(\b[Tt]he )?(?<![\w.,:]){DAY} (?:of )?{MONTH}(?!\w)(?:,? {YEAR})?")
def _day_first(match: Match) -> str:
    """Rewrite "4 March 2025" or "the 4th of July"."""
    article, day, month, year = match.groups()
    date = f"{article or 'the '}{ordinal(int(day))} of {_full_month(month)}"
    return _with_year(date, year) if year else date + full_stop(match)


@rules.say(rf"\b{MONTH} {YEAR}")
def _month_and_year(match: Match) -> str:
    month, year = match.groups()
    return f"{_full_month(month)} {_year(year)}"


# Times


@rules.say(r"(?<![\d:.])(\d{1,3}):([0-5]\d)\.(\d{1,3})(?!\d|[.:]\d)")
def _race_time(match: Match) -> str:
    """Rewrite minutes and seconds that have a fraction, such as "1:43.5"."""
    minutes, seconds, fraction = match.groups()
    whole = f"{cardinal(int(minutes))} {say_two_digits(int(seconds))}"
    return f"{whole} point {say_digits(fraction)}"


rules.replace(  # the fraction of "1:02:03.5"
    r"(?<=:\d\d:\d\d)\.\d{1,6}\b", lambda match: f" point {say_digits(match[0])}"
)
rules.replace(r"(?i)(\d:\d\d|\d ?[ap]\.?m\.?) ?- ?(?=\d)", r"\1 to ")  # "9:30-11", "9am-5"
rules.replace(r"(?i)(?<=\d) ?- ?(?=\d\d?(?::\d\d)? ?[ap]\.?m\b)", " to ")  # "9-5pm"


@rules.say(
    r"(?<![\d:.])(?<!\d,)(2[0-4]|[01]?\d)"  # the hour
    r"(?::([0-5]\d)(?::([0-5]\d))?"  # ":45" or ":45:10"
    rf"|\.([0-5]\d)(?={AM_OR_PM}))?"  # or ".45", but only before "am" or "pm"
    rf"(?!\d){AM_OR_PM}?"
)
def _clock_time(match: Match) -> str:
    """Rewrite "9:05", "7pm", "9.30am" or "1:02:03"."""
    written_hour, after_colon, written_seconds, after_dot, _lookahead, a_or_p = match.groups()
    written_minutes = after_colon or after_dot
    if not written_minutes and not a_or_p:  # it is only a number
        return match[0]
    hour = int(written_hour)
    minutes = int(written_minutes or 0)
    seconds = int(written_seconds or 0)

    words = [cardinal(hour)]
    if minutes:
        words.append(say_two_digits(minutes))
    elif not a_or_p:
        words.append("o'clock" if 1 <= hour <= 12 else "hundred")
    if seconds:
        unit = "second" if seconds == 1 else "seconds"
        words.append(f"and {cardinal(seconds)} {unit}")
    if a_or_p:
        precedes_time_zone = re.match(r" (?:[A-Z]{1,3}T|UTC)\b", text_after(match))
        stop = "" if precedes_time_zone else full_stop(match)
        words.append(f"{a_or_p.upper()} M{stop}")
    return " ".join(words)


@rules.say(r"(?<![\d:.])(\d{2,3}):([0-5]\d)(?![\d:])")
def _running_time(match: Match) -> str:
    """Rewrite the minutes and seconds of "45:10", unless they are a ratio such as "60:40"."""
    minutes, seconds = map(int, match.groups())
    context = text_before(match) + text_after(match)
    if minutes + seconds == 100 or re.search(r"(?i)ratio|odds|split|scale|mix", context):
        return match[0]
    if seconds == 0:
        return f"{cardinal(minutes)} minutes"
    return f"{cardinal(minutes)} {say_two_digits(seconds)}"


# Decades

#: Matches the end of the text before a decade or an age: "the ", "mid-", "twenties and ".
BEFORE_A_DECADE = re.compile(
    r"(?:\b(?:the|my|your|his|her|our|their|early|mid|late|low|high|upper)|"
    r"ties,?(?: and| or)?|0s,?(?: and| or)?)[ -]$"
)
#: Matches the end of the text before a number of seconds: "wait ", "every ", "timeout: ".
BEFORE_A_DURATION = re.compile(
    r"\b(?:wait\w*|for|in|after|every|about|takes?|took|timeout|"
    r"within|of|to|than|hold|rest|is|was):? $"
)
FIRST_BARE_DECADE = 50  # without context, "50s" and up are decades, and "40s" and down seconds


@rules.say(r"(?<![\w.,])(?:([12]\d\d0)|'?([1-9]0))'?s\b")
def _decade(match: Match) -> str:
    """Rewrite "1980s" or "'90s". Seconds, as in "wait 30s", are left for `quantities.py`."""
    four_digits, two_digits = match.groups()
    may_be_seconds = two_digits and "'" not in match[0]
    if may_be_seconds and _is_seconds(int(two_digits), before=text_before(match).lower()):
        return match[0]
    return pluralize(say_year(int(four_digits or two_digits)))


def _is_seconds(value: int, before: str) -> bool:
    if BEFORE_A_DECADE.search(before):
        return False
    return value < FIRST_BARE_DECADE or bool(BEFORE_A_DURATION.search(before))

"""Dates, clock times and decades."""

import re

from csm_core.text.spoken.numbers import cardinal, ordinal, plural, two_digits, year
from csm_core.text.spoken.rules import Match, Rules, any_of, following, full_stop, preceding, table

MONTHS = [
    *("January", "February", "March", "April", "May", "June"),
    *("July", "August", "September", "October", "November", "December"),
]
SHORT_MONTHS = {month[:3]: month for month in MONTHS} | {"Sept": "September"}
DAYS = table(
    "Mon Monday, Tue|Tues Tuesday, Wed Wednesday, Thu|Thur|Thurs Thursday, Fri Friday, "
    "Sat Saturday, Sun Sunday"
)
# In small letters, "may" and "march" are other words.
MONTH = rf"((?!may|mar)(?i:{any_of(MONTHS)}|(?:{any_of(SHORT_MONTHS)})\b\.?))"
DAY = r"(3[01]|[12]\d|0?[1-9])(?:st|nd|rd|th)?"
YEAR = r"([12]\d{3})\b"
HALF_OF_DAY = r"(?: ?([AaPp])(?:\.[Mm]\.?|[Mm]\b))"
CLOCK = (
    r"(?<![\d:.])(?<!\d,)(2[0-4]|[01]?\d)"
    rf"(?::([0-5]\d)(?::([0-5]\d))?|\.([0-5]\d)(?={HALF_OF_DAY}))?"
)

rules = Rules()


def _month(written: str) -> str:
    return SHORT_MONTHS[written[:3].title()]


def _date(month: str, day: str, written_year: str | None) -> str:
    return f"{month} {ordinal(int(day))}" + (f", {_year(written_year)}" if written_year else "")


def _year(written: str) -> str:
    return two_digits(int(written)) if len(written) == 2 else year(int(written))


_WEEKDAY = rf"(?:{any_of(DAYS)})\b"
rules.replace(rf"\b({_WEEKDAY})\.? ?- ?(?={_WEEKDAY})", lambda m: f"{DAYS[m[1]]} to ")


@rules.say(rf"\b({_WEEKDAY})\.?")
def _weekday(match: Match) -> str:
    dated = re.match(rf",? (?:{MONTH} )?\d", following(match))
    if dated and not (match[1] == "Sun" and preceding(match).lower().endswith("the ")):
        return DAYS[match[1]]
    is_a_word = match[1] in ("Mon", "Wed", "Sat", "Sun")
    if is_a_word and not preceding(match).endswith("day to "):
        return match[0]
    return DAYS[match[1]] + full_stop(match)


@rules.say(r"(?<![\d-])([12]\d{3})-(0[1-9]|1[0-2])-(0[1-9]|[12]\d|3[01])(?![\d-])(T(?=\d))?")
def _iso_date(match: Match) -> str:
    return _date(MONTHS[int(match[2]) - 1], match[3], match[1]) + " at" * bool(match[4])


@rules.say(r"(?<![\d/.-])(\d\d?)([/.-])(\d\d?)\2([12]\d{3}|(?<=/)\d\d)(?![\d/])")
def _numeric_date(match: Match) -> str:
    first, second = int(match[1]), int(match[3])
    month, day = sorted((first, second))
    if not (1 <= month <= 12 and day <= 31):
        return match[0]
    if (
        month < day <= 12
    ):  # countries differ on the order, so the listener decides, as a reader does
        return f"{cardinal(first)} {cardinal(second)} {_year(match[4])}"
    return _date(MONTHS[month - 1], str(day), match[4])


@rules.say(r"(?<![\w/.-])(\d\d?)/(\d\d?)(?![\w/]|\.\d)")
def _short_date(match: Match) -> str:
    first, second = int(match[1]), int(match[2])
    month, day = sorted((first, second))
    leads = re.search(
        r"(?i)(?:\b(?:on|due|until|till|since|dated?|born|deadline)|[a-z]{3}day)"
        r"(?: is| by|[,:])? $",
        preceding(match),
    )
    is_an_amount = re.match(
        r" (?:of|an?|cups?|inch|tanks?|miles?|scale|power|speed)\b", following(match)
    )
    if (
        not (leads and 1 <= month <= 12 and day <= 31)
        or is_an_amount
        or match[0] in ("9/11", "24/7")
    ):
        return match[0]
    if month < day <= 12:
        return f"{cardinal(first)} {cardinal(second)}"
    return _date(MONTHS[month - 1], str(day), None)


@rules.say(rf"\b{MONTH} {DAY}(?: ?- ?{DAY})?\b(?![:.,]\d)(?:,? {YEAR})?")
def _month_first(match: Match) -> str:
    if match[3]:
        return _date(f"{_date(_month(match[1]), match[2], None)} to", match[3], match[4])
    return _date(_month(match[1]), match[2], match[4])


@rules.say(rf"(\b[Tt]he )?(?<![\w.,:]){DAY} (?:of )?{MONTH}(?!\w)(?:,? {YEAR})?")
def _day_first(match: Match) -> str:
    date = f"{match[1] or 'the '}{ordinal(int(match[2]))} of {_month(match[3])}"
    return date + (f", {_year(match[4])}" if match[4] else full_stop(match))


@rules.say(rf"\b{MONTH} {YEAR}")
def _month_and_year(match: Match) -> str:
    return f"{_month(match[1])} {_year(match[2])}"


rules.replace(r"(?i)(\d:\d\d|\d ?[ap]\.?m\.?) ?- ?(?=\d)", r"\1 to ")
rules.replace(r"(?i)(?<=\d) ?- ?(?=\d\d?(?::\d\d)? ?[ap]\.?m\b)", " to ")


@rules.say(rf"{CLOCK}(?!\d){HALF_OF_DAY}?")
def _clock(match: Match) -> str:
    hour, minutes, seconds, half = int(match[1]), match[2] or match[4], match[3], match[6]
    if minutes is None and half is None:
        return match[0]
    words = [cardinal(hour)]
    if int(minutes or 0):
        words.append(two_digits(int(minutes)))
    elif not half:
        words.append("o'clock" if 1 <= hour <= 12 else "hundred")
    if int(seconds or 0):
        words.append(f"and {cardinal(int(seconds))} second{'s' * (int(seconds) > 1)}")
    if half:
        has_a_zone = re.match(r" (?:[A-Z]{1,3}T|UTC)\b", following(match))
        words.append(f"{half.upper()} M{'' if has_a_zone else full_stop(match)}")
    return " ".join(words)


@rules.say(r"(?<![\d:.])(\d{2,3}):([0-5]\d)(?![\d:])")
def _running_time(match: Match) -> str:
    is_ratio = re.search(r"(?i)ratio|odds|split|scale|mix", preceding(match) + following(match))
    if is_ratio or int(match[1]) + int(match[2]) == 100:
        return match[0]
    return f"{cardinal(int(match[1]))} {two_digits(int(match[2])) if int(match[2]) else 'minutes'}"


@rules.say(r"(?<![\w.,])(?:([12]\d\d0)|'?([1-9]0))'?s\b")
def _decade(match: Match) -> str:
    """Unless they are seconds, which the measures then take."""
    if match[2] and "'" not in match[0]:
        before = preceding(match).lower()
        is_an_age = re.search(
            r"(?:\b(?:the|my|your|his|her|our|their|early|mid|late|low|high|upper)|"
            r"ties,?(?: and| or)?|0s,?(?: and| or)?)[ -]$",
            before,
        )
        is_a_wait = re.search(
            r"\b(?:wait\w*|for|in|after|every|about|takes?|took|timeout|"
            r"within|of|to|than|hold|rest|is|was):? $",
            before,
        )
        if not is_an_age and (is_a_wait or int(match[2]) < 50):
            return match[0]
    return plural(year(int(match[1] or match[2])))

"""Rewrites phone numbers, versions, ranges, money, fractions, measures, and all other numbers.

The rules apply in the order of this file, from the most particular to the most general.
"""

import re

from csm_core.text.spoken.numbers import (
    NUMBER,
    cardinal,
    ordinal,
    pluralize,
    say_digits,
    say_fraction,
    say_number,
    say_year,
)
from csm_core.text.spoken.rules import Match, Rules, any_of, text_after, text_before
from csm_core.text.spoken.units import CURRENCIES, RATE_UNITS, SCALES, UNITS, UNITS_OF_ONE_QUANTITY

rules = Rules()


# Numbers that are said digit by digit

PHONE_NUMBERS = (
    # "(212) 555-0142", "1-800-555-0199"
    r"(?<![\w.-])(?:\+\d{1,3}[ .-]?|1-)?(?:\(\d{3}\)[ .-]?|\d{3}[ .-])\d{3}[ .-]\d{4}(?![\w-])",
    r"(?<![\w.$-])(?!\d\d0-\d\d00)\d{3}-\d{4}(?![\w-])",  # "555-0142", but not the range "500-1000"
    r"(?<![\w+.,:])(?:\+\d{1,3}|0\d{2,4})(?:[ -]\d{2,8}){2,4}(?!\w)",  # "+44 20 7946 0958"
    r"\+\d{9,14}\b",  # "+442079460958"
    r"(?<![\w.,$-])1[38]00(?:[ -]\d{3}){2}(?![\w-])",  # "1300 555 240"
)
US_STATES = (
    "A[KLRZ]|C[AOT]|D[CE]|FL|GA|HI|I[ADLN]|K[SY]|LA|M[ADEINOST]|N[CDEHJMVY]|O[HKR]|PA|RI|S[CD]|"
    "T[NX]|UT|V[AT]|W[AIVY]"
)


def _say_digit_groups(written: str) -> str:
    """Spell each digit, with a comma between the groups in which they are written."""
    return ", ".join(map(say_digits, re.findall(r"\d+", written)))


@rules.say("|".join(PHONE_NUMBERS))
def _phone_number(match: Match) -> str:
    words = _say_digit_groups(match[0])
    return f"plus {words}" if match[0].startswith("+") else words


def _announced_digits(match: Match) -> str:
    """Keep the words that announce a code, and spell the code digit by digit."""
    announcement, code = match.groups()
    return announcement + _say_digit_groups(code)


rules.replace(  # "Austin, TX 78701", "zip code 78701-1234"
    rf"((?:[a-z],? (?:{US_STATES})|(?i:\bzip(?: code)?(?: is|:)?)) )(\d{{5}}(?:-\d{{4}})?)\b",
    _announced_digits,
)
rules.replace(  # "Call us at 55 12 34"
    r"(?i)\b((?:call|dial|ring|phone|telephone|fax|text)\w{0,3}:?"
    r"(?: (?:us|me|number|is|on|at)){0,3} )"
    r"(\d{2,5}(?:[ -]\d{2,5}){1,4}|\d{6,12})\b(?![,.]\d| (?:times|people))",
    _announced_digits,
)
rules.replace(  # "Your code is 482913"
    r"\b((?:PIN|(?i:pin|passcode|code))(?: number)?(?: is|:)? )(\d{4,8})\b(?![,.]\d)",
    _announced_digits,
)
rules.replace(  # "flight BA249"
    r"\b([Ff]light [A-Z]{2}) ?(\d{3,4})\b", lambda match: f"{match[1]} {say_digits(match[2])}"
)


# Set phrases

rules.replace(r"(?<=\d ft )(\d\d?) in\b(?! [a-z])", r"\1 inches")  # "5 ft 11 in"
rules.replace(r"(?<=\d) ?sq\.? ?(ft|k?m|mi|yd)\b(?:\.(?= [a-z]))?", r" \1 squared")  # "1,500 sq ft"
rules.replace(r"(?<=\d)/(5|10)(?= stars)", r" out of \1")  # "3.5/5 stars"
rules.replace(r"(?<=\d(?:st|nd|rd|th)) ?- ?(?=\d{1,3}(?:st|nd|rd|th)\b)", " to ")  # "1st-3rd"
rules.replace(  # "1-800-FLOWERS"
    r"\b1-(8\d\d)-(?=[A-Z]{2})", lambda match: f"one {cardinal(int(match[1]))} "
)
rules.replace(r"(?i)\b((?:call|dial)\w{0,3} )(911|999|112)\b", _announced_digits)  # "Call 911"
rules.replace(r"\b9/11\b(?!/)", "nine eleven")
rules.replace(r"(?<![$£€])\b401 ?(?:[kK]\b|\([kK]\))", "four oh one K")
rules.replace(  # "100s of them"
    r"\b(100|1,?000)'?s(?= of\b)", lambda match: "hundreds" if match[1] == "100" else "thousands"
)


@rules.say(r"(?<![\w.])(?:[vV](\d++(?:\.\d++){0,5})|(\d++(?:\.\d++){2,5}))(?!\w)")
def _version(match: Match) -> str:
    """Rewrite "v2.1", or a number with several dots such as "3.12.1"."""
    after_v, without_v = match.groups()
    if match[0].startswith("V") and "." not in after_v:  # a V8 engine
        return match[0]
    words = " point ".join(map(say_number, (after_v or without_v).split(".")))
    if after_v and not text_before(match).lower().endswith("version "):
        return f"version {words}"
    return words


# Ranges, negative numbers and rates


@rules.say(r"(?<![\d.,/-])([12]\d{3})(?: ?- ?|/)([12]\d{3}|\d\d)(?![\d/-])")
def _range_of_years(match: Match) -> str:
    """Rewrite "1939-1945", "2019-20" or "2021/22", but not round amounts such as "1000-1500"."""
    first, last = map(int, match.groups())
    if "/" in match[0] and last not in (first + 1, (first + 1) % 100):
        return match[0]
    if first % 500 == 0 and last % 500 == 0:
        return match[0]
    return f"{say_year(first)} to {say_year(last)}"


_CURRENCY_SIGN = any_of(written for written in CURRENCIES if not written.isalpha())
# An accountant's loss: "£(2.4m)" becomes "minus £2.4m".
rules.replace(
    rf"(?<![A-Za-z])({_CURRENCY_SIGN})\(({NUMBER}(?: ?(?:{any_of(SCALES)}))?)\)", r"minus \1\2"
)
# "$20.00-$35" becomes "$20-$35".
rules.replace(rf"({_CURRENCY_SIGN})(\d[\d,]{{0,12}})\.00(?= ?- ?\1?\d)", r"\1\2")
# "$1.50-2.25" becomes "$1.50 to $2.25".
rules.replace(rf"({_CURRENCY_SIGN})(\d[\d,]{{0,12}}\.\d\d) ?- ?\1?(?=\d)", r"\1\2 to \1")
# "$5-$10" becomes "5 to $10", so that the currency is said once.
rules.replace(rf"({_CURRENCY_SIGN})({NUMBER}[kKmM]?) ?- ?\1?(?=\d)", r"\2 to \1")
rules.replace(r"(?<=\d) ?- ?(?=[\d.]{1,12} ?=)", " minus ")  # "5-3 = 2"
# "10-12", "10% - 20%", but not the start of a longer chain such as "1-2-3".
rules.replace(rf"(?<![\d-])({NUMBER}[%°]?)( ?)-\2(?=\d[\d.,]{{0,20}}+(?!-\d))", r"\1 to ")
rules.replace(rf"(?<![\w%)-])-(?=(?:{_CURRENCY_SIGN})?\.?\d)", "minus ")  # "-12", "-$20"
rules.replace(  # "$15/hr", "$50k/year", "5 mg/kg"
    rf"(?:(?<=[\dk])|(?<=\d mg)|(?<=\dmg))/({any_of(RATE_UNITS)})\b",
    lambda match: f" per {RATE_UNITS[match[1]]}",
)


# Money

_CURRENCY = any_of(CURRENCIES)
_SCALE = rf"(?: ?({any_of(SCALES)})\b)?"
#: Before these words the currency is singular, as in "a twenty dollar bill".
PRICED_THING = re.compile(r" (?:bills?|notes?|coins?|fee|fine|tip|ticket)\b")


@rules.say(rf"(?<![A-Za-z])({_CURRENCY}) ?({NUMBER}){_SCALE}(?: (?:dollars|pounds|euros)\b)?")
def _currency_then_amount(match: Match) -> str:
    currency, amount, scale = match.groups()
    return _say_money(currency, amount, scale, after=text_after(match))


@rules.say(rf"({NUMBER}){_SCALE} ?({_CURRENCY})(?![A-Za-z])")
def _amount_then_currency(match: Match) -> str:
    amount, scale, currency = match.groups()
    return _say_money(currency, amount, scale, after=text_after(match))


def _say_money(currency: str, amount: str, scale: str | None, after: str) -> str:
    """Spell a sum as in "three dollars and fifty cents" or "one point five million dollars"."""
    unit, hundredth = CURRENCIES[currency]
    if scale:
        return f"{say_number(amount)} {SCALES[scale]} {unit.plural}"
    if PRICED_THING.match(after):
        return f"{say_number(amount)} {unit.singular}"
    whole, _, decimals = amount.partition(".")
    if hundredth is None or len(decimals) not in (1, 2):
        return f"{say_number(amount)} {unit.after(amount)}"

    cents = int(decimals.ljust(2, "0"))
    is_whole_zero = not whole.strip("0")
    parts = []
    if not is_whole_zero or cents == 0:
        parts.append(f"{say_number(whole or '0')} {unit.after(whole)}")
    if cents:
        parts.append(f"{cardinal(cents)} {hundredth.after(str(cents))}")
    return " and ".join(parts)


# Fractions, ordinals and measures


@rules.say(r"""(?<![\w.'])(\d)' ?(1[01]|\d)(?:"|''|(?!\w))""")
def _height(match: Match) -> str:
    """Rewrite 5'11" as "five foot eleven"."""
    feet, inches = match.groups()
    return f"{say_number(feet)} foot {say_number(inches)}"


rules.replace(r'(?<![^ ])([aA]n? [\d.]{1,5})" (?=[a-z])', r"\1 inch ")  # a 27" screen
rules.replace(r"\b24/7\b", "twenty-four seven")
rules.replace(r"\b50/50\b", "fifty-fifty")

_UNIT_DOT = r"(?<=[a-z])\.(?=[),;/]| [a-z(])"  # as in "tbsp. of", where it ends no sentence
#: Matches " km", " oz." or " m squared". Its groups are the unit and the power.
_UNIT = rf"(?: ?({any_of(UNITS)})(?![A-Za-z']|\.[a-z])(?:{_UNIT_DOT})?(?: +(squared|cubed))?)"
POWER_PREFIXES = {"squared": "square ", "cubed": "cubic "}
BEFORE_A_PLURAL = re.compile(
    r"(?i)\b(?:all|two|three|four|some|any|many|my|your|straight|pairs? of|[01]s (?:and|or)) $"
)
RATING_SCALES = (5, 10, 100)
RATING_WORD = re.compile(r"(?i)rat|scor|gave")  # as in "I rate it 9/10"


_CONVERTIBLE = any_of(set().union(*UNITS_OF_ONE_QUANTITY))


def _conversion(match: Match) -> str:
    """Rewrite the slash of "70°C / 158°F" as "or"."""
    first, second = match.groups()
    is_conversion = first != second and any(
        {first, second} <= units for units in UNITS_OF_ONE_QUANTITY
    )
    return f"{first} or " if is_conversion else match[0]


rules.replace(
    rf"(?:(?<=\d)|(?<=\d ))({_CONVERTIBLE})\.? ?/ ?(?=\d[\d./ ]{{0,8}}({_CONVERTIBLE})\b)",
    _conversion,
)
rules.replace(  # "20 x 30 cm", "2 m x 3 m", "20 x 30 x 5 inches"
    r"(?<=[\dmt]) ?[x\u00d7] ?(?=(?:[\d.]{1,8} ?[x\u00d7] ?)?\d[\d.]{0,7}[ -]?"
    r"(?:[kcm]?m|ft|feet|foot|inch(?:es)?|px|pixels|meters|metres)\b)",
    lambda match: " by " if re.search(r"\d ?(?:[kcm]?m|ft)?$", text_before(match)) else match[0],
)


@rules.say(r"(?<![\w.,-])(?<!\d )(\d)'?s\b")
def _plural_digit(match: Match) -> str:
    """Rewrite "all 7s" or "1s and 0s". Seconds, as in "it took 7s", are left for `_measure`."""
    follows_amount = BEFORE_A_PLURAL.search(text_before(match))
    precedes_another = re.match(r" (?:and|or) [01]s\b", text_after(match))
    if follows_amount or precedes_another or "'" in match[0]:
        return pluralize(cardinal(int(match[1])))
    return match[0]


@rules.say(
    rf"(?<![\d/.])(?:(\d{{1,4}}) +)?(\d{{1,3}})/(\d{{1,4}})(?![\d/])(?:(?:th|rd|nd)s?\b)?{_UNIT}?"
)
def _fraction(match: Match) -> str:
    """Rewrite "3/4", "1/4th", "1 1/2 tsp", or a rating such as "9/10"."""
    whole, written_numerator, written_denominator, unit, power = match.groups()
    numerator = int(written_numerator)
    denominator = int(written_denominator)
    if whole:
        fraction = re.sub("^one (?=half|quarter)", "a ", say_fraction(numerator, denominator))
        words = f"{say_number(whole)} and {fraction}"
    elif denominator in RATING_SCALES and RATING_WORD.search(text_before(match)):
        words = f"{cardinal(numerator)} out of {cardinal(denominator)}"
    else:
        words = say_fraction(numerator, denominator)
    if not unit:
        return words
    unit_name = UNITS[unit].plural if whole else UNITS[unit].singular
    prefix = POWER_PREFIXES[power] if power else ""
    return f"{words} {prefix}{unit_name}"


@rules.say(r"(?<![\d.])(\d{1,3}(?:,\d{3}){1,3}|\d{1,9})(?:st|nd|rd|th)\b")
def _ordinal(match: Match) -> str:
    return ordinal(int(match[1].replace(",", "")))


rules.replace(r"° (?=[CF]\b)", "°")  # "5° C"


@rules.say(rf"(?<![A-Za-z])({NUMBER})(-)?{_UNIT}")
def _measure(match: Match) -> str:
    """Rewrite "2.5 km" or "20 m squared". After a hyphen the unit is singular: "a 5-km run"."""
    amount, hyphen, unit, power = match.groups()
    unit_name = UNITS[unit].singular if hyphen else UNITS[unit].after(amount)
    if power and "/" in unit:  # The power of "m/s" is that of its seconds.
        return f"{say_number(amount)} {unit_name} {power}"
    prefix = POWER_PREFIXES[power] if power else ""
    return f"{say_number(amount)} {prefix}{unit_name}"


# All numbers that remain

rules.replace(  # "4x4", "3 x 4"
    r"(?<=\d) ?[x\u00d7] ?(?=\d)", lambda match: " by " if match[0] == "x" else " times "
)
rules.replace(r"(?<=\d)x\b", " times")  # "10x faster"
rules.replace(r"(?<=\d)(k|M|bn)\b", lambda match: f" {SCALES[match[1]]}")  # "10k people"
rules.replace(  # "7B parameters", but not "seat 7B"
    r"(?<=\d)([KBT])(?=[ -](?:param|token|users|people|views|downloads|active|rows|words))",
    lambda match: f" {SCALES[match[1]]}",
)
rules.replace(r"(?<=\d):(?=\d)", " to ")  # "16:9"
rules.replace(r"(?:#|(?<!\? )\bNo\. ?)(?=\d)", "number ")  # "No. 5", unless it answers a question

FIRST_BARE_YEAR = 1700  # an earlier number is a year only after a word such as "in"
BEFORE_A_YEAR = re.compile(
    r"(?i)\b(?:in|since|from|until|till|by|year|before|after|of|during|circa) $"
)
COUNTED_THING = re.compile(
    r" (?:people|times|words|dollars|years|days|items|users|steps|pages|miles|points)\b"
)


# NUMBER doesn't match the digits that directly follow a full stop or an ellipsis, but \d+ does.
@rules.say(rf"{NUMBER}|\d+")
def _number(match: Match) -> str:
    return say_year(int(match[0])) if _is_year(match) else say_number(match[0])


def _is_year(match: Match) -> bool:
    """Tell whether a matched number is a year, and not a count as in "1984 people"."""
    if not re.fullmatch(r"1\d{3}|20\d\d", match[0]) or COUNTED_THING.match(text_after(match)):
        return False
    return int(match[0]) >= FIRST_BARE_YEAR or bool(BEFORE_A_YEAR.search(text_before(match)))

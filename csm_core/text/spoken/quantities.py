"""Money, measures, phone numbers, versions, fractions, ranges, and all numbers that remain."""

import re

from csm_core.text.spoken.numbers import NUMBER, cardinal, digits, fraction, number, ordinal, year
from csm_core.text.spoken.rules import Match, Rules, any_of, following, preceding, table

# One and many; then the same of the hundredth part.
CURRENCIES = table(
    "$|US$|USD dollar/dollars/cent/cents, £|GBP pound/pounds/penny/pence, "
    "€|EUR euro/euros/cent/cents, ¥|JPY yen/yen, ₹|INR rupee/rupees, ₩ won/won, ¢ cent/cents, "
    "C$|CA$ Canadian dollar/Canadian dollars/cent/cents, "
    "A$|AU$ Australian dollar/Australian dollars/cent/cents, "
    "NZ$ New Zealand dollar/New Zealand dollars/cent/cents, "
    "HK$ Hong Kong dollar/Hong Kong dollars/cent/cents"
)
SCALES = table(
    "k|K|thousand thousand, m|M|million million, b|B|bn|billion billion, T|trillion trillion"
)
UNITS = table(
    "km kilometer, m meter, cm centimeter, mm millimeter, nm nanometer, μm micrometer, mi mile, "
    "ft foot/feet, yd yard, kg kilogram, g gram, mg milligram, lb|lbs pound, oz ounce, "
    "l|L liter, ml|mL milliliter, gal gallon, tsp teaspoon, tbsp tablespoon, "
    "h|hr|hrs hour, min|mins minute, s|sec|secs second, ms millisecond, yr|yrs year, "
    "mph mile per hour/miles per hour, km/h|kph kilometer per hour/kilometers per hour, "
    "m/s meter per second/meters per second, rpm R P M/R P M, "
    "Hz hertz/hertz, kHz kilohertz/kilohertz, MHz megahertz/megahertz, GHz gigahertz/gigahertz, "
    "kB|KB kilobyte, MB megabyte, GB gigabyte, TB terabyte, dB decibel, kcal calorie, "
    "Mbps megabit per second/megabits per second, W watt, kW kilowatt, kWh kilowatt hour, V volt, "
    "°C degree Celsius/degrees Celsius, °F degree Fahrenheit/degrees Fahrenheit, ° degree, "
    "% percent/percent, ‰ per mille/per mille"
)
COUNTED = "people|times|words|dollars|years|days|items|users|steps|pages|miles|points"
BEFORE_YEARS = r"(?i)\b(?:in|since|from|until|till|by|year|before|after|of|during|circa) $"

rules = Rules()


def _names(entry: str, amount: str) -> str:
    one, *rest = entry.split("/")
    return one if amount == "1" else rest[0] if rest else one + "s"


_PHONES = (
    r"(?<![\w.-])(?:\+\d{1,3}[ .-]?|1-)?(?:\(\d{3}\)[ .-]?|\d{3}[ .-])\d{3}[ .-]\d{4}(?![\w-])",
    r"(?<![\w.$-])(?!\d\d0-\d\d00)\d{3}-\d{4}(?![\w-])",  # not a range such as 500-1000
    r"(?<![\w+.,:])(?:\+\d{1,3}|0\d{2,4})(?:[ -]\d{2,8}){2,4}(?!\w)",
    r"\+\d{9,14}\b",
    r"(?<![\w.,$-])1[38]00(?:[ -]\d{3}){2}(?![\w-])",
)


@rules.say("|".join(_PHONES))
def _phone(match: Match) -> str:
    return "plus " * match[0].startswith("+") + ", ".join(map(digits, re.findall(r"\d+", match[0])))


def _in_digits(match: Match) -> str:
    return match[1] + ", ".join(map(digits, re.findall(r"\d+", match[2])))


STATES = (
    "A[KLRZ]|C[AOT]|D[CE]|FL|GA|HI|I[ADLN]|K[SY]|LA|M[ADEINOST]|N[CDEHJMVY]|O[HKR]|PA|RI|S[CD]|"
    "T[NX]|UT|V[AT]|W[AIVY]"
)
rules.replace(
    rf"((?:[a-z],? (?:{STATES})|(?i:\bzip(?: code)?(?: is|:)?)) )(\d{{5}}(?:-\d{{4}})?)\b",
    _in_digits,
)
rules.replace(
    r"(?i)\b((?:call|dial|ring|phone|telephone|fax|text)\w{0,3}:?"
    r"(?: (?:us|me|number|is|on|at)){0,3} )"
    r"(\d{2,5}(?:[ -]\d{2,5}){1,4}|\d{6,12})\b(?![,.]\d| (?:times|people))",
    _in_digits,
)
rules.replace(
    r"\b((?:PIN|(?i:pin|passcode|code))(?: number)?(?: is|:)? )(\d{4,8})\b(?![,.]\d)", _in_digits
)
rules.replace(r"\b([Ff]light [A-Z]{2}) ?(\d{3,4})\b", lambda m: f"{m[1]} {digits(m[2])}")
rules.replace(r"(?<=\d ft )(\d\d?) in\b(?! [a-z])", r"\1 inches")
rules.replace(r"(?<=\d) ?sq\.? ?(ft|k?m|mi|yd)\b", r" \1 squared")
rules.replace(r"(?<=\d)/(5|10)(?= stars)", r" out of \1")
rules.replace(r"(?<=\d(?:st|nd|rd|th)) ?- ?(?=\d{1,3}(?:st|nd|rd|th)\b)", " to ")
rules.replace(r"\b1-(8\d\d)-(?=[A-Z]{2})", lambda m: f"one {cardinal(int(m[1]))} ")
rules.replace(r"(?i)\b((?:call|dial)\w{0,3} )(911|999|112)\b", lambda m: m[1] + digits(m[2]))
rules.replace(r"\b9/11\b(?!/)", "nine eleven")
rules.replace(r"(?<![$£€])\b401 ?(?:[kK]\b|\([kK]\))", "four oh one K")
rules.replace(r"\b(100|1,?000)'?s(?= of\b)", lambda m: "hundreds" if m[1] == "100" else "thousands")


@rules.say(r"(?<![\w.])(?:[vV](\d++(?:\.\d++){0,5})|(\d++(?:\.\d++){2,5}))(?!\w)")
def _version(match: Match) -> str:
    if match[1] and match[0][0] == "V" and "." not in match[1]:  # a V8 engine
        return match[0]
    parts = (match[1] or match[2]).split(".")
    named = match[1] and not preceding(match).lower().endswith("version ")
    return "version " * bool(named) + " point ".join(map(number, parts))


@rules.say(r"(?<![\d.,-])([12]\d{3}) ?- ?([12]\d{3}|\d\d)(?![\d-])")
def _years(match: Match) -> str:
    if int(match[1]) % 500 == 0 == int(match[2]) % 500:
        return match[0]
    return f"{year(int(match[1]))} to {year(int(match[2]))}"


_MONEY = any_of(CURRENCIES)
_SIGN = any_of(key for key in CURRENCIES if not key.isalpha())
_SCALE = rf"(?: ?({any_of(SCALES)})\b)?"
_PERIODS = table(
    "h|hr|hour hour, day day, wk|week week, mo|month month, yr|year year, kg kilogram, lb pound"
)
rules.replace(rf"({_SIGN})(\d[\d,]{{0,12}})\.00(?= ?- ?\1?\d)", r"\1\2")
rules.replace(rf"({_SIGN})(\d[\d,]{{0,12}}\.\d\d) ?- ?\1?(?=\d)", r"\1\2 to \1")
rules.replace(rf"({_SIGN})({NUMBER}[kKmM]?) ?- ?\1?(?=\d)", r"\2 to \1")
rules.replace(r"(?<=\d) ?- ?(?=[\d.]{1,12} ?=)", " minus ")
rules.replace(rf"(?<![\d-])({NUMBER}[%°]?)( ?)-\2(?=\d[\d.,]{{0,20}}+(?!-\d))", r"\1 to ")
rules.replace(rf"(?<![\w%)-])-(?=(?:{_SIGN})?\.?\d)", "minus ")
rules.replace(
    rf"(?:(?<=[\dk])|(?<=\d mg)|(?<=\dmg))/({any_of(_PERIODS)})\b",
    lambda m: f" per {_PERIODS[m[1]]}",
)


def _money(currency: str, amount: str, scale: str | None, after: str) -> str:
    names = CURRENCIES[currency]
    if scale:
        return f"{number(amount)} {SCALES[scale]} {_names(names, '')}"
    if re.match(r" (?:bills?|notes?|coins?|fee|fine|tip|ticket)\b", after):
        return f"{number(amount)} {_names(names, '1')}"
    whole, _, cents = amount.partition(".")
    if not (1 <= len(cents) <= 2 and names.count("/") == 3):
        return f"{number(amount)} {_names(names, amount)}"
    small = int(cents.ljust(2, "0"))
    parts = [f"{number(whole or '0')} {_names(names, whole)}"] * bool(whole.strip("0") or not small)
    parts += [f"{cardinal(small)} {_names(names.split('/', 2)[2], str(small))}"] * bool(small)
    return " and ".join(parts)


@rules.say(rf"(?<![A-Za-z])({_MONEY}) ?({NUMBER}){_SCALE}(?: (?:dollars|pounds|euros)\b)?")
def _sign_first(match: Match) -> str:
    return _money(match[1], match[2], match[3], following(match))


@rules.say(rf"({NUMBER}){_SCALE} ?({_MONEY})(?![A-Za-z])")
def _sign_last(match: Match) -> str:
    return _money(match[3], match[1], match[2], following(match))


@rules.say(r"""(?<![\w.'])(\d)' ?(1[01]|\d)(?:"|''|(?!\w))""")
def _height(match: Match) -> str:
    return f"{number(match[1])} foot {number(match[2])}"


rules.replace(r'(?<![^ ])([aA]n? [\d.]{1,5})" (?=[a-z])', r"\1 inch ")
rules.replace(r"\b24/7\b", "twenty-four seven")
rules.replace(r"\b50/50\b", "fifty-fifty")
_UNIT = rf"(?: ?({any_of(UNITS)})(?![A-Za-z']|\.[a-z])(?: (squared|cubed))?)"


@rules.say(
    rf"(?<![\d/.])(?:(\d{{1,4}}) +)?(\d{{1,3}})/(\d{{1,4}})(?![\d/])(?:(?:th|rd|nd)s?\b)?{_UNIT}?"
)
def _fraction(match: Match) -> str:
    top, bottom = int(match[2]), int(match[3])
    words = fraction(top, bottom) if top < bottom else f"{cardinal(top)} over {cardinal(bottom)}"
    if (
        bottom in (5, 10, 100)
        and not match[1]
        and re.search(r"(?i)rat|scor|gave", preceding(match))
    ):
        words = f"{cardinal(top)} out of {cardinal(bottom)}"
    if match[1]:
        words = f"{number(match[1])} and {re.sub('^one (?=half|quarter)', 'a ', words)}"
    return words + (f" {_names(UNITS[match[4]], '' if match[1] else '1')}" if match[4] else "")


@rules.say(r"(?<![\d.])(\d{1,3}(?:,\d{3}){1,3}|\d{1,9})(?:st|nd|rd|th)\b")
def _ordinal(match: Match) -> str:
    return ordinal(int(match[1].replace(",", "")))


rules.replace(r"° (?=[CF]\b)", "°")


@rules.say(rf"(?<![A-Za-z])({NUMBER})(-)?{_UNIT}")
def _measure(match: Match) -> str:
    shape = {"squared": "square ", "cubed": "cubic ", None: ""}[match[4]]
    return f"{number(match[1])} {shape}{_names(UNITS[match[3]], '1' if match[2] else match[1])}"


rules.replace(r"(?<=\d) ?[x\u00d7] ?(?=\d)", lambda m: " by " if m[0] == "x" else " times ")
rules.replace(r"(?<=\d)x\b", " times")
rules.replace(r"(?<=\d)(k|M|bn)\b", lambda m: f" {SCALES[m[1]]}")
rules.replace(r"(?<=\d):(?=\d)", " to ")
rules.replace(r"(?:#|(?<!\? )\bNo\. ?)(?=\d)", "number ")


@rules.say(rf"{NUMBER}|\d+")  # the latter follows a full stop with no space, or an ellipsis
def _number(match: Match) -> str:
    if re.fullmatch(r"1\d{3}|20\d\d", match[0]):
        is_count = re.match(rf" (?:{COUNTED})\b", following(match))
        recent = int(match[0]) >= 1700 or re.search(BEFORE_YEARS, preceding(match))
        if recent and not is_count:
            return year(int(match[0]))
    return number(match[0])

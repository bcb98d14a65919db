"""Writes a workbook's numbers, dates and times as Excel shows them in American English."""

import re
from datetime import date, datetime, time, timedelta
from decimal import ROUND_HALF_UP, Context, Decimal

#: Matches one token of a number format, such as `"pcs"`, `[Red]`, `#,##0.00`, `mmm` or `AM/PM`.
TOKEN = re.compile(r'(?i)"[^"]*"|[\\_*].|\[[^\]]*\]|general|am/pm|[#0?][#0?,.]*|([ymdhs])\1*|.')
#: These are the formats that Excel shows in the computer's own way, and not as they are stored.
LOCAL_FORMATS = {"mm-dd-yy": "m/d/yyyy", "m/d/yy h:mm": "m/d/yyyy h:mm"}
UNIT_OF_TIME = re.compile(r"\[?([ymdhs])\1*\]?")
SECONDS_IN = {"h": 3600, "m": 60, "s": 1}
ROUNDING = Context(prec=600, rounding=ROUND_HALF_UP)  # enough digits for any float in any format


def as_shown(value: object, number_format: str) -> str:
    """Return a cell's value as its number format shows it. A text stays as it is."""
    sections = LOCAL_FORMATS.get(number_format, number_format).split(";")
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, date | time | timedelta):
        return _time_as_shown(value, _tokens(sections[0]))
    if not isinstance(value, int | float):
        return str(value)
    if value < 0 and len(sections) > 1:  # the second section has its own sign
        return _number_as_shown(-value, _tokens(sections[1]))
    sign = "-" if value < 0 else ""
    return sign + _number_as_shown(abs(value), _tokens(sections[0]))


def _tokens(section: str) -> list[str]:
    return [match[0] for match in TOKEN.finditer(section)]


def _literal(token: str) -> str:
    """Return the text that a token shows as it stands. Padding and colours show none."""
    if token.startswith("[$"):  # a currency with its locale, such as "[$€-407]"
        return token[2:-1].partition("-")[0]
    if token[0] in "[_*":
        return ""
    return token.strip('"').removeprefix("\\")


def _number_as_shown(value: float, tokens: list[str]) -> str:
    general = f"{value:.15g}"
    patterns = [token for token in tokens if token[0] in "#0?"]
    is_fraction_or_exponent = not {"/", "E", "e"}.isdisjoint(tokens)
    if is_fraction_or_exponent or not patterns:
        return general

    number = Decimal(general) * (100 if "%" in tokens else 1)
    if len(patterns) == 1:
        return "".join(_digits(number, t) if t in patterns else _literal(t) for t in tokens)
    # The digits are dealt to the groups from the right, as in a phone number's "000-0000".
    digits = _digits(number, "".join(patterns))
    shown = []
    groups_left = len(patterns)
    for token in reversed(tokens):
        if token in patterns:
            groups_left -= 1
            cut = -len(token) if groups_left else 0
            shown.append(digits[cut:])
            digits = digits[:cut]
        else:
            shown.append(_literal(token))
    return "".join(reversed(shown))


def _digits(number: Decimal, pattern: str) -> str:
    """Write a number by a pattern such as "#,##0.00". Each comma at its end divides by 1,000."""
    whole_pattern, _, fraction_pattern = pattern.rstrip(",").partition(".")
    number /= 1000 ** (len(pattern) - len(pattern.rstrip(",")))
    rounded = ROUNDING.quantize(number, Decimal(1).scaleb(-len(fraction_pattern)))
    whole, _, fraction = f"{rounded:,f}".partition(".")
    if "," not in whole_pattern:
        whole = whole.replace(",", "").zfill(whole_pattern.count("0"))
    fraction = fraction.rstrip("0").ljust(fraction_pattern.count("0"), "0")
    return f"{whole}.{fraction}" if fraction else whole


def _time_as_shown(value: date | time | timedelta, tokens: list[str]) -> str:
    if isinstance(value, timedelta):
        seconds = round(value.total_seconds())
    elif isinstance(value, datetime | time):
        seconds = 3600 * value.hour + 60 * value.minute + value.second
    else:
        seconds = 0
    day = value if isinstance(value, date) else date(1900, 1, 1)
    hour = seconds // 3600 % 24
    codes = [token.lower() for token in tokens]
    units = "".join(unit[1] for unit in map(UNIT_OF_TIME.fullmatch, codes) if unit)

    shown = []
    unit_index = 0
    for token, code in zip(tokens, codes, strict=True):
        if code == "am/pm":
            shown.append("AM" if hour < 12 else "PM")
        elif not UNIT_OF_TIME.fullmatch(code):
            shown.append(_literal(token))
        else:
            # An "m" is the minute after an hour or before a second, and otherwise the month.
            neighbours = units[max(unit_index - 1, 0) : unit_index + 2]
            unit_index += 1
            if code[0] == "[":  # all the time that has passed, as in "[h]:mm"
                shown.append(str(seconds // SECONDS_IN.get(code[1], 86_400)))
            elif code[0] == "h":
                shown.append(_padded((hour % 12 or 12) if "am/pm" in codes else hour, code))
            elif code[0] == "s" or (code[0] == "m" and re.search("hm|ms", neighbours)):
                shown.append(_padded(seconds // SECONDS_IN[code[0]] % 60, code))
            else:
                shown.append(_part_of_date(day, code))
    return "".join(shown)


def _part_of_date(day: date, code: str) -> str:
    if code[0] == "y":
        return str(day.year) if len(code) > 2 else _padded(day.year % 100, "yy")
    if len(code) <= 2:
        return _padded(day.month if code[0] == "m" else day.day, code)
    name = day.strftime("%B" if code[0] == "m" else "%A")
    return name[:3] if len(code) == 3 else name


def _padded(number: int, code: str) -> str:
    return str(number).zfill(min(len(code), 2))

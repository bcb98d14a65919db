"""Lists the currencies and the units of measure, by the ways in which they are written."""

from typing import NamedTuple

from csm_core.text.spoken.rules import word_table


class Noun(NamedTuple):
    """The two forms of a unit's name."""

    singular: str
    plural: str

    def after(self, amount: str) -> str:
        """Return the form that follows this amount, which is written in digits."""
        return self.singular if amount == "1" else self.plural


class Currency(NamedTuple):
    """The name of a currency, and the name of its hundredth part if that is said."""

    unit: Noun
    hundredth: Noun | None = None


def _noun(forms: str) -> Noun:
    """Parse "foot/feet", or "meter" for a noun whose plural adds an s."""
    singular, _, plural = forms.partition("/")
    return Noun(singular, plural or f"{singular}s")


_CENT = _noun("cent")
CURRENCIES = {
    **dict.fromkeys(["$", "US$", "USD"], Currency(_noun("dollar"), _CENT)),
    **dict.fromkeys(["£", "GBP"], Currency(_noun("pound"), _noun("penny/pence"))),
    **dict.fromkeys(["€", "EUR"], Currency(_noun("euro"), _CENT)),
    **dict.fromkeys(["¥", "JPY"], Currency(_noun("yen/yen"))),
    **dict.fromkeys(["₹", "INR"], Currency(_noun("rupee"))),
    "₩": Currency(_noun("won/won")),
    "¢": Currency(_CENT),
    **dict.fromkeys(["C$", "CA$"], Currency(_noun("Canadian dollar"), _CENT)),
    **dict.fromkeys(["A$", "AU$"], Currency(_noun("Australian dollar"), _CENT)),
    "NZ$": Currency(_noun("New Zealand dollar"), _CENT),
    "HK$": Currency(_noun("Hong Kong dollar"), _CENT),
    **dict.fromkeys(["S$", "SG$", "SGD"], Currency(_noun("Singapore dollar"), _CENT)),
    "NT$": Currency(_noun("Taiwan dollar")),
    **dict.fromkeys(["MX$", "MXN"], Currency(_noun("Mexican peso"))),
    **dict.fromkeys(["R$", "BRL"], Currency(_noun("real/reais"))),
    **dict.fromkeys(["CNY", "RMB"], Currency(_noun("yuan/yuan"))),
    "CHF": Currency(_noun("Swiss franc")),
}

#: These multiply the number before them, as in "$50k".
SCALES = word_table(
    "k|K|thousand thousand, m|M|million million, b|B|bn|billion billion, T|trillion trillion"
)

_UNIT_NAMES = word_table(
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
UNITS = {written: _noun(forms) for written, forms in _UNIT_NAMES.items()}

#: Each of these holds units of one quantity. A slash between two of them offers a conversion.
UNITS_OF_ONE_QUANTITY = (
    {"°C", "°F"},
    {"g", "kg", "oz", "lb", "lbs"},
    {"ml", "mL", "l", "L", "oz", "fl", "gal", "tsp", "tbsp", "cup", "cups"},
    {"mm", "cm", "m", "km", "in", "inch", "inches", "ft", "yd", "mi", "miles"},
    {"km/h", "kph", "mph"},
)

#: These may follow the slash of a rate, as in "$15/hr".
RATE_UNITS = word_table(
    "h|hr|hour hour, day day, wk|week week, mo|month month, yr|year year, kg kilogram, lb pound"
)

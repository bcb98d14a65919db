"""Abbreviations, symbols and punctuation: what is left once the numbers are words."""

import re
import unicodedata

from csm_core.text.spoken.numbers import cardinal, ordinal
from csm_core.text.spoken.rules import Match, Rules, any_of, following, full_stop, preceding, table

TITLES = table(
    "Mr Mister, Mrs Missus, Ms Miz, Dr Doctor, Prof Professor, Rev Reverend, Gen General, "
    "Capt Captain, Lt Lieutenant, Sgt Sergeant, Col Colonel, Sen Senator, Gov Governor, "
    "Pres President, St Saint, Mt Mount, Ft Fort"
)
STREETS = table("St Street, Dr Drive, Ave Avenue, Rd Road, Blvd Boulevard, Ln Lane, Hwy Highway")
# These lead into what follows, so their dot never ends a sentence.
LEADING = table(
    "e.g.|e.g for example, i.e.|i.e that is, vs.|vs versus, cf. compare, approx.|approx "
    "approximately, a.k.a.|aka also known as, w/o without, w/ with, c/o care of, fig. figure, "
    "vol. volume, ch. chapter, pp. pages, apt. apartment, ext. extension, tel. telephone"
)
TRAILING = table(
    "etc.|etc et cetera, Jr.|Jr Junior, Sr.|Sr Senior, Inc.|Inc Incorporated, Ltd.|Ltd Limited, "
    "Corp. Corporation, Co. Company, Dept.|dept. department, Ph.D.|PhD P H D, and/or and or, "
    "N/A|n/a not applicable, C++ C plus plus, C# C sharp"
)
SYMBOLS = table(
    "& and, + plus, = equals, == equals, != is not equal to, < less than, > greater than, "
    "<=|≤ less than or equal to, >=|≥ greater than or equal to, ≠ is not equal to, "
    "≈ approximately, ± plus or minus, \u00d7 times, ÷ divided by, ->|→ to, @ at, % percent, "
    "° degrees, § section, © copyright, √ the square root of, ∞ infinity, π pi, / slash, "
    "\\ backslash, # hash, ^ caret, $ dollars, £ pounds, € euros"
)
ROMAN = [
    tens + ones
    for tens in ("", "X", "XX")
    for ones in ("", "I", "II", "III", "IV", "V", "VI", "VII", "VIII", "IX")
][1:]
OPENERS = (
    r" ?(?:[AI]|An|The|Then|It|We|You|He|She|They|There|This|That|And|But|So|If|When|My|Our|Turn|"
    r"Go|Come|Take|Please|In|On|At|Apt|Suite|[NS][EW]?)\b"
)
NUMBERED = "War|Chapter|Part|Act|Scene|Book|Volume|Episode|Phase"
RULERS = "Henry|Elizabeth|Charles|George|Louis|Edward|Richard|William|James|Paul|Napoleon"

before_numbers = Rules()
rules = Rules()

before_numbers.replace(r"~ ?(?=[$£€]?\d)", "about ")
before_numbers.replace(r"\bp\. ?(?=\d)", "page ")


@before_numbers.say(rf"\b({any_of(TITLES | STREETS)})\b\.?")
def _title_or_street(match: Match) -> str:
    before_a_name = re.match(r" ?[A-Z]", following(match))
    before = preceding(match, 40)
    addressed = re.search(r"(?:\d\w{0,2}|\b(?:on|at|down|along|to)) (?:[A-Z]\w+ ){1,2}$", before)
    numbered = re.search(r"\d(?:st|nd|rd|th) $", before)
    named = re.search(r"[A-Z]\w+ $", before) or numbered
    # In "on Oak Dr. Then" a sentence begins, and in "on Monday Dr. Lee" a name.
    ends = not before_a_name or match[1] not in TITLES or re.match(OPENERS, following(match))
    if match[1] in STREETS and ends and (addressed or numbered or (named and not before_a_name)):
        has_a_quarter = re.match(r" [NS][EW]\b", following(match))
        return STREETS[match[1]] + ("" if has_a_quarter else full_stop(match))
    if match[1] in ("Mr", "Mrs", "Dr", "Prof") and not before_a_name:
        return TITLES[match[1]] + full_stop(match)
    return TITLES[match[1]] if match[1] in TITLES and before_a_name else match[0]


@before_numbers.say(rf"(?<![\w.])(?i:{any_of(LEADING)})(?![A-Za-z]|\.\w)")
def _leading(match: Match) -> str:
    words = LEADING.get(match[0].lower(), match[0])
    needs_a_number = words in ("figure", "volume", "chapter", "pages", "apartment", "extension")
    if (needs_a_number and not re.match(r" ?\d", following(match))) or match[0] == "VS":
        return match[0]
    return words.capitalize() if match[0][0].isupper() else words


@before_numbers.say(rf"(?<![\w.])(?:{any_of(TRAILING)})(?![\w+#])")
def _trailing(match: Match) -> str:
    return TRAILING[match[0]] + full_stop(match)


@rules.say(r"(?<![\w.])(?:[A-Za-z]\.){2,8}(?!\w)")
def _initialism(match: Match) -> str:
    ends = not following(match).strip("\"') ")  # "the U.S. Army" goes on
    return " ".join(match[0].upper().split(".")).strip() + "." * ends


@rules.say(rf"\b(?:({NUMBERED})|({RULERS})) ({any_of(ROMAN)})\b(?!')")
def _roman(match: Match) -> str:
    value = ROMAN.index(match[3]) + 1
    if value == 1 and match[1] != "War" and re.match(" [a-z]", following(match)):  # the pronoun
        return match[0]
    return f"{match[1]} {cardinal(value)}" if match[1] else f"{match[2]} the {ordinal(value)}"


rules.replace(r"(?<!\w)#(?=[A-Za-z])", "hashtag ")
rules.replace(r"(?i)\b(he|his|him|yes|on|true)/(?=(?:she|her|no|off|false)\b)", r"\1 or ")
rules.replace(any_of(SYMBOLS), lambda match: f" {SYMBOLS[match[0]]} ")
rules.replace(r"[;:()\[\]{}|]|--+| -(?= |$)|^- ", ",")


def _remaining(match: Match) -> str:
    character = match[0]
    kind = unicodedata.category(character)
    if character.isalpha() or kind in ("Mn", "Mc"):
        return character
    if kind in ("No", "Nl") and unicodedata.numeric(character).is_integer():
        return f" {cardinal(int(unicodedata.numeric(character)))} "
    if kind in ("Sm", "Sc") and character != "~":
        return f" {unicodedata.name(character).lower().removesuffix(' sign')} "
    return "" if character == '"' else " "  # emoji and ornaments


rules.replace(r'(?<=\w)"(?=\w)', " ")
rules.replace(r"[^A-Za-z .,?!'-]", _remaining)
rules.replace(r" +", " ")
rules.replace(r" (?=[.,?!])", "")
rules.replace(r"\.{4,}", "...")
rules.replace(r"([,?!])\1+", r"\1")
rules.replace(r"(?<=[.?!]),(?=[A-Za-z])", " ")
rules.replace(r",(?=[.?!]|$)|(?<=[.?!]),", "")
rules.replace(r",(?=[^ '])", ", ")
rules.replace(r"^[ ,.?!]+|(?<![ ,])[ ,]+$", "")

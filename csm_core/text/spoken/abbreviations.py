"""Rewrites abbreviations, symbols and punctuation.

There are two lists of rules, each applied in the order of this file. `before_numbers` holds those
that need to see the digits beside them. `after_numbers` takes whatever is left at the very end.
"""

import re
import unicodedata

from csm_core.text.spoken.numbers import cardinal, ordinal
from csm_core.text.spoken.rules import (
    Match,
    Rules,
    any_of,
    full_stop,
    text_after,
    text_before,
    word_table,
)

TITLES = word_table(
    "Mr Mister, Mrs Missus, Ms Miz, Dr Doctor, Prof Professor, Rev Reverend, Gen General, "
    "Capt Captain, Lt Lieutenant, Sgt Sergeant, Col Colonel, Sen Senator, Gov Governor, "
    "Pres President, St Saint, Mt Mount, Ft Fort"
)
STANDALONE_TITLES = ("Mr", "Mrs", "Dr", "Prof")  # these are titles even if no name follows
STREETS = word_table(
    "St Street, Dr Drive, Ave Avenue, Rd Road, Blvd Boulevard, Ln Lane, Hwy Highway"
)
#: These lead into what follows, so their dot never ends a sentence.
LEADING_ABBREVIATIONS = word_table(
    "e.g.|e.g for example, i.e.|i.e that is, vs.|vs versus, cf. compare, approx.|approx "
    "approximately, a.k.a.|aka also known as, w/o without, w/ with, c/o care of, fig. figure, "
    "vol. volume, ch. chapter, pp. pages, apt. apartment, ext. extension, tel. telephone"
)
#: These are abbreviated only before a number: "I ate a fig." has no figure in it.
ONLY_BEFORE_A_NUMBER = ("figure", "volume", "chapter", "pages", "apartment", "extension")
#: The dot of one of these may also end its sentence.
TRAILING_ABBREVIATIONS = word_table(
    "etc.|etc et cetera, Jr.|Jr Junior, Sr.|Sr Senior, Inc.|Inc Incorporated, Ltd.|Ltd Limited, "
    "Corp. Corporation, Co. Company, Dept.|dept. department, Ph.D.|PhD P H D, and/or and or, "
    "N/A|n/a not applicable, C++ C plus plus, C# C sharp"
)
SYMBOLS = word_table(
    "& and, + plus, = equals, == equals, != is not equal to, < less than, > greater than, "
    "<=|≤ less than or equal to, >=|≥ greater than or equal to, ≠ is not equal to, "
    "≈ approximately, ± plus or minus, \u00d7 times, ÷ divided by, ->|→ to, @ at, % percent, "
    "° degrees, § section, © copyright, √ the square root of, ∞ infinity, π pi, / slash, "
    "\\ backslash, # hash, ^ caret, $ dollars, £ pounds, € euros"
)

_ROMAN_ONES = ("", "I", "II", "III", "IV", "V", "VI", "VII", "VIII", "IX")
ROMAN_NUMERALS = {"X" * (value // 10) + _ROMAN_ONES[value % 10]: value for value in range(1, 30)}
NUMBERED_THINGS = "War|Chapter|Part|Act|Scene|Book|Volume|Episode|Phase|Stage"
#: After these, or after the above in small letters, a lone I, V or X is a pronoun or a letter.
SOMETIMES_NUMBERED = (
    "Type|Class|Grade|Level|Tier|Title|Article|Section|Appendix|Table|Figure|Lesson|Unit|Step|"
    "Round|Season|Track|Day|Week|Division"
)
ANY_NUMBERED_THING = f"(?i:{NUMBERED_THINGS}|{SOMETIMES_NUMBERED})"
RULERS = "Henry|Elizabeth|Charles|George|Louis|Edward|Richard|William|James|Paul|Napoleon"

#: Matches a word with a capital that is no name: it opens a sentence, or continues an address.
CAPITALIZED_NON_NAME = re.compile(
    r" ?(?:[AI]|An|The|Then|It|We|You|He|She|They|There|This|That|And|But|So|If|When|My|Our|Turn|"
    r"These|Those|Its|His|Her|Their|Many|Most|Some|However|Yet|Now|Here|What|Why|How|For|As|"
    r"Go|Come|Take|Please|In|On|At|Apt|Suite|[NS][EW]?)\b"
)
#: Matches the start of an address at the end of a text: "12 Main ", "on Old Oak " or "5th ".
ADDRESS_START = re.compile(
    r"(?:\d\w{0,2}|\b(?:on|at|down|along|to)) (?:[A-Z]\w+ ){1,2}$|\d(?:st|nd|rd|th) $"
)


# Before the numbers are words

before_numbers = Rules()

before_numbers.replace(r"~ ?(?=[$£€]?\d)", "about ")
before_numbers.replace(r"\bp\. ?(?=\d)", "page ")
before_numbers.replace(
    r"(?:(?<=[A-Za-z] )|(?<=[A-Z]\. )|(?<=Co\. |nc\. ))v\.?(?= [A-Z])", "versus"
)  # "Hale v. Reed"
before_numbers.replace(
    rf"\b({ANY_NUMBERED_THING}) 0{{1,2}}(?=[1-9]\d?\b(?![:/]\d))", r"\1 "
)  # "Act 01"


@before_numbers.say(
    r"(?:^|(?<=[.,;:] )|(?<=and )|(?<=or ))\(?([ivx]{1,5})\)"  # "iii) Pay", "(iii) pay"
    r"|(?<=\w )\(([ivx]{2,5})\)"  # "must (iii) pay", but not "for each (x)"
    r"|(?:^|(?<=\. ))([ivx]{2,5})\.(?= )"  # "iii. Pay"
)
def _numbered_item(match: Match) -> str:
    """Rewrite the small Roman numeral that numbers the item of a list."""
    numeral = next(group for group in match.groups() if group).upper()
    if numeral not in ROMAN_NUMERALS or numeral == "X":
        return match[0]
    return f"{cardinal(ROMAN_NUMERALS[numeral])},"


@before_numbers.say(rf"\b({any_of(TITLES | STREETS)})\b\.?")
def _title_or_street(match: Match) -> str:
    """Expand a title or a kind of street. "Dr." and "St." can be either."""
    abbreviation = match[1]
    precedes_capital = bool(re.match(r" ?[A-Z]", text_after(match)))
    if abbreviation in STREETS and _is_street(match, precedes_capital):
        precedes_quadrant = re.match(r" [NS][EW]\b", text_after(match))  # "Main St. NW"
        return STREETS[abbreviation] + ("" if precedes_quadrant else full_stop(match))
    if abbreviation in TITLES and precedes_capital:
        return TITLES[abbreviation]
    if abbreviation in STANDALONE_TITLES:
        return TITLES[abbreviation] + full_stop(match)
    return match[0]


def _is_street(match: Match, precedes_capital: bool) -> bool:
    """Tell whether the matched abbreviation ends the name of a street."""
    # A capital may start a new sentence ("on Oak Dr. Then") or a name ("on Monday Dr. Lee").
    may_be_title = precedes_capital and match[1] in TITLES
    if may_be_title and not CAPITALIZED_NON_NAME.match(text_after(match)):
        return False
    before = text_before(match, 40)
    if ADDRESS_START.search(before):
        return True
    follows_name = bool(re.search(r"[A-Z]\w+ $", before))
    return follows_name and not precedes_capital


@before_numbers.say(rf"(?<![\w.])(?i:{any_of(LEADING_ABBREVIATIONS)})(?![A-Za-z]|\.\w)")
def _leading_abbreviation(match: Match) -> str:
    written = match[0]
    words = LEADING_ABBREVIATIONS.get(written.lower(), written)
    lacks_number = words in ONLY_BEFORE_A_NUMBER and not re.match(r" ?\d", text_after(match))
    if lacks_number or written == "VS":
        return written
    return words.capitalize() if written[0].isupper() else words


@before_numbers.say(rf"(?<![\w.])(?:{any_of(TRAILING_ABBREVIATIONS)})(?![\w+#])")
def _trailing_abbreviation(match: Match) -> str:
    return TRAILING_ABBREVIATIONS[match[0]] + full_stop(match)


# After the numbers are words

after_numbers = Rules()


@after_numbers.say(r"(?<![\w.])(?:[A-Za-z]\.){2,8}(?!\w)")
def _initialism(match: Match) -> str:
    """Rewrite "U.S." as "U S"."""
    letters = match[0].upper().replace(".", " ").strip()
    after = text_after(match)
    ends_text = not after.strip("\"') ")
    # A name after it is no sign of a new sentence: "the U.S. Army" goes on.
    ends_sentence = ends_text or (
        re.match(r" (?!I\b)", after) and CAPITALIZED_NON_NAME.match(after)
    )
    return f"{letters}." if ends_sentence else letters


@after_numbers.say(rf"\b(?:({ANY_NUMBERED_THING})|({RULERS})) ({any_of(ROMAN_NUMERALS)})\b(?!')")
def _roman_numeral(match: Match) -> str:
    """Rewrite "Act II" as "Act two", and "Henry VIII" as "Henry the eighth"."""
    thing, ruler, numeral = match.groups()
    is_pronoun = numeral == "I" and thing != "War" and re.match(" [a-z]", text_after(match))
    is_letter = len(numeral) == 1 and thing and not re.fullmatch(NUMBERED_THINGS, thing)
    if is_pronoun or is_letter:  # "Charles I think so"
        return match[0]
    value = ROMAN_NUMERALS[numeral]
    return f"{thing} {cardinal(value)}" if thing else f"{ruler} the {ordinal(value)}"


after_numbers.replace(r"(?<!\w)#(?=[A-Za-z])", "hashtag ")
after_numbers.replace(  # "he/she", "on/off"
    r"(?i)\b(he|his|him|yes|on|true)/(?=(?:she|her|no|off|false)\b)", r"\1 or "
)
after_numbers.replace(any_of(SYMBOLS), lambda match: f" {SYMBOLS[match[0]]} ")
# Colons, brackets and dashes are heard as short pauses, so they become commas.
after_numbers.replace(r"[;:()\[\]{}|]|--+| -(?= |$)|^- ", ",")


def _other_character(match: Match) -> str:
    """Keep, name or drop a character that is neither an English letter nor plain punctuation."""
    character = match[0]
    category = unicodedata.category(character)
    if character.isalpha() or category in ("Mn", "Mc"):  # another alphabet's letter, or an accent
        return character
    if category in ("No", "Nl") and unicodedata.numeric(character).is_integer():  # a numeral
        return f" {cardinal(int(unicodedata.numeric(character)))} "
    if category in ("Sm", "Sc") and character != "~":  # a sign of mathematics or of a currency
        return f" {unicodedata.name(character).lower().removesuffix(' sign')} "
    if character == '"':
        return ""
    return " "  # emoji and ornaments


after_numbers.replace(r'(?<=\w)"(?=\w)', " ")  # dropping this quotation mark would join two words
after_numbers.replace(r"[^A-Za-z .,?!'-]", _other_character)

# The rest tidy the spaces and the punctuation that all other rules have left.
after_numbers.replace(r" +", " ")
after_numbers.replace(r" (?=[.,?!])", "")  # a space before a mark
after_numbers.replace(r"\.{4,}", "...")
after_numbers.replace(r"([,?!])\1+", r"\1")  # a repeated mark
after_numbers.replace(r"(?<=[.?!]),(?=[A-Za-z])", " ")  # a comma between a stop and a word
after_numbers.replace(r",(?=[.?!]|$)|(?<=[.?!]),", "")  # a comma beside a stop, or at the end
after_numbers.replace(r",(?=[^ '])", ", ")  # a comma with no space after it
after_numbers.replace(r"^[ ,.?!]+|(?<![ ,])[ ,]+$", "")  # marks at the start, commas at the end

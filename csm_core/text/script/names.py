"""Tells a speaker's name from a label, a heading, and the first words of a sentence."""

import re

from csm_core.text.script.reading import Line

NAME = r"(?P<name>\w[\w.'\u2019#-]{0,24}+(?: [\w.'\u2019#][\w.'\u2019#-]{0,24}+){0,3}?)"
NOTE = r"[(\[](?P<note>[^()\[\]]{1,200}+)[)\]]"
TIME = r"\d{1,3}:(?:\d\d?:\d\d?\b|\d\d)(?:[.,]\d{1,3})?(?: ?[AaPp][Mm]\b)?"
TIMES = rf"[\[(]?{TIME}(?: ?(?:-{{1,2}}>?|\u2013) ?{TIME})?[\])]?"
#: What a title page says of a script.
LABEL = re.compile(
    r"(?i)(?:\w+ ){0,3}by|(?:\w+ )?(?:title|authors?|date|cast|characters|episode|subject|source|"
    r"duration|length|runtime|genre|version|draft|credits?|contact|copyright|language|format|topic|"
    r"summary|synopsis|logline|description|audience|tone|style|level|theme|keywords|tags|season|"
    r"series|podcast|show|speakers|participants|attendees|hosts|guests|translator|licen[cs]e|url|"
    r"website|serves|transcript|recorded|published|word count|time)"
)
#: What is no speaker, wherever it stands.
STAGING = re.compile(
    r"(?i)(?:scene|act|setting|location|sfx|fx|sound|sounds|sound effects?|music|note|visual|"
    r"stage directions?|direction|action|on screen|b-roll|at rise|atmos|grams)"
    r"(?: \d+| [IVX]+| one| two| three)?"
)
#: What leads into a remark, and is said with it.
LEAD_IN = re.compile(
    r"(?i)remember|(?:pro )?tip|example|warning|hint|important|p\.? ?s\.?|step \d+"
)
NUMBERED = re.compile(r"(?i)(?:chapter|part|section|lesson|segment|episode|day|slide|unit) \d+")
SECTION = re.compile(
    r"(?i)(?:chapter|part|section|scene|act|step|lesson|segment|episode|day|book|page|slide|unit)\b.*"
    r"|intro(?:duction)?|outro|conclusion|summary|prologue|epilogue|overview|the end|end|curtain"
)
#: Words that begin or make up short lines, and that nobody is called.
_COMMON_WORDS = (
    "a ah alright also and anyway are be but bye cool definitely exactly fine first good goodbye "
    "great ha hello here hey hi hm hmm how i if is it later listen look maybe my never nice no "
    "nope not now oh ok okay one please really right second so sorry stop sure thank thanks that "
    "then there this today true two uh um wait was we well what when where why wow yeah yep yes "
    "you your mr mrs ms dr st"
)
NO_NAMES = frozenset(_COMMON_WORDS.split())
_WITH_NOTE = re.compile(rf"(.+?) ?{NOTE}")


def looks_like_a_name(name: str) -> bool:
    words = name.split()
    is_a_clause = any(word.islower() and word in NO_NAMES - {"and"} for word in words[1:])
    return len(words) == 1 or not (words[-1].islower() or is_a_clause)


def is_surely_a_name(name: str) -> bool:
    """For the forms in which nothing but its look marks a name."""
    words = name.split()
    is_common = all(word.strip(".").casefold() in NO_NAMES for word in words)
    is_capitalised = all(word[0].isupper() or word.isdigit() for word in (words[0], words[-1]))
    return is_capitalised and not (words[0].isdigit() or is_common or SECTION.fullmatch(name))


def is_a_speaker(name: str) -> bool:
    return not any(kind.fullmatch(name) for kind in (LABEL, STAGING, LEAD_IN, NUMBERED))


def line_of(number: int, name: str, text: str, note: str = "") -> Line:
    """From a field that holds a name, as it would be written before a colon."""
    if found := _WITH_NOTE.fullmatch(name := name.strip("*_: ")):
        name, note = found[1], "; ".join(filter(None, (found["note"], note)))
    if STAGING.fullmatch(name):
        return Line(number, "", f"{name}: {text}" + f" ({note})" * bool(note))
    return Line(number, name, text, note)

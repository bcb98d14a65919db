"""Tells a speaker's name from a label, a heading, and the first words of a sentence."""

import re

from csm_core.text.script.state import ScriptLine, join_notes

#: Matches one to four words that could be a name, such as "Dr. Ann O'Neil" or "Guard #2".
NAME = r"(?P<name>\w[\w.'\u2019#-]{0,24}+(?: [\w.'\u2019#][\w.'\u2019#-]{0,24}+){0,3}?)"
#: Matches "0:03", "00:01:09.5" or "10:02 AM".
TIME = r"\d{1,3}:(?:\d\d?:\d\d?\b|\d\d)(?:[.,]\d{1,3})?(?: ?[AaPp][Mm]\b)?"
#: Matches a time or a range of times, perhaps in brackets: "[0:03]", "0:03 --> 0:07".
TIMESTAMP = rf"[\[(]?{TIME}(?: ?(?:-{{1,2}}>?|\u2013) ?{TIME})?[\])]?"
NAME_WITH_NOTE = re.compile(r"(?P<name>.+?) ?[(\[](?P<note>[^()\[\]]{1,200}+)[)\]]")

#: Matches the labels of a title page, such as "Title", "Written by" or "Word count".
TITLE_PAGE_LABEL = re.compile(
    r"(?i)(?:\w+ ){0,3}by|(?:\w+ )?(?:title|authors?|date|cast|characters|episode|subject|source|"
    r"duration|length|runtime|genre|version|draft|credits?|contact|copyright|language|format|topic|"
    r"summary|synopsis|logline|description|audience|tone|style|level|theme|keywords|tags|season|"
    r"series|podcast|show|speakers|participants|attendees|hosts|guests|translator|licen[cs]e|url|"
    r"website|serves|transcript|recorded|published|word count|time)"
)
#: Matches the labels of stage directions, such as "SFX" or "Scene 2". These are never speakers.
DIRECTION_LABEL = re.compile(
    r"(?i)(?:scene|act|setting|location|sfx|fx|sound|sounds|sound effects?|music|note|visual|"
    r"stage directions?|direction|action|on screen|b-roll|at rise|atmos|grams)"
    r"(?: \d+| [IVX]+| one| two| three)?"
)
#: Matches the words that lead into a remark and are said with it, as in "Remember: go slowly."
LEAD_IN = re.compile(
    r"(?i)remember|(?:pro )?tip|example|warning|hint|important|p\.? ?s\.?|step \d+"
)
NUMBERED_HEADING = re.compile(
    r"(?i)(?:chapter|part|section|lesson|segment|episode|day|slide|unit) \d+"
)
SECTION_TITLE = re.compile(
    r"(?i)(?:chapter|part|section|scene|act|step|lesson|segment|episode|day|book|page|slide|unit)"
    r"\b.*"
    r"|intro(?:duction)?|outro|conclusion|summary|prologue|epilogue|overview|the end|end|curtain"
)

_COMMON_WORDS = (
    "a ah alright also and anyway are be but bye cool definitely exactly fine first good goodbye "
    "great ha hello here hey hi hm hmm how i if is it later listen look maybe my never nice no "
    "nope not now oh ok okay one please really right second so sorry stop sure thank thanks that "
    "then there this today true two uh um wait was we well what when where why wow yeah yep yes "
    "you your mr mrs ms dr st"
)
#: These words begin or make up short lines, and nobody is called by them.
COMMON_WORDS = frozenset(_COMMON_WORDS.split())
#: These show that a phrase is a clause. "And" doesn't, since a name may be "Ann and Bob".
CLAUSE_WORDS = COMMON_WORDS - {"and"}


def looks_like_a_name(name: str) -> bool:
    """Tell whether the words before a colon are a name, and not a clause such as "The plan is"."""
    words = name.split()
    if len(words) == 1:
        return True
    is_a_clause = any(word.islower() and word in CLAUSE_WORDS for word in words[1:])
    return not words[-1].islower() and not is_a_clause


def is_surely_a_name(name: str) -> bool:
    """Tell whether words are a name by their look alone, where no colon or the like marks them."""
    words = name.split()
    if words[0].isdigit() or SECTION_TITLE.fullmatch(name):
        return False
    if all(word.strip(".").casefold() in COMMON_WORDS for word in words):
        return False
    return all(word[0].isupper() or word.isdigit() for word in (words[0], words[-1]))


def can_be_a_speaker(name: str) -> bool:
    """Tell whether a name could be a speaker's, and isn't a label such as "Title" or "SFX"."""
    labels = (TITLE_PAGE_LABEL, DIRECTION_LABEL, LEAD_IN, NUMBERED_HEADING)
    return not any(label.fullmatch(name) for label in labels)


def line_from_fields(number: int, name: str, text: str, note: str = "") -> ScriptLine:
    """Make a line from a name and a text that are already separate, as a table's cells are.

    The name may be in bold, or have a note in brackets. If it is a label such as "SFX", the line
    becomes a stage direction.
    """
    name = name.strip("*_: ")
    if match := NAME_WITH_NOTE.fullmatch(name):
        name = match["name"]
        note = join_notes([match["note"], note])
    if not DIRECTION_LABEL.fullmatch(name):
        return ScriptLine(number, name, text, note)
    direction = f"{name}: {text} ({note})" if note else f"{name}: {text}"
    return ScriptLine(number, speaker="", text=direction)

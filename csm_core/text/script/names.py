"""Takes a label apart into a name and its notes, and knows the words that are seldom names."""

import re
import unicodedata
from typing import NamedTuple

from csm_core.text.asides import STARTS_WITH_ACTION_OR_MANNER, pause_in
from csm_core.text.script.state import ScriptLine, join_notes

#: Matches "0:03", "00:01:09.5" or "10:02 AM".
TIME = r"\d{1,3}:(?:\d\d?:\d\d?\b|\d\d)(?:[.,]\d{1,3})?(?: ?[AaPp][Mm]\b)?"
_TO = r" ?(?:-{1,2}>?|[\u2013\u2014]) ?"
TIME_RANGE = rf"{TIME}{_TO}{TIME}"
_TIME_OR_RANGE = rf"{TIME}(?:{_TO}{TIME})?"
#: Matches a time or a range of times, perhaps in brackets: "[0:03]", "0:03 --> 0:07".
TIMESTAMP = rf"(?:\[ ?{_TIME_OR_RANGE} ?\]|\({_TIME_OR_RANGE}\)|{_TIME_OR_RANGE})"
NAME_WITH_NOTE = re.compile(r"(?P<name>.+?) ?[(\[](?P<note>[^()\[\]]{1,200}+)[)\]]")

#: Matches one to six words that could be a name, such as "Dr. Ann O'Neil", "Guard #2" or "A & B".
NAME = re.compile(r"[@+]?\w[\w.,'\u2019#/@-]{0,40}+(?: [\w.,'\u2019#/&|-]{1,30}+){0,5}(?<!,)")
SENTENCE_BREAK = re.compile(r"\w{5}\. ")  # A title or an initial is shorter.
#: Matches what a label may have for the eye alone: emphasis, a link's address, or an emoji.
DECORATION = re.compile(
    r"\*|(?<!\w)_+|_+(?!\w)|</?(?:b|i|u|p|em|strong)>|(?<=\])\((?:https?:|#)[^()\s]*\)|"
    r"[\u2600-\u27bf\ufe0f\u200d\U0001f300-\U0001faff]"
)
IN_BRACKETS = re.compile(r"\(([^()]*)\)|\[([^\[\]]*)\]")
BEFORE_ROLE = re.compile(r", | (?:-{1,2}|[|\u2013\u2014]) ")
#: Matches a name with its surname first, as in "Lee, Ann".
SURNAME_FIRST = re.compile(r"[A-Z][\w'-]+, [A-Z][a-z]+")
MAX_MANNER_WORDS = 2  # after the comma of "Bob, whispering"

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
    r"(?i)(?:scene|act|setting|location|sfx|fx|sounds?|sound effects?|music|(?:\S+ )?notes?|"
    r"visuals?|(?:stage )?directions?|action|on.screen(?: text)?|b-roll|at rise|atmos|grams|"
    r"(?:ad |commercial )?break)(?: \d+| [IVX]+| one| two| three)?"
)
#: Matches the words that lead into a remark and are said with it, as in "Remember: go slowly."
LEAD_IN = re.compile(
    r"(?i)remember|(?:pro )?tip|(?:for )?example|warning|hint|important|p\.? ?s\.?"
)
SECTION_TITLE = re.compile(
    r"(?i)(?:chapter|part|section|scene|act|step|lesson|segment|episode|day|book|page|slide|unit)"
    r" (?:\d|(?:[ivx]+|one|two|three|four|five|six|seven|eight|nine|ten)\b).*"
    r"|intro(?:duction)?|outro|conclusion|summary|prologue|epilogue|overview|the end|end|curtain"
)
#: Matches the heading of a list that is no dialogue, such as "Cast of Characters:" or "Sources".
CAST_LIST_HEADING = re.compile(
    r"(?i)(?:the |main )?(?:characters?(?: list)?|cast(?: of characters)?|dramatis person\w+|"
    r"persons|speakers|participants|roles|credits|references|sources|metadata)"
    r"(?: (?:in|of) the play)?\W{0,4}"
)
#: Matches the labels that more often say what is shown or done than who speaks.
PRODUCTION_LABEL = re.compile(
    r"(?i)(?:\w+ )?(?:video|audio|camera|shot|screen|graphics?|image|text|caption|overlay|cue|"
    r"transition|animation|slides?|hook|cta|system|tool|function|applause|verse)"
)
#: Matches the nouns that head a lesson's or an article's paragraphs, mostly by their endings.
ABSTRACT_NOUN = re.compile(
    r"(?i)(?:\w+ )?(?:\w{3,}(?:[ts]ion|ment|ing|ness|sis|ity)|problem|result|goal|fact|idea|"
    r"point|takeaway|input|output)s?"
)
#: Matches the labels that are nothing but speakers.
SPEAKING_ROLE = re.compile(
    r"(?i)(?:narrator|narration|voice.?over|v\.?o\.?|announcer|(?:co-?)?host|guest|presenter|"
    r"interviewer|moderator|speaker|person)(?:[ _]?\d+|[ _][A-Z])?"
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
#: Matches what people say to each other, and descriptions lack.
TALK = re.compile(
    r"(?i)[?!]|\b(?:i|me|my|we|us|our|you|your|thou|thee|thy|let's|yes|yeah|no|okay|oh|hello|hi|"
    r"thanks|please|sorry|sure|exactly)\b"
)
#: Matches the words that make a label a clause, such as "The plan is" or "Ann said".
CLAUSE_WORD = re.compile(
    r"(?i)\b(?:is|are|was|were|it|we|you|this|that|here|there|what|why|how|when|if|not|"
    r"said|says|asked|replied|wrote)\b"
)


class SplitLabel(NamedTuple):
    """The parts of a label such as "**Ann Reed, CFO** (softly) 0:03"."""

    name: str
    note: str  # its role and whatever it has in brackets
    has_role: bool


def split_label(label: str) -> SplitLabel | None:
    """Take a label apart, or return None if it holds nothing that has the form of a name."""
    label = re.sub(TIMESTAMP, " ", DECORATION.sub("", unicodedata.normalize("NFC", label)))
    notes = [(rounded or square).strip() for rounded, square in IN_BRACKETS.findall(label)]
    words = " ".join(IN_BRACKETS.sub(" ", label).split())
    if label.endswith(" ") or notes:  # the mark that stood before a time or a note
        words = words.rstrip(" ,|-\u2013\u2014")
    if not words and notes and label.lstrip().startswith("["):  # "[Ann]"
        words = notes.pop(0)

    name, *roles = BEFORE_ROLE.split(words)
    if SURNAME_FIRST.fullmatch(words) or not all(map(_is_role_or_manner, roles)):
        name = words
        roles = []
    if not NAME.fullmatch(name) or SENTENCE_BREAK.search(name):
        return None
    return SplitLabel(name, join_notes([", ".join(roles), *notes]), has_role=bool(roles))


def _is_role_or_manner(text: str) -> bool:
    """Tell whether the words after a name are such as "Chief of Staff" or "whispering"."""
    if is_ordinary_word(text) or CLAUSE_WORD.search(text) or re.search(r"[?!:]|\w{5}\.$", text):
        return False
    return is_capitalized(text) or (text.islower() and len(text.split()) <= MAX_MANNER_WORDS)


def is_capitalized(name: str) -> bool:
    """Tell whether the first and the last word begin as those of a name do."""
    words = name.split()
    return bool(words) and not words[0][0].islower() and not words[-1][0].islower()


def is_phrase(name: str) -> bool:
    """Tell whether a label is said or acted, as "The plan is", "Remember" and "Laughs" are."""
    if LEAD_IN.fullmatch(name):
        return True
    if " " in name:
        return bool(CLAUSE_WORD.search(name))
    return bool(STARTS_WITH_ACTION_OR_MANNER.match(f"({name})") or pause_in(name))


def is_ordinary_word(name: str) -> bool:
    """Tell whether a label is a number, or begins a remark, as "Yes" and "Thanks, Bob" do."""
    if len(name) == 1 and name.isalpha():  # "A" and "B", or a court's "Q" and "A"
        return False
    words = name.partition(",")[0].casefold().split()
    return all(word.strip(".") in COMMON_WORDS or word.isdigit() for word in words)


def names_part_of_a_text(name: str) -> bool:
    """Tell whether a label is such as "Title", "Written by" or "Chapter 2"."""
    return bool(TITLE_PAGE_LABEL.fullmatch(name) or SECTION_TITLE.fullmatch(name))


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
        return ScriptLine(number, name, text, note, has_label=True)
    direction = f"{name}: {text} ({note})" if note else f"{name}: {text}"
    return ScriptLine(number, speaker="", text=direction)

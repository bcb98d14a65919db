"""Finds the asides of a line, which aren't said: its directions and its pauses."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from csm_core import limits
from csm_core.errors import InputError
from csm_core.text.machine_text import split_off_thinking_and_code

_AMOUNT = r"\d{0,6}[.,]?\d{1,6}"
#: Matches "beat", "long pause", "a 2-second silence", "pause: 500 ms" or "wait 3".
PAUSE = re.compile(
    rf"(?i)(?:an? )?(?:(?P<amount_before>{_AMOUNT})[ -]?(?:s|sec|seconds?) )?"
    r"(?P<size>long |short |brief )?(?:pauses?|beat|silence|break|wait(?= ?[:=]? ?\d))"
    rf"(?: ?[:,=]? ?(?:for |of )?(?P<amount_after>{_AMOUNT}) ?(?P<unit>[a-z\u00d7]{{0,12}}))?\.?"
)
#: Matches the content of SSML's tag: `break`, `break time="1s"` or `break strength="weak"`.
BREAK_TAG = re.compile(
    r"(?i)break\b"
    r"""(?:.*?time ?= ?["']?(?P<time>[^"'/ ]+)|.*?strength ?= ?["']?(?P<strength>[\w-]+))?.*"""
)
DEFAULT_PAUSE_SECONDS = 1.0
PAUSE_SECONDS_BY_SIZE = {
    "long": 2.0,
    "short": 0.5,
    "brief": 0.5,
    # The rest are SSML's strengths.
    "none": 0,
    "x-weak": 0.1,
    "weak": 0.25,
    "medium": 0.5,
    "strong": 1,
    "x-strong": 1.5,
}

#: Matches the part of a Markdown link that follows its text: "(https://example.com)", "(a/b.md)".
LINK_TARGET = (
    r"\((?=[^()\s]{0,200}?[/#]|[\w-]{1,80}\.[a-z])[^()\s]{1,500}+(?: \"[^\"]{0,200}+\")?\)"
)
_SOUND_TAGS = "laugh|chuckle|giggle|sigh|cough|sniffle|groan|yawn|gasp|breath"
#: Matches whatever may be an aside. Its one group makes `split` keep the matches.
POSSIBLE_ASIDE = re.compile(
    r"("
    r"(?<!\*)\*\([^()]{1,200}+\)\*(?!\*)"  # *(laughing)*
    rf"|\[[^\[\]]{{1,600}}+\](?!{LINK_TARGET})"  # [laughs], unless it is a link's text
    r"|\([^()]{1,200}+\)"  # (laughs)
    r"|(?<!\*)\*[^*]{1,60}+\*(?!\*)"  # *laughs*, but not **bold**
    rf"|(?i:<(?:break\b[^<>]{{0,80}}+|(?:{_SOUND_TAGS})s? ?/?)>)"  # <break time="1s"/>, <sigh>
    r")"
)

_ACTIONS = (
    "(?:laugh|sigh|whisper|cough|gasp|groan|sniff|sob|sobb|shout|yell|mutter|nod|nodd|grin|grinn|"
    "shrug|clear|cry|lean|wink)(?:s|ing)|(?:chuckl|giggl|smil|cri|paus)(?:es|ing)|sigh|cough|gasp|sniff|laughter"
)
_MANNERS = (
    "laugh|whisper|aside|quietly|softly|loudly|sarcastic(?:ally)?|angry|angrily|excited(?:ly)?"
)
# These two match at the start of an aside, and skip its opening bracket or star.
STARTS_WITH_ACTION = re.compile(rf"(?i).(?:{_ACTIONS})\b")
STARTS_WITH_ACTION_OR_MANNER = re.compile(rf"(?i).(?:{_ACTIONS}|{_MANNERS})\b")
#: Matches the start of a direction as a playwright writes it: "(to Ann", "(He sits", "(Turning".
PLAYWRIGHTS_DIRECTION = re.compile(
    r"\((?:[Tt]o [A-Z]|(?:He|She) (?!is|was|has|does|always)[a-z]+s\b|"
    r"(?:[Tt]urn|[Ll]ook|[Pp]oint|[Ss]tand|[Ss]itt?|[Ee]nter|[Ee]xit)(?:s|ing)\b)"
)
MAX_SHORT_ASIDE_WORDS = 4

#: Matches a numeral in brackets that numbers the item of a list, such as "(iii)".
ITEM_NUMERAL = re.compile(r"\([ivx]{1,5}\)")
#: Matches an action as role play writes it: "*leans in*", "*slowly nods*", "*a long breath*".
STARRED_ACTION = re.compile(
    r"\*(?!this|always|sometimes|perhaps|thanks|(?:no|some|any|every)thing)"
    r"(?:an? |(?:[a-z]+ly )?[a-z]{3,}(?:s|ing)\b)[^*.?!]*\*"
)

#: Matches brackets that Markdown has escaped. With a sign or a digit inside, they are LaTeX's.
ESCAPED_BRACKETS = re.compile(r"\\\[((?:[^\W\d_]|[ ,.'-]){2,200}+)\\?\]")
#: Matches a Markdown link that names its target elsewhere, within a sentence: "see [this][one]".
REFERENCE_LINK = re.compile(r"(?<=\w )\[(?P<text>[^\[\]]{1,200}+)\]\[(?P<label>[\w .-]{0,60}+)\]")
#: Matches the line on which such a link's target stands: "[one]: https://example.com".
LINK_DEFINITION = re.compile(r"(?m)^ {0,3}\[[\w .-]{1,60}+\]: ++(?:https?:|\.{0,2}/|#)\S*+.*$")


class Silence(NamedTuple):
    """The length of a pause, in seconds or as a multiple of the line before it."""

    amount: float = 0.0
    is_relative: bool = False  # if so, `amount` multiplies the length of the line before the pause

    def __str__(self) -> str:
        amount = f"{self.amount:.6f}".rstrip("0").removesuffix(".")
        unit = "x" if self.is_relative else "s"
        return amount + unit

    def seconds_after(self, line_seconds: float) -> float:
        """Return how many seconds the pause lasts after a line of this length."""
        seconds = self.amount * line_seconds if self.is_relative else self.amount
        return min(seconds, limits.PAUSE_SECONDS)

    def checked(self) -> "Silence":
        """Return this pause, or raise an InputError if it is too long."""
        if self.amount > limits.PAUSE_SECONDS:
            raise InputError(f"A pause may last {limits.PAUSE_SECONDS} seconds at most.")
        return self

    @classmethod
    def parse(cls, typed: str) -> "Silence":
        """Read a length that a person has typed, such as "0.5", "500 ms" or "1x"."""
        length = typed.strip()
        silence = pause_in(f"pause {length}") if length else None
        if silence is None or silence.amount > limits.PAUSE_SECONDS:
            raise InputError(
                f"A pause is a number from 0 to {limits.PAUSE_SECONDS}, in seconds; or 1x, for as "
                "long as the line before it."
            )
        return silence


NO_PAUSE = Silence()


@dataclass
class Phrase:
    """The part of a line up to a pause, or up to the line's end."""

    said: str = ""
    notes: list[str] = field(default_factory=list)  # the directions that stood among its words
    pause: Silence | None = None  # the pause that ends it


def split_into_phrases(text: str) -> list[Phrase]:
    """Split a line at its pauses, and take directions, thinking and code out of its words."""
    text = _with_plain_brackets(split_off_thinking_and_code(text).shown)
    first, *rest = POSSIBLE_ASIDE.split(text)  # the rest alternate: an aside, the text after it
    phrases = [Phrase(said=first)]
    for aside, after in zip(rest[::2], rest[1::2], strict=True):
        phrase = phrases[-1]
        content = _without_brackets(aside)
        pause = _pause_in_break_tag(content) if aside[0] == "<" else pause_in(content)
        if pause is not None:
            phrase.pause = pause
            phrases.append(Phrase(said=after))
        elif _is_direction(aside, before=phrase.said, after=after):
            phrase.notes.append(content)
            phrase.said += " " + after
        else:
            phrase.said += aside + after
    return phrases


def pause_in(direction: str) -> Silence | None:
    """Return the pause that a direction such as "pause 2s" asks for, or None if it is no pause."""
    match = PAUSE.fullmatch(direction)
    if not match:
        return None
    written_amount = match["amount_before"] or match["amount_after"]
    if not written_amount:
        size = (match["size"] or "").strip().lower()
        return Silence(PAUSE_SECONDS_BY_SIZE.get(size, DEFAULT_PAUSE_SECONDS))

    amount = float(written_amount.replace(",", "."))
    unit = (match["unit"] or "s").lower()
    if unit.startswith(("ms", "milli")):
        return Silence(amount * 0.001)
    if unit.startswith("m"):  # minutes
        return Silence(amount * 60)
    return Silence(amount, is_relative=unit in ("x", "\u00d7", "times"))


def _with_plain_brackets(text: str) -> str:
    """Resolve the Markdown that would be mistaken for an aside, or that would hide one."""

    def link_text(link: re.Match[str]) -> str:
        words, label = link.groups()
        are_citations = words.isdigit()  # "[1][2]"
        are_directions = (words.islower() and words.isalpha() and label.isalpha()) or any(
            pause_in(content) or STARTS_WITH_ACTION_OR_MANNER.match(f"[{content}")
            for content in (words, label)
        )
        return link[0] if are_citations or are_directions else words

    text = ESCAPED_BRACKETS.sub(r"[\1]", text)
    return REFERENCE_LINK.sub(link_text, LINK_DEFINITION.sub("", text))


def _pause_in_break_tag(content: str) -> Silence | None:
    """Return the pause of SSML's <break>, or None if this is the content of another tag."""
    match = BREAK_TAG.fullmatch(" ".join(content.split()))
    if not match:
        return None
    if match["time"] and (pause := pause_in(f"pause {match['time']}")):
        return pause
    return Silence(PAUSE_SECONDS_BY_SIZE.get(match["strength"], PAUSE_SECONDS_BY_SIZE["medium"]))


def _without_brackets(aside: str) -> str:
    if aside.startswith("*("):
        return aside.strip("*")[1:-1].strip(" /_")
    return aside[1:-1].strip(" /")


def _is_direction(aside: str, before: str, after: str) -> bool:
    """Tell whether text in brackets or stars is a direction, and not words that are said.

    Square brackets mostly hold a direction. Within a sentence, round brackets and stars are
    mostly part of what is said.
    """
    if aside.startswith(("*(", "(_")):
        return True
    last_character = before[-80:].rstrip()[-1:]
    is_between_clauses = not last_character or last_character in ".?!,\u2026"
    if is_between_clauses and PLAYWRIGHTS_DIRECTION.match(aside):
        return True

    is_short = len(aside.split()) <= MAX_SHORT_ASIDE_WORDS
    if aside[0] == "*":
        if is_short and is_between_clauses and STARTS_WITH_ACTION.match(aside):
            return True
        # Emphasis is a part of its sentence, and an action stands by itself between two.
        follows_sentence = is_between_clauses and last_character != ","
        precedes_sentence = not after.strip() or bool(re.match(r"\s+[\"\u201c]?[A-Z]", after))
        return follows_sentence and precedes_sentence and bool(STARRED_ACTION.fullmatch(aside))
    if aside[0] == "(":
        # A manner that ends its sentence is said, as in "He left (quietly)."
        ends_sentence = before[-2:].strip().isalpha() and after[:1] == "."
        direction_start = STARTS_WITH_ACTION if ends_sentence else STARTS_WITH_ACTION_OR_MANNER
        if is_short and direction_start.match(aside):
            return True
        # Words in brackets at the start of a line are a direction, but "(555)" is not.
        opens_line = not before[-200:].strip()
        has_word = bool(re.search(r"[^\W\d_]{2}", aside)) and not ITEM_NUMERAL.fullmatch(aside)
        return opens_line and has_word

    is_index = before[-1:].isalnum() and len(aside) <= 3  # as in x[i]
    is_formula = aside.endswith("\\]")  # LaTeX's \[ ... \]
    return not (is_index or is_formula)

"""What stands in a line but isn't said: directions, pauses, and a language model's thinking."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from csm_core import limits
from csm_core.errors import InputError

_AMOUNT = r"\d{0,6}[.,]?\d{1,6}"
PAUSE = re.compile(
    rf"(?i)(?:an? )?(?:(?P<before>{_AMOUNT})[ -]?(?:s|sec|seconds?) )?"
    rf"(?P<size>long |short |brief )?(?:pauses?|beat|silence|break|wait(?= ?[:=]? ?\d))"
    rf"(?: ?[:,=]? ?(?:for |of )?(?P<after>{_AMOUNT}) ?(?P<unit>[a-z\u00d7]{{0,12}}))?\.?"
)
BREAK = re.compile(
    r"""(?i)break\b(?:.*?time ?= ?["']?([^"'/ ]+)|.*?strength ?= ?["']?([\w-]+))?.*"""
)
SIZES = {"long": 2.0, "short": 0.5, "brief": 0.5}  # seconds; then SSML's strengths
SIZES |= {"none": 0, "x-weak": 0.1, "weak": 0.25, "medium": 0.5, "strong": 1, "x-strong": 1.5}
ACTS = (
    "(?:laugh|sigh|whisper|cough|gasp|groan|sniff|sob|sobb|shout|yell|mutter|nod|nodd|grin|grinn|"
    "shrug|clear|cry)(?:s|ing)|(?:chuckl|giggl|smil|cri)(?:es|ing)|sigh|cough|gasp|sniff|laughter"
)
MANNERS = (
    "laugh|whisper|aside|quietly|softly|loudly|sarcastic(?:ally)?|angry|angrily|excited(?:ly)?"
)
SOUND_TAGS = "laugh|chuckle|giggle|sigh|cough|sniffle|groan|yawn|gasp|breath"
ASIDE = re.compile(
    r"((?<!\*)\*\([^()]{1,200}+\)\*(?!\*)|\[[^\[\]]{1,600}+\](?!\((?:https?:|[/#]))|\([^()]{1,200}+\)|(?<!\*)\*[^*]{1,60}+\*(?!\*)"
    rf"|(?i:<(?:break\b[^<>]{{0,80}}+|(?:{SOUND_TAGS})s? ?/?)>))"
)
ACTION = re.compile(  # as a playwright writes one
    r"\((?:[Tt]o [A-Z]|(?:He|She) (?!is|was|has|does|always)[a-z]+s\b|"
    r"(?:[Tt]urn|[Ll]ook|[Pp]oint|[Ss]tand|[Ss]itt?|[Ee]nter|[Ee]xit)(?:s|ing)\b)"
)
THINKING = re.compile(r"(?i)<(/?)(?:think|thinking|thought|reasoning)>")


class Silence(NamedTuple):
    amount: float = 0.0
    is_relative: bool = False  # so many times the length of the line before it, and not seconds

    def __str__(self) -> str:
        return f"{self.amount:.6f}".rstrip("0").removesuffix(".") + "sx"[self.is_relative]

    def seconds_after(self, line_seconds: float) -> float:
        return min(self.amount * (line_seconds if self.is_relative else 1), limits.PAUSE_SECONDS)

    def checked(self) -> "Silence":
        if self.amount > limits.PAUSE_SECONDS:
            raise InputError(f"A pause may last {limits.PAUSE_SECONDS} seconds at most.")
        return self

    @classmethod
    def parse(cls, typed: str) -> "Silence":
        silence = pause_in(f"pause {typed.strip()}") if typed.strip() else None
        if silence is None or silence.amount > limits.PAUSE_SECONDS:
            raise InputError(
                f"A pause is a number from 0 to {limits.PAUSE_SECONDS}, in seconds; or 1x, for as "
                "long as the line before it."
            )
        return silence


NO_PAUSE = Silence()


@dataclass
class Stretch:
    """Of a line, up to a pause."""

    said: str = ""
    notes: list[str] = field(default_factory=list)
    pause: Silence | None = None


def stretches(text: str) -> list[Stretch]:
    found = [Stretch()]
    parts = ASIDE.split(without_thinking(text)[0])
    for index, kept in enumerate(parts):
        last, inner = (
            found[-1],
            kept.strip("*")[1:-1].strip(" /_") if kept[:2] == "*(" else kept[1:-1].strip(" /"),
        )
        if index % 2 and (pause := _break(inner) if kept[0] == "<" else pause_in(inner)):
            last.pause = pause
            found.append(Stretch())
        elif index % 2 and _is_direction(kept, last.said, parts[index + 1]):
            last.notes.append(inner)
            last.said += " "
        else:
            last.said += kept
    return found


def without_thinking(text: str) -> tuple[str, list[str]]:
    """The text, with its lines where they were; and the thoughts. Either tag may be missing."""
    first, *rest = THINKING.split(text)
    parts = [(first, rest[:1] == ["/"]), *zip(rest[1::2], (not s for s in rest[::2]), strict=True)]
    kept = (" " + "\n" * part.count("\n") if is_thought else part for part, is_thought in parts)
    return "".join(kept), [part for part, is_thought in parts if is_thought and part.strip()]


def pause_in(direction: str) -> Silence | None:
    if not (found := PAUSE.fullmatch(direction)):
        return None
    if not (written := found["before"] or found["after"]):
        return Silence(SIZES.get((found["size"] or "").strip().lower(), 1.0))
    amount, unit = float(written.replace(",", ".")), (found["unit"] or "s").lower()
    scale = 0.001 if unit.startswith(("ms", "milli")) else 60 if unit.startswith("m") else 1
    return Silence(amount * scale, unit in ("x", "\u00d7", "times"))


def _break(tag: str) -> Silence | None:
    if not (found := BREAK.fullmatch(" ".join(tag.split()))):
        return None
    return pause_in(f"pause {found[1]}") or Silence(SIZES.get(found[2], SIZES["medium"]))


def _is_direction(aside: str, before: str, after: str) -> bool:
    """Within a sentence, round brackets and stars are mostly part of what is said."""
    short = len(aside.split()) <= 4
    between_clauses = before[-80:].rstrip()[-1:] in ".?!,\u2026"
    if aside.startswith(("*(", "(_")) or (between_clauses and ACTION.match(aside)):
        return True
    if aside[0] == "*":
        return short and between_clauses and bool(re.match(rf"(?i).(?:{ACTS})\b", aside))
    if aside[0] == "(":
        tells_how = before[-2:].strip().isalpha() and after[:1] == "."  # "He left (quietly)."
        acts = short and re.match(
            rf"(?i).(?:{ACTS if tells_how else f'{ACTS}|{MANNERS}'})\b", aside
        )
        opens = not before[-200:].strip() and re.search(r"[^\W\d_]{2}", aside)
        return bool(acts or opens)
    is_index = before[-1:].isalnum() and len(aside) <= 3  # as in x[i]
    return not (is_index or aside.endswith("\\]"))  # the latter closes a formula

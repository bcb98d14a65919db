"""Compares what a take should say with what was heard, by sound rather than by spelling."""

import re
import unicodedata
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import pairwise

from jellyfish import metaphone

from csm_core.text.spoken.numbers import small_numbers
from csm_core.text.spoken.spoken_form import spoken_form

SOUNDS_ALIKE = {
    **dict.fromkeys(["two", "too"], "to"),
    "one": "won",
    "eight": "ate",
    "hour": "our",
    "oh": "zero",
    "okay": "ok",
}
CONTRACTED = {"re": "are", "ve": "have", "ll": "will", "m": "am"}
LARGE = ("hundred", "thousand", "dollar", "dollars", "pound", "pounds")
FILLERS = re.compile(r"u+[hm]+|h?m{2,}|hm+|erm?|ah+")  # which Whisper leaves out
NEGATIONS = re.compile(
    r"no|not|never|cannot|(?:ca|wo|do|does|did|is|are|was|were|ha[sd]|have|\w+ould)nt"
)
MOST_MISHEARD = 0.5  # of a line's words; Whisper gets a few wrong in good speech too


@dataclass(frozen=True)
class Comparison:
    missing: list[int]  # indices into spoken.split()
    extra: list[str]  # heard, but not in the line
    misheard: list[int]  # something else of about their length was heard
    changed: list[int]  # those of the misheard that change the meaning
    words: int

    @property
    def other_words(self) -> bool:
        wrong = len(self.misheard)
        return wrong > max(2, MOST_MISHEARD * self.words) or wrong == self.words > 1


def compare(spoken: str, heard: str) -> Comparison:
    places, wanted = _words(spoken)
    _, got = _words(spoken_form(heard))
    missing: list[int] = []
    extra: list[str] = []
    misheard: list[int] = []
    changed: list[int] = []
    matcher = SequenceMatcher(None, [*map(_sound, wanted)], [*map(_sound, got)], autojunk=False)
    for kind, start, stop, heard_start, heard_stop in matcher.get_opcodes():
        if kind == "insert" and start and heard_start and wanted[start - 1] != got[heard_start - 1]:
            start, heard_start = start - 1, heard_start - 1  # "crack out" for "Krakow"
        ours, theirs = wanted[start:stop], got[heard_start:heard_stop]
        # Whisper writes "seven thirty" as 730.
        if kind == "equal" or _same_run(ours, [word for word in theirs if word != "hundred"]):
            continue
        # "ice cream" for "I scream" has as many syllables; a lost or added word has not.
        fewer = syllables(ours) - syllables(theirs)
        if not theirs or (len(theirs) < len(ours) and fewer > 1):
            missing += places[start:stop]
        elif not ours or (len(theirs) > len(ours) and fewer < -1):
            extra += theirs
        else:
            misheard += places[start:stop]
            if _negates(ours) != _negates(theirs) or small_numbers().issuperset(ours + theirs):
                changed += places[start:stop]
    missing, misheard, changed = (sorted(set(some)) for some in (missing, misheard, changed))
    return Comparison(missing, extra, misheard, changed, len(wanted))


def _negates(words: list[str]) -> bool:
    return any(map(NEGATIONS.fullmatch, words))


def _words(text: str) -> tuple[list[int], list[str]]:
    """Bare words, and which of the text's space-separated tokens each came from."""
    found = [
        (place, word)
        for place, token in enumerate(unicodedata.normalize("NFKD", text.lower()).split())
        for word in re.findall(r"[^\W_]+", re.sub("['\u0300-\u036f]", "", _in_full(token)))
        if not FILLERS.fullmatch(word)
    ]
    # "A hundred and five" is how many people say it, and Whisper may write either.
    pairs = pairwise([(0, ""), *found])
    found = [now for before, now in pairs if not (now[1] == "and" and before[1] in LARGE)]
    return [place for place, _ in found], [word for _, word in found]


def _in_full(token: str) -> str:
    return re.sub(r"'(re|ve|ll|m)\b", lambda match: f" {CONTRACTED[match[1]]}", token)


def _sound(word: str) -> str:
    word = re.sub("teen$", "ty", word)  # Whisper can't be trusted to tell 15 from 50
    return metaphone(SOUNDS_ALIKE.get(word, word)) or word


def _same_run(ours: list[str], theirs: list[str]) -> bool:
    """Whether they differ only in their spaces."""
    return _sound("".join(ours)) == _sound("".join(theirs))


def syllables(words: list[str]) -> int:
    return sum(
        max(1, len(re.findall("[aeiouy]+", word.lower().removesuffix("e")))) for word in words
    )

"""Compares what a take should say with its transcript, by sound rather than by spelling."""

import re
import unicodedata
from dataclasses import dataclass
from difflib import SequenceMatcher

from jellyfish import metaphone

from csm_core.text.spoken.numbers import one_word_numbers
from csm_core.text.spoken.spoken_form import spoken_form

#: Each of these words is compared as if it were the other, since Whisper may write either.
EQUIVALENT_WORDS = {
    "two": "to",
    "too": "to",
    "one": "won",
    "eight": "ate",
    "hour": "our",
    "oh": "zero",
    "okay": "ok",
}
CONTRACTIONS = {"re": "are", "ve": "have", "ll": "will", "m": "am"}
#: "A hundred and five" is how many people say it, and Whisper may write it with or without "and".
BEFORE_OPTIONAL_AND = ("hundred", "thousand", "dollar", "dollars", "pound", "pounds")
APOSTROPHE_OR_ACCENT = re.compile("['\u0300-\u036f]")
FILLER = re.compile(r"u+[hm]+|h?m{2,}|hm+|erm?|ah+")  # "um" or "hmm", which Whisper leaves out
NEGATION = re.compile(  # "not", or "can't" and the like without their apostrophe
    r"no|not|never|cannot|(?:ca|wo|do|does|did|is|are|was|were|ha[sd]|have|\w+ould)nt"
)
# Whisper gets a few words wrong in good speech too, so the larger of these is allowed.
MAX_MISHEARD_WORDS = 2
MAX_MISHEARD_SHARE = 0.5


@dataclass(frozen=True)
class Comparison:
    """The differences between a line and its transcript. Indices are into the line's `split()`."""

    missing: list[int]  # the words that the transcript lacks
    extra: list[str]  # the transcript's words that aren't in the line
    misheard: list[int]  # the words for which it has something else of about their length
    changed: list[int]  # those of the misheard words that change the meaning
    words: int  # how many of the line's words were compared

    @property
    def is_mostly_misheard(self) -> bool:
        """Tell whether so much was misheard that the take must be saying something else."""
        misheard = len(self.misheard)
        is_all_misheard = self.words > 1 and misheard == self.words
        allowed = max(MAX_MISHEARD_WORDS, MAX_MISHEARD_SHARE * self.words)
        return is_all_misheard or misheard > allowed


def compare(spoken: str, transcript: str) -> Comparison:
    """Align a line's spoken form with a transcript, and sort the differences by their kind."""
    token_indices, line_words = _bare_words(spoken)
    _, transcript_words = _bare_words(spoken_form(transcript))
    line_sounds = [_phonetic_key(word) for word in line_words]
    transcript_sounds = [_phonetic_key(word) for word in transcript_words]
    matcher = SequenceMatcher(None, line_sounds, transcript_sounds, autojunk=False)

    missing: set[int] = set()
    extra: list[str] = []
    misheard: set[int] = set()
    changed: set[int] = set()
    for operation, start, stop, transcript_start, transcript_stop in matcher.get_opcodes():
        if operation == "equal":
            continue
        # An inserted word may be the second half of the word before it, if that one is spelt
        # differently: "crack out" for "Krakow".
        is_later_insertion = operation == "insert" and start > 0 and transcript_start > 0
        if is_later_insertion and line_words[start - 1] != transcript_words[transcript_start - 1]:
            start -= 1
            transcript_start -= 1
        expected = line_words[start:stop]
        actual = transcript_words[transcript_start:transcript_stop]
        if _sound_the_same(expected, actual):
            continue

        indices = token_indices[start:stop]
        # "ice cream" for "I scream" has as many syllables; a lost or added word has not.
        # The count is rough, so a difference of one syllable still counts as mishearing.
        lost_syllables = count_syllables(expected) - count_syllables(actual)
        if not actual or (len(actual) < len(expected) and lost_syllables > 1):
            missing.update(indices)
        elif not expected or (len(actual) > len(expected) and lost_syllables < -1):
            extra += actual
        else:
            misheard.update(indices)
            if _changes_meaning(expected, actual):
                changed.update(indices)
    return Comparison(
        missing=sorted(missing),
        extra=extra,
        misheard=sorted(misheard),
        changed=sorted(changed),
        words=len(line_words),
    )


def count_syllables(words: list[str]) -> int:
    """Estimate how many syllables these words have, from their groups of vowels."""
    total = 0
    for word in words:
        vowel_groups = re.findall("[aeiouy]+", word.lower().removesuffix("e"))
        total += max(1, len(vowel_groups))
    return total


def _bare_words(text: str) -> tuple[list[int], list[str]]:
    """Return two lists: the index of each word's token in `text.split()`, and the words.

    The words are in small letters, without accents or punctuation. Fillers are left out.
    """
    token_indices = []
    words = []
    previous_word = ""
    for index, token in enumerate(unicodedata.normalize("NFKD", text.lower()).split()):
        plain_token = APOSTROPHE_OR_ACCENT.sub("", _expand_contraction(token))
        for word in re.findall(r"[^\W_]+", plain_token):
            if FILLER.fullmatch(word):
                continue
            is_optional = word == "and" and previous_word in BEFORE_OPTIONAL_AND
            if not is_optional:
                token_indices.append(index)
                words.append(word)
            previous_word = word
    return token_indices, words


def _expand_contraction(token: str) -> str:
    return re.sub(r"'(re|ve|ll|m)\b", lambda match: f" {CONTRACTIONS[match[1]]}", token)


def _phonetic_key(word: str) -> str:
    """Return a key that is the same for words that sound alike."""
    word = re.sub("teen$", "ty", word)  # Whisper can't be trusted to tell 15 from 50
    return metaphone(EQUIVALENT_WORDS.get(word, word)) or word


def _sound_the_same(expected: list[str], actual: list[str]) -> bool:
    """Tell whether two lists of words sound alike once their spaces are ignored."""
    # Whisper writes "seven thirty" as 730, whose spoken form has a "hundred" more.
    without_hundreds = [word for word in actual if word != "hundred"]
    return _phonetic_key("".join(expected)) == _phonetic_key("".join(without_hundreds))


def _changes_meaning(expected: list[str], actual: list[str]) -> bool:
    """Tell whether a negation was lost or added, or one number has become another."""
    if _has_negation(expected) != _has_negation(actual):
        return True
    # The caller has found that the two differ, so if both are numbers, they are different numbers.
    return one_word_numbers().issuperset(expected + actual)


def _has_negation(words: list[str]) -> bool:
    return any(NEGATION.fullmatch(word) for word in words)

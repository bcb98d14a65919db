"""Holds the one rule by which a label of a script is a speaker, in every format.

A label is whatever stands where a speaker's name would, such as "Ann" or "Step 2" before a colon.

- It is *sure* if it could be a name, comes back, and its lines sound like someone talking. In a
  short exchange between two, or in a field that is meant for speakers, it needn't come back.
- It is *no speaker* if it is part of a sentence, if it stands once and has nothing else in its
  favour, or if labels are too rare in the text to make it a dialogue.
- Any other label is *doubtful*. It speaks, and the person is told why it may be wrong.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Literal

from csm_core.text.script.names import (
    ABSTRACT_NOUN,
    PRODUCTION_LABEL,
    SPEAKING_ROLE,
    TALK,
    is_capitalized,
    is_ordinary_word,
    is_phrase,
    names_part_of_a_text,
)
from csm_core.text.script.speakers import Outcome, Verdict, speaker_key
from csm_core.text.script.state import ParseState, is_sentence

#: Matches a label that may be a title, or may name several people.
TITLE_OR_GROUP = re.compile(r"^(?:The|A|An|Our|Your) |[&,/]| (?i:and) ")
PLAIN_NAME = re.compile(r"(?:[^\W\d]+\.? ){0,2}[^\W\d]+")  # one to three words of letters
MIN_WORDS_TO_JUDGE_TALK = 12
MIN_TALKING_SHARE = 1 / 4  # of a speaker's lines
FEW_NAMES = 4  # More labels than this that never come back are titles or terms.
FEW_UNMARKED_NAMES = 2
SHORT_EXCHANGE_LINES = 6
# A dialogue's labels begin at least these shares of its paragraphs:
MIN_MARKED_SHARE = 1 / 8  # if a speaker is sure, and a mark sets the labels off
MIN_UNMARKED_SHARE = 1 / 3  # if a speaker is sure
MIN_DOUBTFUL_SHARE = 2 / 3  # if nobody is sure, or nobody answers


class Mark(IntEnum):
    """Says how clearly the script sets a label off from its words."""

    NONE = 0  # Only its look and its place do.
    SEPARATOR = 1  # A colon, a time, brackets or the like do.
    FIELD = 2  # It has a table's column or a tag to itself.
    EXACT = 3  # It is in quotes, or is a speaker of the conversation.


#: Titles and terms have their labels in all of these places but the first.
Place = Literal["paragraph", "list", "heading", "apart", "sentence"]


@dataclass(frozen=True)
class Label:
    """One place in a script at which a speaker may be named."""

    name: str
    words: str  # the start of what it would say
    mark: Mark
    place: Place = "paragraph"  # "apart" is a paragraph of its own, and "sentence" is within one
    opens_text: bool = False  # no sentence comes before it
    runs_on: bool = False  # its words go on with the sentence that it begins
    may_be_direction: bool = False  # it is in brackets or italics, as directions are


def judge(labels: Sequence[Label], unlabelled: int, is_forced: bool = False) -> dict[str, Verdict]:
    """Return the verdict on each name, by its key.

    `unlabelled` counts the paragraphs of sentences that have no label. `is_forced` says that the
    text is known to be a dialogue, so that only the single labels are in question.
    """
    evidence = _Evidence(labels, unlabelled, is_forced)
    verdicts = {key: evidence.verdict_on(uses) for key, uses in evidence.uses.items()}
    if is_forced or evidence.is_dialogue(verdicts):
        return verdicts
    for key, verdict in verdicts.items():
        if verdict.outcome != "no speaker":
            reason = "too little else shows that the text is a dialogue"
            verdicts[key] = replace(verdict, outcome="no speaker", reason=reason)
    return verdicts


def judge_lines(state: ParseState, mark: Mark) -> None:
    """Judge the speakers of lines that plainly have one each. At worst, they are doubtful."""
    labels = [
        Label(line.speaker, line.text, Mark.EXACT if line.has_exact_name else mark)
        for line in state.lines
        if line.has_label
    ]
    verdicts = judge(labels, unlabelled=0, is_forced=True)
    for key, verdict in verdicts.items():
        if verdict.outcome == "no speaker":
            verdicts[key] = replace(verdict, outcome="doubtful")
    state.settle(verdicts)


class _Evidence:
    """Gathers what all the labels of one script show, against which each is judged."""

    def __init__(self, labels: Sequence[Label], unlabelled: int, is_forced: bool) -> None:
        self._labels = labels
        self._unlabelled = unlabelled
        self._is_forced = is_forced
        self.uses: dict[str, list[Label]] = defaultdict(list)
        for label in labels:
            self.uses[speaker_key(label.name)].append(label)

        names = [uses for uses in self.uses.values() if _could_be_a_name(uses)]
        self._returning = [label for uses in names if len(uses) > 1 for label in uses]
        self._single = [uses[0] for uses in names if len(uses) == 1]
        self._short_forms = _short_forms(uses[0].name for uses in names)
        self._has_cast = bool(self._returning) or len(self.uses) <= FEW_UNMARKED_NAMES
        is_short = len(self._returning) + len(self._single) <= SHORT_EXCHANGE_LINES
        self._is_short_exchange = unlabelled == 0 and is_short and len(names) <= 2

        # A label that stands once is held against the habits of those that come back, if any do.
        models = self._returning or self._single
        self._has_lowercase_names = 2 * sum(label.name.islower() for label in models) > len(models)
        self._is_punctuated = 2 * sum(is_sentence(label.words) for label in models) >= len(models)
        self._usual_places = {"paragraph", *(label.place for label in self._returning)}
        if self._single and not self._returning:
            first = self._single[0]
            if is_forced or (first.mark and (unlabelled == 0 or first.place == "apart")):
                self._usual_places.add(first.place)

    def verdict_on(self, uses: list[Label]) -> Verdict:
        """Judge one name by all of the places at which it stands."""
        outcome: Outcome = "sure"
        reason = ""
        mark = max(label.mark for label in uses)
        if mark < Mark.FIELD and (reason := self._objection(uses)):
            outcome = "no speaker"
        elif mark < Mark.EXACT and (reason := self._doubt(uses, mark)):
            outcome = "doubtful"
        return Verdict(uses[0].name, outcome, reason, len(uses))

    def _objection(self, uses: list[Label]) -> str:
        """Return why this label is no speaker, or "" if it may be one."""
        if not _could_be_a_name(uses):
            return "it reads as a title or as part of a sentence"
        if len(uses) > 1:
            return ""
        [label] = uses
        is_among_labels = self._unlabelled == 0 and is_sentence(label.words)
        is_lowercase_name = " " not in label.name and (self._has_lowercase_names or is_among_labels)
        if not is_capitalized(label.name) and not is_lowercase_name:
            return "it stands only once, and isn't written as a name"
        if label.place not in self._usual_places:
            return "it stands only once, where a title or a term would"
        has_only_a_value = not is_sentence(label.words) and not TALK.search(label.words)
        if has_only_a_value and self._is_punctuated and (label.opens_text or not label.mark):
            return "it stands only once, and no sentence follows it"
        few = FEW_NAMES if label.mark or self._returning else FEW_UNMARKED_NAMES
        if len(self._single) > max(few, len(self._returning)) and not self._is_forced:
            return "it is one of many labels that stand only once"
        return ""

    def _doubt(self, uses: list[Label], mark: Mark) -> str:
        """Return why this speaker may be none, or "" if it is sure."""
        name = uses[0].name
        is_role = bool(SPEAKING_ROLE.fullmatch(name))
        is_a_thing = PRODUCTION_LABEL.fullmatch(name) or ABSTRACT_NOUN.fullmatch(name)
        if not is_role and (is_a_thing or names_part_of_a_text(name) or is_phrase(name)):
            return "it may be a title or an instruction"
        if mark is Mark.FIELD:
            return "" if self._has_cast or is_role else "no label of the script comes back"
        if not is_role and all(label.may_be_direction for label in uses):
            return "it is written as a direction is"
        if " " in name and not is_role and not is_capitalized(name):
            return "it isn't written as a name"
        if speaker_key(name) in self._short_forms:
            return "it may be short for another speaker's name"
        is_clear_at_once = bool(mark) and (is_role or self._is_short_exchange)
        if len(uses) == 1 and (not is_clear_at_once or TITLE_OR_GROUP.search(name)):
            return "it stands only once"
        if not is_role and not self._talks(uses):
            return "its lines don't sound like someone talking"
        return ""

    def _talks(self, uses: list[Label]) -> bool:
        """Tell whether these lines sound like talk, or are a few words in a text of named lines."""
        word_count = sum(len(label.words.split()) for label in uses)
        if self._unlabelled == 0 and word_count < MIN_WORDS_TO_JUDGE_TALK:
            return True
        talking = sum(1 for label in uses if TALK.search(label.words))
        return talking >= MIN_TALKING_SHARE * len(uses)

    def is_dialogue(self, verdicts: dict[str, Verdict]) -> bool:
        """Tell whether the labels that may be speakers hold enough of the text."""
        kept = []
        sure = []
        other_paragraphs = self._unlabelled
        for label in self._labels:
            outcome = verdicts[speaker_key(label.name)].outcome
            if outcome == "sure":
                sure.append(label)
            if outcome != "no speaker":
                kept.append(label)
            elif label.place not in ("list", "sentence") and is_sentence(label.words):
                other_paragraphs += 1
        if not kept:
            return False
        share = len(kept) / (len(kept) + other_paragraphs)
        is_marked = 2 * sum(label.mark > Mark.NONE for label in kept) > len(kept)
        first = kept[0]
        opens_with_a_name = is_marked and first.opens_text and _is_plainly_a_name(first)
        take_turns = len({speaker_key(label.name) for label in kept}) > 1

        if any(label.mark is Mark.EXACT or SPEAKING_ROLE.fullmatch(label.name) for label in sure):
            return True
        if not sure or not take_turns:
            return opens_with_a_name or (share >= MIN_DOUBTFUL_SHARE and first.place != "heading")
        if not is_marked:
            return share > MIN_UNMARKED_SHARE
        return share >= MIN_MARKED_SHARE or opens_with_a_name or len(sure) > SHORT_EXCHANGE_LINES


def _short_forms(names: Iterable[str]) -> set[str]:
    """Return the keys of what may stand for these names, such as "lee" and "al" for "Ann Lee"."""
    short_forms = set()
    for name in names:
        words = speaker_key(name).split()
        if len(words) > 1 and PLAIN_NAME.fullmatch(name) and len(words[-1]) > 1:
            initials = "".join(word[0] for word in words)
            short_forms.update([*words, initials])
    return short_forms


def _is_plainly_a_name(label: Label) -> bool:
    if label.may_be_direction or ABSTRACT_NOUN.fullmatch(label.name):
        return False
    return bool(PLAIN_NAME.fullmatch(label.name)) and is_capitalized(label.name)


def _could_be_a_name(uses: list[Label]) -> bool:
    """Tell whether a label could be a name. One such as "Author" or "You" must come back."""
    name = uses[0].name
    if is_phrase(name) or all(label.runs_on for label in uses):
        return False
    if PRODUCTION_LABEL.fullmatch(name) and uses[0].may_be_direction:  # "[ON CAMERA]"
        return False
    if names_part_of_a_text(name) or is_ordinary_word(name):
        return len(uses) > 1 and all(label.mark for label in uses)
    return True

"""Holds a script that has been read, and tells the person how it was read."""

import re
import textwrap
from collections import Counter
from dataclasses import dataclass, field

from csm_core.text.script.cues import Cue
from csm_core.text.script.names import TIMESTAMP, is_ordinary_word, is_phrase
from csm_core.text.script.speakers import Outcome, Verdict, speaker_key, speaker_keys

#: Each title completes the sentence "Read as ...".
FORMAT_TITLES = {
    "json": "JSON",
    "subtitles": "subtitles",
    "table": "a table",
    "tags": "tagged speakers",
    "fountain": "a screenplay",
    "named": "named lines",
    "bare": "bare lines, by turns",
    "prose": "prose",
}
SUMMARY_ITEMS = 12  # the most items that each of a summary's lists shows
OPENING_CHARACTERS = 40  # that are enough to find a paragraph in the script
#: Matches the "Bob" of "Hello. Bob: Hi.", with which a sentence begins.
LABEL_IN_SPEECH = re.compile(
    r"(?:^|(?<=[.?!]))[#* ]{0,8}([A-Z]\w{0,24}(?: [A-Z\d]\w{0,24}){0,2})\**:"
)


@dataclass(frozen=True)
class Script:
    """A script that has been read: its cues, and how they were found."""

    format: str  # a key of FORMAT_TITLES
    cues: list[Cue]
    left_out: list[str]  # the text that is in no cue, such as titles and comments
    columns: str = ""  # which of a table's columns were read, such as "speaker=who, text=line"
    #: Each speaker before any merge, and then each label that is taken for no speaker.
    found: list[Verdict] = field(default_factory=list)
    #: The paragraphs that have no name, and were given to the speaker before them.
    continued: list[str] = field(default_factory=list)
    may_alternate: bool = False  # it has short lines with no names, which two could say by turns

    @property
    def has_doubts(self) -> bool:
        """Tell whether the reader is unsure of any label that the person hasn't corrected."""
        return any(verdict.reason for verdict in self.found)

    @property
    def needs_a_look(self) -> bool:
        """Tell whether the reader has guessed at anything, or has left anything out."""
        has_guesses = self.continued or self.may_alternate or self._labels_in_speech()
        return self.has_doubts or bool(self.left_out or has_guesses)

    def summary(self, max_items: int | None = SUMMARY_ITEMS) -> list[str]:
        """Return sentences for the person to look over before anything is spoken.

        With `max_items=None`, every item is listed, and none that isn't spoken is shortened.
        """
        line_counts = Counter(cue.speaker for cue in self.cues if cue.speaker)
        notes = dict.fromkeys(cue.note for cue in self.cues if cue.note)
        lists = {
            "Speakers": [
                f"{name} ({lines_in_words(count)})" for name, count in line_counts.items()
            ],
            "Doubtful speakers": self._with_reasons("doubtful"),
            "Not taken for speakers": self._with_reasons("no speaker"),
            "Read aloud, though they look like names": self._labels_in_speech(),
            "With no name, so given to the speaker before": [
                _shortened(text, OPENING_CHARACTERS) for text in self.continued
            ],
            "Directions, not read aloud": [c.text for c in self.cues if c.kind == "direction"],
            "Notes, not read aloud": [note for note in notes if not re.fullmatch(TIMESTAMP, note)],
            "Left out": self.left_out,
        }
        columns = f" ({self.columns})" if self.columns else ""
        sentences = [f"Read as {FORMAT_TITLES[self.format]}{columns}."]
        for title, items in lists.items():
            if items:
                sentences.append(f"{title}: {_abridged_list(items, max_items)}")
        return sentences

    def _with_reasons(self, outcome: Outcome) -> list[str]:
        """List the labels on which the reader has come to this outcome, each with its reason."""
        verdicts = [one for one in self.found if one.outcome == outcome and one.reason]
        return [f"{verdict.name} ({verdict.reason})" for verdict in verdicts]

    def _labels_in_speech(self) -> list[str]:
        """List the labels within spoken lines that are a speaker's name, or that come back."""
        counts = Counter(
            name
            for cue in self.cues
            if cue.kind == "speech"
            for name in LABEL_IN_SPEECH.findall(cue.text)
        )
        speakers = speaker_keys(cue.speaker for cue in self.cues)
        listed = speaker_keys(one.name for one in self.found if one.outcome == "no speaker")
        return [
            name
            for name, count in counts.items()
            if (count > 1 or speaker_key(name) in speakers)
            and not (speaker_key(name) in listed or is_phrase(name) or is_ordinary_word(name))
        ]


def lines_in_words(count: int) -> str:
    return f"{count:,} {'line' if count == 1 else 'lines'}"


def _abridged_list(items: list[str], max_items: int | None) -> str:
    if max_items is None:
        return "; ".join(items)
    listed = "; ".join(_shortened(item, 120) for item in items[:max_items])
    if len(items) > max_items:
        return f"{listed}; and {len(items) - max_items:,} more"
    return listed


def _shortened(text: str, width: int) -> str:
    return textwrap.shorten(text[: 4 * width], width=width, placeholder="…")

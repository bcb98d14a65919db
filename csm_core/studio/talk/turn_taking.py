"""Who has the floor. Events go in and actions come out, with no audio and no clock.

Time is the count of the microphone's steps, each of which is speech or not.
"""

import re
from dataclasses import dataclass
from enum import Enum, auto
from typing import Literal

# In steps of 32 ms.
ONSET = 3  # of speech in a row, which open an utterance
SHORTEST = 5  # of speech, below which there is no word
PAUSE = 3  # of silence, at which the words so far are wanted
FINISHED, UNFINISHED = 20, 60  # of silence that ends the turn, by how its words end
CAPTION = 45  # from one transcript to the next, while the person goes on
LONG, LONGEST = 560, 840  # after which a turn ends at its next pause, or anyhow. Whisper hears 875.

# Of single words.
NOISE = re.compile(r"a+h+e+m+|cough(s|ing)?|u+[ghm]+|e+r+m*|a+h+|h[ae]h?|huh|h+m+")
MURMUR = re.compile(rf"{NOISE.pattern}|m+(h+m*)?|yeah|okay|ok|right|oh")
OPEN_END = re.compile(
    r"(?i)(?:[^.?!\"'\u201d\u3002\uff1f\uff01]|\.\.\.|\b(?:and|but|or|so|because|if|when|than|the|an?|my|"
    r"your|our|their|to|of|for|with|from|about|at|into|is|was|i|i'm|u+[hm]+|e+r+m*)\.)$"
)
CLOSED_END = re.compile(  # among those
    r"(?i)\b(?:(?:think|hope|guess) so|(?:love|like|have) to|(?:it|s?he|that|there) (?:is|was)|"
    r"(?:do|did|am) i)\.$"
)


class Do(Enum):
    OPEN = auto()  # an utterance begins
    TRANSCRIBE = auto()  # it, so far; `words` is then called with the present `mark`
    KEEP = auto()  # it as a turn
    DROP = auto()  # it, since it has no words
    WRITE = auto()  # the typed text as a turn
    PREPARE = auto()  # an answer to it, unheard
    DISCARD = auto()  # that draft
    ANSWER = auto()  # with the draft, or else anew
    HOLD = auto()  # the answer's sound
    RESUME = auto()
    CUT = auto()  # the answer where it is, and keep what was heard


@dataclass
class Utterance:
    first: int  # the mark at which it began
    follows: bool = False  # on a long one, which is owed an answer
    is_keyed: bool = False  # so whatever is said in it is meant
    steps: int = 0
    silence: int = 0  # at its end
    words: str | None = ""  # None if they can't be had
    covered: int = -1  # the mark up to which the words go
    asked: int = -1  # the mark of the last transcript that was asked for
    asked_at: int = 0  # in steps


class TurnTaking:
    def __init__(self) -> None:
        self.utterance: Utterance | None = None
        self.answer: Literal["none", "draft", "live", "held"] = "none"
        #: The steps of speech so far. It says which sound a transcript is of.
        self.mark = 0
        self.is_key_down = False
        self._onset = 0

    def step(self, is_speech: bool) -> list[Do]:
        self.mark += is_speech
        if not (now := self.utterance):
            self._onset = (self._onset + 1) * is_speech
            return self._open(self.mark - ONSET) if self._onset >= ONSET else []
        now.steps += 1
        actions = self._end_answer("draft") if is_speech else []
        if now.steps >= (LONG if is_speech and now.silence >= PAUSE else LONGEST):
            self.utterance = Utterance(self.mark, follows=now.follows or bool(now.words))
            return [*actions, *self._end_answer(), Do.KEEP, Do.OPEN]
        now.silence = 0 if is_speech else now.silence + 1
        return actions + self._go_on(now)

    def words(self, mark: int, text: str | None, answer_is_ending: bool = False) -> list[Do]:
        now = self.utterance
        if not now or not max(now.first, now.covered) < mark <= now.asked:
            return []
        words, is_over_it = (
            re.findall(r"\w+", (text or "").lower()),
            self.answer == "held" and not answer_is_ending,
        )
        is_meant = now.is_keyed or (not is_over_it and "?" in (text or ""))
        is_nothing = not words or (
            not is_meant and all(map((MURMUR if is_over_it else NOISE).fullmatch, words))
        )
        now.words, now.covered = text and ("" if is_nothing else text), mark
        return (self._end_answer("held") if now.words else []) + self._go_on(now)

    def key(self, is_down: bool) -> list[Do]:
        """While it is down the person has the floor, and when it comes up they have finished."""
        was_down, self.is_key_down = self.is_key_down, is_down
        if not (now := self.utterance):
            return self._open(self.mark) if is_down else []
        now.silence = UNFINISHED if was_down and not is_down else now.silence
        return self._go_on(now)

    def typed(self) -> list[Do]:
        actions, self.answer = self.close(), "live"
        return [*actions, Do.WRITE, Do.ANSWER]

    def hush(self) -> list[Do]:
        return self._end_answer("live") + self._end_answer("held")

    def answer_ended(self) -> None:
        if self.answer != "draft":
            self.answer = "none"

    def close(self) -> list[Do]:
        now, self.utterance, self._onset = self.utterance, None, 0
        last = [Do.DROP if self.mark - now.first < SHORTEST else Do.KEEP] if now else []
        return self._end_answer() + last

    def _open(self, first: int) -> list[Do]:
        self.utterance, self._onset = Utterance(first, is_keyed=self.is_key_down), 0
        if self.answer != "live":
            return [Do.OPEN]
        self.answer = "held"
        return [Do.HOLD, Do.OPEN]

    def _go_on(self, now: Utterance) -> list[Do]:
        is_pause = now.silence >= PAUSE
        if now.covered < self.mark and self.mark - now.first >= SHORTEST:
            wants_caption = now.asked <= now.covered and now.steps - now.asked_at >= CAPTION
            if now.asked == self.mark or not (is_pause or wants_caption):
                return []
            now.asked, now.asked_at = self.mark, now.steps
            return [Do.TRANSCRIBE]
        is_open = _seems_unfinished(now.words) if now.words else now.follows
        if now.silence >= (UNFINISHED if is_open else FINISHED) and not self.is_key_down:
            return self._finish(now)
        if now.words and self.answer == "none" and now.silence >= (FINISHED if is_open else PAUSE):
            self.answer = "draft"
            return [Do.PREPARE]
        return []

    def _finish(self, now: Utterance) -> list[Do]:
        self.utterance = None
        last = Do.DROP if now.words == "" else Do.KEEP
        if now.words or now.follows:
            self.answer = "live"
            return [last, Do.ANSWER]
        if self.answer != "held":
            return [last]
        self.answer = "live"
        return [last, Do.RESUME]

    def _end_answer(self, only: str = "") -> list[Do]:
        if self.answer == "none" or only not in ("", self.answer):
            return []
        was, self.answer = self.answer, "none"
        return [Do.DISCARD if was == "draft" else Do.CUT]


def _seems_unfinished(words: str) -> bool:
    return bool(OPEN_END.search(words[-40:])) and not CLOSED_END.search(words[-40:])

"""Decides whose turn it is in a talk: a state machine in which events go in and actions come out.

It has no audio and no clock. Time is the count of the microphone's steps of 32 ms, each of which
is speech or not. A "mark" counts only the steps of speech, and so says how much had been said at
some moment: a transcript that was asked for at the present mark is up to date.
"""

import re
from dataclasses import dataclass
from enum import Enum, auto
from typing import Literal

# Steps of speech.
ONSET_STEPS = 3  # this many in a row open an utterance
MIN_WORD_STEPS = 5  # an utterance with fewer is too short to hold a word
# Steps of silence.
PAUSE_STEPS = 3  # this many are a pause, in which the words so far are transcribed
FINISHED_STEPS = 20  # this many end the turn, if its words seem finished
UNFINISHED_STEPS = 60  # this many end the turn, even if its words seem unfinished
# Steps of either kind.
CAPTION_STEPS = 45  # the interval between transcripts while the person speaks without a pause
LONG_UTTERANCE_STEPS = 560  # a longer utterance is split at its next pause
MAX_UTTERANCE_STEPS = 840  # a longer one is split at once, since Whisper accepts at most 875

# Each of these matches one word of a transcript. Noise, such as "ahem", "cough", "um" or "hmm",
# says nothing. A backchannel, such as "mhm" or "yeah", only shows that the person is listening.
NOISE = re.compile(r"a+h+e+m+|cough(s|ing)?|u+[ghm]+|e+r+m*|a+h+|h[ae]h?|huh|h+m+")
BACKCHANNEL = re.compile(rf"{NOISE.pattern}|m+(h+m*)?|yeah|okay|ok|right|oh")

UNFINISHED_ENDING = re.compile(
    r"""
    (?:
        [^.?!"'\u201d\u3002\uff1f\uff01]   # no closing punctuation: "It was nice,"
      | \.\.\.                             # an ellipsis
      | \b (?:                             # a full stop where none belongs: "I went to the."
            and|but|or|so|because|if|when|than
          | the|an?|my|your|our|their
          | to|of|for|with|from|about|at|into
          | is|was|i|i'm
          | u+[hm]+|e+r+m*
        ) \.
    ) $
    """,
    re.IGNORECASE | re.VERBOSE,
)
# The exceptions to that, such as "I think so.", "I'd love to.", "Yes, it is." and "So do I."
FINISHED_ENDING = re.compile(
    r"(?i)\b(?:(?:think|hope|guess) so|(?:love|like|have) to|(?:it|s?he|that|there) (?:is|was)|"
    r"(?:do|did|am) i)\.$"
)
ENDING_CHARACTERS = 40  # how much of a transcript's end is searched for those two patterns

#: A speculative answer is begun in a pause, and is played only if the person's turn ends there.
#: A live answer is playing, and a held one is paused because the person has begun to speak.
AnswerState = Literal["none", "speculative", "live", "held"]


class Action(Enum):
    """The actions that the state machine asks of the session."""

    OPEN = auto()  # begin to record an utterance
    TRANSCRIBE = auto()  # transcribe the utterance so far, and call `words` with the present mark
    KEEP = auto()  # end the utterance, and store it as a turn
    DROP = auto()  # end the utterance and forget it, since it has no words
    WRITE = auto()  # store the typed text as a turn
    PREPARE = auto()  # begin a speculative answer to the utterance
    DISCARD = auto()  # stop the speculative answer
    ANSWER = auto()  # play the speculative answer, or else a new one
    HOLD = auto()  # pause the answer's playback
    RESUME = auto()  # go on with the answer's playback
    CUT = auto()  # end the answer where it is, and store what was played


@dataclass
class Utterance:
    """What is known of the person's speech while their turn lasts."""

    start_mark: int
    #: It continues an utterance that was split for its length and hasn't been answered yet.
    is_continuation: bool = False
    #: It began with the talk key held, so even a backchannel in it is meant as a reply.
    is_keyed: bool = False
    steps: int = 0
    silent_steps: int = 0  # at its end
    words: str | None = ""  # the latest transcript, or None if transcribing failed
    transcribed_mark: int = -1  # the mark that `words` is up to date with, or -1 if none yet
    requested_mark: int = -1  # the mark at the latest request for a transcript, or -1 if none yet
    requested_step: int = 0  # the value of `steps` at that request


class TurnTaking:
    """The state of one talk. Each public method is an event, and returns the actions to take."""

    def __init__(self) -> None:
        self.utterance: Utterance | None = None
        self.answer: AnswerState = "none"
        self.mark = 0  # the steps of speech so far
        self.is_key_down = False
        self._onset_steps = 0  # of speech in a row, while no utterance is open

    def step(self, is_speech: bool) -> list[Action]:
        """Handle the microphone's next step."""
        if is_speech:
            self.mark += 1
        utterance = self.utterance
        if not utterance:
            return self._watch_for_onset(is_speech)

        utterance.steps += 1
        actions = self._end_answer(only="speculative") if is_speech else []
        ends_a_pause = is_speech and utterance.silent_steps >= PAUSE_STEPS
        max_steps = LONG_UTTERANCE_STEPS if ends_a_pause else MAX_UTTERANCE_STEPS
        if utterance.steps >= max_steps:
            return actions + self._split(utterance)
        utterance.silent_steps = 0 if is_speech else utterance.silent_steps + 1
        return actions + self._advance(utterance)

    def words(self, mark: int, text: str | None, answer_is_ending: bool = False) -> list[Action]:
        """Handle the transcript that was asked for at `mark`. Its `text` is None if that failed.

        If the answer had almost finished playing (`answer_is_ending`), a backchannel such as
        "yeah" counts as a reply instead of being ignored.
        """
        utterance = self.utterance
        if not utterance:
            return []
        is_stale = mark <= max(utterance.start_mark, utterance.transcribed_mark)
        if is_stale or mark > utterance.requested_mark:
            return []

        interrupts = self.answer == "held" and not answer_is_ending
        if text and _says_nothing(text, utterance.is_keyed, interrupts):
            text = ""
        utterance.words = text
        utterance.transcribed_mark = mark
        actions = self._end_answer(only="held") if text else []
        return actions + self._advance(utterance)

    def key(self, is_down: bool) -> list[Action]:
        """Handle the talk key. The person's turn lasts while it is down, and ends on release."""
        is_released = self.is_key_down and not is_down
        self.is_key_down = is_down
        utterance = self.utterance
        if not utterance:
            return self._open(self.mark) if is_down else []
        if is_released:
            utterance.silent_steps = UNFINISHED_STEPS  # which is enough to end any turn
        return self._advance(utterance)

    def typed(self) -> list[Action]:
        """Handle a typed line, which ends whatever is going on and is answered at once."""
        actions = self.close()
        self.answer = "live"
        return [*actions, Action.WRITE, Action.ANSWER]

    def hush(self) -> list[Action]:
        """Handle the Hush button, which cuts an answer that is playing or paused."""
        return self._end_answer(only="live") + self._end_answer(only="held")

    def answer_ended(self) -> None:
        """Note that the answer has been played to its end."""
        if self.answer != "speculative":
            self.answer = "none"

    def close(self) -> list[Action]:
        """End the answer and the utterance, if there are any."""
        utterance = self.utterance
        self.utterance = None
        self._onset_steps = 0
        actions = self._end_answer()
        if utterance:
            actions.append(Action.KEEP if self._may_have_words(utterance) else Action.DROP)
        return actions

    def _watch_for_onset(self, is_speech: bool) -> list[Action]:
        self._onset_steps = self._onset_steps + 1 if is_speech else 0
        if self._onset_steps < ONSET_STEPS:
            return []
        return self._open(self.mark - ONSET_STEPS)

    def _open(self, start_mark: int) -> list[Action]:
        """Begin an utterance, and pause the answer if one is playing."""
        self.utterance = Utterance(start_mark, is_keyed=self.is_key_down)
        self._onset_steps = 0
        if self.answer != "live":
            return [Action.OPEN]
        self.answer = "held"
        return [Action.HOLD, Action.OPEN]

    def _split(self, utterance: Utterance) -> list[Action]:
        """Store an utterance that has grown too long, and go on with a new one."""
        is_owed_answer = utterance.is_continuation or bool(utterance.words)
        self.utterance = Utterance(self.mark, is_continuation=is_owed_answer)
        return [*self._end_answer(), Action.KEEP, Action.OPEN]

    def _advance(self, utterance: Utterance) -> list[Action]:
        """Return the action that is due: transcribe, end the turn, or begin an answer early."""
        has_new_speech = utterance.transcribed_mark < self.mark
        if has_new_speech and self._may_have_words(utterance):
            return self._request_transcript(utterance)

        if utterance.words:
            is_unfinished = _seems_unfinished(utterance.words)
        else:
            is_unfinished = utterance.is_continuation
        steps_to_finish = UNFINISHED_STEPS if is_unfinished else FINISHED_STEPS
        if utterance.silent_steps >= steps_to_finish and not self.is_key_down:
            return self._finish(utterance)

        steps_to_speculate = FINISHED_STEPS if is_unfinished else PAUSE_STEPS
        may_be_finished = utterance.silent_steps >= steps_to_speculate
        if utterance.words and may_be_finished and self.answer == "none":
            self.answer = "speculative"
            return [Action.PREPARE]
        return []

    def _may_have_words(self, utterance: Utterance) -> bool:
        return self.mark - utterance.start_mark >= MIN_WORD_STEPS

    def _request_transcript(self, utterance: Utterance) -> list[Action]:
        """Ask for a transcript in a pause, and now and then during speech for the caption."""
        if utterance.requested_mark == self.mark:
            return []
        is_pause = utterance.silent_steps >= PAUSE_STEPS
        is_awaiting_one = utterance.requested_mark > utterance.transcribed_mark
        caption_is_old = utterance.steps - utterance.requested_step >= CAPTION_STEPS
        wants_caption = caption_is_old and not is_awaiting_one
        if not (is_pause or wants_caption):
            return []
        utterance.requested_mark = self.mark
        utterance.requested_step = utterance.steps
        return [Action.TRANSCRIBE]

    def _finish(self, utterance: Utterance) -> list[Action]:
        """End the person's turn. Answer it, or if it said nothing, resume a paused answer."""
        self.utterance = None
        keep_or_drop = Action.DROP if utterance.words == "" else Action.KEEP
        if utterance.words or utterance.is_continuation:
            self.answer = "live"
            return [keep_or_drop, Action.ANSWER]
        if self.answer == "held":
            self.answer = "live"
            return [keep_or_drop, Action.RESUME]
        return [keep_or_drop]

    def _end_answer(self, only: AnswerState | None = None) -> list[Action]:
        """End the answer if there is one, and if it is in the state `only` when that is given."""
        state = self.answer
        if state == "none" or (only is not None and state != only):
            return []
        self.answer = "none"
        return [Action.DISCARD if state == "speculative" else Action.CUT]


def _says_nothing(text: str, is_keyed: bool, interrupts: bool) -> bool:
    """Return whether a transcript is only noise, or only a backchannel if it `interrupts`."""
    words = re.findall(r"\w+", text.lower())
    if not words:
        return True
    is_question = "?" in text and not interrupts  # such as "Huh?"
    if is_keyed or is_question:
        return False
    ignored = BACKCHANNEL if interrupts else NOISE
    return all(ignored.fullmatch(word) for word in words)


def _seems_unfinished(text: str) -> bool:
    ending = text[-ENDING_CHARACTERS:]
    return bool(UNFINISHED_ENDING.search(ending)) and not FINISHED_ENDING.search(ending)

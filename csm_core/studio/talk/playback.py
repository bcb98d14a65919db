"""Tracks an answer on its way to the listener: how much has been sent, and how much played."""

from collections.abc import Iterator

import numpy as np

from csm_core.rates import SAMPLE_RATE, Audio
from csm_core.studio.conversation.values import new_id
from csm_core.studio.conversation.word_times import normalized_word
from csm_core.studio.notifier import LiveAudio
from csm_core.studio.talk.answer import Answer, Clause

ECHOED_CLAUSES = 2  # how many of the last played clauses `has_said` compares words with


class Playback:
    """The playing of one answer. Its audio is sent as it is made, and the page reports back."""

    def __init__(self, answer: Answer) -> None:
        self.answer = answer
        self.stream_id = new_id()  # identifies this playback in the page's progress reports
        self.played = 0  # samples
        #: On ZeroGPU, speech can be made only within a request from the visitor's browser. This is
        #: set once the written answer has been left for such a request to speak.
        self.is_handed_over = False
        self._sent = np.zeros(0, np.float32)
        self._sent_chunks = 0
        self._end_is_sent = False

    def unsent(self) -> Iterator[LiveAudio]:
        """Yield the audio that is new, and empty audio once the answer is complete."""
        # This is read first, so that no last chunk can be missed.
        is_done = self.answer.speaking_ended.is_set()
        # Send all new chunks as one. The page measures how fast chunks arrive, and a burst of those
        # that were made ahead of time would make the machine seem faster than it is.
        if chunks := self.answer.chunks[self._sent_chunks :]:
            offset = len(self._sent)
            self._sent_chunks += len(chunks)
            self._sent = np.concatenate([self._sent, *chunks])
            new_audio = self._sent[offset:]
            yield LiveAudio(self.stream_id, offset, new_audio, self.answer.expected_seconds)
        if is_done and not self._end_is_sent:
            self._end_is_sent = True
            yield LiveAudio(self.stream_id, len(self._sent), self._sent[:0], 0)

    def advance(self, samples: int) -> Audio:
        """Set the total of played samples, and return the audio played since the last call."""
        before = self.played
        self.played = min(max(samples, before), len(self._sent))
        return self._sent[before : self.played]

    @property
    def is_over(self) -> bool:
        """Whether the whole answer has been played."""
        return self._end_is_sent and self.played == len(self._sent)

    @property
    def is_ending(self) -> bool:
        """Whether less than a second of the whole answer is left to play."""
        return self._end_is_sent and len(self._sent) - self.played < SAMPLE_RATE

    @property
    def is_waiting(self) -> bool:
        """Whether nothing has been played yet, or playback has run out of written words."""
        if not self.played:
            return True
        return self.played == len(self._sent) and self.answer.lacks_words

    @property
    def caption(self) -> tuple[str, str]:
        """The text of the clauses that have begun to play, and the id of their speaker."""
        clauses = self._begun_clauses()
        if not clauses:
            return "", ""
        return _text_of(clauses), self.answer.plan.result().speaker

    def has_said(self, words: str) -> bool:
        """Return whether these words only repeat what was just played, as an echo would."""
        just_played = _text_of(self._begun_clauses()[-ECHOED_CLAUSES:])
        return _comparable(words) in _comparable(just_played)

    def _begun_clauses(self) -> list[Clause]:
        return [
            clause
            for clause in self.answer.clauses
            if clause.start is not None and clause.start < self.played
        ]


def _text_of(clauses: list[Clause]) -> str:
    return " ".join(clause.text for clause in clauses)


def _comparable(text: str) -> str:
    """Drop case and punctuation, and put a space at each end so that only whole words match."""
    words = " ".join(map(normalized_word, text.split()))
    return f" {words} "

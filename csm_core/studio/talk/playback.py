"""An answer on its way to the listener: how much of it has been sent, and how much played."""

from collections.abc import Iterator

import numpy as np

from csm_core.rates import SAMPLE_RATE, Audio
from csm_core.studio.conversation.values import new_id
from csm_core.studio.conversation.word_times import plain
from csm_core.studio.notifier import LiveAudio
from csm_core.studio.talk.answer import Answer, Clause


class Playback:
    def __init__(self, answer: Answer) -> None:
        self.answer, self.run = answer, new_id()
        self.played = 0  # samples
        self.is_lent = False  # to the visitor's own request, which speaks it
        self._sent = np.zeros(0, np.float32)
        self._chunks, self._has_ended = 0, False

    def unsent(self) -> Iterator[LiveAudio]:
        is_done = self.answer.done.is_set()  # before the chunks are looked at
        # As one, or the page would take a draft's backlog for the machine's speed.
        if chunks := self.answer.chunks[self._chunks :]:
            at, self._chunks = len(self._sent), self._chunks + len(chunks)
            self._sent = np.concatenate([self._sent, *chunks])
            yield LiveAudio(self.run, at, self._sent[at:], self.answer.expected_seconds)
        if is_done and not self._has_ended:
            self._has_ended = True
            yield LiveAudio(self.run, len(self._sent), self._sent[:0], 0)

    def advance(self, samples: int) -> Audio:
        """Returns what has been played since the last call."""
        before, self.played = self.played, min(max(samples, self.played), len(self._sent))
        return self._sent[before : self.played]

    @property
    def is_over(self) -> bool:
        return self._has_ended and self.played == len(self._sent)

    @property
    def is_ending(self) -> bool:
        return self._has_ended and len(self._sent) - self.played < SAMPLE_RATE

    @property
    def is_waiting(self) -> bool:
        return not self.played or (self.played == len(self._sent) and self.answer.lacks_words)

    @property
    def caption(self) -> tuple[str, str]:
        """The clauses that have begun to play, and their speaker."""
        begun = self._begun()
        return " ".join(
            clause.text for clause in begun
        ), self.answer.plan.result().speaker if begun else ""

    def has_said(self, words: str) -> bool:
        """Whether they only repeat what was last played, as its echo would."""
        said, heard = (
            " ".join(map(plain, text.split()))
            for text in (" ".join(clause.text for clause in self._begun()[-2:]), words)
        )
        return f" {heard} " in f" {said} "

    def _begun(self) -> list[Clause]:
        return [c for c in self.answer.clauses if c.start is not None and c.start < self.played]

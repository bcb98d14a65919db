"""When each turn sounds. Playback, the mix and the captions all follow it."""

from collections.abc import Collection
from dataclasses import dataclass

from csm_core.rates import SAMPLE_RATE
from csm_core.studio.conversation.schema import Conversation, StoredTake, Turn

PAUSE = 0.3  # seconds between turns


@dataclass(frozen=True)
class Placed:
    number: int  # of the turn, from 1
    turn: Turn
    take: StoredTake
    start: int  # in samples


class Timeline:
    def __init__(
        self, conversation: Conversation, pause: float = PAUSE, only: Collection[str] | None = None
    ) -> None:
        """Of the whole conversation, or `only` of some turns."""
        self.conversation = conversation
        self.placed: list[Placed] = []
        self.unspoken: list[int] = []  # the numbers of the turns that it has to leave out
        self.length, gap = 0, 0
        for number, turn in enumerate(conversation.in_order(), start=1):
            if not (turn.id in only if only else turn.in_export):
                continue
            if turn.kind == "pause":  # in the place of the usual one
                self.length, gap = self.length + round(turn.seconds * SAMPLE_RATE), 0
            elif take := conversation.chosen(turn):
                self.placed.append(Placed(number, turn, take, self.length + gap))
                self.length, gap = self.length + gap + take.samples, round(pause * SAMPLE_RATE)
            elif turn.kind == "speech" and any(map(str.isalnum, turn.text)):
                self.unspoken.append(number)

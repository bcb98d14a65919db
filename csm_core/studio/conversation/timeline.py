"""When and how each turn sounds. Playback, the mix and the captions all follow it."""

from collections.abc import Collection
from dataclasses import dataclass

from csm_core import limits
from csm_core.rates import SAMPLE_RATE
from csm_core.studio.conversation.conversation import Conversation
from csm_core.studio.conversation.records import Turn
from csm_core.studio.conversation.take import StoredTake
from csm_core.text.asides import Silence

PAUSE = Silence(0.3)  # between turns


@dataclass(frozen=True)
class Placed:
    number: int  # of the turn, from 1
    turn: Turn
    take: StoredTake
    start: int  # in samples
    speed: float
    gain: float  # in dB

    @property
    def samples(self) -> int:
        return round(self.take.samples / self.speed)


def sound_of(conversation: Conversation, turn: Turn) -> tuple[float, float]:
    """The speed and the gain of a turn and its speaker together."""
    speed, gain = turn.speed, turn.gain
    if speaker := conversation.find_speaker(turn.speaker):
        speed *= speaker.speed
        gain += speaker.gain
    slowest, fastest = limits.SPEEDS
    softest, loudest = limits.DECIBELS
    return min(max(speed, slowest), fastest), min(max(gain, softest), loudest)


def exported_turns(conversation: Conversation, only: Collection[str] | None = None) -> list[Turn]:
    """List the turns that an export holds: `only` those asked for, or all that aren't left out."""
    if only is None:
        return [turn for turn in conversation.in_order() if turn.in_export]
    turns = [conversation.turn(turn_id) for turn_id in only]
    return sorted(turns, key=lambda turn: turn.sort_key)


class Timeline:
    def __init__(
        self,
        conversation: Conversation,
        pause: Silence = PAUSE,
        only: Collection[str] | None = None,
    ) -> None:
        """Of the whole conversation, or `only` of some turns."""
        self.conversation = conversation
        self.placed: list[Placed] = []
        self.unspoken: list[int] = []  # the numbers of the turns that it has to leave out
        self.length, gap, line_seconds = 0, 0, 0.0
        for turn in exported_turns(conversation, only):
            number = conversation.index_of(turn.id) + 1
            if turn.kind == "pause":  # in the place of the usual one
                silence = Silence(turn.seconds, turn.is_relative).seconds_after(line_seconds)
                self.length, gap = self.length + round(silence * SAMPLE_RATE), 0
            elif take := conversation.chosen(turn):
                placed = Placed(
                    number, turn, take, self.length + gap, *sound_of(conversation, turn)
                )
                self.placed.append(placed)
                self.length, line_seconds = (
                    placed.start + placed.samples,
                    placed.samples / SAMPLE_RATE,
                )
                gap = round(pause.seconds_after(line_seconds) * SAMPLE_RATE)
            elif turn.kind == "speech" and any(map(str.isalnum, turn.text)):
                self.unspoken.append(number)
                line_seconds = 0

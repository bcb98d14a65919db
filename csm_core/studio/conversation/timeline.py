"""Lays the turns out in time, at their speed and gain. Playback, mix and captions all follow it."""

from collections.abc import Collection
from dataclasses import dataclass

from csm_core import limits
from csm_core.rates import SAMPLE_RATE
from csm_core.studio.conversation.conversation import Conversation
from csm_core.studio.conversation.records import Turn
from csm_core.studio.conversation.take import StoredTake
from csm_core.text.asides import Silence

PAUSE = Silence(0.3)  # between turns, by default


@dataclass(frozen=True)
class PlacedTurn:
    """A turn with its chosen take, and its place on a timeline."""

    number: int  # of the turn in the conversation, from 1
    turn: Turn
    take: StoredTake
    start: int  # in samples
    speed: float
    gain: float  # in dB

    @property
    def samples(self) -> int:
        """The length of the take when it is played at this speed."""
        return round(self.take.samples / self.speed)

    @property
    def stop(self) -> int:
        return self.start + self.samples


def speed_and_gain(conversation: Conversation, turn: Turn) -> tuple[float, float]:
    """Return a turn's speed and gain, combined with its speaker's and kept within the limits."""
    speed = turn.speed
    gain = turn.gain
    if speaker := conversation.find_speaker(turn.speaker):
        speed *= speaker.speed
        gain += speaker.gain
    return _clamped(speed, limits.SPEEDS), _clamped(gain, limits.DECIBELS)


def _clamped(value: float, bounds: tuple[float, float]) -> float:
    lowest, highest = bounds
    return min(max(value, lowest), highest)


def exported_turns(conversation: Conversation, only: Collection[str] | None = None) -> list[Turn]:
    """List the turns that an export holds: `only` those asked for, or all that aren't left out."""
    if only is None:
        return [turn for turn in conversation.in_order() if turn.in_export]
    turns = [conversation.turn(turn_id) for turn_id in only]
    return sorted(turns, key=lambda turn: turn.sort_key)


class Timeline:
    """The spoken turns of a conversation one after another, with pauses between them."""

    def __init__(
        self,
        conversation: Conversation,
        pause: Silence = PAUSE,
        only: Collection[str] | None = None,
    ) -> None:
        """Lay out all exported turns, or `only` those with these ids, with `pause` between them."""
        self.conversation = conversation
        self.placed: list[PlacedTurn] = []
        self.unspoken: list[int] = []  # the numbers of the lines that are left out, having no take
        self.length = 0  # in samples
        gap = 0  # the samples of silence that are due before the next take
        last_line_seconds = 0.0  # a relative pause is a multiple of this
        for turn in exported_turns(conversation, only):
            number = conversation.index_of(turn.id) + 1
            if turn.kind == "pause":
                own_pause = Silence(turn.seconds, turn.is_relative)
                self.length += round(own_pause.seconds_after(last_line_seconds) * SAMPLE_RATE)
                gap = 0  # this pause replaces the usual one
            elif take := conversation.chosen(turn):
                speed, gain = speed_and_gain(conversation, turn)
                start = self.length + gap
                placed = PlacedTurn(number, turn, take, start, speed, gain)
                self.placed.append(placed)
                self.length = placed.stop
                last_line_seconds = placed.samples / SAMPLE_RATE
                gap = round(pause.seconds_after(last_line_seconds) * SAMPLE_RATE)
            elif turn.kind == "speech" and any(map(str.isalnum, turn.text)):
                self.unspoken.append(number)
                last_line_seconds = 0

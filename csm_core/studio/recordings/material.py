"""The recorded turns that a split replaces, laid end to end as one sound.

Only their own sound is split, so what was deleted or trimmed away can't come back.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate, pairwise

from csm_core.rates import SAMPLE_RATE
from csm_core.recognition.diarization import Stretch
from csm_core.studio.conversation.conversation import Conversation
from csm_core.studio.conversation.records import Turn
from csm_core.studio.conversation.take import Section, StoredTake
from csm_core.studio.recordings.sections import cut

SLIVER = SAMPLE_RATE // 4  # less than this, cut off a stretch at a border, is only its margin


@dataclass(frozen=True)
class OldTurn:
    turn: Turn
    take: StoredTake
    start: int  # in the samples of the material

    @property
    def stop(self) -> int:
        return self.start + self.take.samples

    @property
    def has_typed_words(self) -> bool:
        return bool(self.turn.spoken or (self.take.is_typed and self.take.text))


class Material:
    def __init__(self, conversation: Conversation, takes: list[StoredTake]) -> None:
        """The takes are the chosen ones of their turns, in the conversation's order."""
        self._starts = [0, *accumulate(take.samples for take in takes)][:-1]
        self.turns = [
            OldTurn(conversation.turn(take.turn), take, start)
            for take, start in zip(takes, self._starts, strict=True)
        ]
        #: Where no new turn may reach across, since the person has set the two sides apart.
        self._borders = [
            later.start
            for earlier, later in pairwise(self.turns)
            if _settings(earlier.turn) != _settings(later.turn)
            or conversation.index_of(later.turn.id) > conversation.index_of(earlier.turn.id) + 1
        ]

    @classmethod
    def around(cls, conversation: Conversation, take: StoredTake) -> "Material":
        """Gather every turn that sounds as it was cut from the same recording as this take."""
        recordings = {section.recording for section in take.sections}
        chosen = (conversation.chosen_if_recorded(turn) for turn in conversation.in_order())
        takes = [
            one
            for one in filter(None, chosen)
            if any(section.recording in recordings for section in one.sections)
            and conversation.turns[one.turn].kind == "speech"
            and not conversation.turns[one.turn].text
        ]
        return cls(conversation, takes)

    @property
    def sections(self) -> list[Section]:
        return [section for old in self.turns for section in old.take.sections]

    def turns_in(self, stretch: Stretch) -> list[OldTurn]:
        first = bisect_right(self._starts, stretch.start) - 1
        return self.turns[first : bisect_left(self._starts, stretch.stop)]

    def sections_of(self, stretch: Stretch) -> list[Section]:
        return [
            section
            for old in self.turns_in(stretch)
            for section in cut(
                old.take.sections, stretch.start - old.start, stretch.stop - old.start
            )
        ]

    def cut_at_borders(self, stretches: list[Stretch]) -> Iterator[Stretch]:
        for stretch in stretches:
            first = bisect_right(self._borders, stretch.start)
            inside = self._borders[first : bisect_left(self._borders, stretch.stop)]
            for start, stop in pairwise([stretch.start, *inside, stretch.stop]):
                if not inside or stop - start >= SLIVER:
                    yield stretch._replace(start=start, stop=stop)


def _settings(turn: Turn) -> tuple[object, ...]:
    return turn.in_context, turn.in_export, turn.speed, turn.gain

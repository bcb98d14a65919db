"""The *material* of a split by speaker: the recorded turns that it replaces, as one sound.

Only their own sound is split, so what was deleted or trimmed away can't come back. A *stretch* is
a part of the material in which one person speaks, and becomes a new turn.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

from csm_core.errors import InputError
from csm_core.rates import SAMPLE_RATE
from csm_core.recognition.diarization import Stretch
from csm_core.studio.conversation.conversation import Conversation
from csm_core.studio.conversation.records import Turn
from csm_core.studio.conversation.take import Section, StoredTake
from csm_core.studio.recordings.sections import cut

#: When a stretch is cut at a border, a part shorter than this is only its margin, and is dropped.
MIN_PART_SAMPLES = SAMPLE_RATE // 4


@dataclass(frozen=True)
class OldTurn:
    """A turn that is to be replaced, with its recorded take and its place in the material."""

    turn: Turn
    take: StoredTake
    start: int  # in the samples of the material

    @property
    def stop(self) -> int:
        return self.start + self.take.samples

    @property
    def has_typed_words(self) -> bool:
        """Whether a person has typed its transcript or its spoken form, which a split discards."""
        has_typed_transcript = self.take.is_typed and self.take.text
        return bool(self.turn.spoken or has_typed_transcript)


class Material:
    """The sound that is to be split, which maps its samples back to old turns and recordings."""

    def __init__(self, conversation: Conversation, takes: list[StoredTake]) -> None:
        """The takes must be the chosen ones of their turns, in the conversation's order."""
        self.turns: list[OldTurn] = []
        start = 0
        for take in takes:
            self.turns.append(OldTurn(conversation.turn(take.turn), take, start))
            start += take.samples
        self._starts = [old.start for old in self.turns]
        indices = [conversation.index_of(old.turn.id) for old in self.turns]
        self._are_adjacent = all(later == earlier + 1 for earlier, later in pairwise(indices))
        #: The positions, in samples, that no new turn may cross. See `_are_set_apart`.
        self._borders = [
            later.start
            for earlier, later in pairwise(self.turns)
            if _are_set_apart(conversation, earlier.turn, later.turn)
        ]

    @classmethod
    def around(cls, conversation: Conversation, take: StoredTake) -> "Material":
        """Gather every line that still plays a part of the same recordings as this take."""
        recording_ids = {section.recording for section in take.sections}
        takes = []
        for turn in conversation.in_order():
            chosen = conversation.chosen_if_recorded(turn)
            if not chosen or turn.kind != "speech" or turn.text:  # text: it has new words to say
                continue
            if any(section.recording in recording_ids for section in chosen.sections):
                takes.append(chosen)
        return cls(conversation, takes)

    @property
    def sections(self) -> list[Section]:
        """The sections of recordings that make up the whole material."""
        return [section for old in self.turns for section in old.take.sections]

    @property
    def can_be_one_turn(self) -> bool:
        """Whether its turns follow each other, and the person has set none apart from the rest."""
        # A turn without words is out of the context because the split has put it there.
        in_context = {old.turn.in_context for old in self.turns if old.take.text}
        others = {(old.turn.in_export, old.turn.speed, old.turn.gain) for old in self.turns}
        return self._are_adjacent and len(in_context) <= 1 and len(others) == 1

    def check_not_empty(self) -> None:
        """Raise if no turn plays the recording any more."""
        if not self.turns:
            raise InputError("No turn sounds as it was recorded. First flip back to the recording.")

    def sections_outside(self, stretches: list[Stretch]) -> list[Section]:
        """List the sections of recordings that lie before, between and after the stretches."""
        starts = [0, *(stretch.stop for stretch in stretches)]
        stops = [*(stretch.start for stretch in stretches), self.turns[-1].stop]
        sections: list[Section] = []
        for start, stop in zip(starts, stops, strict=True):
            sections += self.sections_of(Stretch(0, start, stop, clarity=0))
        return sections

    def turns_in(self, stretch: Stretch) -> list[OldTurn]:
        """List the old turns that a stretch of the material overlaps."""
        first = bisect_right(self._starts, stretch.start) - 1
        stop = bisect_left(self._starts, stretch.stop)
        return self.turns[first:stop]

    def sections_of(self, stretch: Stretch) -> list[Section]:
        """List the sections of recordings that make up a stretch of the material."""
        sections: list[Section] = []
        for old in self.turns_in(stretch):
            sections += cut(old.take.sections, stretch.start - old.start, stretch.stop - old.start)
        return sections

    def cut_at_borders(self, stretches: list[Stretch]) -> Iterator[Stretch]:
        """Yield the stretches, cut wherever one would join turns that the person has set apart."""
        for stretch in stretches:
            first_border = bisect_right(self._borders, stretch.start)
            stop_border = bisect_left(self._borders, stretch.stop)
            borders = self._borders[first_border:stop_border]
            if not borders:
                yield stretch
                continue
            for start, stop in pairwise([stretch.start, *borders, stretch.stop]):
                if stop - start >= MIN_PART_SAMPLES:
                    yield stretch._replace(start=start, stop=stop)


def _are_set_apart(conversation: Conversation, earlier: Turn, later: Turn) -> bool:
    """Tell whether two turns have different settings, or have another turn between them."""
    if _settings(earlier) != _settings(later):
        return True
    return conversation.index_of(later.id) > conversation.index_of(earlier.id) + 1


def _settings(turn: Turn) -> tuple[object, ...]:
    return turn.in_context, turn.in_export, turn.speed, turn.gain

"""Plans a render as sections of consecutive lines, which are spoken side by side.

A line's context must not depend on which section is ahead, or a seed would give another file each
time. So a line hears only takes from its own section or from an earlier *wave*. The waves run
one after another:

0. VOICES: the first line of each speaker whose voice is to be invented, one after another.
1. SECTIONS: each section's first line is provisional, since the line before it doesn't exist yet.
2. FIRST_LINES: those first lines again, each after the end of the section before.
3. LATE_VOICES: the lines of wave 0 that were spoken ahead of their context, again and now with it.
"""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

from csm_core.limits import SHARED_SLOTS
from csm_core.studio.conversation.index import Snapshot
from csm_core.studio.conversation.requests import Placement, TakeRequest

VOICES, SECTIONS, FIRST_LINES, LATE_VOICES = range(4)
SHORT_SCRIPT = 8  # the most lines of a script that is spoken as one section
BATCH = 8  # A long script's sections come in multiples of this, so that they fill batches.
SHORTEST_SECTION = 4  # lines, on average
LONGEST_SECTION = 20  # lines, on average
#: How many lines of the section before are context for a section's first line in wave 2. They are
#: few, since the model has to read them all anew.
LEAD_IN = 2


class _Places(NamedTuple):
    first: Placement
    final: Placement | None = None  # if the line is spoken twice


class RenderPlan:
    """Says in which wave and section each of the wanted turns is spoken."""

    def __init__(self, snapshot: Snapshot, wanted: Collection[str]) -> None:
        self._snapshot = snapshot
        self._wanted = wanted
        self._lines = [turn for turn in snapshot.conversation.in_order() if turn.kind == "speech"]
        self._voice_setting = self._voice_setting_turns()
        if snapshot.conversation.details.independent:
            self._places = self._place_independently()
        else:
            self._places = self._place_in_sections()

    def placed(self, request: TakeRequest) -> TakeRequest:
        """Return the request with its place. In a script of one section it needs none."""
        places = self._places.get(request.turn)
        if not places:
            return request
        return request.replace(placement=places.first, final_placement=places.final)

    @staticmethod
    def sets_a_voice(request: TakeRequest) -> bool:
        """Tell whether other lines of the render are to get their voice from this one."""
        return request.placement is not None and request.placement.wave == VOICES

    @staticmethod
    def still_movable(requests: Iterable[TakeRequest]) -> list[TakeRequest]:
        """List the requests that are planned anew when a line that was to set a voice fails."""
        return [
            request
            for request in requests
            if request.placement and request.placement.wave <= SECTIONS
        ]

    @staticmethod
    def final_request(provisional: TakeRequest) -> TakeRequest:
        """Return the request that follows a provisional take."""
        final = provisional.final_placement
        return provisional.replace(placement=final, final_placement=None, again=False)

    def _place_independently(self) -> dict[str, _Places]:
        places = {}
        wanted = [turn for turn in self._lines if turn.id in self._wanted]
        for number, turn in enumerate(wanted):
            if turn.id in self._voice_setting:
                placement = Placement(wave=VOICES)
            else:
                placement = Placement(wave=SECTIONS, section=number % SHARED_SLOTS, since=turn.id)
            places[turn.id] = _Places(placement)
        return places

    def _place_in_sections(self) -> dict[str, _Places]:
        conversation = self._snapshot.conversation
        lines = self._lines
        sections = cut_into_sections([len(conversation.text_of(turn)) for turn in lines])
        if not any(sections):
            return {}
        places: dict[str, _Places] = {}
        previous = -1  # the index of the last line that has been placed in a section
        first_in_context = 0  # the index of the first line that is context in that section
        first_final = 0  # the index of the first such line whose take isn't provisional
        for index, turn in enumerate(lines):
            if turn.id not in self._wanted:
                continue
            follows_a_new_line = index > 0 and previous == index - 1
            if turn.id in self._voice_setting:
                take = conversation.chosen(turn)
                is_provisional = follows_a_new_line or bool(take and take.draft)
                final = Placement(wave=LATE_VOICES) if is_provisional else None
                places[turn.id] = _Places(Placement(wave=VOICES), final)
                continue
            final = None
            section = sections[index]
            if previous >= 0 and sections[previous] != section:
                if follows_a_new_line:
                    lead_in = lines[max(index - LEAD_IN, first_final)]
                    final = Placement(wave=FIRST_LINES, section=section, since=lead_in.id)
                first_in_context = previous + 1
                first_final = first_in_context + 1 if follows_a_new_line else first_in_context
            first = Placement(wave=SECTIONS, section=section, since=lines[first_in_context].id)
            places[turn.id] = _Places(first, final)
            previous = index
        return places

    def _voice_setting_turns(self) -> set[str]:
        """Find the turns whose takes will be the reference of their speakers' other lines."""
        first_turns: dict[str | None, str] = {}
        for turn in self._lines:
            if turn.in_context and (turn.chosen or turn.id in self._wanted):
                first_turns.setdefault(turn.speaker, turn.id)
        line_counts = Counter(turn.speaker for turn in self._lines)
        return {
            turn_id
            for speaker_id, turn_id in first_turns.items()
            if line_counts[speaker_id] > 1 and not self._has_a_voice(speaker_id)
        }

    def _has_a_voice(self, speaker_id: str | None) -> bool:
        speaker = self._snapshot.conversation.speaker(speaker_id)
        return bool(speaker.voice) or speaker_id in self._snapshot.index.recorded


def cut_into_sections(sizes: Sequence[int]) -> list[int]:
    """Return each line's section number, given each line's length in characters.

    Sections are of similar size, and have two lines or more.
    """
    lines = len(sizes)
    if lines <= SHORT_SCRIPT:
        return [0] * lines
    batches = math.ceil(lines / (BATCH * LONGEST_SECTION))
    count = min(lines // SHORTEST_SECTION, BATCH * batches)
    total = max(sum(sizes), 1)
    sections = [0]
    lines_in_section = 1
    for index, (start, end) in enumerate(pairwise(accumulate(sizes)), start=1):
        section = sections[-1]
        middle = (start + end) / 2
        is_next_due = middle * count >= total * (section + 1)
        if is_next_due and lines_in_section > 1 and index < lines - 1:
            section += 1
            lines_in_section = 0
        sections.append(section)
        lines_in_section += 1
    return sections

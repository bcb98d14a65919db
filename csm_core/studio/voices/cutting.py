"""Puts turns right by hand: splits one at a word, joins two, and trims a recording."""

from bisect import bisect_left
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from csm_core.errors import InputError
from csm_core.rates import SAMPLE_RATE
from csm_core.studio.conversation import edits
from csm_core.studio.conversation.schema import Conversation, StoredTake, Turn, new_id
from csm_core.studio.store.workspace import Workspace
from csm_core.studio.voices.recorded import WHOLE_SAMPLES, cut_take, recorded_take, source_of
from csm_core.studio.voices.words import WordTimer

SHORTEST = SAMPLE_RATE // 10
LONGEST_GAP = 3 * SAMPLE_RATE  # of a recording, which comes back when its two sides are joined


@dataclass(frozen=True)
class Cutter:
    """Each method works on the turns as it finds them, and refuses if they change meanwhile."""

    timer: WordTimer
    workspace: Workspace
    conversation_id: str
    page: str = ""

    def split(self, turn_id: str, word: int) -> None:
        """Before the word with that index. A generated take is then stale."""
        turn = (seen := self._now()).turn(turn_id)
        words = seen.text_of(turn).split()
        if turn.kind != "speech" or not 0 < word < len(words):
            raise InputError("Choose a word after the first, with which the new turn is to begin.")
        texts = " ".join(words[:word]), " ".join(words[word:])
        second, takes = (
            turn.replace(id=new_id(), text=texts[1], spoken="", note="", chosen=None, line_id=""),
            [],
        )
        if whole := seen.recording_of(turn):
            at = self.timer.of_turn(self.workspace, seen, turn_id).starts[word]
            takes = [
                self._cut(turn.id, whole, 0, at, texts[0]),
                self._cut(second.id, whole, at, whole.samples, texts[1]),
            ]
        with self._editing("split", seen, turn) as conversation:
            edits.insert(conversation, second.replace(text="") if takes else second, turn.id)
            if not takes:
                edits.set_text(conversation, turn.id, texts[0])
            for take in takes:
                _use(conversation, take)

    def join(self, turn_id: str) -> None:
        """With the turn after it, whose words become this one's speaker's."""
        first = (seen := self._now()).turn(turn_id)
        later = [seen.turns[one] for one in seen.order[seen.order.index(turn_id) + 1 :][:1]]
        if not later or {first.kind, later[0].kind} != {"speech"}:
            raise InputError("Only two lines that follow each other can be joined.")
        text = " ".join(filter(None, map(seen.text_of, (first, second := later[0]))))
        one, other = seen.recording_of(first), seen.recording_of(second)
        if bool(one) != bool(other):
            raise InputError("A recording can be joined only with another recording.")
        take = one and other and self._joined(one, other, text)
        with self._editing("join", seen, first, second) as conversation:
            edits.delete(conversation, second.id)
            if take:
                _use(conversation, take)
            else:
                edits.set_text(conversation, first.id, text)

    def trim(self, take_id: str, start: float, stop: float) -> None:
        """To these seconds, and to the words that lie mostly within them."""
        whole = edits.recording(seen := self._now(), take_id)
        if (turn := seen.turn(whole.turn)).chosen != take_id:
            raise _changed()
        first, last = (int(np.clip(at * SAMPLE_RATE, 0, whole.samples)) for at in (start, stop))
        words = self.timer.of_turn(self.workspace, seen, turn.id)
        middles = [
            min((a + b) // 2, a + SAMPLE_RATE // 4)
            for a, b in pairwise([*words.starts, whole.samples])
        ]
        kept = words.written[bisect_left(middles, first) : bisect_left(middles, last)]
        take = self._cut(turn.id, whole, first, last, " ".join(kept))
        with self._editing("trim", seen, turn) as conversation:
            _use(conversation, take)

    def _cut(self, turn_id: str, whole: StoredTake, start: int, stop: int, text: str) -> StoredTake:
        if stop - start < SHORTEST:
            raise InputError("That would leave a turn with next to no sound. Choose another place.")
        source = source_of(whole)
        source = source.replace(start=source.start + start)
        return cut_take(self.workspace.files, turn_id, source, stop - start, text, whole.original)

    def _joined(self, one: StoredTake, other: StoredTake, text: str) -> StoredTake:
        files, (first, second) = self.workspace.files, map(source_of, (one, other))
        gap = second.start - first.start - one.samples
        if first.audio == second.audio and 0 <= gap <= LONGEST_GAP:
            source = first.replace(clarity=min(first.clarity, second.clarity) / 2)
            return cut_take(
                files, one.turn, source, one.samples + gap + other.samples, text, one.original
            )
        if one.samples + other.samples > 10 * WHOLE_SAMPLES:
            raise InputError("These recordings are too long to join.")
        return recorded_take(
            files,
            one.turn,
            np.concatenate([files.audio(take.audio)[:] for take in (one, other)]),
            text,
        )

    def _now(self) -> Conversation:
        return self.workspace.conversations.snapshot(self.conversation_id).conversation

    @contextmanager
    def _editing(self, label: str, seen: Conversation, *turns: Turn) -> Iterator[Conversation]:
        with self.workspace.conversations.edit(self.conversation_id, label, self.page) as now:
            if any(
                now.turn(turn.id) != turn or now.text_of(turn) != seen.text_of(turn)
                for turn in turns
            ):
                raise _changed()
            yield now


def _use(conversation: Conversation, take: StoredTake) -> None:
    conversation.takes[take.id] = take
    edits.prefer(conversation, take.id)
    edits.set_text(conversation, take.turn, "")


def _changed() -> InputError:
    return InputError("The turn has just been changed. Look at it, and try again.")

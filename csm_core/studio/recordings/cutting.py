"""Puts turns right by hand: splits one at a word, joins two, and trims a recording."""

from bisect import bisect_left
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise

from csm_core import limits
from csm_core.errors import InputError
from csm_core.rates import SAMPLE_RATE
from csm_core.studio.conversation import edits
from csm_core.studio.conversation.conversation import Conversation
from csm_core.studio.conversation.records import Turn
from csm_core.studio.conversation.take import StoredTake
from csm_core.studio.conversation.values import new_id
from csm_core.studio.conversation.word_times import places_among, untimed
from csm_core.studio.recordings.recorded import cut_take
from csm_core.studio.recordings.sections import cut
from csm_core.studio.recordings.words import WordTimer
from csm_core.studio.store.opened import OpenConversation

SHORTEST = SAMPLE_RATE // 10  # that a cut may leave
WORD_SAMPLES = SAMPLE_RATE // 2  # of a word at most; the rest, until the next one, is a pause


@dataclass(frozen=True)
class Cutter:
    """Each method works on the turns as it finds them, and refuses if they change meanwhile."""

    timer: WordTimer
    opened: OpenConversation

    def split(self, turn_id: str, word: int) -> None:
        """Split a line before the word with this index.

        Its takes go, since each holds both halves. Its recording is cut in two in their place.
        """
        seen = self.opened.read()
        turn = seen.turn(turn_id)
        words = seen.text_of(turn).split()
        if turn.kind != "speech" or not 0 < word < len(words):
            raise InputError("Choose a word after the first, with which the new turn is to begin.")
        texts = " ".join(words[:word]), " ".join(words[word:])
        is_recorded = bool(_recording_to_cut(seen, turn))
        halves = self._halves_of_recording(seen, turn, word)
        with self._editing("split", seen, turn) as conversation:
            second = turn.continuation()
            edits.insert(conversation, second, conversation.index_of(turn_id) + 1)
            _remove_takes(conversation, turn_id)
            for target, half, text in zip((turn_id, second.id), halves, texts, strict=True):
                if half:
                    edits.add_take(conversation, half.replace(turn=target))
                if not is_recorded:  # so it is to be spoken again, and its recording stays aside
                    edits.change_turn(conversation, target, chosen=None, text=text)

    def join(self, turn_id: str) -> None:
        """Join a line with the one after it, whose words become this one's speaker's."""
        seen = self.opened.read()
        first = seen.turn(turn_id)
        second = seen.turn_at(seen.index_of(turn_id) + 1)
        if not second or (first.kind, second.kind) != ("speech", "speech"):
            raise InputError("Only two lines that follow each other can be joined.")
        _check_both_or_neither_left_out(first, second)
        text = _joined(seen.text_of(first), seen.text_of(second))
        one, other = _recording_to_cut(seen, first), _recording_to_cut(seen, second)
        if bool(one) != bool(other):
            raise InputError("A recording can be joined only with another recording.")
        take = self._joined_take(seen, one, other).replace(text=text) if one and other else None
        spoken = ""
        if first.spoken or second.spoken:
            spoken = _joined(*(turn.spoken or seen.text_of(turn) for turn in (first, second)))
        note = "; ".join(filter(None, dict.fromkeys([first.note, second.note])))
        with self._editing("join", seen, first, second) as conversation:
            edits.delete(conversation, second.id)
            if take:
                _remove_takes(conversation, turn_id)
                edits.add_take(conversation, take)
            else:
                edits.reword(conversation, turn_id, text)
            edits.change_turn(conversation, turn_id, spoken=spoken, note=note)

    def trim(self, take_id: str, start: float, stop: float) -> StoredTake:
        """Trim a recorded take to these seconds, and to the words that lie mostly within them."""
        seen = self.opened.read()
        whole = edits.recorded_take(seen, take_id)
        turn = seen.turn(whole.turn)
        if _recording_to_cut(seen, turn) is not whole:
            raise _changed()
        first = min(int(start * SAMPLE_RATE), whole.samples)
        last = min(int(stop * SAMPLE_RATE), whole.samples)
        words = self.timer.of_turn(self.opened.workspace, seen, turn.id)
        middles = [
            begins + min(ends - begins, WORD_SAMPLES) // 2
            for begins, ends in pairwise([*words.starts, whole.samples])
        ]
        kept = words.written[bisect_left(middles, first) : bisect_left(middles, last)]
        take = self._cut(seen, whole, first, last).replace(text=" ".join(kept))
        with self._editing("trim", seen, turn) as conversation:
            edits.set_spoken(conversation, turn.id, "")
            return edits.add_take(conversation, take)

    def _halves_of_recording(
        self, seen: Conversation, turn: Turn, word: int
    ) -> tuple[StoredTake | None, StoredTake | None]:
        """Cut the turn's recording, chosen or not, where its words match that word of the turn."""
        whole = seen.last_recorded(turn)
        if not whole:
            return None, None
        words = self.timer.of_take(self.opened.workspace, seen, whole)
        at = words.starts[word]
        said = whole.text.split()
        if turn.text and not SHORTEST <= at <= whole.samples - SHORTEST:  # it says only one half
            copy = whole.replace(id=new_id())
            return (copy, None) if at > SHORTEST else (None, copy)
        count = round(places_among(words.written, untimed(said))[word]) if turn.text else word
        first = self._cut(seen, whole, 0, at).replace(text=" ".join(said[:count]))
        second = self._cut(seen, whole, at, whole.samples).replace(text=" ".join(said[count:]))
        return first, second

    def _cut(self, seen: Conversation, whole: StoredTake, start: int, stop: int) -> StoredTake:
        if stop - start < SHORTEST:
            raise InputError("That would leave a turn with next to no sound. Choose another place.")
        sections = cut(whole.sections, start, stop)
        take = cut_take(self.opened.files, seen.recordings, whole.turn, sections)
        return take.replace(
            speaker=whole.speaker,
            clarity=whole.clarity,
            awaits_listening=whole.awaits_listening,
            is_typed=whole.is_typed,
        )

    def _joined_take(self, seen: Conversation, one: StoredTake, other: StoredTake) -> StoredTake:
        if any(take.awaits_listening and not take.text for take in (one, other)):
            raise InputError("A recording has no words yet. Wait for them, or type them.")
        if one.samples + other.samples > limits.RECORDING_SECONDS * SAMPLE_RATE:
            raise InputError("These recordings are too long to join.")
        sections = [*one.sections, *other.sections]
        take = cut_take(self.opened.files, seen.recordings, one.turn, sections)
        # The two may be different people, which would make it a poor reference for a voice.
        clarity = min(one.clarity, other.clarity) / 2
        return take.replace(clarity=clarity, is_typed=one.is_typed or other.is_typed)

    @contextmanager
    def _editing(self, label: str, seen: Conversation, *turns: Turn) -> Iterator[Conversation]:
        with self.opened.edit(label) as now:
            for turn in turns:
                if now.turn(turn.id) != turn or now.text_of(turn) != seen.text_of(turn):
                    raise _changed()
            places = [now.index_of(turn.id) for turn in turns]
            if places[-1] - places[0] != len(turns) - 1:  # a turn has come between them
                raise _changed()
            yield now


def _recording_to_cut(conversation: Conversation, turn: Turn) -> StoredTake | None:
    take = conversation.chosen_if_recorded(turn)
    if take and turn.text:
        raise InputError(
            "This turn has new words that its recording doesn't say. Speak them, or undo them."
        )
    return take


def _remove_takes(conversation: Conversation, turn_id: str) -> None:
    edits.change_turn(conversation, turn_id, chosen=None, recorded=None, spoken="")
    for take in conversation.takes_of(turn_id):
        conversation.remove(take)


def _check_both_or_neither_left_out(first: Turn, second: Turn) -> None:
    for where, flag in (("export", "in_export"), ("context", "in_context")):
        if getattr(first, flag) != getattr(second, flag):
            raise InputError(
                f"Only one of these turns is left out of the {where}. "
                "To join them, first put it back, or leave both out."
            )


def _joined(*texts: str) -> str:
    return " ".join(filter(None, texts))


def _changed() -> InputError:
    return InputError("The turn has just been changed. Look at it, and try again.")

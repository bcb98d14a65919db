"""The cuts that a person makes by hand: splitting and joining turns, and trimming a recording."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise

from csm_core import limits
from csm_core.errors import InputError
from csm_core.rates import SAMPLE_RATE
from csm_core.studio.conversation import edits
from csm_core.studio.conversation.conversation import Conversation
from csm_core.studio.conversation.records import Turn
from csm_core.studio.conversation.take import Section, StoredTake
from csm_core.studio.conversation.values import new_id
from csm_core.studio.conversation.word_times import said_word_indices, untimed
from csm_core.studio.recordings.material import Material
from csm_core.studio.recordings.recorded import cut_take
from csm_core.studio.recordings.sections import cut, with_gaps
from csm_core.studio.recordings.words import WordTimer
from csm_core.studio.store.opened import OpenConversation

MIN_TAKE_SAMPLES = SAMPLE_RATE // 10  # the shortest take that a cut may leave
MAX_WORD_SAMPLES = SAMPLE_RATE // 2  # any further time until the next word is a pause
WORDS_ARE_MISSING = "A recording has no words yet. Wait for them, or type them."


@dataclass(frozen=True)
class Cutter:
    """Splits, joins and trims the turns of one conversation.

    Each method prepares its sound from the conversation as it was `before`, which can be slow. It
    then stores the result as one step of undo, or refuses if the turns have changed meanwhile.
    """

    timer: WordTimer
    opened: OpenConversation

    def split(self, turn_id: str, word: int) -> None:
        """Split a line before the word with this index.

        Its generated takes are removed, since each holds both halves. A recorded take is cut in
        two.
        """
        before = self.opened.read()
        turn = before.turn(turn_id)
        words = before.text_of(turn).split()
        if turn.kind != "speech" or not 0 < word < len(words):
            raise InputError("Choose a word after the first, with which the new turn is to begin.")
        texts = [" ".join(words[:word]), " ".join(words[word:])]
        plays_recording = _recording_to_cut(before, turn) is not None
        takes = self._split_recording(before, turn, word)
        with self._editing("split", before, turn) as conversation:
            new_turn = turn.continuation()
            edits.insert(conversation, new_turn, conversation.index_of(turn_id) + 1)
            _remove_takes(conversation, turn_id)
            for half_id, take, text in zip([turn_id, new_turn.id], takes, texts, strict=True):
                if take:
                    edits.add_take(conversation, take.replace(turn=half_id))
                if not plays_recording:  # Each half is to be generated, so it gets no chosen take.
                    edits.change_turn(conversation, half_id, chosen=None, text=text)

    def join(self, turn_id: str) -> None:
        """Join a line with the one after it. The result has the first line's speaker."""
        before = self.opened.read()
        first = before.turn(turn_id)
        second = before.turn_at(before.index_of(turn_id) + 1)
        if not second or first.kind != "speech" or second.kind != "speech":
            raise InputError("Only two lines that follow each other can be joined.")
        _check_both_or_neither_left_out(first, second)
        turns = [first, second]
        takes = [_recording_to_cut(before, turn) for turn in turns]
        recorded = [take for take in takes if take]
        if len(recorded) == 1:
            raise InputError("A recording can be joined only with another recording.")
        sections = [section for take in recorded for section in take.sections]
        take = self._joined_take(before, recorded, sections) if recorded else None
        with self._editing("join", before, *turns) as conversation:
            _make_one_turn(conversation, turns, take)

    def keep_whole(self, take_id: str) -> StoredTake:
        """Join all the turns that are cut from a take's recording into one, which stays unsplit.

        The pauses and music that a split left out come back. What the person removed doesn't.
        """
        before = self.opened.read()
        material = Material.around(before, edits.recorded_take(before, take_id))
        material.check_not_empty()
        if not material.can_be_one_turn:
            raise InputError(
                "This recording's turns have other turns between them, or differ in what is set on "
                "them. Make them alike and move them together, or join them two at a time."
            )
        takes = [old.take for old in material.turns]
        with_words = [old.turn for old in material.turns if old.take.text]
        if with_words and any(old.turn.in_context and not old.take.text for old in material.turns):
            raise InputError(WORDS_ARE_MISSING)
        gaps = [
            gap
            for recording in before.recordings.values()
            for gap in recording.gaps
            if recording.offset_of(gap) is not None  # Otherwise its sound has been discarded.
        ]
        sections = with_gaps(material.sections, gaps)
        if len(takes) == 1 and sections == material.sections and not takes[0].awaits_listening:
            raise InputError("This recording is one turn already.")

        turns = [old.turn for old in material.turns]
        take = self._joined_take(before, takes, sections)
        with self._editing("keeping a recording whole", before, *turns) as conversation:
            if conversation.recordings != before.recordings:
                raise _changed_meanwhile()
            _make_one_turn(conversation, turns, take)
            if with_words:  # The first turn may be a laugh, which is out of the context.
                edits.change_turn(conversation, turns[0].id, in_context=with_words[0].in_context)
            _forget_gaps(conversation, set(sections))
            return conversation.takes[take.id]

    def trim(self, take_id: str, start: float, stop: float) -> StoredTake:
        """Trim a recorded take to these seconds, and to the words that lie mostly within them.

        The result is added as a new take, and returned.
        """
        before = self.opened.read()
        whole = edits.recorded_take(before, take_id)
        turn = before.turn(whole.turn)
        if _recording_to_cut(before, turn) is not whole:
            raise _changed_meanwhile()
        start_sample = min(int(start * SAMPLE_RATE), whole.samples)
        stop_sample = min(int(stop * SAMPLE_RATE), whole.samples)

        words = self.timer.of_turn(self.opened.workspace, before, turn.id)
        middles = _word_middles(words.starts, whole.samples)
        first_word = bisect_left(middles, start_sample)
        stop_word = bisect_left(middles, stop_sample)
        text = " ".join(words.written[first_word:stop_word])

        take = self._cut(before, whole, start_sample, stop_sample).replace(text=text)
        with self._editing("trim", before, turn) as conversation:
            edits.set_spoken(conversation, turn.id, "")
            return edits.add_take(conversation, take)

    def _split_recording(
        self, before: Conversation, turn: Turn, word: int
    ) -> tuple[StoredTake | None, StoredTake | None]:
        """Cut the turn's recorded take, even if it isn't chosen, before the word with this index.

        Return a take for each half of the turn, or None for a half of which nothing is recorded.
        """
        whole = before.last_recorded(turn)
        if not whole:
            return None, None
        words = self.timer.of_take(self.opened.workspace, before, whole)
        cut_sample = words.starts[word]  # `word` and `starts` both count the turn's own words
        transcript = whole.text.split()
        cut_word = word  # as an index into the transcript
        if turn.text:  # It is empty unless the person wants other words than the recording's.
            says_both_halves = MIN_TAKE_SAMPLES <= cut_sample <= whole.samples - MIN_TAKE_SAMPLES
            if not says_both_halves:
                uncut = whole.replace(id=new_id())
                return (uncut, None) if cut_sample > MIN_TAKE_SAMPLES else (None, uncut)
            places = said_word_indices(words.written, untimed(transcript))
            cut_word = round(places[word])
        first = self._cut(before, whole, 0, cut_sample)
        second = self._cut(before, whole, cut_sample, whole.samples)
        return (
            first.replace(text=" ".join(transcript[:cut_word])),
            second.replace(text=" ".join(transcript[cut_word:])),
        )

    def _cut(self, before: Conversation, whole: StoredTake, start: int, stop: int) -> StoredTake:
        """Make a take of these samples of another take. It has no words yet."""
        if stop - start < MIN_TAKE_SAMPLES:
            raise InputError("That would leave a turn with next to no sound. Choose another place.")
        sections = cut(whole.sections, start, stop)
        take = cut_take(self.opened.files, before.recordings, whole.turn, sections)
        return take.replace(
            speaker=whole.speaker,
            clarity=whole.clarity,
            foreign_language=whole.foreign_language,
            awaits_listening=whole.awaits_listening,
            is_typed=whole.is_typed,
        )

    def _joined_take(
        self, before: Conversation, takes: list[StoredTake], sections: list[Section]
    ) -> StoredTake:
        """Make one take, with no words yet, of the sections into which these takes are joined."""
        if len(takes) > 1 and any(take.awaits_listening and not take.text for take in takes):
            raise InputError(WORDS_ARE_MISSING)
        if sum(section.samples for section in sections) > limits.RECORDING_SECONDS * SAMPLE_RATE:
            raise InputError("These recordings are too long to join.")
        joined = cut_take(self.opened.files, before.recordings, takes[0].turn, sections)
        longest = max(takes, key=lambda take: take.samples)
        return joined.replace(
            # They may be different people, which would make it a poor reference for a voice.
            clarity=min(take.clarity for take in takes) / 2,
            foreign_language=longest.foreign_language,
            is_typed=any(take.is_typed for take in takes),
        )

    @contextmanager
    def _editing(self, label: str, before: Conversation, *turns: Turn) -> Iterator[Conversation]:
        """Begin a step of undo, or raise if these turns are no longer as they were `before`."""
        with self.opened.edit(label) as now:
            for turn in turns:
                if now.turn(turn.id) != turn or now.text_of(turn) != before.text_of(turn):
                    raise _changed_meanwhile()
            indices = [now.index_of(turn.id) for turn in turns]
            if indices[-1] - indices[0] != len(turns) - 1:  # a turn has come between them
                raise _changed_meanwhile()
            yield now


def _make_one_turn(conversation: Conversation, turns: list[Turn], take: StoredTake | None) -> None:
    """Give the first turn the words and notes of all, and any joined take. Delete the others."""
    first, *others = turns
    text = _joined(conversation.text_of(turn) for turn in turns)
    spoken = ""
    if any(turn.spoken for turn in turns):
        spoken = _joined(turn.spoken or conversation.text_of(turn) for turn in turns)
    if len(spoken) > limits.LINE_CHARACTERS:
        raise InputError(
            "The joined turn would be too long to have a spoken form of its own. "
            "First put yours into the turn's text, and remove it."
        )
    note = _joined(dict.fromkeys(turn.note for turn in turns), separator="; ")

    edits.delete(conversation, *(turn.id for turn in others))
    if take:
        _remove_takes(conversation, first.id)
        edits.add_take(conversation, take.replace(text=text))
    else:
        edits.reword(conversation, first.id, text)
    edits.change_turn(conversation, first.id, spoken=spoken, note=note)


def _forget_gaps(conversation: Conversation, restored: set[Section]) -> None:
    """Forget the gaps that a turn holds again, so that they can't return after a later trim."""
    for recording in list(conversation.recordings.values()):
        if restored.intersection(recording.gaps):
            gaps = [gap for gap in recording.gaps if gap not in restored]
            conversation.put(recording.replace(gaps=gaps))


def _recording_to_cut(conversation: Conversation, turn: Turn) -> StoredTake | None:
    """Return the turn's chosen take if it is recorded.

    Raise if the turn has a text of its own, which means that the person wants other words.
    """
    take = conversation.chosen_if_recorded(turn)
    if take and turn.text:
        raise InputError(
            "This turn has new words that its recording doesn't say. Speak them, or undo them."
        )
    return take


def _word_middles(starts: list[int], samples: int) -> list[int]:
    """Return the sample in the middle of each word, given their starts and the take's length."""
    middles = []
    for start, next_start in pairwise([*starts, samples]):
        length = min(next_start - start, MAX_WORD_SAMPLES)
        middles.append(start + length // 2)
    return middles


def _remove_takes(conversation: Conversation, turn_id: str) -> None:
    edits.change_turn(conversation, turn_id, chosen=None, recorded=None, spoken="")
    for take in conversation.takes_of(turn_id):
        conversation.remove(take)


def _check_both_or_neither_left_out(first: Turn, second: Turn) -> None:
    if first.in_export != second.in_export:
        where = "export"
    elif first.in_context != second.in_context:
        where = "context"
    else:
        return
    raise InputError(
        f"Only one of these turns is left out of the {where}. "
        "To join them, first put it back, or leave both out."
    )


def _joined(texts: Iterable[str], separator: str = " ") -> str:
    """Join the texts that aren't empty."""
    return separator.join(text for text in texts if text)


def _changed_meanwhile() -> InputError:
    return InputError("The turn has just been changed. Look at it, and try again.")

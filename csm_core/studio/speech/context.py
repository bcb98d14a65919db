"""Lists the candidates for a line's context: the speakers' references, and the recent takes.

A speaker's *reference* is the sound that defines their voice. It is their chosen voice, or else
their best recording, or else their first generated line. synthesis/request.py has these ranks, and
synthesis/context_window.py chooses among the candidates when not all fit in the prompt.
"""

from collections.abc import Collection
from typing import NamedTuple

from csm_core.bundled import PRACTICE
from csm_core.rates import FRAME_SAMPLES, Audio
from csm_core.studio.conversation.excerpts import context_samples, context_words
from csm_core.studio.conversation.index import Snapshot
from csm_core.studio.conversation.records import Turn
from csm_core.studio.conversation.staleness import Staleness, is_made_by
from csm_core.studio.conversation.take import Generation, Piece, StoredTake
from csm_core.synthesis.request import CHOSEN_VOICE, CLEANEST, GENERATED, RECORDED
from csm_core.synthesis.synthesizer import ModelInfo

BEFORE_ALL_TURNS = -1  # the position of an item that stands at the start of the prompt
NO_RANK = -1  # lower than that of any item
#: Recent turns are gathered in blocks of this many, so that the first candidate seldom changes from
#: one line to the next.
BLOCK_TURNS = 64


class ContextItem(NamedTuple):
    """One turn of the prompt: a chosen voice, a recording, or a piece of a generated take."""

    speaker: int  # their number in the cast
    text: str  # a transcript as it is written, or a piece's spoken form
    rank: int  # how well it would define its speaker's voice
    frames: int
    audio: str | Audio  # the name of a stored file, or samples
    start: int = 0  # the item is these samples of the audio
    stop: int | None = None
    position: int = BEFORE_ALL_TURNS  # its turn's index in the conversation
    turn: str | None = None  # the ids of its turn and its take, or None for a chosen voice
    take: str | None = None
    generation: Generation | None = None  # how its take was generated, unless that is a recording
    first_frame: int = 0  # in the take's codes

    @classmethod
    def of_piece(
        cls,
        piece: Piece,
        *,
        speaker: int,
        audio: str | Audio,
        position: int,
        turn_id: str,
        first_frame: int,
    ) -> "ContextItem":
        """Describe one generated piece of a turn's audio."""
        return cls(
            speaker=speaker,
            text=piece.text,
            rank=GENERATED,
            frames=piece.frames,
            audio=audio,
            start=piece.start,
            stop=piece.stop,
            position=position,
            turn=turn_id,
            first_frame=first_frame,
        )

    def before_all_turns(self) -> "ContextItem":
        """Return the item, moved to the start of the prompt."""
        return self._replace(position=BEFORE_ALL_TURNS)


def frames_in(samples: int) -> int:
    """Count the frames that hold this many samples, rounding up."""
    return -(-samples // FRAME_SAMPLES)


class ConversationContext:
    """Finds context in one snapshot of a conversation.

    It knows speakers by their numbers in the cast, as the Synthesizer does. Wherever a method takes
    `respoken`, those are the ids of earlier turns that get new takes together with the line, so
    that their present takes are left out.
    """

    def __init__(self, snapshot: Snapshot, staleness: Staleness, info: ModelInfo) -> None:
        self._conversation = snapshot.conversation
        self._staleness = staleness
        self._model = info.id
        self._max_rows = info.max_rows

        #: The id in the prompt of each speaker who has one of a fine-tuned model's own voices.
        self.fixed_ids: dict[int, int] = {}
        self._numbers: dict[str | None, int] = {}  # by the speaker's id
        self._line_counts: dict[int, int] = {}
        self._best_recordings: dict[int, StoredTake] = {}
        self._voices: dict[int, ContextItem] = {}  # the references that are no turn's chosen take
        for number, speaker in enumerate(snapshot.conversation.speakers):
            self._numbers[speaker.id] = number
            self._line_counts[number] = snapshot.index.lines[speaker.id]
            if recording := snapshot.index.best.get(speaker.id):
                self._best_recordings[number] = recording
            if speaker.own_voice:
                self.fixed_ids[number] = speaker.own_voice.speaker_id
        for number in self._numbers.values():
            if voice := self._voice_of(number):
                self._voices[number] = voice

    def before(
        self, position: int, speaker: int, respoken: Collection[str] = ()
    ) -> list[ContextItem]:
        """List the candidates for a speaker's line at this position, in the prompt's order."""
        first_recent = position
        recent: list[ContextItem] = []
        while first_recent and not self._fill_the_prompt(recent):
            block_start = (first_recent - 1) // BLOCK_TURNS * BLOCK_TURNS
            recent = self._items_in(range(block_start, first_recent), respoken) + recent
            first_recent = block_start

        speakers = {speaker, *(item.speaker for item in recent)}
        references = self._find_references(range(first_recent), speakers, respoken)
        earlier = [*self._voices.values(), *references, *recent]
        return self._better_reference_from(position, speaker, earlier, respoken) + earlier

    def in_a_section(self, since: int, position: int, speaker: int) -> list[ContextItem]:
        """List the candidates for a line of a render's section (see render_plan.py).

        They are the turns from position `since` up to the line, and the speakers' references.
        """
        recent: list[ContextItem] = []
        for earlier in reversed(range(since, position)):
            recent[:0] = self._items_of(self._turn_at(earlier), earlier)
            if earlier % BLOCK_TURNS == 0 and self._fill_the_prompt(recent):
                break

        found = self._find_references(
            range(len(self._conversation.order)),
            speakers={speaker, *(item.speaker for item in recent)},
            respoken=[self._conversation.order[position]],
            even_if_failed=True,  # or else each section would invent another voice
        )
        references = [item.before_all_turns() for item in found if item not in recent]
        return [*self._voices.values(), *references, *recent]

    def own_take_as_reference(self, position: int) -> list[ContextItem]:
        """List the first item of a turn's own take, if other lines may have followed its voice."""
        turn = self._turn_at(position)
        if self._line_counts[self._numbers[turn.speaker]] < 2:
            return []
        return self._items_of(turn, BEFORE_ALL_TURNS, even_if_failed=True)[:1]

    def references(self) -> dict[int, ContextItem]:
        """Return the reference of each speaker who has one."""
        speakers = {number for number, lines in self._line_counts.items() if lines}
        found = self._find_references(range(len(self._conversation.order)), speakers)
        return {item.speaker: item for item in found} | self._voices

    def _turn_at(self, position: int) -> Turn:
        return self._conversation.turns[self._conversation.order[position]]

    def _fill_the_prompt(self, items: list[ContextItem]) -> bool:
        """Tell whether these items are so long that no earlier one could fit beside them."""
        return sum(item.frames for item in items) >= self._max_rows

    def _voice_of(self, number: int) -> ContextItem | None:
        """Return a speaker's reference, if it isn't the chosen take of any turn.

        That is the speaker's chosen voice, or else their best recording if its turn has been
        spoken anew.
        """
        speaker = self._conversation.speakers[number]
        if voice := speaker.voice:
            return ContextItem(
                speaker=number,
                text=voice.transcript,
                rank=CHOSEN_VOICE,
                frames=frames_in(voice.samples),
                audio=voice.audio,
            )
        recording = self._best_recordings.get(number)
        if not recording or speaker.own_voice:
            return None
        if self._conversation.turns[recording.turn].chosen == recording.id:
            return None
        return self._recorded_item(recording, BEFORE_ALL_TURNS)._replace(rank=CHOSEN_VOICE)

    def _better_reference_from(
        self, position: int, speaker: int, earlier: list[ContextItem], respoken: Collection[str]
    ) -> list[ContextItem]:
        """Look ahead for a reference that outranks the speaker's `earlier` items. List it, if any.

        So a speaker's first line can be spoken again, in the voice that their later lines have.
        """
        ranks = [item.rank for item in earlier if item.speaker == speaker]
        turns = self._conversation.turns
        if any(self._numbers[turns[turn_id].speaker] == speaker for turn_id in respoken):
            ranks.append(GENERATED)
        earlier_rank = max(ranks, default=NO_RANK)

        recording = self._best_recordings.get(speaker)
        best_possible_rank = self._rank_of(recording) if recording else GENERATED
        if earlier_rank >= best_possible_rank:
            return []
        positions = range(position, len(self._conversation.order))
        found = self._find_references(positions, {speaker}, looks_ahead=True)
        return [item.before_all_turns() for item in found if item.rank > earlier_rank]

    def _find_references(
        self,
        positions: range,
        speakers: set[int],
        respoken: Collection[str] = (),
        *,
        looks_ahead: bool = False,
        even_if_failed: bool = False,
    ) -> list[ContextItem]:
        """Find the first item of the best rank, for each of these speakers who isn't in `_voices`.

        A search that `looks_ahead` begins at the line that is to be spoken. It passes over the
        generated takes that are to be replaced: that line's own, and those of another model.
        """
        found: dict[int, ContextItem] = {}
        sought = speakers - self._voices.keys()
        for position in positions:
            if not sought:
                break
            turn = self._turn_at(position)
            if not (turn.speaker and turn.chosen) or turn.id in respoken:
                continue
            speaker = self._numbers[turn.speaker]
            if speaker not in sought:
                continue
            take = self._conversation.takes[turn.chosen]
            is_top_recording = self._is_top_recording(take, speaker)
            if speaker in found and not is_top_recording:
                continue
            if looks_ahead and take.generation:
                is_own_take = position == positions[0]
                if is_own_take or not is_made_by(take.generation, self._model):
                    continue
            if items := self._items_of(turn, position, even_if_failed):
                found[speaker] = items[0]
                if is_top_recording or speaker not in self._best_recordings:
                    sought.remove(speaker)  # no later turn can outrank this one
        return sorted(found.values(), key=lambda item: item.position)

    def _is_top_recording(self, take: StoredTake, speaker: int) -> bool:
        """Tell whether a take is a recording that no other of the speaker's outranks."""
        if take.generation:
            return False
        best = self._best_recordings.get(speaker)
        # Recordings rank alike, unless a split has measured the best one's clarity (0 if not).
        return not best or not best.clarity or best is take

    def _items_in(self, positions: range, respoken: Collection[str]) -> list[ContextItem]:
        items: list[ContextItem] = []
        for position in positions:
            turn = self._turn_at(position)
            if turn.id not in respoken:
                items += self._items_of(turn, position)
        return items

    def _items_of(
        self, turn: Turn, position: int, even_if_failed: bool = False
    ) -> list[ContextItem]:
        """List the items of a turn's chosen take, or none if it isn't fit to be context."""
        take = self._conversation.chosen(turn)
        if not (take and turn.speaker and turn.in_context):
            return []
        if take.failed and not even_if_failed:
            return []
        speaker = self._numbers[turn.speaker]
        if not take.generation:
            # A speaker with one of the model's own voices must have no reference, and a recording
            # in the context would become one.
            return [] if speaker in self.fixed_ids else [self._recorded_item(take, position)]

        # A take in another voice would pull the speaker toward it, and so would the practice
        # model's halting speech. A take whose turn has been reworded is fine, since its pieces
        # hold the words that it really says.
        is_practice = take.generation.model == PRACTICE and self._model.name != PRACTICE
        if is_practice or self._staleness.voice_change(turn, take):
            return []
        items = []
        first_frame = 0
        for piece in take.pieces:
            item = ContextItem.of_piece(
                piece,
                speaker=speaker,
                audio=take.audio,
                position=position,
                turn_id=turn.id,
                first_frame=first_frame,
            )
            items.append(item._replace(take=take.id, generation=take.generation))
            first_frame += piece.frames
        return items

    def _recorded_item(self, take: StoredTake, position: int) -> ContextItem:
        samples = context_samples(take)
        return ContextItem(
            speaker=self._numbers[take.speaker],
            text=context_words(self._conversation.turns[take.turn], take),
            rank=self._rank_of(take),
            frames=frames_in(samples),
            audio=take.audio,
            stop=samples,
            position=position,
            turn=take.turn,
            take=take.id,
        )

    def _rank_of(self, recorded: StoredTake) -> int:
        is_best = self._best_recordings.get(self._numbers[recorded.speaker]) is recorded
        return CLEANEST if is_best and recorded.clarity else RECORDED

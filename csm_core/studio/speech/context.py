"""What a line may hear of a conversation: the voices, and the recent takes before it."""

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

OPENING = -1  # the position of what is heard before the first turn
BLOCK = 64  # turns


class ContextItem(NamedTuple):
    """One turn of the prompt: a voice, a recording, or a piece of a take."""

    speaker: int  # their number in the cast
    text: str  # a transcript as it is written; a piece as it was said
    rank: int
    frames: int
    audio: str | Audio  # a stored file, or samples
    start: int = 0
    stop: int | None = None
    position: int = OPENING
    turn: str | None = None
    take: str | None = None
    made: Generation | None = None
    first_frame: int = 0  # in the take's codes

    @classmethod
    def of_piece(
        cls,
        piece: Piece,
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


def frames_in(samples: int) -> int:
    return -(-samples // FRAME_SAMPLES)


class ConversationContext:
    """It knows speakers by their numbers in the cast, as the Synthesizer does."""

    def __init__(self, snapshot: Snapshot, staleness: Staleness, info: ModelInfo) -> None:
        self._conversation = snapshot.conversation
        self._staleness = staleness
        self._model = info.id
        self._max_rows = info.max_rows
        cast = list(enumerate(snapshot.conversation.speakers))
        self._numbers: dict[str | None, int] = {speaker.id: number for number, speaker in cast}
        self._line_counts = [snapshot.index.lines[speaker.id] for _, speaker in cast]
        self._best_recordings = {
            number: take for number, one in cast if (take := snapshot.index.best.get(one.id))
        }
        self.fixed_ids = {
            number: speaker.own_voice.speaker_id for number, speaker in cast if speaker.own_voice
        }
        self._voices = {number: item for number, _ in cast if (item := self._voice_of(number))}

    def before(
        self, position: int, speaker: int, respoken: Collection[str] = ()
    ) -> list[ContextItem]:
        """List what a line in this place may hear.

        `respoken` are earlier turns that get new takes together with it.
        """
        conversation = self._conversation
        # Back by whole blocks, so that where the recent turns begin seldom changes.
        first = position
        recent: list[ContextItem] = []
        while first and sum(item.frames for item in recent) < self._max_rows:
            first, stop = (first - 1) // BLOCK * BLOCK, first
            recent[:0] = [
                item
                for place, turn in enumerate(conversation.order[first:stop], start=first)
                if turn not in respoken
                for item in self._items_of(conversation.turns[turn], place)
            ]
        speakers = {speaker, *(item.speaker for item in recent)}
        references = self._references(range(first), speakers, respoken)
        items = [*self._voices.values(), *references, *recent]

        # A speaker's first line can be spoken again, in the voice that their later lines have.
        ranks = [item.rank for item in items if item.speaker == speaker]
        if any(self._numbers[conversation.turns[turn].speaker] == speaker for turn in respoken):
            ranks.append(GENERATED)
        best_so_far = max(ranks, default=-1)
        recording = self._best_recordings.get(speaker)
        if best_so_far < (self._rank(recording) if recording else GENERATED):
            places = range(position, len(conversation.order))
            later = self._references(places, {speaker}, later=True)
            items[:0] = [one._replace(position=OPENING) for one in later if one.rank > best_so_far]
        return items

    def in_a_section(self, since: int, position: int, speaker: int) -> list[ContextItem]:
        """List the same for a line that hears no turn before `since` but the references."""
        conversation = self._conversation
        recent: list[ContextItem] = []
        for place in reversed(range(since, position)):
            recent[:0] = self._items_of(conversation.turns[conversation.order[place]], place)
            if place % BLOCK == 0 and sum(item.frames for item in recent) >= self._max_rows:
                break
        speakers = {speaker, *(item.speaker for item in recent)}
        own = [conversation.order[position]]
        # Even one that has failed its check: without it, each section would invent another voice.
        found = self._references(range(len(conversation.order)), speakers, own, doubted=True)
        references = [item._replace(position=OPENING) for item in found if item not in recent]
        return [*self._voices.values(), *references, *recent]

    def own_take(self, position: int) -> list[ContextItem]:
        """Return the turn's take as a voice, if the speaker has other lines that may follow it."""
        turn = self._conversation.turns[self._conversation.order[position]]
        if self._line_counts[self._numbers[turn.speaker]] < 2:
            return []
        return self._items_of(turn, OPENING, doubted=True)[:1]

    def references(self) -> dict[int, ContextItem]:
        """Return what sets each speaker's voice now."""
        speakers = {number for number, lines in enumerate(self._line_counts) if lines}
        found = self._references(range(len(self._conversation.order)), speakers)
        return {item.speaker: item for item in found} | self._voices

    def _voice_of(self, number: int) -> ContextItem | None:
        """Return a reference that isn't the sound of any turn.

        That is the speaker's chosen voice, or else their best recording if its turn has been
        spoken anew.
        """
        speaker = self._conversation.speakers[number]
        if voice := speaker.voice:
            frames = frames_in(voice.samples)
            return ContextItem(number, voice.transcript, CHOSEN_VOICE, frames, voice.audio)
        take = self._best_recordings.get(number)
        if not take or speaker.own_voice or self._conversation.turns[take.turn].chosen == take.id:
            return None
        return self._recorded_item(take, OPENING)._replace(rank=CHOSEN_VOICE)

    def _references(
        self,
        places: range,
        speakers: set[int],
        respoken: Collection[str] = (),
        later: bool = False,
        doubted: bool = False,
    ) -> list[ContextItem]:
        """Find in these places the first turn of the best rank, for each speaker with no voice."""
        conversation = self._conversation
        found: dict[int, ContextItem] = {}
        sought = speakers - self._voices.keys()
        for place in places:
            if not sought:
                break
            turn = conversation.turns[conversation.order[place]]
            if not (turn.speaker and turn.chosen) or turn.id in respoken:
                continue
            speaker = self._numbers[turn.speaker]
            take = conversation.takes[turn.chosen]
            best = self._best_recordings.get(speaker)
            is_best = not take.generation and not (best and best.clarity and best is not take)
            if speaker not in sought or (speaker in found and not is_best):
                continue
            made = take.generation
            if later and made and (place == places[0] or not is_made_by(made, self._model)):
                continue
            if items := self._items_of(turn, place, doubted):
                found[speaker] = items[0]
                if is_best or not best:
                    sought.remove(speaker)
        return sorted(found.values(), key=lambda item: item.position)

    def _items_of(self, turn: Turn, place: int, doubted: bool = False) -> list[ContextItem]:
        """List what is heard of a turn. With `doubted`, even a take that failed its check is."""
        take = self._conversation.chosen(turn)
        if not (take and turn.speaker and turn.in_context) or (take.failed and not doubted):
            return []
        speaker = self._numbers[turn.speaker]
        if not take.generation:
            # The model's own voice has no reference, and a recording would become one.
            return [] if speaker in self.fixed_ids else [self._recorded_item(take, place)]
        # A take in another voice would pull the speaker toward it, and so would the practice
        # model's halting speech. One with older words still says what its pieces say.
        is_practice = take.generation.model == PRACTICE and self._model.name != PRACTICE
        if is_practice or self._staleness.voice_change(turn, take):
            return []
        items = []
        first_frame = 0
        for piece in take.pieces:
            item = ContextItem.of_piece(piece, speaker, take.audio, place, turn.id, first_frame)
            items.append(item._replace(take=take.id, made=take.generation))
            first_frame += piece.frames
        return items

    def _recorded_item(self, take: StoredTake, place: int) -> ContextItem:
        samples = context_samples(take)
        return ContextItem(
            speaker=self._numbers[take.speaker],
            text=context_words(self._conversation.turns[take.turn], take),
            rank=self._rank(take),
            frames=frames_in(samples),
            audio=take.audio,
            stop=samples,
            position=place,
            turn=take.turn,
            take=take.id,
        )

    def _rank(self, recorded: StoredTake) -> int:
        is_best = self._best_recordings.get(self._numbers[recorded.speaker]) is recorded
        return CLEANEST if is_best and recorded.clarity else RECORDED

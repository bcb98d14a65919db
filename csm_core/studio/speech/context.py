"""What a line may hear of a conversation: the voices, and the recent takes before it."""

from collections.abc import Collection
from typing import NamedTuple

from csm_core.bundled import PRACTICE
from csm_core.rates import FRAME_SAMPLES, Audio
from csm_core.studio.conversation.index import Snapshot
from csm_core.studio.conversation.schema import Generation, Turn
from csm_core.studio.conversation.staleness import Staleness, is_made_by
from csm_core.synthesis.request import CHOSEN_VOICE, CLEANEST, GENERATED, RECORDED
from csm_core.synthesis.synthesizer import ModelInfo

OPENING = -1  # the position of what is heard before the first turn
BLOCK = 64  # turns


class ContextItem(NamedTuple):
    """One turn of the prompt: a voice, a recording, or a piece of a take."""

    speaker: int
    text: str  # a transcript as it is written; a piece as it was said
    rank: int
    frames: int
    audio: str | Audio  # a stored file, or samples
    start: int = 0
    stop: int | None = None
    position: int = OPENING
    turn: str | None = None
    made: Generation | None = None
    first_frame: int = 0  # in the take's codes


def frames_in(samples: int) -> int:
    return -(-samples // FRAME_SAMPLES)


class ConversationContext:
    def __init__(self, snapshot: Snapshot, staleness: Staleness, info: ModelInfo) -> None:
        self._conversation = conversation = snapshot.conversation
        self._staleness, self._model = staleness, info.id
        self._max_rows, self._recorded = info.max_rows, snapshot.index.recordings
        self._lines, self._cleanest = snapshot.index.lines, snapshot.index.cleanest
        self.fixed_ids = {
            number: speaker.own_voice.speaker_id
            for number, speaker in enumerate(conversation.speakers)
            if speaker.own_voice
        }

    def before(
        self, position: int, speaker: int, respoken: Collection[str] = ()
    ) -> list[ContextItem]:
        """For a line in that place. `respoken` are earlier turns that get new takes with it."""
        conversation = self._conversation
        # Back by whole blocks, so that where the recent turns begin seldom changes.
        first, recent = position, list[ContextItem]()
        while first and sum(item.frames for item in recent) < self._max_rows:
            first, stop = (first - 1) // BLOCK * BLOCK, first
            recent[:0] = [
                item
                for place, turn in enumerate(conversation.order[first:stop], start=first)
                if turn not in respoken
                for item in self._of(conversation.turns[turn], place)
            ]
        speakers = {speaker, *(item.speaker for item in recent)}
        items = [*self._voices(), *self._references(range(first), speakers, respoken), *recent]

        # A speaker's first line can be spoken again, in the voice that their later lines have.
        ranks = [item.rank for item in items if item.speaker == speaker]
        ranks += [GENERATED for turn in respoken if conversation.turns[turn].speaker == speaker]
        recorded = CLEANEST if speaker in self._cleanest else RECORDED
        if (best := max(ranks, default=-1)) < (
            recorded if speaker in self._recorded else GENERATED
        ):
            later = self._references(
                range(position, len(conversation.order)), {speaker}, later=True
            )
            items[:0] = [item._replace(position=OPENING) for item in later if item.rank > best]
        return items

    def in_a_run(self, since: int, position: int, speaker: int) -> list[ContextItem]:
        """For a line that hears no turn before `since` but the references, wherever those are."""
        conversation, recent = self._conversation, list[ContextItem]()
        for place in reversed(range(since, position)):
            recent[:0] = self._of(conversation.turns[conversation.order[place]], place)
            if place % BLOCK == 0 and sum(item.frames for item in recent) >= self._max_rows:
                break
        speakers, own = (
            {speaker, *(item.speaker for item in recent)},
            [conversation.order[position]],
        )
        # Even one that has failed its check: without it, each run would invent another voice.
        found = self._references(range(len(conversation.order)), speakers, own, doubted=True)
        references = [item._replace(position=OPENING) for item in found if item not in recent]
        return [*self._voices(), *references, *recent]

    def own_take(self, position: int) -> list[ContextItem]:
        """The turn's take as a voice, if the speaker has other lines that may follow it."""
        turn = self._conversation.turns[self._conversation.order[position]]
        items = self._of(turn, OPENING, doubted=True) if self._lines[turn.speaker] > 1 else []
        return items[:1]

    def references(self) -> dict[int, ContextItem]:
        conversation = self._conversation
        speakers = {speaker for speaker, lines in self._lines.items() if lines}
        found = self._references(range(len(conversation.order)), speakers)
        return {item.speaker: item for item in (*found, *self._voices())}

    def _voices(self) -> list[ContextItem]:
        return [
            ContextItem(
                number, voice.transcript, CHOSEN_VOICE, frames_in(voice.samples), voice.audio
            )
            for number, member in enumerate(self._conversation.speakers)
            if (voice := member.voice)
        ]

    def _references(
        self,
        places: range,
        speakers: set[int],
        respoken: Collection[str] = (),
        later: bool = False,
        doubted: bool = False,
    ) -> list[ContextItem]:
        """In those places, the first of the best rank of each speaker who has no chosen voice."""
        conversation, found = self._conversation, dict[int, ContextItem]()
        sought = {speaker for speaker in speakers if not conversation.speakers[speaker].voice}
        for place in places:
            if not sought:
                break
            turn = conversation.turns[conversation.order[place]]
            if turn.speaker not in sought or not turn.chosen or turn.id in respoken:
                continue
            made = conversation.takes[turn.chosen].generation
            is_unfit = later and made and (place == places[0] or not is_made_by(made, self._model))
            is_best = self._cleanest.get(turn.speaker, turn.id) == turn.id and not made
            if is_unfit or (turn.speaker in found and not is_best):
                continue
            if not (items := self._of(turn, place, doubted)):
                continue
            found[turn.speaker] = items[0]
            if is_best or turn.speaker not in self._recorded:
                sought.remove(turn.speaker)
        return sorted(found.values(), key=lambda item: item.position)

    def _of(self, turn: Turn, place: int, doubted: bool = False) -> list[ContextItem]:
        take, speaker = self._conversation.chosen(turn), turn.speaker
        if not (take and turn.in_context) or (take.failed and not doubted):
            return []
        if not (made := take.generation):
            if speaker in self.fixed_ids:
                return []  # it would be a reference
            text, stop = take.excerpt(turn.spoken or self._conversation.text_of(turn))
            rank = CLEANEST if self._cleanest.get(speaker) == turn.id else RECORDED
            return [
                ContextItem(
                    speaker, text, rank, frames_in(stop), take.audio, 0, stop, place, turn.id
                )
            ]
        # A take in another voice would pull the speaker toward it, and so would the practice
        # model's halting speech. One with older words still says what its pieces say.
        if made.model == PRACTICE != self._model.name or self._staleness.voice_change(turn, made):
            return []
        items, first = [], 0
        for piece in take.pieces:
            sound = piece.frames, take.audio, piece.start, piece.stop
            items.append(
                ContextItem(speaker, piece.text, GENERATED, *sound, place, turn.id, made, first)
            )
            first += piece.frames
        return items

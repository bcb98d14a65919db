"""What the model hears of a conversation before it speaks a line."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count

from csm_core.bundled import PRACTICE
from csm_core.engine.engine import Engine
from csm_core.engine.prompt import Segment
from csm_core.errors import InputError, NotFoundError
from csm_core.rates import FRAME_SAMPLES
from csm_core.studio.context import Candidate, choose_context, references_of
from csm_core.studio.performance import context_room
from csm_core.studio.records import Conversation, OwnVoice, Settings, Take, Turn
from csm_core.studio.staleness import Staleness, spoken
from csm_core.studio.store.workspace import Workspace

GENERATED, RECORDED, CHOSEN_VOICE = range(3)  # ranks


@dataclass(frozen=True)
class Heard:
    """One turn of the prompt: a speaker's chosen voice, or a piece of a take."""

    turn: str | None
    speaker: int
    text: str
    rank: int
    audio: str
    start: int  # in samples
    stop: int
    frames: int
    take: Take | None = None
    first_frame: int = 0


def prompt_ids(speakers: Sequence[OwnVoice | None]) -> list[int]:
    """The id under which the model knows each speaker: their place, unless an own voice has it."""
    claimed = {own.speaker_id for own in speakers if own}
    kept = {place for place, own in enumerate(speakers) if not own} - claimed
    free = (number for number in count() if number not in claimed | kept)
    return [
        own.speaker_id if own else place if place in kept else next(free)
        for place, own in enumerate(speakers)
    ]


class Hearing:
    def __init__(
        self,
        conversation: Conversation,
        settings: Settings,
        engine: Engine,
        speaker: int,
        before: str | None = None,
    ) -> None:
        """For a line at the end of the conversation, or in the place of the turn `before`."""
        self._conversation, self._engine = conversation, engine
        self._pronunciations = settings.pronunciations
        self.staleness = Staleness(conversation, settings.pronunciations)
        self.ids = prompt_ids([one.own_voice for one in conversation.speakers])
        turns = conversation.in_order()
        at = conversation.order.index(before) if before else len(turns)
        units = [*self._voices(), *(unit for turn in turns[:at] for unit in self._of(turn))]
        # A speaker's first line can be spoken again, in the voice that their later lines have.
        later = [u for turn in turns[at:] if turn.speaker == speaker for u in self._of(turn)]
        best = max((unit.rank for unit in units if unit.speaker == speaker), default=-1)
        if better := [u for u in later if u.rank > best and (u.turn != before or u.rank)]:
            units.insert(0, max(better, key=lambda unit: unit.rank))

        candidates = [Candidate(unit.speaker, self._rows(unit), unit.rank) for unit in units]
        kept = choose_context(candidates, speaker, *context_room(engine))
        self.heard = [units[index] for index in kept]
        self.candidates = [candidates[index] for index in kept]
        self.references = {
            self.heard[index].turn for index in references_of(self.candidates).values()
        }

    def segments(self, workspace: Workspace) -> list[Segment]:
        """With codes alone, so that they are small to send and need no encoder."""
        return [self._segment(unit, workspace) for unit in self.heard]

    def _segment(self, unit: Heard, workspace: Workspace) -> Segment:
        made, speaker = unit.take and unit.take.generation, self.ids[unit.speaker]
        if not unit.text:
            raise InputError(
                f"{self._name(unit)} has no transcript. Type what is said in it, or leave it out "
                "of the context."
            )
        if made and made.codebooks >= self._engine.config.codebooks:
            codes = workspace.files.codes(made.codes, made.codebooks)
            if codes is not None:
                return Segment(speaker, unit.text, codes=codes[unit.first_frame :][: unit.frames])
        try:
            audio = workspace.files.audio(unit.audio)[unit.start : unit.stop]
        except NotFoundError as error:
            raise NotFoundError(f"{self._name(unit)}: {error}") from error
        return self._engine.encoded(Segment(speaker, unit.text, audio), cache_key=workspace.key)

    def _name(self, unit: Heard) -> str:
        if unit.turn:
            return f"Turn {self._conversation.order.index(unit.turn) + 1}"
        return f"The voice of {self._conversation.speakers[unit.speaker].name}"

    def _rows(self, unit: Heard) -> int:
        return self._engine.count_rows(Segment(self.ids[unit.speaker], unit.text)) + unit.frames + 1

    def _voices(self) -> list[Heard]:
        return [
            self._whole(None, number, voice.transcript, CHOSEN_VOICE, voice.audio, voice.samples)
            for number, speaker in enumerate(self._conversation.speakers)
            if (voice := speaker.voice)
        ]

    def _of(self, turn: Turn) -> list[Heard]:
        take = self._conversation.chosen(turn)
        if not (take and turn.in_context) or take.failed:
            return []
        if take.generation is None:
            if self._conversation.speakers[turn.speaker].own_voice:
                return []  # it would be a reference
            text, stop = turn.spoken or self._conversation.text_of(turn), take.samples
            if take.pieces:
                text, stop = take.pieces[0].text, take.pieces[0].stop
            return [self._whole(turn.id, turn.speaker, text, RECORDED, take.audio, stop)]
        # A take in another voice would pull the speaker toward it, and so would the practice
        # model's halting speech. One with older words still says what its pieces say.
        only_practice = take.generation.model == PRACTICE != self._engine.name
        if only_practice or self.staleness.of(turn, take) in ("speaker", "voice"):
            return []
        units, first = [], 0
        for piece in take.pieces:
            sound = take.audio, piece.start, piece.stop, piece.frames
            units.append(Heard(turn.id, turn.speaker, piece.text, GENERATED, *sound, take, first))
            first += piece.frames
        return units

    def _whole(
        self, turn: str | None, speaker: int, text: str, rank: int, audio: str, samples: int
    ) -> Heard:
        said, frames = spoken(text, self._pronunciations), -(-samples // FRAME_SAMPLES)
        return Heard(turn, speaker, said, rank, audio, 0, samples, frames)

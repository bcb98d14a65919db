"""One line's way: context chosen, spoken, stored, checked, and spoken again if it went wrong."""

import secrets
import time
from collections.abc import Generator
from concurrent.futures import wait
from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Literal

import numpy as np

from csm_core import limits
from csm_core.audio.level import outline
from csm_core.bundled import PRACTICE
from csm_core.engine.engine import Engine
from csm_core.errors import BusyError, GenerationError, InputError, LoadError, NotFoundError
from csm_core.rates import SAMPLE_RATE, Audio
from csm_core.studio import edits
from csm_core.studio.checks import judge
from csm_core.studio.hearing import Hearing
from csm_core.studio.performance import NOTHING, PATIENCE, Line, Part, Said, parts_of, reseed
from csm_core.studio.records import (
    Check,
    Conversation,
    Generation,
    Id,
    Piece,
    Record,
    Seed,
    SpeakerId,
    Take,
    Text,
    Turn,
)
from csm_core.studio.store.workspace import Workspace
from csm_core.text.compare import syllables

if TYPE_CHECKING:
    from csm_core.studio.studio import Studio

RETAKES = 2


class Order(Record):
    """A new line for the end of the conversation, or else another take of `turn`."""

    conversation: str
    text: Text = ""
    speaker: SpeakerId = 0
    turn: Id | None = None
    seed: Seed | None = None
    like: Id | None = None  # a take whose seeds and settings to use


@dataclass(frozen=True)
class Progress:
    stage: Literal["transcribing", "waiting", "speaking", "checking", "retaking"]
    audio: Audio = field(default_factory=NOTHING.copy)  # of the first take only
    place: int = 0  # in the queue
    expected: float = 0.0  # seconds of speech in all, roughly


def spelt_words(engine: Engine, spoken: str) -> list[str]:
    """The words that the practice model doesn't know, and says letter by letter."""
    words = dict.fromkeys(word.strip(".,?!'") for word in spoken.replace("-", " ").split())
    if engine.name != PRACTICE:
        return []
    return [w for w in words if len(engine.tokenizer.encode(w, add_special_tokens=False)) > 1]


class Speaking:
    """Iterate to do it. Closed before the first take is whole, it leaves nothing behind."""

    def __init__(self, studio: "Studio", workspace: Workspace, order: Order) -> None:
        self._studio, self._workspace, self._order = studio, workspace, order
        self._engine = studio.models.engine()
        self._settings = workspace.settings()
        self.takes: list[Take] = []  # those that have been checked
        self.stored = 0

    @property
    def best(self) -> Take:
        return min(self.takes, key=lambda take: take.faults)

    def __iter__(self) -> Generator[Progress, None, None]:
        with self._studio.share_of_queue(self._workspace):
            line = yield from self._prepare()
            checks: list[Check | None] = [None] * len(line.parts)
            for attempt in range(1 if self._order.like else 1 + RETAKES):
                try:
                    said = yield from self._perform(line, retake=bool(attempt))
                except (BusyError, GenerationError):
                    if attempt:  # the take that there is stands, marked as it is
                        return
                    raise
                take = self._store(line, said)
                yield Progress("checking")
                for index, part in enumerate(line.parts):
                    if isinstance(part, Part):
                        checks[index] = yield from self._check(said[index])
                self._note(take, checks)
                if not (self.best.faults and self._settings.check):
                    return
                # Only the pieces that went wrong are spoken again.
                parts = [
                    Part(piece.text, reseed(piece.seed, "again"))
                    if check and check.faults
                    else piece
                    for piece, check in zip(said, checks, strict=True)
                ]
                line = replace(line, parts=parts)

    def _prepare(self) -> Generator[Progress, None, Line]:
        order, workspace = self._order, self._workspace
        while True:
            waiting = self._studio.recordings.pending(order.conversation)
            conversation = workspace.conversations.get(order.conversation)
            self._turn = turn = self._turn_in(conversation)
            hearing = Hearing(conversation, self._settings, self._engine, turn.speaker, order.turn)
            if not waiting or all(unit.text for unit in hearing.heard):
                break
            yield Progress("transcribing")
            time.sleep(PATIENCE)
        self._text = conversation.text_of(turn)
        self._voice = next(iter(hearing.staleness.voices[turn.speaker]), None)
        self._own_voice = conversation.speakers[turn.speaker].own_voice
        seed = secrets.randbits(31) if order.seed is None else order.seed
        parts = parts_of(self._engine, hearing.staleness.to_say(turn), seed)
        temperature, top_k = self._settings.temperature, self._settings.top_k
        if order.like:
            like = conversation.takes.get(order.like)
            if not (like and like.generation):
                raise NotFoundError("Only a generated take can be reproduced.")
            parts = [Part(piece.text, piece.seed or 0) for piece in like.pieces]
            self._text = like.text
            temperature, top_k = like.generation.temperature, like.generation.top_k
        yield Progress("waiting")
        ranks = [unit.rank for unit in hearing.heard]
        context, speaker = hearing.segments(workspace), hearing.ids[turn.speaker]
        return Line(speaker, [*parts], context, ranks, workspace.key, temperature, top_k)

    def _turn_in(self, conversation: Conversation) -> Turn:
        order = self._order
        if order.turn is None:
            edits.check_room(conversation)
            edits.speaker_of(conversation, order.speaker)
            turn = Turn(speaker=order.speaker, text=order.text)
        else:
            turn = conversation.turn(order.turn)
            if sum(take.turn == turn.id for take in conversation.takes.values()) >= limits.TAKES:
                raise InputError(f"This turn has {limits.TAKES} takes. Insert a new turn instead.")
        if turn.kind != "speech" or not conversation.text_of(turn):
            raise InputError("There is no text to speak. Type a line first.")
        return turn

    def _perform(self, line: Line, retake: bool) -> Generator[Progress, None, list[Said]]:
        pace = 0.55 if self._engine.name == PRACTICE else 0.24  # seconds a syllable
        expected = sum(0.4 + pace * syllables(part.text.split()) for part in line.parts)
        said = []
        with closing(self._studio.perform(self._engine, line)) as events:
            for event in events:
                if isinstance(event, Said):
                    said.append(event)
                elif retake:
                    yield Progress("retaking", place=event.place)
                else:
                    stage: Literal["waiting", "speaking"] = "waiting" if event.place else "speaking"
                    yield Progress(stage, event.audio, event.place, expected)
        return said

    def _store(self, line: Line, said: list[Said]) -> Take:
        files, audio = self._workspace.files, np.concatenate([piece.audio for piece in said])
        ends = np.cumsum([len(piece.audio) for piece in said]).tolist()
        take = Take(
            turn=self._turn.id,
            made=time.time(),
            text=self._text,
            audio=files.put_audio(audio),
            samples=len(audio),
            outline=outline(audio),
            pieces=tuple(
                Piece(
                    text=piece.text,
                    start=end - len(piece.audio),
                    stop=end,
                    frames=len(piece.codes),
                    seed=piece.seed,
                    ending=piece.ending,
                    check=_judge(piece, None),
                )
                for piece, end in zip(said, ends, strict=True)
            ),
            generation=Generation(
                model=self._engine.name,
                seed=said[0].seed,
                temperature=line.temperature,
                top_k=line.top_k,
                speaker=self._turn.speaker,
                voice=self._voice,
                own_voice=self._own_voice,
                codes=files.put_codes(np.concatenate([piece.codes for piece in said])),
                codebooks=self._engine.config.codebooks,
                prompt_rows=said[0].prompt_rows,
                cached_rows=said[0].cached_rows,
            ),
        )
        label = None if self.takes else "new take" if self._order.turn else "spoken line"
        with self._workspace.conversations.edit(self._order.conversation, label) as conversation:
            if self.takes:
                conversation.turn(take.turn)  # raises if it has been deleted meanwhile
                conversation.takes[take.id] = take
            else:
                if not self._order.turn:
                    edits.insert(conversation, self._turn)
                conversation.turns[take.turn] = conversation.turn(take.turn).but(
                    text=conversation.text_of(conversation.turn(take.turn))
                )
                edits.add_take(conversation, take)
        self.stored += 1
        return take

    def _check(self, piece: Said) -> Generator[Progress, None, Check | None]:
        # Whisper can't follow the practice model's spelling.
        if not self._settings.check or spelt_words(self._engine, piece.text):
            return _judge(piece, None)
        heard = self._studio.listener.check(piece.audio, self._settings)
        try:
            while wait([heard], PATIENCE).not_done:
                yield Progress("checking")
            return _judge(piece, heard.result())
        except LoadError:  # the listener's status says why
            return _judge(piece, None)
        finally:
            heard.cancel()

    def _note(self, take: Take, checks: list[Check | None]) -> None:
        """Save the checks and choose the best take, unless the person has chosen meanwhile."""
        ours = [self.best.id] if self.takes else []
        pieces = [piece.but(check=check) for piece, check in zip(take.pieces, checks, strict=True)]
        self.takes.append(take.but(pieces=pieces))
        with self._workspace.conversations.edit(self._order.conversation, None) as conversation:
            if take.turn in conversation.turns:
                conversation.takes[take.id] = conversation.takes[take.id].but(pieces=pieces)
                if conversation.turns[take.turn].chosen in ours:
                    edits.choose(conversation, self.best.id)


def _judge(piece: Said, heard: str | None) -> Check | None:
    return judge(piece.text, len(piece.audio) / SAMPLE_RATE, piece.ending, heard)

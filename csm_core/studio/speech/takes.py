"""One round of a conversation's queue: lines are spoken, stored, checked, and retaken if bad."""

import time
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from csm_core.bundled import PRACTICE
from csm_core.errors import (
    BusyError,
    CsmError,
    GenerationError,
    InputError,
    LoadError,
    QuotaError,
    StorageError,
)
from csm_core.jobs import HEARTBEAT
from csm_core.rates import SAMPLE_RATE, Audio
from csm_core.recognition.options import WhisperOptions
from csm_core.recognition.transcriber import Transcriber
from csm_core.recognition.whisper import LONGEST
from csm_core.studio.conversation.schema import Check, Piece, StoredTake, TakeRequest
from csm_core.studio.speech.assembly import Assembler, spelt_words
from csm_core.studio.speech.checks import judge
from csm_core.studio.speech.planning import PlannedLine, Planner
from csm_core.studio.speech.take_store import TakeStore
from csm_core.studio.store.workspace import Workspace
from csm_core.studio.voices.recordings import Recordings
from csm_core.synthesis.loader import ModelLoader
from csm_core.synthesis.request import SpanRequest, SpanResult, reseed
from csm_core.text.compare import syllables

RETAKES = 2
Stage = Literal["transcribing", "waiting", "speaking", "checking", "retaking"]


@dataclass(frozen=True, eq=False)
class Progress:
    request: TakeRequest
    stage: Stage
    audio: Audio = field(default_factory=lambda: np.zeros(0, np.float32))  # of a first take only
    place: int = 0  # in the engine's queue
    expected: float = 0.0  # seconds of speech in all, roughly


@dataclass(frozen=True)
class Finished:
    request: TakeRequest
    failure: str = ""


Round = Generator[Progress | Finished, None, None]


class TakeMaker:
    def __init__(
        self,
        models: ModelLoader,
        transcriber: Transcriber,
        recordings: Recordings,
        workspace: Workspace,
        conversation_id: str,
    ) -> None:
        self._models, self._transcriber, self._recordings = models, transcriber, recordings
        self._workspace, self._conversation_id = workspace, conversation_id
        self._assembler = Assembler(models.synthesizer(), workspace)
        self._store = TakeStore(workspace, conversation_id)

    def work(self, requests: Sequence[TakeRequest]) -> Round:
        """On the first request, and on those that can be spoken with it.

        It yields at least every HEARTBEAT, and may be closed at any yield. Errors that are no one
        line's are raised: a full queue or disk, or a spent quota.
        """
        first, planner = requests[0], self._plan()
        if not planner.wants_speech(first):
            if take := planner.unfinished(first):
                yield from self._failing(first, self._finish(first, take))
            else:
                yield Finished(first)
            return
        takes: dict[TakeRequest, StoredTake] = {}
        lines: list[PlannedLine] = []

        def speak() -> Round:
            planner, line = yield from self._when_transcribed(first)
            if first.compare:
                alone: dict[TakeRequest, StoredTake] = {}
                yield from self._speak(planner, [planner.alone(line)], alone)
                yield Progress(first, "waiting")
                yield from self._finish(first, alone[first])
            lines.extend(planner.batch(line, requests[1:]))
            yield from self._speak(planner, lines, takes)

        try:
            yield from speak()
        except QuotaError as error:
            error.lines = len(lines)
            raise
        except (BusyError, StorageError):
            raise
        except CsmError as error:
            yield Finished(lines[len(takes)].request if lines else first, str(error))
        for request, take in takes.items():
            yield from self._failing(request, self._finish(request, take))

    def _failing(self, request: TakeRequest, steps: Iterator[Progress]) -> Round:
        try:
            yield from steps
        except StorageError:
            raise
        except CsmError as error:
            yield Finished(request, str(error))
        else:
            yield Finished(request)

    def _plan(self) -> Planner:
        snapshot = self._workspace.conversations.snapshot(self._conversation_id)
        return Planner(self._assembler, snapshot, self._models.chosen_id)

    def _when_transcribed(
        self, request: TakeRequest
    ) -> Generator[Progress, None, tuple[Planner, PlannedLine]]:
        """A restart ends a transcript's job, so each one that is missing is asked for once."""
        asked: set[str] = set()
        while True:
            yield Progress(request, "transcribing" if asked else "waiting")
            pending = self._recordings.pending(self._workspace, self._conversation_id)
            line = (planner := self._plan()).line(request)
            turns = [
                planner.conversation.turns[i.turn] for i in line.heard if i.turn and not i.text
            ]
            missing = {turn.chosen for turn in turns if turn.chosen}
            if missing <= asked and missing.isdisjoint(pending):
                return planner, line
            for take in missing - asked:
                self._recordings.transcribe(self._workspace, self._conversation_id, take)
            asked |= missing
            time.sleep(HEARTBEAT)

    def _speak(
        self, planner: Planner, lines: list[PlannedLine], takes: dict[TakeRequest, StoredTake]
    ) -> Round:
        """Each line's take is stored, and put in `takes`, as soon as it is whole."""
        request, results = planner.request(lines), list[SpanResult]()
        pace = 0.55 if self._assembler.info.id.name == PRACTICE else 0.24  # seconds a syllable
        expected = [sum(0.4 + pace * syllables(s.text.split()) for s in one.spans) for one in lines]
        with closing(self._assembler.synthesizer.synthesize(request)) as events:
            for event in events:
                line = lines[len(takes)]
                if not isinstance(event, SpanResult):
                    stage: Stage = "waiting" if event.place else "speaking"
                    yield Progress(
                        line.request, stage, event.audio, event.place, expected[len(takes)]
                    )
                elif len(results := [*results, event]) == len(line.spans):
                    takes[line.request] = self._store.add(planner, line, request, results)
                    results = []

    def _finish(self, request: TakeRequest, take: StoredTake) -> Iterator[Progress]:
        """A take is unfinished until it, or the best of its retakes, has been checked."""
        if not take.unfinished:
            return
        info, checked = self._assembler.info, list[StoredTake]()
        retakes = 0 if request.like or request.compare or info.metered_characters else RETAKES
        while True:
            checked.append((yield from self._checked(request, take)))
            is_last = not checked[-1].faults or len(checked) > retakes
            if not self._store.note_checks(checked, unfinished=not is_last):
                return
            try:
                take = yield from self._retake(request, checked[-1])
            except (BusyError, GenerationError, InputError):  # the best so far stands, marked
                self._store.note_checks(checked, unfinished=False)
                return

    def _checked(
        self, request: TakeRequest, take: StoredTake
    ) -> Generator[Progress, None, StoredTake]:
        yield Progress(request, "checking")
        audio, pieces = self._workspace.files.audio(take.audio), []
        for piece in take.pieces:
            if not (piece.check and piece.check.heard):  # else it is kept from the take before
                check = yield from self._check(request, piece, audio[piece.start : piece.stop])
                piece = piece.replace(check=check)
            pieces.append(piece)
        return take.replace(pieces=pieces)

    def _check(
        self, request: TakeRequest, piece: Piece, audio: Audio
    ) -> Generator[Progress, None, Check | None]:
        if spelt_words(self._assembler.info, piece.text):  # Whisper can't follow its spelling
            return piece.check
        options = WhisperOptions(self._assembler.settings.whisper)  # generated speech is English
        job = self._transcriber.transcribe(
            audio[: int(LONGEST * SAMPLE_RATE)], options, self._workspace.key
        )
        try:
            with closing(job.waiting()) as heartbeats:
                yield from (Progress(request, "checking") for _ in heartbeats)
        except LoadError:  # the transcriber's status says why
            return piece.check
        return judge(piece.text, len(audio) / SAMPLE_RATE, piece.ending, job.result())

    def _retake(
        self, request: TakeRequest, take: StoredTake
    ) -> Generator[Progress, None, StoredTake]:
        """Only the pieces that went wrong are spoken again."""
        yield Progress(request, "retaking")
        if (planner := self._plan()).wants_speech(request):
            raise InputError("The turn has been changed since its take was made.")
        line, results = planner.line(request.replace(like=take.id)), self._store.results_of(take)
        is_bad = [bool(piece.check and piece.check.faults) for piece in take.pieces]
        spans = [
            replace(span, seed=reseed(span.seed, "again")) if bad else result.as_context()
            for span, result, bad in zip(line.spans, results, is_bad, strict=True)
        ]
        asked = planner.request([replace(line, spans=[])])
        asked = replace(asked, turns=(*asked.turns, *spans))
        places = (index for index, span in enumerate(spans) if isinstance(span, SpanRequest))
        with closing(self._assembler.synthesizer.synthesize(asked)) as events:
            for event in events:
                if isinstance(event, SpanResult):
                    results[next(places)] = event
                else:
                    yield Progress(request, "retaking", place=event.place)
        kept = [
            None if bad else piece.check for piece, bad in zip(take.pieces, is_bad, strict=True)
        ]
        return self._store.add(planner, line, asked, results, retake_checks=kept)

"""Does the work of one round of the speech queue: it speaks lines, and stores and checks them."""

import time
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field

from csm_core.errors import BusyError, CsmError, NotReadyError, QuotaError, StorageError
from csm_core.jobs import HEARTBEAT
from csm_core.recognition.transcriber import Transcriber
from csm_core.studio.conversation.conversation import Conversation
from csm_core.studio.conversation.requests import Compare, TakeRequest
from csm_core.studio.conversation.take import StoredTake
from csm_core.studio.recordings.listening import Recordings
from csm_core.studio.speech.assembly import Assembler
from csm_core.studio.speech.batching import lines_for_one_call
from csm_core.studio.speech.parallel_takes import synthesize_in_parallel
from csm_core.studio.speech.planned_line import PlannedLine
from csm_core.studio.speech.planning import Planner
from csm_core.studio.speech.progress import Events, Finished, Progress, Stage
from csm_core.studio.speech.retakes import TakeFinisher
from csm_core.studio.speech.take_building import build_take
from csm_core.studio.speech.take_checker import TakeChecker
from csm_core.studio.speech.take_store import TakeStore
from csm_core.studio.speech.voice_check import VoiceCheck
from csm_core.studio.store.opened import OpenConversation
from csm_core.synthesis.loader import ModelLoader
from csm_core.synthesis.request import Chunk, SpanResult


@dataclass
class _Batch:
    """The lines of one call of the model, and the takes that have been stored so far.

    It is filled in as the work goes on, so that after an error it shows how far that had come.
    """

    lines: list[PlannedLine] = field(default_factory=list)
    takes: dict[TakeRequest, list[StoredTake]] = field(default_factory=dict)

    @property
    def current_line(self) -> PlannedLine:
        """The first line that has no take yet."""
        return self.lines[len(self.takes)]


class TakeMaker:
    """Makes the takes of one round, in one conversation."""

    def __init__(
        self,
        models: ModelLoader,
        transcriber: Transcriber,
        voice_check: VoiceCheck,
        recordings: Recordings,
        opened: OpenConversation,
    ) -> None:
        self._models = models
        self._recordings = recordings
        self._opened = opened
        self._assembler = Assembler(models.synthesizer(), opened.workspace)
        self._store = TakeStore(opened)
        checker = TakeChecker(self._assembler, transcriber, voice_check, self._new_planner)
        self._finisher = TakeFinisher(self._assembler, checker, self._store, self._new_planner)

    def work(self, requests: Sequence[TakeRequest]) -> Events:
        """Speak and finish the first request, and those that can be spoken in the same call.

        It yields at least every HEARTBEAT, and may be closed at any yield. An error of one line is
        yielded as `Finished`. Errors that affect all lines are raised: a full queue or disk, a
        spent quota, or an engine that can't be reached.
        """
        first = requests[0]
        planner = self._new_planner()
        if not planner.wants_speech(first):
            if take := planner.unfinished_take(first):
                yield from self._finish(first, [take])
            else:
                yield Finished(first)
            return

        batch = _Batch()
        try:
            yield from self._speak(first, requests[1:], batch)
        except QuotaError as error:
            error.lines = len(batch.lines)
            raise
        except (BusyError, NotReadyError, StorageError):
            raise
        except CsmError as error:
            if not batch.lines:
                yield Finished(first, str(error))
            elif len(batch.takes) < len(batch.lines):  # After the last take, an error is ignored.
                yield Finished(batch.current_line.request, str(error))
        for request, takes in batch.takes.items():
            yield from self._finish(request, takes)

    def _new_planner(self) -> Planner:
        """Make a planner for the conversation as it is now."""
        return Planner(self._assembler, self._opened.snapshot(), self._models.chosen_id)

    def _speak(
        self, request: TakeRequest, following: Sequence[TakeRequest], batch: _Batch
    ) -> Iterator[Progress]:
        """Speak a request in the manner that it asks for, and note the outcome in `batch`."""
        planner, line = yield from self._plan_once_transcribed(request)
        if isinstance(request.manner, Compare):  # It begins with a take without the conversation.
            alone = _Batch(lines=[planner.alone(line)])
            yield from self._speak_batch(planner, alone)
            yield Progress(request, "waiting")
            yield from self._finisher.finish(request, alone.takes[request])
        if request.takes > 1:
            batch.takes[request] = yield from self._speak_several_takes(planner, line)
        else:
            batch.lines = lines_for_one_call(planner, line, following)
            yield from self._speak_batch(planner, batch)

    def _finish(self, request: TakeRequest, takes: list[StoredTake]) -> Events:
        """Check and retake a request's takes, and then report it as finished or as failed."""
        try:
            yield from self._finisher.finish(request, takes)
        except (NotReadyError, StorageError):
            raise
        except CsmError as error:
            yield Finished(request, str(error))
        else:
            yield Finished(request)

    def _plan_once_transcribed(
        self, request: TakeRequest
    ) -> Generator[Progress, None, tuple[Planner, PlannedLine]]:
        """Plan a line, waiting for as long as Whisper is at work on its context.

        Each missing transcript is asked for once. If that fails, the line is returned without it.
        """
        asked: set[str] = set()
        while True:
            yield Progress(request, "transcribing" if asked else "waiting")
            pending = self._recordings.pending(self._opened)
            planner = self._new_planner()
            line = planner.line(request)
            missing = {item.take for item in line.context if item.take and not item.text}
            # A recording gets Whisper's transcript just before it is split. So having words isn't
            # enough: unless they were typed, also wait until the take's job has ended.
            may_change = missing | _takes_without_typed_words(planner.conversation, line)
            if missing <= asked and may_change.isdisjoint(pending):
                return planner, line
            for take_id in missing - asked:
                self._recordings.transcribe_unless_cancelled(self._opened, take_id)
            asked |= missing
            time.sleep(HEARTBEAT)

    def _speak_batch(self, planner: Planner, batch: _Batch) -> Iterator[Progress]:
        """Speak a batch's lines in one call. Each line's take is stored as soon as it is whole."""
        synthesis_request = planner.request(batch.lines)
        expected_seconds = [self._assembler.estimate_seconds(line.spans) for line in batch.lines]
        results: list[SpanResult] = []  # of the current line
        with closing(self._assembler.synthesizer.synthesize(synthesis_request)) as events:
            for event in events:
                line = batch.current_line
                if isinstance(event, Chunk):
                    yield _progress_of(line, event, expected_seconds[len(batch.takes)])
                    continue
                results.append(event)
                if len(results) == len(line.spans):
                    take = build_take(planner, line, synthesis_request, results)
                    is_only_to_compare = line.is_alone and isinstance(line.request.manner, Compare)
                    stored = self._store.add(line, take, is_chosen=not is_only_to_compare)
                    batch.takes[line.request] = [stored]
                    results = []

    def _speak_several_takes(
        self, planner: Planner, line: PlannedLine
    ) -> Generator[Progress, None, list[StoredTake]]:
        """Speak a line's takes at once. The first is played, and chosen until the checks are in."""
        expected_seconds = self._assembler.estimate_seconds(line.spans)

        def progress_of(chunk: Chunk, first_is_running: bool) -> Progress:
            if first_is_running:
                return _progress_of(line, chunk, expected_seconds)
            return Progress(line.request, "retaking")

        reseeded = [line.reseeded(f"take {number}") for number in range(1, line.request.takes)]
        requests = [planner.request([variant]) for variant in (line, *reseeded)]
        synthesizer = self._assembler.synthesizer
        spoken = yield from synthesize_in_parallel(synthesizer, requests, progress_of)

        first, *others = [
            build_take(planner, line, requests[index], results) for index, results in spoken.items()
        ]
        first = self._store.add(line, first)
        retakes = [self._store.add_retake(take, of=first) for take in others]
        return [first, *retakes]


def _takes_without_typed_words(conversation: Conversation, line: PlannedLine) -> set[str]:
    """Return the ids of the takes in a line's context whose transcript no person has typed."""
    takes = conversation.takes
    in_context = [takes[item.take] for item in line.context if item.take in takes]
    return {take.id for take in in_context if not take.is_typed}


def _progress_of(line: PlannedLine, chunk: Chunk, expected_seconds: float) -> Progress:
    stage: Stage = "waiting" if chunk.place else "speaking"
    return Progress(line.request, stage, chunk.audio, chunk.place, expected_seconds)

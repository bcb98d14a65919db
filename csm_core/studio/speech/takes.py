"""One round of a conversation's queue: lines are spoken and stored, and then finished."""

import time
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing

from csm_core.errors import BusyError, CsmError, NotReadyError, QuotaError, StorageError
from csm_core.jobs import HEARTBEAT
from csm_core.recognition.transcriber import Transcriber
from csm_core.studio.conversation.requests import Compare, TakeRequest
from csm_core.studio.conversation.take import StoredTake
from csm_core.studio.recordings.listening import Recordings
from csm_core.studio.speech.assembly import Assembler
from csm_core.studio.speech.parallel_takes import synthesize_in_parallel
from csm_core.studio.speech.planning import PlannedLine, Planner
from csm_core.studio.speech.progress import Events, Finished, Progress, Stage
from csm_core.studio.speech.retakes import Finisher
from csm_core.studio.speech.take_store import TakeStore
from csm_core.studio.speech.voice_check import VoiceCheck
from csm_core.studio.store.opened import OpenConversation
from csm_core.synthesis.loader import ModelLoader
from csm_core.synthesis.request import Chunk, SpanResult

Made = dict[TakeRequest, list[StoredTake]]


class TakeMaker:
    def __init__(
        self,
        models: ModelLoader,
        transcriber: Transcriber,
        voice_check: VoiceCheck,
        recordings: Recordings,
        opened: OpenConversation,
    ) -> None:
        self._models, self._recordings = models, recordings
        self._opened = opened
        workspace = opened.workspace
        self._assembler = Assembler(models.synthesizer(), workspace)
        self._store = TakeStore(opened)
        self._finish = Finisher(
            self._assembler, transcriber, voice_check, workspace, self._store, self._plan
        ).finish

    def work(self, requests: Sequence[TakeRequest]) -> Events:
        """On the first request, and on those that can be spoken with it.

        It yields at least every HEARTBEAT, and may be closed at any yield. Errors that are no one
        line's are raised: a full queue or disk, a spent quota, or an engine that is away.
        """
        first, planner = requests[0], self._plan()
        if not planner.wants_speech(first):
            if take := planner.unfinished(first):
                yield from self._failing(first, self._finish(first, [take]))
            else:
                yield Finished(first)
            return
        takes: Made = {}
        lines: list[PlannedLine] = []

        def speak() -> Events:
            planner, line = yield from self._when_transcribed(first)
            if isinstance(first.manner, Compare):
                alone: Made = {}
                yield from self._speak(planner, [planner.alone(line)], alone)
                yield Progress(first, "waiting")
                yield from self._finish(first, alone[first])
            if first.takes > 1:
                takes[first] = yield from self._speak_several(planner, line)
            else:
                lines.extend(planner.batch(line, requests[1:]))
                yield from self._speak(planner, lines, takes)

        try:
            yield from speak()
        except QuotaError as error:
            error.lines = len(lines)
            raise
        except (BusyError, NotReadyError, StorageError):
            raise
        except CsmError as error:
            yield Finished(lines[len(takes)].request if lines else first, str(error))
        for request, made in takes.items():
            yield from self._failing(request, self._finish(request, made))

    def _failing(self, request: TakeRequest, steps: Iterator[Progress]) -> Events:
        try:
            yield from steps
        except (NotReadyError, StorageError):
            raise
        except CsmError as error:
            yield Finished(request, str(error))
        else:
            yield Finished(request)

    def _plan(self) -> Planner:
        return Planner(self._assembler, self._opened.snapshot(), self._models.chosen_id)

    def _when_transcribed(
        self, request: TakeRequest
    ) -> Generator[Progress, None, tuple[Planner, PlannedLine]]:
        """Plan a line once all that it hears has words. Missing ones are asked for once."""
        asked: set[str] = set()
        while True:
            yield Progress(request, "transcribing" if asked else "waiting")
            pending = self._recordings.pending(self._opened)
            line = (planner := self._plan()).line(request)
            missing = {item.take for item in line.heard if item.take and not item.text}
            # A recording gets Whisper's words just before it is split, so those don't end the wait.
            takes = planner.conversation.takes
            heard = [takes[item.take] for item in line.heard if item.take in takes]
            unsettled = missing | {take.id for take in heard if not take.is_typed}
            if missing <= asked and unsettled.isdisjoint(pending):
                return planner, line
            for take in missing - asked:
                self._recordings.transcribe(self._opened, take)
            asked |= missing
            time.sleep(HEARTBEAT)

    def _speak(self, planner: Planner, lines: list[PlannedLine], takes: Made) -> Events:
        """Each line's take is stored, and put in `takes`, as soon as it is whole."""
        request, results = planner.request(lines), list[SpanResult]()
        expected = [self._assembler.seconds(line.spans) for line in lines]
        with closing(self._assembler.synthesizer.synthesize(request)) as events:
            for event in events:
                line = lines[len(takes)]
                if isinstance(event, Chunk):
                    yield _speaking(line, event, expected[len(takes)])
                elif len(results := [*results, event]) == len(line.spans):
                    is_chosen = not (line.is_alone and isinstance(line.request.manner, Compare))
                    take = self._store.take_of(planner, line, request, results)
                    takes[line.request] = [self._store.add(line, take, is_chosen)]
                    results = []

    def _speak_several(
        self, planner: Planner, line: PlannedLine
    ) -> Generator[Progress, None, list[StoredTake]]:
        """The first is played, and is chosen until the checks say otherwise."""

        def tell(chunk: Chunk, first_goes_on: bool) -> Progress:
            if first_goes_on:
                return _speaking(line, chunk, expected)
            return Progress(line.request, "retaking")

        expected = self._assembler.seconds(line.spans)
        lines = [line.reseeded(n and f"take {n}") for n in range(line.request.takes)]
        asked = [planner.request([one]) for one in lines]
        spoken = yield from synthesize_in_parallel(self._assembler.synthesizer, asked, tell)
        first, *others = (
            self._store.take_of(planner, line, asked[n], results) for n, results in spoken.items()
        )
        first = self._store.add(line, first)
        return [first, *(self._store.add_retake(take, of=first) for take in others)]


def _speaking(line: PlannedLine, chunk: Chunk, expected: float) -> Progress:
    stage: Stage = "waiting" if chunk.place else "speaking"
    return Progress(line.request, stage, chunk.audio, chunk.place, expected)

"""One answer of a talk: its first clause is spoken while the rest is being written."""

import logging
import threading
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future
from contextlib import closing, suppress
from dataclasses import dataclass, field
from functools import cached_property
from queue import Empty, SimpleQueue

from csm_core.errors import UNEXPECTED, CsmError, GenerationError, InputError
from csm_core.jobs import HEARTBEAT
from csm_core.rates import Audio
from csm_core.studio.speech.context import ContextItem
from csm_core.studio.speech.planning import Planner
from csm_core.studio.talk.chat import ChatMessage, ChatModel, clauses_of
from csm_core.synthesis.request import Chunk, ContextTurn, SpanRequest, SpanResult, SynthesisRequest

log = logging.getLogger(__name__)
UNWRITTEN_SECONDS = 3  # of speech that is reckoned with while the writing goes on


@dataclass(frozen=True)
class Plan:
    planner: Planner
    speaker: str
    heard: list[ContextItem]
    messages: list[ChatMessage]

    @property
    def speaker_number(self) -> int:
        return self.planner.conversation.speaker_number(self.speaker)

    @cached_property
    def context(self) -> list[ContextTurn]:
        return [*map(self.planner.encode, self.heard)]

    def request(self, *then: ContextTurn | SpanRequest) -> SynthesisRequest:
        planner = self.planner
        return planner.assembler.request(
            [*self.context, *then], planner.fixed_ids, affinity=planner.conversation.id
        )


@dataclass
class Clause:
    text: str  # as it is written
    spans: list[SpanRequest]
    start: int | None = None  # the sample at which it begins, once it does
    results: list[SpanResult] = field(default_factory=list)


class Answer:
    """`write` and `speak` make it, each on its own thread. Others only read it, and `stop` it."""

    def __init__(self, chat: ChatModel, plan: Future[Plan], on_change: Callable[[], None]) -> None:
        self.plan = plan
        self.clauses: list[Clause] = []
        self.chunks: list[Audio] = []
        self.samples = 0
        self.failure = ""
        self.written, self.done = threading.Event(), threading.Event()
        self._chat, self._on_change = chat, on_change
        self._waiting: SimpleQueue[Clause | None] = SimpleQueue()
        self._stop_at: int | None = None
        self._finished = 0  # the samples of the spans that are whole

    def stop(self, at: int = 0) -> None:
        """The span that holds this sample is still finished, so that it can be kept."""
        self._stop_at = at
        self._waiting.put(None)

    @property
    def expected_seconds(self) -> float:
        spans = [span for clause in self.clauses for span in clause.spans]
        more = 0 if self.written.is_set() else UNWRITTEN_SECONDS
        return self.plan.result().planner.assembler.seconds(spans) + more if spans else 0

    @property
    def lacks_words(self) -> bool:
        return not self.written.is_set() and all(
            len(c.results) == len(c.spans) for c in self.clauses
        )

    def speak(self) -> Generator[None, None, None]:
        """It yields at least every HEARTBEAT."""
        try:
            if self._stop_at is None:
                yield from self._speak(self.plan.result())
        except Exception as error:
            self._fail(error)
        finally:
            self._stop_at = self._stop_at or 0
            self.done.set()
            self._on_change()

    def write(self) -> None:
        """Have the language model write the answer, and hand each clause on to `speak`."""
        try:
            plan = self.plan.result()
            assembler = plan.planner.assembler
            whose = assembler.workspace.key, plan.planner.conversation, plan.speaker
            with closing(clauses_of(self._chat, plan.messages, *whose)) as texts:
                for text in texts:
                    if self._stop_at is not None:
                        return
                    if not text:
                        continue
                    with suppress(InputError):  # it has no words
                        spans = assembler.spans(plan.speaker_number, text, assembler.settings.seed)
                        self.clauses.append(clause := Clause(text, spans))
                        self._waiting.put(clause)
            if not self.clauses:
                raise GenerationError(
                    "The language model wrote nothing in English, which is all that can be said."
                )
        except Exception as error:
            self._fail(error)
        finally:
            self.written.set()
            self._waiting.put(None)
            self._on_change()

    def _speak(self, plan: Plan) -> Iterator[None]:
        assembler = plan.planner.assembler
        if room := assembler.info.capabilities.characters_per_call:  # each request spends quota
            self.written.wait()
            fitting = [c for c in self.clauses if (room := room - _characters(c)) >= 0]
            yield from self._say(plan, fitting)
            return
        request = plan.request()  # which encodes the person's turn, while the words are written
        with closing(assembler.synthesizer.synthesize(request)) as reading:
            if self._waiting.empty():
                next(reading, None)
            clause = yield from self._next()
        while clause and self._stop_at is None:
            yield from self._say(plan, [clause])
            clause = yield from self._next()

    def _next(self) -> Generator[None, None, Clause | None]:
        while True:
            with suppress(Empty):
                return self._waiting.get(timeout=HEARTBEAT)
            yield

    def _say(self, plan: Plan, clauses: list[Clause]) -> Iterator[None]:
        before = [result.as_context() for clause in self.clauses for result in clause.results]
        owners = [clause for clause in clauses for _ in clause.spans]
        if not owners:
            return
        request = plan.request(*before, *(span for clause in clauses for span in clause.spans))
        with closing(plan.planner.assembler.synthesizer.synthesize(request)) as events:
            for event in events:
                if not isinstance(event, Chunk):
                    owners.pop(0).results.append(event)
                    self._finished = self.samples
                elif len(event.audio):
                    if owners[0].start is None:
                        owners[0].start = self.samples
                    self.samples += len(event.audio)
                    self.chunks.append(event.audio)
                    self._on_change()
                if self._stop_at is not None and self._finished >= self._stop_at:
                    return
                yield

    def _fail(self, error: Exception) -> None:
        self.failure = self.failure or explained(error)


def explained(error: BaseException) -> str:
    if isinstance(error, CsmError):
        return str(error)
    log.error("Talking failed", exc_info=error)
    return UNEXPECTED


def _characters(clause: Clause) -> int:
    return sum(len(span.text) for span in clause.spans)

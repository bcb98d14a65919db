"""Makes one answer of a talk. Its first clause is spoken while the rest is being written."""

import logging
import threading
import time
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future
from contextlib import closing, suppress
from dataclasses import dataclass, field
from functools import cached_property
from queue import Empty, SimpleQueue

import numpy as np

from csm_core.errors import UNEXPECTED, CsmError, GenerationError, InputError
from csm_core.jobs import HEARTBEAT
from csm_core.rates import Audio
from csm_core.studio.speech.assembly import Assembler
from csm_core.studio.speech.context import ContextItem
from csm_core.studio.speech.planning import Planner
from csm_core.studio.talk.chat import ChatMessage, ChatModel, clauses_of
from csm_core.synthesis.request import Chunk, ContextTurn, SpanRequest, SpanResult, SynthesisRequest

log = logging.getLogger(__name__)
UNWRITTEN_SECONDS = 3  # the assumed length of the part of an answer that isn't written yet
STALL_SECONDS = 3  # A stopped answer waits no longer than this for its span's next audio.


@dataclass(frozen=True)
class AnswerPlan:
    """What the two models need in order to answer a conversation as it is at one moment."""

    planner: Planner
    speaker: str  # the id of the one who answers
    context: list[ContextItem]  # for the speech model
    messages: list[ChatMessage]  # for the language model

    @property
    def assembler(self) -> Assembler:
        return self.planner.assembler

    @property
    def speaker_number(self) -> int:
        return self.planner.conversation.speaker_number(self.speaker)

    @cached_property
    def encoded_context(self) -> list[ContextTurn]:
        return [self.planner.encode(item) for item in self.context]

    def request(self, *following: ContextTurn | SpanRequest) -> SynthesisRequest:
        """Make a request of the context and what follows it. With no span, it fills the cache."""
        return self.assembler.request(
            turns=[*self.encoded_context, *following],
            fixed_ids=self.planner.fixed_ids,
            affinity=self.planner.conversation.id,
        )


@dataclass
class Clause:
    """A part of an answer that is spoken as soon as it has been written."""

    text: str  # as it is written
    spans: list[SpanRequest]  # its spoken form, in parts that the model says in one breath
    start: int | None = None  # its first sample in the answer's audio; None until it has audio
    results: list[SpanResult] = field(default_factory=list)  # one for each span spoken so far
    #: What there is of the next span, if speaking ended in the middle of it. Its text is whole.
    broken_span: SpanResult | None = None

    @property
    def characters(self) -> int:
        """The length of the clause's spoken form."""
        return sum(len(span.text) for span in self.spans)

    @property
    def is_spoken(self) -> bool:
        return len(self.results) == len(self.spans)


class Answer:
    """An answer's text and audio, as far as they have been made.

    `write` and `speak` make it, each on its own thread. Other threads only read it, and `stop` it.
    """

    def __init__(
        self,
        chat: ChatModel,
        start_planning: Callable[[threading.Event], Future[AnswerPlan]],
        on_change: Callable[[], None],
    ) -> None:
        """`start_planning` is given an event that is set when the answer is stopped.

        `on_change` is called when there is new audio, and when writing or speaking ends.
        """
        self._stopped = threading.Event()
        self.plan = start_planning(self._stopped)
        self.clauses: list[Clause] = []
        self.chunks: list[Audio] = []
        self.failure = ""  # the message of the first error
        self.writing_ended = threading.Event()
        self.speaking_ended = threading.Event()
        self._chat = chat
        self._on_change = on_change
        self._to_speak: SimpleQueue[Clause | None] = SimpleQueue()  # None means that no more come
        self._samples = 0  # in all chunks
        self._samples_of_whole_spans = 0
        self._stop_at = 0  # the `at` of `stop`

    def stop(self, at: int = 0) -> None:
        """Stop writing, and stop speaking once the first `at` samples all belong to finished spans.

        Words are timed best in a finished span, so speaking goes on to the end of the one at `at`.
        """
        self._stop_at = at
        self._stopped.set()
        self._to_speak.put(None)

    @property
    def expected_seconds(self) -> float:
        """A rough length of the whole answer, or 0 before its first clause."""
        spans = [span for clause in self.clauses for span in clause.spans]
        if not spans:
            return 0
        unwritten = 0 if self.writing_ended.is_set() else UNWRITTEN_SECONDS
        return self.plan.result().assembler.estimate_seconds(spans) + unwritten

    @property
    def lacks_words(self) -> bool:
        """Whether speaking has caught up with the writing, and waits for its next clause."""
        if self.writing_ended.is_set():
            return False
        return all(clause.is_spoken for clause in self.clauses)

    def write(self) -> None:
        """Have the language model write the answer, and hand each clause on to `speak`."""
        try:
            self._write(self.plan.result())
        except Exception as error:
            self._fail(error)
        finally:
            self.writing_ended.set()
            self._to_speak.put(None)
            self._on_change()

    def speak(self) -> Generator[None, None, None]:
        """Speak the clauses as they are written. It yields at least every HEARTBEAT."""
        try:
            if not self._is_stopped:
                yield from self._speak(self.plan.result())
        except Exception as error:
            self._fail(error)
        finally:
            self._stopped.set()  # so that the writing ends too
            self.speaking_ended.set()
            self._on_change()

    @property
    def _is_stopped(self) -> bool:
        return self._stopped.is_set()

    def _write(self, plan: AnswerPlan) -> None:
        assembler = plan.assembler
        cache_key = assembler.workspace.key
        conversation = plan.planner.conversation
        texts = clauses_of(self._chat, plan.messages, cache_key, conversation, plan.speaker)
        with closing(texts):
            for text in texts:
                if self._is_stopped:
                    return
                if not text:
                    continue
                try:
                    spans = assembler.spans(plan.speaker_number, text, assembler.settings.seed)
                except InputError:  # It has no words that can be said.
                    continue
                clause = Clause(text, spans)
                self.clauses.append(clause)
                self._to_speak.put(clause)
        if not self.clauses:
            raise GenerationError(
                "The language model wrote nothing in English, which is all that can be said."
            )

    def _speak(self, plan: AnswerPlan) -> Iterator[None]:
        characters_per_call = plan.assembler.info.capabilities.characters_per_call
        if characters_per_call:  # Each call spends GPU quota, so speak the answer in one call.
            self.writing_ended.wait()
            yield from self._speak_clauses(plan, _first_that_fit(self.clauses, characters_per_call))
            return

        # While the first clause is being written, the person's turn is encoded and the context is
        # read into the engine's cache.
        context_only = plan.request()
        with closing(plan.assembler.synthesizer.synthesize(context_only)) as reading:
            if self._to_speak.empty():
                next(reading, None)
            clause = yield from self._wait_for_clause()
        while clause and not self._is_stopped:
            yield from self._speak_clauses(plan, [clause])
            clause = yield from self._wait_for_clause()

    def _wait_for_clause(self) -> Generator[None, None, Clause | None]:
        while True:
            with suppress(Empty):
                return self._to_speak.get(timeout=HEARTBEAT)
            yield

    def _speak_clauses(self, plan: AnswerPlan, clauses: list[Clause]) -> Iterator[None]:
        """Speak clauses in one request, with the answer's earlier spans as further context."""
        earlier = [result.as_context() for clause in self.clauses for result in clause.results]
        spans = [span for clause in clauses for span in clause.spans]
        if not spans:
            return
        # The clause of each span that is still to come. The first is the one being spoken.
        owners = [clause for clause in clauses for _ in clause.spans]
        request = plan.request(*earlier, *spans)
        span_chunks: list[Chunk] = []  # of the span that is being spoken
        last_audio_at = time.monotonic()
        try:
            with closing(plan.assembler.synthesizer.synthesize(request)) as events:
                for event in events:
                    if not isinstance(event, Chunk):
                        owners.pop(0).results.append(event)
                        span_chunks = []
                        self._samples_of_whole_spans = self._samples
                    elif len(event.audio):
                        span_chunks.append(event)
                        last_audio_at = time.monotonic()
                        self._add_audio(owners[0], event.audio)
                    has_stalled = time.monotonic() - last_audio_at > STALL_SECONDS
                    if self._is_stopped_in_finished_span or (self._is_stopped and has_stalled):
                        return
                    yield
        finally:
            if span_chunks and not self._is_stopped_in_finished_span:
                clause = owners[0]
                clause.broken_span = _result_so_far(clause.spans[len(clause.results)], span_chunks)

    @property
    def _is_stopped_in_finished_span(self) -> bool:
        """Whether the answer was stopped within spans that are finished."""
        return self._is_stopped and self._samples_of_whole_spans >= self._stop_at

    def _add_audio(self, clause: Clause, audio: Audio) -> None:
        if clause.start is None:
            clause.start = self._samples
        self._samples += len(audio)
        self.chunks.append(audio)
        self._on_change()

    def _fail(self, error: Exception) -> None:
        message = explained(error)
        if not self._is_stopped:
            self.failure = self.failure or message


def explained(error: BaseException) -> str:
    """Return the message to show for an error. An unexpected error is also logged."""
    if isinstance(error, CsmError):
        return str(error)
    log.error("Talking failed", exc_info=error)
    return UNEXPECTED


def _result_so_far(span: SpanRequest, chunks: list[Chunk]) -> SpanResult | None:
    """Join the chunks of a span that wasn't finished. Return None if they are only silence."""
    audio = []
    codes = []
    for chunk in chunks:
        if chunk.frames:
            audio.append(chunk.audio)
            codes.append(chunk.frames.codes[-1])  # Any earlier frames are trimmed silence.
    if not audio:
        return None
    return SpanResult(span, np.concatenate(audio), np.stack(codes), ending="end")


def _first_that_fit(clauses: list[Clause], characters: int) -> list[Clause]:
    """Return the longest run of leading clauses whose total length is at most `characters`."""
    fitting = []
    room = characters
    for clause in clauses:
        room -= clause.characters
        if room < 0:
            break
        fitting.append(clause)
    return fitting

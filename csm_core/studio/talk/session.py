"""One person's talk: it feeds the turn-taking with what happens, and does what that says."""

import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from csm_core.audio.level import levelled
from csm_core.errors import CsmError, InputError, JobCancelledError
from csm_core.jobs import PART, Job, Resource, finish, one_step
from csm_core.jobs.resources import CHAT, SPEECH
from csm_core.rates import SAMPLE_RATE, Audio
from csm_core.studio.notifier import LiveAudio
from csm_core.studio.speech.queue import TALK
from csm_core.studio.talk.answer import Answer, explained
from csm_core.studio.talk.microphone import Microphone
from csm_core.studio.talk.playback import Playback
from csm_core.studio.talk.turn_taking import Action, TurnTaking
from csm_core.studio.talk.turns import TalkTurns
from csm_core.synthesis.synthesizer import Capabilities
from csm_core.text.spoken.spoken_form import spoken_form

Phase = Literal["preparing", "listening", "hearing", "thinking", "speaking"]


@dataclass(frozen=True)
class TalkStatus:
    phase: Phase
    person: str  # their words so far
    answer: str  # its clauses that have begun to play
    answerer: str  # their id as a speaker
    kind: Literal["status"] = "status"


@dataclass(frozen=True)
class Signal:
    """For the answer's sound; or `work`, which asks for the visitor's quota."""

    kind: Literal["hold", "resume", "cut", "work"]


Send = Callable[[TalkStatus | Signal | LiveAudio | str], None]  # a string is a trouble


class Session:
    """Any thread may call it, and nothing waits for a model or the disk but `close`."""

    def __init__(self, turns: TalkTurns, rate: int, send: Send) -> None:
        self._turns, self._services, self._send = turns, turns.services, send
        self._taking, self._microphone = TurnTaking(), Microphone(rate)
        self._lock = threading.RLock()
        # Plans go through it too, so that each sees the turns before it and none after.
        self._store = ThreadPoolExecutor(1, "csm-talk")
        self._owner = turns.opened.workspace.owner
        self._job = self._services.jobs.open(TALK, self._owner, conversation=turns.opened.id)
        self._reading_ahead: Job[None] | None = None
        self._lent: Job[None] | None = None  # an answer that waits for the visitor's own request
        self._draft: Answer | None = None
        self._playing: Playback | None = None
        self._transcript: Job[str] | None = None
        self._said: tuple[int, Audio, str] | None = None  # a mark, the sound up to it, its words
        self._typed, self._is_ready, self._is_closed = ("", ""), False, False
        self._shown: TalkStatus | None = None
        self._in_background(CHAT, self._prepare)
        self._show()

    def hear(self, audio: Audio) -> None:
        with self._lock:
            for is_speech in self._microphone.hear(audio, not self._taking.is_key_down):
                self._do(self._taking.step(is_speech))

    def key(self, is_down: bool) -> None:
        with self._lock:
            self._do(self._taking.key(is_down))

    def type(self, turn_id: str, text: str) -> None:
        if not text.strip():
            raise InputError("Type something to say first.")
        with self._lock:
            self._typed = turn_id, text
            self._do(self._taking.typed())

    def hush(self) -> None:
        with self._lock:
            self._do(self._taking.hush())

    def played(self, run: str, samples: int) -> None:
        with self._lock:
            if self._playing and self._playing.run == run:
                self._microphone.echo.played(self._playing.advance(samples))
                self._follow()

    def close(self) -> None:
        """What was said and heard so far is stored when this returns."""
        with self._lock:
            self._do(self._taking.close())
            self._is_closed = True
        if self._lent:
            self._lent.cancel()
        self._job.end()
        self._services.queue.dispatch()  # since the slot that was kept for this talk is free
        self._store.shutdown()

    def _in_background(self, resource: Resource, work: Callable[[], None]) -> Job[None]:
        return self._services.jobs.submit(PART, self._owner, resource, one_step(work))

    def _do(self, actions: Iterable[Action]) -> None:
        for action in actions:
            match action:
                case Action.OPEN:
                    self._microphone.open()
                    if not self._reading_ahead or self._reading_ahead.is_done:
                        self._reading_ahead = self._in_background(SPEECH, self._read_ahead)
                case Action.TRANSCRIBE:
                    self._transcribe()
                case Action.KEEP | Action.DROP:
                    self._end_utterance(is_kept=action is Action.KEEP)
                case Action.WRITE:
                    self._save(self._turns.keep_typed, *self._typed)
                case Action.PREPARE if self._said and self._capabilities.may_work_ahead:
                    self._draft = self._begin(*self._said[1:])
                case Action.DISCARD if self._draft:
                    self._draft.stop()
                    self._draft = None
                case Action.ANSWER:
                    self._playing, self._draft = Playback(self._draft or self._begin()), None
                case Action.HOLD | Action.RESUME:
                    self._send(Signal("hold" if action is Action.HOLD else "resume"))
                case Action.CUT:
                    self._send(Signal("cut"))
                    self._end_answer()
        self._follow()

    def _transcribe(self) -> None:
        def take_words(done: Future[str]) -> None:
            if isinstance(error := done.exception(), JobCancelledError):
                return
            if error:
                self._send(explained(error))
            with self._lock:
                words, playing = None if error else done.result(), self._playing
                may_be_echo = self._microphone.echo.is_heard and not (
                    utterance and utterance.is_keyed
                )
                if words and playing and may_be_echo and playing.has_said(words):
                    words = ""
                if words and self._taking.utterance is utterance:
                    self._said = mark, audio, words
                self._do(self._taking.words(mark, words, bool(playing and playing.is_ending)))

        mark, audio = self._taking.mark, self._microphone.utterance()
        utterance = self._taking.utterance
        if self._transcript:
            self._transcript.cancel()
        self._transcript = self._turns.transcribe(audio)
        self._transcript.future.add_done_callback(take_words)

    def _end_utterance(self, is_kept: bool) -> None:
        audio, said, self._said = self._microphone.close(), self._said, None
        if is_kept:
            is_current = said and said[0] == self._taking.mark
            self._save(
                self._turns.keep_utterance, *(said[1:] if said and is_current else (audio, None))
            )

    def _begin(self, audio: Audio | None = None, words: str = "") -> Answer:
        plan = self._store.submit(self._turns.plan, audio, words)
        answer = Answer(self._services.chat, plan, self._follow)
        self._in_background(CHAT, answer.write)
        if not self._capabilities.needs_visitors_request:
            self._services.queue.executor.run(self._owner, answer.speak())
        return answer

    def _follow(self) -> None:
        """Passes on what is new of the answer, and ends it once all of it has been played."""
        with self._lock:
            if playing := self._playing:
                needs_request = self._capabilities.needs_visitors_request
                if needs_request and playing.answer.written.is_set() and not playing.is_handed_over:
                    self._lend(playing)
                for sound in playing.unsent():
                    self._send(sound)
                if playing.is_over:
                    self._taking.answer_ended()
                    self._end_answer()
            self._show()

    def _lend(self, playing: Playback) -> None:
        playing.is_handed_over, speaking = True, playing.answer.speak()
        if playing.answer.clauses:
            if self._lent:
                self._lent.cancel()
            self._lent = self._services.queue.executor.run(self._owner, speaking)
            self._send(Signal("work"))
        else:  # there is nothing to spend quota on
            finish(speaking)

    def _end_answer(self) -> None:
        if playing := self._playing:
            self._playing = None
            playing.answer.stop(playing.played)
            if playing.answer.failure:
                self._send(playing.answer.failure)
            self._save(self._turns.keep_answer, playing.answer, playing.played)

    def _show(self) -> None:
        now, playing = self._taking.utterance, self._playing
        phase: Phase = "listening" if self._is_ready else "preparing"
        if now:
            phase = "hearing"
        elif playing:
            phase = "thinking" if playing.is_waiting else "speaking"
        status = TalkStatus(
            phase, (now and now.words) or "", *(playing.caption if playing else ("", ""))
        )
        if status != self._shown:
            self._send(status)
        self._shown = status

    def _save(self, work: Callable[..., None], *arguments: Any) -> None:
        def tell(done: Future[None]) -> None:
            if error := done.exception():
                self._send(f"That turn couldn't be saved. {explained(error)}")

        self._store.submit(work, *arguments).add_done_callback(tell)

    def _prepare(self) -> None:
        """So that the first answer is as quick as the others."""
        noise = np.random.default_rng(0).normal(0, 0.1, SAMPLE_RATE)
        sound = (noise * np.linspace(0, 1, SAMPLE_RATE)).astype(np.float32)
        try:
            self._turns.transcribe(sound).result()
            levelled(sound)  # these two import their libraries
            spoken_form("1")
            self._read_ahead()
            self._services.chat.prepare()
        except Exception as error:
            self._send(explained(error))
        with self._lock:
            self._is_ready = True
            self._show()

    def _read_ahead(self) -> None:
        """The conversation so far goes into the engine's cache while the person speaks."""
        with suppress(CsmError):  # the answer will say why
            with self._lock:
                if self._is_closed or not self._capabilities.may_work_ahead:
                    return
                planned = self._store.submit(self._turns.plan)
            plan = planned.result()
            finish(plan.planner.assembler.synthesizer.synthesize(plan.request()))

    @property
    def _capabilities(self) -> Capabilities:
        return self._services.models.capabilities

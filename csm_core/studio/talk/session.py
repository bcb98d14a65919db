"""Runs one person's talk: it tells the turn-taking what happens, and carries out its actions."""

import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Literal, NamedTuple

import numpy as np

from csm_core.audio.level import levelled
from csm_core.errors import CsmError, InputError, JobCancelledError
from csm_core.jobs import PART, Job, Resource, finish, one_step
from csm_core.jobs.resources import CHAT, SPEECH
from csm_core.rates import SAMPLE_RATE, Audio
from csm_core.studio.notifier import LiveAudio
from csm_core.studio.speech.queue import TALK
from csm_core.studio.talk.answer import Answer, AnswerPlan, explained
from csm_core.studio.talk.microphone import Microphone
from csm_core.studio.talk.playback import Playback
from csm_core.studio.talk.roles import find_person
from csm_core.studio.talk.turn_taking import Action, TurnTaking, Utterance
from csm_core.studio.talk.turns import TalkTurns
from csm_core.synthesis.synthesizer import Capabilities
from csm_core.text.spoken.spoken_form import spoken_form

#: While the talk is "listening" nobody speaks, and while it is "hearing" the person does.
Phase = Literal["preparing", "listening", "hearing", "thinking", "speaking"]


@dataclass(frozen=True)
class TalkStatus:
    """What the page shows of a talk."""

    phase: Phase
    person: str  # the person's words so far
    talker: str  # the id of the person's speaker, or "" if they have none yet
    answer: str  # the answer's clauses that have begun to play
    answerer: str  # the id of the answer's speaker
    kind: Literal["status"] = "status"


@dataclass(frozen=True)
class Signal:
    """Tells the page to hold, resume or cut the answer's sound.

    With "work", the page is to make a request of its own, which carries the visitor's quota.
    """

    kind: Literal["hold", "resume", "cut", "work"]


#: Sends a message to the page. A string is an error to show.
Send = Callable[[TalkStatus | Signal | LiveAudio | str], None]


class _Transcribed(NamedTuple):
    """An utterance as far as it has been transcribed."""

    mark: int  # the turn-taking's, where the audio ends
    audio: Audio
    words: str


class _TypedLine(NamedTuple):
    turn_id: str
    text: str


class Session:
    """One talk. Any thread may call it, and only `close` waits for a model or the disk."""

    def __init__(self, turns: TalkTurns, rate: int, send: Send) -> None:
        """`rate` is the sample rate of the microphone's input."""
        self._turns = turns
        self._services = turns.services
        self._send = send
        self._owner = turns.opened.workspace.job_owner

        self._lock = threading.RLock()  # guards the state in this block
        self._turn_taking = TurnTaking()
        self._microphone = Microphone(rate)
        self._transcribed: _Transcribed | None = None  # of the open utterance
        self._typed = _TypedLine(turn_id="", text="")  # the latest
        self._talker = ""  # the id of the person's speaker
        self._speculative: Answer | None = None
        self._playback: Playback | None = None
        self._sent_status: TalkStatus | None = None
        self._is_warmed_up = False
        self._is_closed = False

        # One thread stores turns and plans answers, so a plan sees just the turns before it.
        self._turn_thread = ThreadPoolExecutor(max_workers=1, thread_name_prefix="csm-talk")
        self._job = self._services.jobs.open(TALK, self._owner, conversation=turns.opened.id)
        self._transcript_job: Job[str] | None = None
        self._read_ahead_job: Job[None] | None = None
        self._handed_over_job: Job[None] | None = None  # waits for the visitor's own request
        self._in_background(CHAT, self._warm_up)
        self._send_status()

    # Events from the page

    def hear(self, audio: Audio) -> None:
        """Take more of the microphone's input."""
        with self._lock:
            is_guarded = not self._turn_taking.is_key_down
            for is_speech in self._microphone.hear(audio, is_guarded):
                self._carry_out(self._turn_taking.step(is_speech))

    def key(self, is_down: bool) -> None:
        """Note that the talk key has been pressed or released."""
        with self._lock:
            self._carry_out(self._turn_taking.key(is_down))

    def type(self, turn_id: str, text: str) -> None:
        """Store a typed line as the person's turn, and answer it."""
        if not text.strip():
            raise InputError("Type something to say first.")
        with self._lock:
            self._typed = _TypedLine(turn_id, text)
            self._carry_out(self._turn_taking.typed())

    def hush(self) -> None:
        """Cut the answer off where it is."""
        with self._lock:
            self._carry_out(self._turn_taking.hush())

    def played(self, stream_id: str, samples: int) -> None:
        """Note how many samples of an answer's stream the page has played in all."""
        with self._lock:
            if self._playback and self._playback.stream_id == stream_id:
                newly_played = self._playback.advance(samples)
                self._microphone.echo.played(newly_played)
                self._update_page()

    def close(self) -> None:
        """End the talk. All that was said and played so far is stored when this returns."""
        with self._lock:
            self._carry_out(self._turn_taking.close())
            self._is_closed = True
        if self._handed_over_job:
            self._handed_over_job.cancel()
        self._job.end()
        self._services.queue.dispatch()  # since the slot that was kept for this talk is free
        self._turn_thread.shutdown()

    def _carry_out(self, actions: Iterable[Action]) -> None:
        for action in actions:
            match action:
                case Action.OPEN:
                    self._begin_utterance()
                case Action.TRANSCRIBE:
                    self._transcribe()
                case Action.KEEP | Action.DROP:
                    self._end_utterance(is_kept=action is Action.KEEP)
                case Action.WRITE:
                    typed = self._typed
                    self._save(partial(self._turns.keep_typed, typed.turn_id, typed.text))
                case Action.PREPARE:
                    self._speculate()
                case Action.DISCARD:
                    self._discard_speculative()
                case Action.ANSWER:
                    self._playback = Playback(self._speculative or self._begin_answer())
                    self._speculative = None
                case Action.HOLD:
                    self._send(Signal("hold"))
                case Action.RESUME:
                    self._send(Signal("resume"))
                case Action.CUT:
                    self._send(Signal("cut"))
                    self._end_answer()
        self._update_page()

    # The person's utterance

    def _begin_utterance(self) -> None:
        self._microphone.open()
        if not self._read_ahead_job or self._read_ahead_job.is_done:
            self._read_ahead_job = self._in_background(SPEECH, self._read_ahead)
        self._turn_thread.submit(self._find_talker)

    def _find_talker(self) -> None:
        """Look up whose name the person's words are to be shown under."""
        person = find_person(self._turns.opened.read())
        with self._lock:
            self._talker = person.id if person else ""

    def _transcribe(self) -> None:
        """Ask for a transcript of the utterance so far, in the place of any that is under way."""
        mark = self._turn_taking.mark
        utterance = self._turn_taking.utterance
        audio = self._microphone.utterance()
        if self._transcript_job:
            self._transcript_job.cancel()
        self._transcript_job = self._turns.transcribe(audio)
        on_done = partial(self._take_transcript, utterance, mark, audio)
        self._transcript_job.future.add_done_callback(on_done)

    def _take_transcript(
        self, utterance: Utterance | None, mark: int, audio: Audio, transcript: Future[str]
    ) -> None:
        """Pass on the transcript of an utterance's audio. The utterance may have ended since."""
        error = transcript.exception()
        if isinstance(error, JobCancelledError):
            return
        if error:
            self._send(explained(error))
        with self._lock:
            words = None if error else transcript.result()
            if words and self._is_echo(words, utterance):
                words = ""
            if words and self._turn_taking.utterance is utterance:
                self._transcribed = _Transcribed(mark, audio, words)
            answer_is_ending = bool(self._playback and self._playback.is_ending)
            self._carry_out(self._turn_taking.words(mark, words, answer_is_ending))

    def _is_echo(self, words: str, utterance: Utterance | None) -> bool:
        """Tell whether the microphone has only picked up the answer from the loudspeaker."""
        if not self._playback or (utterance and utterance.is_keyed):
            return False
        return self._microphone.echo.is_heard and self._playback.has_said(words)

    def _end_utterance(self, is_kept: bool) -> None:
        audio = self._microphone.close()
        transcribed = self._transcribed
        self._transcribed = None
        if not is_kept:
            return
        if transcribed and transcribed.mark == self._turn_taking.mark:  # nothing was said since
            self._save(partial(self._turns.keep_utterance, transcribed.audio, transcribed.words))
        else:
            self._save(partial(self._turns.keep_utterance, audio, words=None))

    # The answer

    def _speculate(self) -> None:
        """Begin an answer to the utterance so far, in case the person has finished."""
        is_model_loaded = self._services.models.info is not None
        if self._transcribed and is_model_loaded and self._capabilities.may_work_ahead:
            self._speculative = self._begin_answer(self._transcribed.audio, self._transcribed.words)

    def _discard_speculative(self) -> None:
        if self._speculative:
            self._speculative.stop()
            self._speculative = None

    def _begin_answer(self, audio: Audio | None = None, words: str = "") -> Answer:
        """Begin to answer the conversation, and any given utterance, which isn't stored yet."""

        def start_planning(is_stopped: threading.Event) -> Future[AnswerPlan]:
            return self._turn_thread.submit(self._turns.plan_once_loaded, is_stopped, audio, words)

        answer = Answer(self._services.chat, start_planning, on_change=self._update_page)
        self._in_background(CHAT, answer.write)
        if not self._capabilities.needs_visitors_request:  # or else `_hand_over` has it spoken
            self._services.queue.executor.run(self._owner, answer.speak())
        return answer

    def _hand_over(self, playback: Playback) -> None:
        """Leave a written answer to be spoken in the visitor's own request, and ask for one."""
        playback.is_handed_over = True
        speaking = playback.answer.speak()
        if not playback.answer.clauses:  # There is nothing to spend quota on.
            finish(speaking)
            return
        if self._handed_over_job:
            self._handed_over_job.cancel()
        self._handed_over_job = self._services.queue.executor.run(self._owner, speaking)
        self._send(Signal("work"))

    def _end_answer(self) -> None:
        """Stop the answer that is playing, and store as much of it as was played."""
        playback = self._playback
        if not playback:
            return
        self._playback = None
        playback.answer.stop(at=playback.played)
        if playback.answer.failure:
            self._send(playback.answer.failure)
        self._save(partial(self._turns.keep_answer, playback.answer, playback.played))

    # The page

    def _update_page(self) -> None:
        """Send what is new of the answer and the status, and end an answer that has been played."""
        with self._lock:
            if playback := self._playback:
                is_due = playback.answer.writing_ended.is_set() and not playback.is_handed_over
                if self._capabilities.needs_visitors_request and is_due:
                    self._hand_over(playback)
                for audio in playback.unsent():
                    self._send(audio)
                if playback.is_over:
                    self._turn_taking.answer_ended()
                    self._end_answer()
            self._send_status()

    def _send_status(self) -> None:
        """Send the status, if it has changed."""
        utterance = self._turn_taking.utterance
        playback = self._playback
        phase = self._phase()
        words = utterance.words if utterance else None
        answer, answerer = playback.caption if playback else ("", "")
        status = TalkStatus(
            phase=phase, person=words or "", talker=self._talker, answer=answer, answerer=answerer
        )
        if status != self._sent_status:
            self._send(status)
        self._sent_status = status

    def _phase(self) -> Phase:
        if self._turn_taking.utterance:
            return "hearing"
        if self._playback:
            return "thinking" if self._playback.is_waiting else "speaking"
        return "listening" if self._is_warmed_up else "preparing"

    # Work on other threads

    def _in_background(self, resource: Resource, work: Callable[[], None]) -> Job[None]:
        return self._services.jobs.submit(PART, self._owner, resource, one_step(work))

    def _save(self, store_turn: Callable[[], None]) -> None:
        """Have a turn stored after all earlier ones, and tell the page if that fails."""

        def report_failure(done: Future[None]) -> None:
            if error := done.exception():
                self._send(f"That turn couldn't be saved. {explained(error)}")

        self._turn_thread.submit(store_turn).add_done_callback(report_failure)

    def _warm_up(self) -> None:
        """Use each model and library once, so that the first answer is as quick as the others."""
        noise = np.random.default_rng(0).normal(0, 0.1, SAMPLE_RATE)
        sound = (noise * np.linspace(0, 1, SAMPLE_RATE)).astype(np.float32)
        try:
            self._turns.transcribe(sound).result()
            levelled(sound)  # This call and the next import their libraries.
            spoken_form("1")
            self._read_ahead()
            self._services.chat.prepare()
        except Exception as error:
            self._send(explained(error))
        with self._lock:
            self._is_warmed_up = True
            self._send_status()

    def _read_ahead(self) -> None:
        """Read the conversation so far into the engine's cache, while the person speaks."""
        with suppress(CsmError):  # The answer will meet the same error, and show it.
            with self._lock:
                if self._is_closed or not self._capabilities.may_work_ahead:
                    return
                planning = self._turn_thread.submit(self._turns.plan)
            plan = planning.result()
            finish(plan.assembler.synthesizer.synthesize(plan.request()))

    @property
    def _capabilities(self) -> Capabilities:
        return self._services.models.capabilities

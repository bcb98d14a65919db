"""The one thread that uses the device. Its loop is: schedule, run, deliver."""

import logging
import os
import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager

import torch

from csm_core.engine.request import Frame, Job, Stop
from csm_core.engine.runner import FrameResult, Runner
from csm_core.engine.scheduler import Scheduler
from csm_core.engine.tuning import Tuner
from csm_core.errors import CsmError, GenerationError, InputError
from csm_core.model.csm import BROKEN, UNUSED
from csm_core.model.device import exclusive_access, is_out_of_memory
from csm_core.rates import Audio, Codes

log = logging.getLogger(__name__)
CLOSED = "The engine is closed. Load it again to speak."
NOT_A_NUMBER = (
    "The model's output is not a number. Its weights may be damaged: download them again, or try "
    "the precision float32."
)
SILENT_FRAMES = 25  # two seconds, after which a line has evidently run out of words


class Worker:
    def __init__(self, runner: Runner) -> None:
        self.runner = runner
        self._limits = runner.limits
        self._closed = False
        self.tuner: Tuner | None
        self._reset()
        if runner.graphs:
            self.tuner = Tuner(runner.frame_step, runner.graphs, self._when_idle)

    def _reset(self) -> None:
        self._pid = os.getpid()
        self._scheduler = Scheduler(self._limits)
        self._changed = threading.Condition()  # guards who waits and who is seated
        self._thread: threading.Thread | None = None
        self._chores: deque[tuple[Callable[[], None], Future[None]]] = deque()
        self.tuner = None

    def submit(self, job: Job) -> None:
        if self._pid != os.getpid():  # a fork has the parent's memory, but not its thread or jobs
            self._reset()
        with self._waking():
            self._scheduler.submit(job)

    @torch.inference_mode()
    def resume(self, job: Job, frames: Codes) -> None:
        """Before it is submitted, and on the caller's thread, so that no other line waits."""
        runner = self.runner
        with runner.model.backend.own_threads(), exclusive_access(runner.device):
            for frame in runner.replay(job, frames[: job.request.max_frames - 1]):
                if self._deliver(job, frame) or job.silences[-1] == SILENT_FRAMES - 1:
                    raise InputError("These frames can't be resumed: the line ends among them.")

    def _when_idle(self, chore: Callable[[], None]) -> None:
        done: Future[None] = Future()
        with self._waking():
            self._chores.append((chore, done))
        done.result()

    @contextmanager
    def _waking(self) -> Iterator[None]:
        with self._changed:
            if self._closed:
                raise GenerationError(CLOSED)
            yield
            if self._thread is None:
                self._thread = threading.Thread(target=self._serve, name="csm-worker", daemon=True)
                self._thread.start()
            self._changed.notify()

    def place(self, job: Job) -> int:
        """In the queue, from 1; or 0 once the job has left it."""
        with self._changed:
            waiting = [other for other in self._scheduler.waiting if not other.cancelled]
            full = len(self._scheduler.running) == self._limits.slots
        return waiting.index(job) + 1 if full and job in waiting else 0

    def close(self) -> None:
        if self._pid != os.getpid():
            self._reset()
        with self._changed:
            self._closed = True
            self._changed.notify()
        if self._thread:
            self._thread.join()
        if self.tuner:
            self.tuner.stop()
        del self.runner  # so that its memory is free, whoever still refers to the engine

    @torch.inference_mode()
    def _serve(self) -> None:
        with self.runner.model.backend.own_threads():
            while self._wait_for_work():
                with exclusive_access(self.runner.device):
                    if self._has_jobs():
                        self._round()
                    elif self._chores:
                        self._do_chore()
        for job in (*self._scheduler.running, *self._scheduler.waiting):
            job.events.put(GenerationError(CLOSED))
        while self._chores:
            self._chores.pop()[1].set_exception(GenerationError(CLOSED))

    def _wait_for_work(self) -> bool:
        with self._changed:
            self._changed.wait_for(lambda: self._closed or self._has_jobs() or self._chores)
            return not self._closed

    def _has_jobs(self) -> bool:
        with self._changed:
            return bool(self._scheduler.waiting or self._scheduler.running)

    def _do_chore(self) -> None:
        chore, done = self._chores.popleft()
        try:
            chore()
            done.set_result(None)
        except Exception as error:  # for whoever asked
            done.set_exception(error)

    def _round(self) -> None:
        scheduler, runner = self._scheduler, self.runner
        self._admit()
        for piece in scheduler.prefills():
            with self._failing([piece.job]):
                runner.prefill(piece)
                scheduler.has_read(piece.job, piece.stop)
        self._admit()  # those that waited for these rows
        if jobs := scheduler.speaking():
            with self._failing(jobs):
                frames = zip(jobs, runner.step(jobs), strict=True)
                for job in jobs:
                    scheduler.has_read(job, len(job.rows))
                outcomes = [(job, self._deliver(job, frame)) for job, frame in frames]
                for job, outcome in outcomes:
                    if outcome:
                        self._finish(job, outcome)

    def _admit(self) -> None:
        while True:
            with self._changed:
                start = self._scheduler.admit()
            if start is None:
                return
            with self._failing([start.job]):
                self.runner.start(start)

    def _deliver(self, job: Job, frame: FrameResult) -> Stop | CsmError | None:
        """Returns why the job ends, if it does."""

        def send(audio: Audio) -> None:
            job.events.put(Frame(list(job.rows[-1][:-1]), audio))

        if frame.codes[0] == BROKEN:
            return GenerationError(NOT_A_NUMBER)
        if job.request.watermark and job.frames:
            send(frame.marked)
        if not any(frame.codes):
            return "end"
        job.rows.append((*frame.codes, UNUSED))
        job.note_level(float(frame.audio.std()))
        if not job.request.watermark:
            send(frame.audio)
        is_silent = job.silences[-1] >= SILENT_FRAMES
        if not is_silent and job.frames < job.request.max_frames:
            return None
        if job.request.watermark:
            send(self.runner.last_marked(job))
        return "silence" if is_silent else "limit"

    def _finish(self, job: Job, outcome: Stop | CsmError) -> None:
        if failed := isinstance(outcome, CsmError):
            try:
                self.runner.wipe(job.slot)
            except RuntimeError:  # a lost device fails every call, and the caller must still hear
                log.exception("A slot could not be wiped")
        with self._changed:
            self._scheduler.release(job, keep_rows=not failed)
        job.events.put(outcome)

    @contextmanager
    def _failing(self, jobs: list[Job]) -> Iterator[None]:
        """Whatever goes wrong inside ends these jobs, and no others."""
        try:
            yield
        except Exception as error:
            log.exception("Generation failed")
            if is_out_of_memory(error):
                message = "The device ran out of memory. Close other programs and try again."
            else:
                message = f"Generation failed ({type(error).__name__}: {error}). Try again."
            for job in jobs:
                self._finish(job, GenerationError(message))

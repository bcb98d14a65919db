"""The one thread that uses the device. Its loop is: schedule, run, deliver."""

import logging
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

from csm_core.engine.request import Frame, Job, Stop
from csm_core.engine.runner import Runner
from csm_core.engine.scheduler import Scheduler
from csm_core.errors import CsmError, GenerationError
from csm_core.model.csm import BROKEN, UNUSED
from csm_core.model.device import is_out_of_memory, using
from csm_core.rates import FRAME_SAMPLES, Audio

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
        self._reset()

    def _reset(self) -> None:
        self._pid = os.getpid()
        self._scheduler = Scheduler(self._limits)
        self._changed = threading.Condition()  # guards who waits and who is seated
        self._thread: threading.Thread | None = None

    def submit(self, job: Job) -> None:
        if self._pid != os.getpid():  # a fork has the parent's memory, but not its thread or jobs
            self._reset()
        with self._changed:
            if self._closed:
                raise GenerationError(CLOSED)
            self._scheduler.submit(job)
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
        del self.runner  # so that its memory is free, whoever still refers to the engine

    @torch.inference_mode()
    def _serve(self) -> None:
        self.runner.enter_thread()
        while self._wait_for_work():
            with using(self.runner.device):
                self._round()
        for job in (*self._scheduler.running, *self._scheduler.waiting):
            job.events.put(GenerationError(CLOSED))

    def _wait_for_work(self) -> bool:
        scheduler = self._scheduler
        with self._changed:
            self._changed.wait_for(lambda: self._closed or scheduler.waiting or scheduler.running)
            return not self._closed

    def _round(self) -> None:
        scheduler, runner = self._scheduler, self.runner
        while True:
            with self._changed:
                start = scheduler.admit()
            if start is None:
                break
            with self._failing([start.job]):
                runner.start(start)
        for piece in scheduler.prefills():
            with self._failing([piece.job]):
                runner.prefill(piece)
                scheduler.has_read(piece.job, piece.stop)
        if jobs := scheduler.speaking():
            with self._failing(jobs):
                self._deliver(jobs, runner.step(jobs))

    def _deliver(self, jobs: list[Job], frames: list[Frame]) -> None:
        outcomes: dict[Job, Stop | CsmError] = {}
        sounds: dict[Job, Audio] = {}
        for job, frame in zip(jobs, frames, strict=True):
            self._scheduler.has_read(job, len(job.rows))
            if frame.codes[0] == BROKEN:
                outcomes[job] = GenerationError(NOT_A_NUMBER)
            elif not any(frame.codes[:-1]):  # the last code of an end frame can be anything
                outcomes[job] = "end"
            else:
                job.rows.append((*frame.codes, UNUSED))
                job.note_level(float(frame.audio.std()))
                sounds[job] = frame.audio
                if job.silences[-1] >= SILENT_FRAMES:
                    outcomes[job] = "silence"
                elif job.frames >= job.request.max_frames:
                    outcomes[job] = "limit"
        for job, audio in sounds.items():
            if not job.request.watermark:
                job.events.put(Frame(list(job.rows[-1][:-1]), audio))
        # The watermark looks one frame ahead, and what follows a line's last frame is silence.
        self._send_marked(sounds, back=2)
        self._send_marked(dict.fromkeys(outcomes, np.zeros(FRAME_SAMPLES, np.float32)), back=1)
        for job, outcome in outcomes.items():
            self._finish(job, outcome)

    def _send_marked(self, ahead: dict[Job, Audio], back: int) -> None:
        """Given the audio that follows it, send each job's frame so many from its last row."""
        if jobs := [job for job in ahead if job.request.watermark]:
            marked = self.runner.mark(jobs, [ahead[job] for job in jobs])
            for job, audio in zip(jobs, marked, strict=True):
                if job.frames >= back:
                    job.events.put(Frame(list(job.rows[-back][:-1]), audio))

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

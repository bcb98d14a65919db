"""The one thread that uses the device. Each round of its loop is: schedule, run, deliver."""

import logging
import os
import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager

import torch

from csm_core.engine.request import Job, SpokenFrame, Stop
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
MAX_SILENT_FRAMES = 25  # two seconds, after which a line has evidently run out of words


class Worker:
    """Serves jobs on a thread that starts with the first of them. Any thread may submit one."""

    def __init__(self, runner: Runner) -> None:
        self.runner = runner
        self._limits = runner.limits
        self._closed = False
        self.tuner: Tuner | None
        self._reset_for_this_process()
        if runner.graphs:
            self.tuner = Tuner(runner.frame_step, runner.graphs, self._run_when_idle)

    def _reset_for_this_process(self) -> None:
        """Start with no threads and no jobs. A fork has its parent's memory, but none of those."""
        self._pid = os.getpid()
        self._scheduler = Scheduler(self._limits)
        # It guards which jobs wait and which have a slot, and it wakes the thread.
        self._changed = threading.Condition()
        self._thread: threading.Thread | None = None
        self._idle_tasks: deque[tuple[Callable[[], None], Future[None]]] = deque()
        self.tuner = None

    def submit(self, job: Job) -> None:
        """Queue a job. Its frames will arrive in `job.events`."""
        if self._pid != os.getpid():
            self._reset_for_this_process()
        with self._adding_work():
            self._scheduler.submit(job)

    @torch.inference_mode()
    def resume(self, job: Job, frames: Codes) -> None:
        """Decode and deliver a job's first frames, which were made elsewhere.

        Call it before `submit`. It runs on the caller's thread, so that no other line waits.
        """
        runner = self.runner
        frames = frames[: job.request.max_frames - 1]  # the last frame has to come from a slot
        with runner.model.backend.own_threads(), exclusive_access(runner.device):
            for frame in runner.decode_resumed(job, frames):
                outcome = self._deliver(job, frame)
                # Silence is refused a frame early, since a job needs its slot to be cut off.
                if outcome or job.silent_frames == MAX_SILENT_FRAMES - 1:
                    raise InputError("These frames can't be resumed: the line ends among them.")

    def place_in_queue(self, job: Job) -> int:
        """Return the job's place in the queue, from 1, or 0 if it isn't waiting for a slot."""
        with self._changed:
            waiting = [other for other in self._scheduler.waiting if not other.cancelled]
            all_slots_in_use = len(self._scheduler.running) == self._limits.slots
        if all_slots_in_use and job in waiting:
            return waiting.index(job) + 1
        return 0

    def close(self) -> None:
        """End every job with an error, and wait for the worker's and the tuner's threads to end."""
        if self._pid != os.getpid():
            self._reset_for_this_process()
        with self._changed:
            self._closed = True
            self._changed.notify()
        if self._thread:
            self._thread.join()
        if self.tuner:
            self.tuner.stop()
        del self.runner  # so that its memory is free, whoever still refers to the engine

    def _run_when_idle(self, task: Callable[[], None]) -> None:
        """Have the worker's thread run a task once it has no jobs, and wait for that."""
        done: Future[None] = Future()
        with self._adding_work():
            self._idle_tasks.append((task, done))
        done.result()

    @contextmanager
    def _adding_work(self) -> Iterator[None]:
        """Hold the lock while work is added, and then wake the thread, or start it."""
        with self._changed:
            if self._closed:
                raise GenerationError(CLOSED)
            yield
            if self._thread is None:
                self._thread = threading.Thread(target=self._serve, name="csm-worker", daemon=True)
                self._thread.start()
            self._changed.notify()

    @torch.inference_mode()
    def _serve(self) -> None:
        """Work until the engine closes, and then fail whatever is left."""
        with self.runner.model.backend.own_threads():
            while self._wait_for_work():
                with exclusive_access(self.runner.device):
                    if self._has_jobs():
                        self._run_round()
                    elif self._idle_tasks:
                        self._run_idle_task()

        for job in (*self._scheduler.running, *self._scheduler.waiting):
            job.events.put(GenerationError(CLOSED))
        while self._idle_tasks:
            _, done = self._idle_tasks.pop()
            done.set_exception(GenerationError(CLOSED))

    def _wait_for_work(self) -> bool:
        """Block until there is work, and return True, or until the engine closes."""
        with self._changed:
            self._changed.wait_for(lambda: self._closed or self._has_jobs() or self._idle_tasks)
            return not self._closed

    def _has_jobs(self) -> bool:
        with self._changed:
            return bool(self._scheduler.waiting or self._scheduler.running)

    def _run_idle_task(self) -> None:
        task, done = self._idle_tasks.popleft()
        try:
            task()
            done.set_result(None)
        except Exception as error:  # it is raised again on the thread that waits for the task
            done.set_exception(error)

    def _run_round(self) -> None:
        """Admit new jobs, read some of their prompts, and make a frame of each line that speaks."""
        self._admit_jobs()
        for piece in self._scheduler.prefills():
            with self._failing_on_error([piece.job]):
                self.runner.prefill(piece)
                self._scheduler.mark_read(piece.job, piece.stop)
        self._admit_jobs()  # those that waited for these rows
        if jobs := self._scheduler.speaking():
            with self._failing_on_error(jobs):
                self._speak_frame(jobs)

    def _admit_jobs(self) -> None:
        while True:
            with self._changed:
                admission = self._scheduler.admit()
            if admission is None:
                return
            with self._failing_on_error([admission.job]):
                self.runner.start(admission)

    def _speak_frame(self, jobs: list[Job]) -> None:
        frames = self.runner.step(jobs)
        for job in jobs:
            self._scheduler.mark_read(job, len(job.rows))
        # No job is finished until all are delivered, or an error would finish it a second time.
        outcomes = [self._deliver(job, frame) for job, frame in zip(jobs, frames, strict=True)]
        for job, outcome in zip(jobs, outcomes, strict=True):
            if outcome:
                self._finish(job, outcome)

    def _deliver(self, job: Job, frame: FrameResult) -> Stop | CsmError | None:
        """Add a frame to a job and send its audio, and return why the job ends, if it does.

        Watermarked audio is a frame late, so each frame brings the audio of the one before it.
        """
        if frame.codes[0] == BROKEN:
            return GenerationError(NOT_A_NUMBER)
        if job.request.watermark and job.frames:
            _send_newest_frame(job, frame.marked)
        if not any(frame.codes):
            return "end"

        job.rows.append((*frame.codes, UNUSED))
        job.record_level(float(frame.audio.std()))
        if not job.request.watermark:
            _send_newest_frame(job, frame.audio)

        has_fallen_silent = job.silent_frames >= MAX_SILENT_FRAMES
        if not has_fallen_silent and job.frames < job.request.max_frames:
            return None
        if job.request.watermark:
            _send_newest_frame(job, self.runner.flush_watermark(job))
        return "silence" if has_fallen_silent else "limit"

    def _finish(self, job: Job, outcome: Stop | CsmError) -> None:
        """Free the job's slot, and tell the caller how it ended."""
        has_failed = isinstance(outcome, CsmError)
        if has_failed:
            try:
                self.runner.wipe(job.slot)
            except RuntimeError:  # a lost device fails every call, and the caller must still know
                log.exception("A slot could not be wiped")
        with self._changed:
            self._scheduler.release(job, keep_rows=not has_failed)
        job.events.put(outcome)

    @contextmanager
    def _failing_on_error(self, jobs: list[Job]) -> Iterator[None]:
        """Make any error inside the block end these jobs, and no others."""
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


def _send_newest_frame(job: Job, audio: Audio) -> None:
    """Send the caller the codes of the job's last row, with this audio."""
    codes = list(job.rows[-1][:-1])
    job.events.put(SpokenFrame(codes, audio))

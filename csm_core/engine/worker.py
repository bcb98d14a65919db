"""The one thread that uses the device. Each round of its loop is: schedule, run, deliver."""

import logging
import os
import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager

import torch

from csm_core.engine.request import LineState, SpokenFrame, Stop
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
    """Serves lines on a thread that starts with the first of them. Any thread may submit one."""

    def __init__(self, runner: Runner) -> None:
        self.runner = runner
        self._limits = runner.limits
        self._closed = False
        self.tuner: Tuner | None
        self._reset_for_this_process()
        if runner.graphs:
            self.tuner = Tuner(runner.frame_step, runner.graphs, self._run_when_idle)

    def _reset_for_this_process(self) -> None:
        """Start with no threads and no lines. Also run after a fork, which copies no threads."""
        self._pid = os.getpid()
        self._scheduler = Scheduler(self._limits)
        # This condition guards which lines wait and which have a slot, and it wakes the thread.
        self._changed = threading.Condition()
        self._thread: threading.Thread | None = None
        self._idle_tasks: deque[tuple[Callable[[], None], Future[None]]] = deque()
        self.tuner = None

    def submit(self, line: LineState) -> None:
        """Queue a line. Its frames will arrive in `line.events`."""
        if self._pid != os.getpid():
            self._reset_for_this_process()
        with self._adding_work():
            self._scheduler.submit(line)

    @torch.inference_mode()
    def resume(self, line: LineState, frames: Codes) -> None:
        """Decode and deliver a line's first frames, which were made elsewhere.

        Call it before `submit`. It runs on the caller's thread, so that no other line waits.
        """
        runner = self.runner
        frames = frames[: line.request.max_frames - 1]  # ending at the limit needs a slot
        with runner.model.backend.own_threads(), exclusive_access(runner.device):
            for frame in runner.decode_resumed(line, frames):
                outcome = self._deliver(line, frame)
                # Refuse one frame short of the silence limit. At the limit, `_deliver` would flush
                # the watermark from the line's slot, and the line has no slot yet.
                if outcome or line.silent_frames == MAX_SILENT_FRAMES - 1:
                    raise InputError("These frames can't be resumed: the line ends among them.")

    def place_in_queue(self, line: LineState) -> int:
        """Return the line's place in the queue, from 1, or 0 if it isn't waiting for a slot."""
        with self._changed:
            waiting = [other for other in self._scheduler.waiting if not other.cancelled]
            all_slots_in_use = len(self._scheduler.running) == self._limits.slots
        if all_slots_in_use and line in waiting:
            return waiting.index(line) + 1
        return 0

    def close(self) -> None:
        """Fail every line, and wait for the worker's and the tuner's threads to end."""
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
        """Have the worker's thread run a task once it has no lines, and wait for that."""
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
                    if self._has_lines():
                        self._run_round()
                    elif self._idle_tasks:
                        self._run_idle_task()

        for line in (*self._scheduler.running, *self._scheduler.waiting):
            line.events.put(GenerationError(CLOSED))
        while self._idle_tasks:
            _, done = self._idle_tasks.pop()
            done.set_exception(GenerationError(CLOSED))

    def _wait_for_work(self) -> bool:
        """Block until there is work, and return True, or until the engine closes."""
        with self._changed:
            self._changed.wait_for(lambda: self._closed or self._has_lines() or self._idle_tasks)
            return not self._closed

    def _has_lines(self) -> bool:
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
        """Admit new lines, read some of their prompts, and make a frame of each that speaks."""
        self._admit_lines()
        for piece in self._scheduler.prefills():
            with self._failing_on_error([piece.line]):
                self.runner.prefill(piece)
                self._scheduler.mark_read(piece.line, piece.stop)
        self._admit_lines()  # again, for lines that were waiting to copy the rows just read
        if lines := self._scheduler.speaking():
            with self._failing_on_error(lines):
                self._speak_frame(lines)

    def _admit_lines(self) -> None:
        while True:
            with self._changed:
                admission = self._scheduler.admit()
            if admission is None:
                return
            with self._failing_on_error([admission.line]):
                self.runner.start(admission)

    def _speak_frame(self, lines: list[LineState]) -> None:
        frames = self.runner.step(lines)
        for line in lines:
            self._scheduler.mark_read(line, len(line.rows))
        # No line is finished until all are delivered, or an error would finish it a second time.
        outcomes = [self._deliver(line, frame) for line, frame in zip(lines, frames, strict=True)]
        for line, outcome in zip(lines, outcomes, strict=True):
            if outcome:
                self._finish(line, outcome)

    def _deliver(self, line: LineState, frame: FrameResult) -> Stop | CsmError | None:
        """Add a frame to a line and send its audio, and return why the line ends, if it does.

        Watermarked audio is a frame late, so each frame brings the audio of the one before it.
        """
        if frame.codes[0] == BROKEN:
            return GenerationError(NOT_A_NUMBER)
        if line.request.watermark and line.frames:
            _send_newest_frame(line, frame.marked)
        if not any(frame.codes):
            return "end"

        line.rows.append((*frame.codes, UNUSED))
        line.record_level(float(frame.audio.std()))
        if not line.request.watermark:
            _send_newest_frame(line, frame.audio)

        has_fallen_silent = line.silent_frames >= MAX_SILENT_FRAMES
        if not has_fallen_silent and line.frames < line.request.max_frames:
            return None
        if line.request.watermark:
            _send_newest_frame(line, self.runner.flush_watermark(line))
        return "silence" if has_fallen_silent else "limit"

    def _finish(self, line: LineState, outcome: Stop | CsmError) -> None:
        """Free the line's slot, and tell the caller how it ended."""
        has_failed = isinstance(outcome, CsmError)
        if has_failed:
            try:
                self.runner.wipe(line.slot)
            except RuntimeError:  # a lost device fails every call, and the caller must still know
                log.exception("A slot could not be wiped")
        with self._changed:
            self._scheduler.release(line, keep_rows=not has_failed)
        line.events.put(outcome)

    @contextmanager
    def _failing_on_error(self, lines: list[LineState]) -> Iterator[None]:
        """Make any error inside the block end these lines, and no others."""
        try:
            yield
        except Exception as error:
            log.exception("Generation failed")
            if is_out_of_memory(error):
                message = "The device ran out of memory. Close other programs and try again."
            else:
                message = f"Generation failed ({type(error).__name__}: {error}). Try again."
            for line in lines:
                self._finish(line, GenerationError(message))


def _send_newest_frame(line: LineState, audio: Audio) -> None:
    """Send the caller the codes of the line's last row, with this audio."""
    codes = list(line.rows[-1][:-1])
    line.events.put(SpokenFrame(codes, audio))

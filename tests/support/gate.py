"""Holds an engine's worker between frames, so that tests need no timing."""

import threading


class Gate:
    def __init__(self, engine, monkeypatch):
        runner = engine._worker.runner
        self._step = runner.step
        self._permits = threading.Semaphore(0)
        self.reached = threading.Event()
        self.batches = []
        monkeypatch.setattr(runner, "step", self._held_step)

    def _held_step(self, lines):
        self.reached.set()
        assert self._permits.acquire(timeout=60)
        self.batches.append(list(lines))
        return self._step(lines)

    def allow(self, frames=100_000):
        self._permits.release(frames)

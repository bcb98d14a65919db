"""The threads that take the jobs' steps, in the order that each resource's queue gives."""

import threading
from functools import partial

from csm_core.jobs.fair_queue import FairQueue
from csm_core.jobs.resources import Resource
from csm_core.jobs.task import Task


class Workers:
    def __init__(self) -> None:
        self._queues: dict[Resource, FairQueue] = {}
        self._lock = threading.Lock()  # guards the queues, and is never held during a step

    def run(self, task: Task) -> None:
        """Have a task's steps taken, each on the resource that it asks for."""
        task.job.on_cancel = partial(self._end_if_waiting, task)
        with self._lock:
            self._queue_of(task.resource).add(task)
        if task.job.is_cancelled:
            self._end_if_waiting(task)
        self._start_threads(task.resource)

    def wait_for_steps(self) -> None:
        """Wait until the jobs whose steps are under way have ended, unless they may hang."""
        with self._lock:
            queues = [queue for resource, queue in self._queues.items() if not resource.may_hang]
            running = [task for queue in queues for task in queue.running]
        for task in running:
            task.job.wait()

    def _queue_of(self, resource: Resource) -> FairQueue:
        return self._queues.setdefault(resource, FairQueue(resource))

    def _begin_step(self, resource: Resource) -> Task | None:
        with self._lock:
            return self._queue_of(resource).begin_step()

    def _start_threads(self, resource: Resource) -> None:
        while task := self._begin_step(resource):
            name = f"csm-{resource.name}"
            threading.Thread(target=self._serve, args=[task], name=name, daemon=True).start()

    def _serve(self, first: Task) -> None:
        """Take steps for as long as the resource has any to take."""
        resource = first.resource
        task: Task | None = first
        while task:
            try:
                task.step()
            finally:
                self._end_step(task, resource)
            task = self._begin_step(resource)

    def _end_step(self, task: Task, resource: Resource) -> None:
        """Free the task's place at this resource, and queue it for its next step."""
        goes_on = not task.job.is_done
        moves = task.resource != resource
        waits_for = task.waits_for  # which another thread may clear once the task is queued
        with self._lock:
            self._queues[resource].end_step(task, stays=goes_on and not moves)
        if not goes_on:
            return
        if moves:
            self.run(task)
        elif task.job.is_cancelled:
            self._end_if_waiting(task)
        elif waits_for:
            waits_for.future.add_done_callback(lambda _: self._start_threads(resource))

    def _end_if_waiting(self, task: Task) -> None:
        """End a cancelled job at once, so that it needn't wait for its turn."""
        with self._lock:
            was_waiting = self._queue_of(task.resource).remove(task)
        if was_waiting:
            task.step()

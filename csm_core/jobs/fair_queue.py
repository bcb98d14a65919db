"""Decides whose step a resource takes next. It has no thread, lock or clock."""

from collections import Counter

from csm_core.jobs.resources import Resource
from csm_core.jobs.task import Task

#: How many of one owner's jobs take turns. The others haven't begun, and so hold no memory.
BEGUN_PER_OWNER = 4


class FairQueue:
    """Owners take turns, and so do an owner's jobs, so a short job doesn't wait for a long one."""

    def __init__(self, resource: Resource) -> None:
        self._resource = resource
        self._waiting: dict[str, list[Task]] = {}  # by owner; the next to be served comes first
        self._begun: set[Task] = set()
        self.running: list[Task] = []

    def add(self, task: Task) -> None:
        self._waiting.setdefault(task.job.owner.key, []).append(task)

    def remove(self, task: Task) -> bool:
        """Remove a task that is waiting, and return whether it was."""
        owner = task.job.owner.key
        if task not in self._waiting.get(owner, ()):
            return False
        self._take_out(task)
        self._begun.discard(task)
        return True

    def begin_step(self) -> Task | None:
        """Return the task whose step is next, or None if none can be taken now."""
        if len(self.running) >= self._resource.threads:
            return None
        running = Counter(task.job.owner.key for task in self.running)
        for owner in self._waiting:
            if running[owner] >= self._resource.threads_per_owner:
                continue
            if task := self._next_of(owner):
                self._take_out(task)
                self._begun.add(task)
                self.running.append(task)
                self._send_to_the_back(owner)
                return task
        return None

    def end_step(self, task: Task, stays: bool) -> None:
        """Note that a step is over. A task that `stays` has another step on this resource."""
        self.running.remove(task)
        if stays:
            self.add(task)
        else:
            self._begun.remove(task)
        self._send_to_the_back(task.job.owner.key)

    def _next_of(self, owner: str) -> Task | None:
        begun = sum(task.job.owner.key == owner and task.is_ready for task in self._begun)
        may_begin = begun < max(BEGUN_PER_OWNER, self._resource.threads_per_owner)
        for task in self._waiting[owner]:
            if task.is_ready and (may_begin or task in self._begun):
                return task
        return None

    def _take_out(self, task: Task) -> None:
        owner = task.job.owner.key
        self._waiting[owner].remove(task)
        if not self._waiting[owner]:
            del self._waiting[owner]

    def _send_to_the_back(self, owner: str) -> None:
        if owner in self._waiting:
            self._waiting[owner] = self._waiting.pop(owner)

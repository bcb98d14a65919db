"""One conversation's lines in the speech queue: a lane, its job, and its rows in the database."""

import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

from csm_core.errors import CsmError
from csm_core.jobs import Job, JobKind
from csm_core.studio.conversation.requests import TakeRequest
from csm_core.studio.speech.lane import Lane
from csm_core.studio.speech.render_plan import RenderPlan
from csm_core.studio.store.opened import OpenConversation
from csm_core.studio.store.stored_jobs import SPEECH_KIND

SPEAKING = JobKind(SPEECH_KIND, "Speaking")


class QueuedLines:
    """Each change is made to the lane under the queue's lock, and is stored after it is released.

    So a slow disk holds up no other conversation. A failure to store is ignored: saving the take
    will fail too and say why, and a request that stays stored asks only for what is missing.
    """

    def __init__(
        self,
        opened: OpenConversation,
        lane: Lane,
        job: Job[Any],
        lock: threading.Lock,
        on_change: Callable[["QueuedLines"], None],
    ) -> None:
        self.opened = opened
        self.lane = lane
        self.job = job
        self._lock = lock
        self._on_change = on_change
        self._stored_jobs = opened.workspace.stored_jobs
        self._server = job.registry.server
        job.on_cancel = self.stop

    @property
    def done(self) -> int:
        return self.lane.done

    @property
    def total(self) -> int:
        return self.lane.done + len(self.lane)

    @property
    def failures(self) -> dict[str, str]:
        """Why lines couldn't be spoken, by their turns."""
        return self.lane.failures

    def wait(self, seconds: float | None = None) -> bool:
        """Wait at most so long until no line is left, and return whether that is so."""
        return self.job.wait(seconds)

    def stop(self, only: Callable[[TakeRequest], bool] | None = None) -> None:
        """Drop all the lines or some. Their turns stay in the conversation as they are."""
        with self._lock:
            stopped = self.lane.stop(only)
        if not self.job.registry.is_closed:  # or else they stay stored for the next start
            self._forget(stopped)
        self._on_change(self)

    def note_new_stage(self) -> None:
        """Tell the queue and the pages that one of the lines has reached another stage."""
        self._on_change(self)

    def obey_other_servers(self) -> None:
        """Drop the lines that someone has stopped through another server on the same folder."""
        if turn_ids := self._stored_jobs.stopped(SPEECH_KIND, self.opened.id, self._server):
            self.stop(lambda request: request.turn in turn_ids)

    def finish(self, request: TakeRequest, failure: str = "") -> None:
        """Note that a round is through with a request."""
        if failure and self.lane.holds(request) and RenderPlan.sets_a_voice(request):
            self._plan_without(request)
        with self._lock:
            following = self.lane.finish(request, failure)
        if following is None:
            self._forget([request])
        elif following is not request:
            self.store([following])
        self._on_change(self)

    def store(self, requests: list[TakeRequest]) -> None:
        """Store requests that have been put in the lane, so that they outlast a restart."""
        with suppress(CsmError):
            self._stored_jobs.add(SPEECH_KIND, self.opened.id, _by_turn(requests), self._server)
        # One that ended before its row was written couldn't remove that row.
        if not self.job.registry.is_closed:
            self._forget(request for request in requests if not self.lane.holds(request))

    def _forget(self, requests: Iterable[TakeRequest]) -> None:
        with suppress(CsmError):
            self._stored_jobs.remove(SPEECH_KIND, self.opened.id, _by_turn(requests))

    def _plan_without(self, failed: TakeRequest) -> None:
        """Let a speaker's next line set their voice, since the line that was to has failed."""
        with self._lock:
            others = [request for request in self.lane.requests() if request is not failed]
        movable = RenderPlan.still_movable(others)
        try:
            plan = RenderPlan(self.opened.snapshot(), {request.turn for request in movable})
        except CsmError:  # Their own rounds will meet the same error.
            return
        moves = [(request, plan.placed(request)) for request in movable]
        with self._lock:
            moved = [new for old, new in moves if self.lane.replace(old, new)]
        self.store(moved)


def _by_turn(requests: Iterable[TakeRequest]) -> dict[str, TakeRequest]:
    return {request.turn: request for request in requests}

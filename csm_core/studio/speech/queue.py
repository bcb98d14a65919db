"""The speech queue: it puts a lock around the schedule, and has an executor run the rounds.

The queue holds only which turns want a take. A line's text and context are read in its round.
"""

import threading
from collections.abc import Callable, Generator, Iterator
from contextlib import suppress
from functools import partial

from csm_core.errors import CsmError
from csm_core.jobs import HEARTBEAT, JobKind, Jobs, Owner
from csm_core.jobs.kinds import LINES
from csm_core.studio.conversation.requests import TakeRequest
from csm_core.studio.notifier import Notifier
from csm_core.studio.speech.executors import Executor, Speaking, ThreadExecutor, VisitorExecutor
from csm_core.studio.speech.lane import Lane, QueueStatus, Round
from csm_core.studio.speech.queued_lines import SPEAKING, QueuedLines
from csm_core.studio.speech.rounds import Pace, RoundRunner
from csm_core.studio.speech.schedule import SpeechSchedule
from csm_core.studio.speech.takes import TakeMaker
from csm_core.studio.store.opened import OpenConversation
from csm_core.synthesis.loader import ModelLoader

#: A talk's answers don't pass the queue, so the queue keeps a slot free for each talk.
TALK = JobKind("talk", share=LINES)


class SpeechQueue:
    """The lines that wait to be spoken, in all workspaces. Any thread may call it."""

    def __init__(
        self,
        jobs: Jobs,
        models: ModelLoader,
        notifier: Notifier,
        take_maker_for: Callable[[OpenConversation], TakeMaker],
    ) -> None:
        self._jobs = jobs
        self._models = models
        self._notifier = notifier
        self._take_maker_for = take_maker_for
        self._thread_executor = ThreadExecutor(jobs)
        self._visitor_executor = VisitorExecutor(jobs)
        self._pace = Pace()
        self._is_closing = False

        self._lock = threading.Lock()  # guards the schedule and its lanes, and is held for no I/O
        self._round_ended = threading.Condition(self._lock)
        self._schedule = SpeechSchedule()
        self._lines: dict[Lane, QueuedLines] = {}

    @property
    def executor(self) -> Executor:
        """The executor that suits the model which speaks now."""
        if self._models.capabilities.needs_visitors_request:
            return self._visitor_executor
        return self._thread_executor

    def submit(self, opened: OpenConversation, requests: list[TakeRequest]) -> QueuedLines:
        """Queue turns of a conversation, and return all of its lines that are queued."""
        owner = opened.workspace.job_owner
        title = "a conversation"
        with suppress(CsmError):  # If it can't be read, its first round deals with that.
            title = f"the lines of “{opened.read().name}”"
        with self._lock:
            lane = self._schedule.lane_for(owner, opened.id)
            if lane not in self._lines:
                job = self._jobs.open(SPEAKING, owner, title=title, conversation=opened.id)
                by_no_page = OpenConversation(opened.workspace, opened.id)
                self._lines[lane] = QueuedLines(by_no_page, lane, job, self._lock, self._changed)
            lines = self._lines[lane]
            added = lane.add(requests)
        lines.store(added)
        self._changed(lines)
        return lines

    def resume(self, opened: OpenConversation, stored: list[str]) -> None:
        """Go on with the requests that a server left undone when it ended."""
        self.submit(opened, [TakeRequest.model_validate_json(value) for value in stored])

    def stop(
        self, opened: OpenConversation, only: Callable[[TakeRequest], bool] | None = None
    ) -> None:
        """Drop some of a conversation's lines, or else all, whichever server is speaking them."""
        with self._lock:
            lines = self._find(opened)
        if lines:
            lines.stop(only)
        if not only:
            opened.workspace.stored_jobs.stop_elsewhere(SPEAKING.name, opened.id, self._jobs.server)

    def status(self, opened: OpenConversation) -> QueueStatus | None:
        """Describe a conversation's lines, or return None if no server has any."""
        with self._lock:
            if lines := self._find(opened):
                return lines.lane.status(lines.job.seconds_left)
        stored_jobs = opened.workspace.stored_jobs
        waiting = stored_jobs.count_elsewhere(SPEAKING.name, opened.id, self._jobs.server)
        if not waiting:
            return None
        return QueueStatus(
            None, None, 0, [], waiting=waiting, awaited=[], done=0, seconds_left=None
        )

    def dispatch(self) -> None:
        """Offer the executor the rounds that can begin. Call it when a slot may have come free."""
        self.executor.offer(self._rounds_for_free_slots())

    def work(self, owner: Owner) -> Generator[None, None, bool]:
        """Do one round in a visitor's own request, and return whether there was one to do."""
        if self.executor is not self._visitor_executor:
            return False
        return (yield from self._visitor_executor.work(owner, partial(self._round_for, owner)))

    def close(self) -> None:
        """End the rounds that are under way. What is queued stays stored for the next start."""
        self._is_closing = True
        if self.executor is not self._thread_executor:
            return
        # A round that reads from a frozen engine would keep us for its whole time limit.
        while self._models.status().state != "away":
            with self._round_ended:
                if self._round_ended.wait_for(lambda: not self._schedule.running(), HEARTBEAT):
                    return

    def _find(self, opened: OpenConversation) -> QueuedLines | None:
        lane = self._schedule.find(opened.workspace.job_owner, opened.id)
        return None if lane is None else self._lines[lane]

    def _rounds_for_free_slots(self) -> Iterator[tuple[Owner, Speaking]]:
        while info := self._models.info:
            kept_for_talks = min(len(self._jobs.find(kind=TALK)), info.slots // 2)
            with self._lock:
                if self._schedule.slots_in_use() >= info.slots - kept_for_talks:
                    return
                begun = self._begin_round()
            if not begun:
                return
            yield begun.lane.owner, self._run(begun)

    def _round_for(self, owner: Owner) -> Speaking | None:
        with self._lock:
            begun = self._begin_round(only=owner)
        return self._run(begun) if begun else None

    def _begin_round(self, only: Owner | None = None) -> Round | None:
        running = self._schedule.running()

        def may_begin(offer: Round) -> bool:
            owner = offer.lane.owner
            # A visitor whose share is taken by talks and API calls still gets one round.
            has_room = running[owner] < max(self._jobs.room(owner, LINES), 1)
            return only in (None, owner) and has_room and self._can_speak(offer.requests[0])

        return None if self._is_closing else self._schedule.begin_round(may_begin)

    def _can_speak(self, request: TakeRequest) -> bool:
        """After a restart, a render waits for its own model while the practice model stands in."""
        info = self._models.info
        return self._models.ready or (info is not None and request.model in (None, info.id.name))

    def _run(self, begun: Round) -> Speaking:
        lines = self._lines[begun.lane]
        runner = RoundRunner(
            lines, begun, self._take_maker_for, self._notifier, self._pace, lambda: self._is_closing
        )
        try:
            yield from runner.run()
        finally:
            with self._round_ended:
                self._schedule.end_round(begun)
                self._round_ended.notify_all()
            self._changed(lines)

    def _changed(self, lines: QueuedLines) -> None:
        """Bring a conversation's job up to date, start what can start, and tell its pages."""
        with self._lock:
            has_ended = self._schedule.close_if_idle(lines.lane)
            if has_ended:
                del self._lines[lines.lane]
            lines.job.fraction = lines.done / lines.total if lines.done else None
            lines.job.seconds_left = self._pace.seconds_for(lines.lane.characters)
        if has_ended:
            lines.job.end()
        self.dispatch()
        self._notifier.changed(lines.lane.owner.key)

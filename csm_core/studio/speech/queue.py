"""The speech queue. It runs on the server, and holds only which turns want a take.

Lines that hear one another are spoken one after another. A render's runs, and different
conversations, are spoken side by side: awaited lines first, and workspaces by turns.
"""

import logging
import threading
import time
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, suppress

from csm_core import limits
from csm_core.errors import (
    BusyError,
    CsmError,
    NotFoundError,
    NotReadyError,
    QuotaError,
    StorageError,
)
from csm_core.jobs import HEARTBEAT
from csm_core.studio.conversation.requests import TakeRequest
from csm_core.studio.notifier import Notifier
from csm_core.studio.speech.lane import AWAITED, PLAIN, Lane, QueueStatus, Round
from csm_core.studio.speech.live import LiveRelay
from csm_core.studio.speech.progress import Finished
from csm_core.studio.speech.runs import RUNS, VOICES, place_lines
from csm_core.studio.speech.take_store import TakeStore
from csm_core.studio.speech.takes import TakeMaker
from csm_core.studio.store.opened import OpenConversation
from csm_core.studio.store.workspace import Workspace
from csm_core.synthesis.loader import ModelLoader

log = logging.getLogger(__name__)
UNEXPECTED = "Something went wrong. The server's log has more."
Metered = list[Iterator[None]]
CAN_WAIT = ("checking", "retaking")  # a render's stored take is finished after an awaited line


class SpeechQueue:
    def __init__(
        self,
        models: ModelLoader,
        notifier: Notifier,
        maker: Callable[[OpenConversation], TakeMaker],
    ) -> None:
        self._models, self._notifier, self._maker = models, notifier, maker
        #: Names this process in the stored queue, so that no other server takes its lines over.
        self.server = ""
        self._talks: list[tuple[str, Metered]] = []  # that are open, with their workspaces
        self._lanes: dict[tuple[str, str], Lane] = {}
        self._served: dict[str, float] = {}  # when each workspace last had a round
        self._pace = _Pace()
        self._threads: list[threading.Thread] = []
        self._lock = threading.RLock()
        self._closed = False

    def submit(
        self, workspace: Workspace, conversation_id: str, requests: list[TakeRequest]
    ) -> Lane:
        with self._lock:
            if lane := self._lanes.get((workspace.key, conversation_id)):
                begun = {progress.request.turn for progress in lane.under_way()}
                lane.asked_twice |= begun.intersection(one.turn for one in requests)
                requests = [*filter(lane.is_news, requests)]
        with suppress(StorageError):  # saving the take will fail too, and mark the turn with why
            workspace.queued.add(conversation_id, requests, self.server)
        return self._enter(workspace, conversation_id, requests)

    def resume(self, workspace: Workspace, is_alive: Callable[[str], bool]) -> None:
        """Go on with what servers that have ended left undone."""
        for conversation_id, requests in workspace.queued.adopt(self.server, is_alive).items():
            self._enter(workspace, conversation_id, requests)

    def stop(
        self,
        workspace: Workspace,
        conversation_id: str,
        only: Callable[[TakeRequest], bool] | None = None,
    ) -> None:
        """The turns stay in the conversation, as they are."""
        with self._lock:
            if not (lane := self._lanes.get((workspace.key, conversation_id))):
                return
            for request in (requests := [*filter(only, lane.requests())]):
                lane.remove(request)  # at once, or a draft that ends now would be queued again
        self._drop(lane, requests)

    def status(self, workspace: Workspace, conversation_id: str) -> QueueStatus | None:
        with self._lock:
            lane = self._lanes.get((workspace.key, conversation_id))
            return lane.status(self._pace.seconds_a_character) if lane else None

    def work(self, workspace: Workspace) -> Generator[None, None, None]:
        """Where speech spends a visitor's quota, their own request does the work, by this."""
        info = self._models.info
        with self._lock:
            answers = [one.pop() for key, one in self._talks if one and key == workspace.key]
        for answer in answers:
            yield from answer
        while info and info.metered_characters and (begun := self._begin_round(workspace)):
            yield from self._round(*begun)

    def begin_talk(self, workspace: Workspace) -> Metered:
        """Keeps a slot free for its answers. One that is put in the list is spoken by `work`."""
        with self._lock:
            self._talks.append((workspace.key, metered := Metered()))
        return metered

    def end_talk(self, metered: Metered) -> None:
        with self._lock:
            self._talks = [talk for talk in self._talks if talk[1] is not metered]
        self.dispatch()

    def dispatch(self) -> None:
        """Start as many rounds as there are slots. Talks never take more than half of them."""
        with self._lock:
            self._threads = [thread for thread in self._threads if thread.is_alive()]
            info = self._models.info
            slots = info.slots - min(len(self._talks), info.slots // 2) if info else 0
            while info and not info.metered_characters and self._running().total() < slots:
                if not (begun := self._begin_round()):
                    break
                thread = threading.Thread(
                    target=list, args=[self._round(*begun)], name="csm-speech", daemon=True
                )
                thread.start()
                self._threads.append(thread)

    def close(self) -> None:
        """What is still queued stays stored, for the next start."""
        with self._lock:
            self._closed = True
        for thread in self._threads:
            # One that reads from a frozen engine would keep us for its whole time limit.
            while thread.is_alive() and self._models.status().state != "away":
                thread.join(HEARTBEAT)

    def _enter(
        self, workspace: Workspace, conversation_id: str, requests: list[TakeRequest]
    ) -> Lane:
        with self._lock:
            key = workspace.key, conversation_id
            lane = self._lanes.setdefault(key, Lane(workspace, conversation_id))
            for request in filter(lane.is_news, requests):
                lane.add(request)
        self._changed(lane)
        return lane

    def _drop(self, lane: Lane, requests: Iterable[TakeRequest]) -> None:
        with self._lock:
            for request in (requests := [*requests]):
                lane.remove(request)
        with suppress(CsmError):  # a request that stays stored asks only for what is missing
            lane.workspace.queued.remove(lane.conversation_id, requests)
        self._changed(lane)

    def _changed(self, lane: Lane) -> None:
        with self._lock:
            key = lane.workspace.key, lane.conversation_id
            if not (len(lane) or lane.rounds) and self._lanes.get(key) is lane:
                del self._lanes[key]
                if all(workspace != key[0] for workspace, _ in self._lanes):
                    self._served.pop(key[0], None)
                lane.emptied.set()
        self.dispatch()
        self._notifier.changed(lane.workspace.key)

    def _running(self) -> Counter[str]:
        return Counter(lane.workspace.key for lane in self._lanes.values() for _ in lane.rounds)

    def _begin_round(self, only: Workspace | None = None) -> tuple[Lane, Round] | None:
        def can_run(workspace: Workspace, work: Round) -> bool:
            if only and only.key != workspace.key:
                return False
            if workspace.quota and running[workspace.key] >= limits.VISITOR_LINES:
                return False
            # After a restart, a render doesn't go on with the model that only stands in.
            model = work.requests[0].model
            return bool(self._models.ready or (info and model in (None, info.id.name)))

        def urgency(lane: Lane) -> tuple[bool, float]:
            return ready[lane].chain != AWAITED, self._served.get(lane.workspace.key, 0)

        with self._lock:
            running, info = self._running(), self._models.info
            offered = ((lane, lane.next_round()) for lane in self._lanes.values())
            ready = {lane: work for lane, work in offered if work and can_run(lane.workspace, work)}
            if self._closed or not ready:
                return None
            lane = min(ready, key=urgency)
            lane.rounds.append(ready[lane])
            self._served[lane.workspace.key] = time.monotonic()
            key = lane.workspace.key, lane.conversation_id
            self._lanes[key] = self._lanes.pop(key)  # a workspace's conversations take turns too
            return lane, ready[lane]

    def _round(self, lane: Lane, work: Round) -> Iterator[None]:
        requests = work.requests
        try:
            yield from self._follow(lane, work)
        except QuotaError as error:  # what is left of it may be enough for fewer lines
            if error.lines > 1 and error.may_allow_less:
                lane.most_lines = error.lines // 2
            else:
                self._abandon(lane, requests, str(error))
        except (BusyError, NotReadyError):  # programs have filled the engine's queue, or it is away
            time.sleep(HEARTBEAT)
            yield
        except NotFoundError:  # the conversation has been deleted
            self.stop(lane.workspace, lane.conversation_id)
        except CsmError as error:
            self._abandon(lane, requests, str(error))
        except Exception:
            log.exception("Speaking failed")
            self._finish(
                lane, Finished(work.progress.request if work.progress else requests[0], UNEXPECTED)
            )
        finally:
            with self._lock:
                lane.rounds.remove(work)
            self._changed(lane)

    def _follow(self, lane: Lane, work: Round) -> Iterator[None]:
        """Passes on what happens in a round, and ends it once that is no longer wanted."""
        started = looked = time.monotonic()
        company = 1  # the most rounds that the lane has had at once meanwhile
        live = LiveRelay(self._notifier, lane.workspace, lane.conversation_id)
        maker, characters = self._maker(lane.opened), 0
        with closing(maker.work(work.requests)) as events, closing(live):
            for event in events:
                if isinstance(event, Finished):
                    characters += event.request.characters * bool(
                        work.progress and not event.failure
                    )
                    self._finish(lane, event)
                    continue
                if self._closed or not lane.holds(event.request):
                    return
                if event.stage in CAN_WAIT and lane.is_awaited and work.chain == PLAIN:
                    return
                if time.monotonic() - looked > HEARTBEAT:
                    snapshot = lane.opened.snapshot()
                    if event.request.turn not in snapshot.conversation.turns:
                        return self._drop(lane, [event.request])
                    looked = time.monotonic()
                    yield
                live.play(event)
                company = max(company, len(lane.rounds))
                before, work.progress = work.progress, event
                if not before or (before.request, before.stage) != (event.request, event.stage):
                    self._notifier.changed(lane.workspace.key)
        self._pace.note(characters, (time.monotonic() - started) / company)

    def _finish(self, lane: Lane, finished: Finished) -> None:
        request, is_held = finished.request, lane.holds(finished.request)
        if finished.failure and is_held:
            lane.failures[request.turn] = finished.failure
            try:
                TakeStore(lane.opened).note_failure(request.turn, finished.failure)
            except NotFoundError:
                pass
            except CsmError:
                self._notifier.send(lane.workspace.key, finished.failure)
            if request.part and request.part.wave == VOICES:
                self._place_anew(lane, request)
        elif is_held and request.turn in lane.asked_twice:
            return lane.asked_twice.discard(request.turn)  # the next round looks again
        elif is_held and request.then:
            return self._queue_again(lane, request)
        with self._lock:
            lane.done += 1
        return self._drop(lane, [request])

    def _place_anew(self, lane: Lane, failed: TakeRequest) -> None:
        """A line that was to set its speaker's voice has failed, so their next one does."""
        with suppress(CsmError), self._lock:
            waiting = [
                r for r in lane.requests() if r is not failed and r.part and r.part.wave <= RUNS
            ]
            snapshot = lane.opened.snapshot()
            places = place_lines(snapshot, {request.turn for request in waiting})
            placed = [r.replace(**places[r.turn]._asdict()) for r in waiting if r.turn in places]
            for request in placed:
                lane.add(request)
            lane.workspace.queued.add(lane.conversation_id, placed, self.server)

    def _queue_again(self, lane: Lane, draft: TakeRequest) -> None:
        request = draft.replace(part=draft.then, then=None, again=False)
        with self._lock:
            if lane.holds(draft):
                lane.add(request)
                with suppress(StorageError):
                    lane.workspace.queued.add(lane.conversation_id, [request], self.server)
        self._changed(lane)

    def _abandon(self, lane: Lane, requests: list[TakeRequest], cause: str) -> None:
        """The other lines would fail as the one under way has. They stay unspoken."""
        if request := next(filter(lane.holds, requests), None):
            self._finish(lane, Finished(request, cause))
        self.stop(lane.workspace, lane.conversation_id)


class _Pace:
    """How long recent lines took, checks and retakes included."""

    def __init__(self) -> None:
        self._characters = self._seconds = 0.0

    def note(self, characters: int, seconds: float) -> None:
        if characters:
            self._characters = 0.9 * self._characters + characters
            self._seconds = 0.9 * self._seconds + seconds

    @property
    def seconds_a_character(self) -> float | None:
        return self._seconds / self._characters if self._characters else None

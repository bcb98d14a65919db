"""Carries out one round: it follows the take maker's events, and decides what each error means."""

import logging
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass

from csm_core.errors import (
    UNEXPECTED,
    BusyError,
    CsmError,
    NotFoundError,
    NotReadyError,
    QuotaError,
)
from csm_core.jobs import HEARTBEAT
from csm_core.studio.notifier import Notifier
from csm_core.studio.speech.executors import Speaking
from csm_core.studio.speech.lane import UNPLACED, Round
from csm_core.studio.speech.live import LiveRelay
from csm_core.studio.speech.progress import Finished, Progress
from csm_core.studio.speech.queued_lines import QueuedLines
from csm_core.studio.speech.take_store import TakeStore
from csm_core.studio.speech.takes import TakeMaker
from csm_core.studio.store.opened import OpenConversation

log = logging.getLogger(__name__)
#: At these stages a render's take is already stored, so it can be finished after an awaited line.
STAGES_THAT_CAN_WAIT = ("checking", "retaking")
PACE_MEMORY = 0.9  # the weight that the earlier rounds keep at each new one


class Pace:
    """Learns how long lines take, with their checks and retakes."""

    def __init__(self) -> None:
        self._characters = 0.0
        self._seconds = 0.0

    def note(self, characters: int, seconds: float) -> None:
        if characters:
            self._characters = PACE_MEMORY * self._characters + characters
            self._seconds = PACE_MEMORY * self._seconds + seconds

    def seconds_for(self, characters: int) -> int | None:
        """Estimate how long so much text will take, or return None before any has been spoken."""
        if not self._characters:
            return None
        return round(characters * self._seconds / self._characters)


@dataclass(frozen=True)
class RoundRunner:
    """Runs one round that the schedule has begun, and keeps its lane and its pages up to date."""

    lines: QueuedLines
    round: Round
    take_maker_for: Callable[[OpenConversation], TakeMaker]
    notifier: Notifier
    pace: Pace
    is_closing: Callable[[], bool]  # whether the studio is

    def run(self) -> Speaking:
        """Speak the round's lines. Requests that it leaves unfinished get another round."""
        try:
            yield from self._follow()
        except QuotaError as error:
            if error.lines > 1 and error.may_allow_less:  # What is left may do for fewer lines.
                self.round.lane.most_lines = error.lines // 2
            else:
                self._abandon(str(error))
        except (BusyError, NotReadyError):  # The engine is full of programs' lines, or is away.
            time.sleep(HEARTBEAT)
            yield
        except NotFoundError:  # The conversation has been deleted.
            self.lines.stop()
        except CsmError as error:
            self._abandon(str(error))
        except Exception:
            log.exception("Speaking failed")
            progress = self.round.progress
            request = progress.request if progress else self.round.requests[0]
            self._finish(Finished(request, UNEXPECTED))

    def _follow(self) -> Speaking:
        """Pass on what the take maker reports, and end early once that is no longer wanted."""
        opened = self.lines.opened
        started = time.monotonic()
        last_heartbeat = started
        spoken_characters = 0
        most_rounds = 1  # that the conversation has had at once meanwhile
        live = LiveRelay(self.notifier, opened.workspace, opened.id)
        self.lines.obey_other_servers()
        events = self.take_maker_for(opened).work(self.round.requests)
        with closing(events), closing(live):
            for event in events:
                if isinstance(event, Finished):
                    if self.round.progress and not event.failure:
                        spoken_characters += event.request.characters
                    self._finish(event)
                    continue
                if self._should_give_way(event):
                    return
                if time.monotonic() - last_heartbeat > HEARTBEAT:
                    if self._drop_if_gone(event):
                        return
                    last_heartbeat = time.monotonic()
                    yield
                live.play(event)
                most_rounds = max(most_rounds, len(self.round.lane.rounds))
                self._note(event)
        self.pace.note(spoken_characters, (time.monotonic() - started) / most_rounds)

    def _should_give_way(self, progress: Progress) -> bool:
        lane = self.round.lane
        if self.is_closing() or not lane.holds(progress.request):
            return True
        can_wait = self.round.chain == UNPLACED and progress.stage in STAGES_THAT_CAN_WAIT
        return can_wait and lane.has_awaited_lines

    def _drop_if_gone(self, progress: Progress) -> bool:
        """Drop a line that was deleted or stopped elsewhere, and return whether it is gone."""
        self.lines.obey_other_servers()
        if progress.request.turn not in self.lines.opened.read().turns:
            self.lines.stop(lambda request: request is progress.request)
        return not self.round.lane.holds(progress.request)

    def _note(self, progress: Progress) -> None:
        """Keep the latest progress, and tell the pages when a line reaches another stage."""
        before = self.round.progress
        self.round.progress = progress
        if not before or (before.request, before.stage) != (progress.request, progress.stage):
            self.lines.note_new_stage()

    def _finish(self, finished: Finished) -> None:
        if finished.failure and self.round.lane.holds(finished.request):
            self._mark_as_failed(finished)
        self.lines.finish(finished.request, finished.failure)

    def _mark_as_failed(self, finished: Finished) -> None:
        opened = self.lines.opened
        try:
            TakeStore(opened).note_failure(finished.request.turn, finished.failure)
        except NotFoundError:  # The conversation has gone, so there is nothing to mark.
            pass
        except CsmError:  # The cause can't be stored, so the pages are told of it.
            self.notifier.send(opened.workspace.key, finished.failure)

    def _abandon(self, cause: str) -> None:
        """Fail the line under way, and drop the others, which would fail for the same cause."""
        if request := next(filter(self.round.lane.holds, self.round.requests), None):
            self._finish(Finished(request, cause))
        self.lines.stop()

"""One conversation's part of the speech queue: which turns want a take, and in what order."""

import threading
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice

from csm_core.studio.conversation.requests import TakeRequest
from csm_core.studio.speech.progress import Progress, Stage
from csm_core.studio.store.opened import OpenConversation
from csm_core.studio.store.workspace import Workspace

LISTED = 4  # of the lines that wait
LOOK_AHEAD = 200  # more lines than one request can hold

Chain = tuple[int, int]  # lines that go one after another: a wave and a run, or one of these
AWAITED, PLAIN = (-2, 0), (-1, 0)


@dataclass(frozen=True)
class QueueStatus:
    turn: str | None  # that is being worked on: an awaited one, or else the earliest begun
    stage: Stage | None
    place: int  # of that turn in the engine's queue
    beside: list[str]  # the other turns that are being worked on
    waiting: int
    awaited: list[str]  # the first of the waiting turns that someone waits to hear
    done: int
    seconds_left: int | None


@dataclass(eq=False)
class Round:
    """The work on the first request of a chain, and on those that can be spoken with it."""

    chain: Chain
    requests: list[TakeRequest]
    progress: Progress | None = None


class Lane:
    """A request stays here until it is finished. It holds no lock: the queue's guards it."""

    def __init__(self, workspace: Workspace, conversation_id: str) -> None:
        self.workspace, self.conversation_id = workspace, conversation_id
        self.opened = OpenConversation(workspace, conversation_id)
        self.rounds: list[Round] = []
        self.most_lines = LOOK_AHEAD  # in a round
        self.failures: dict[str, str] = {}  # by turn
        self.asked_twice: set[str] = set()  # turns that may have changed since their line began
        self.emptied = threading.Event()
        self.done = 0
        self._requests: dict[str, TakeRequest] = {}  # by turn
        self._chains: dict[Chain, dict[str, TakeRequest]] = {}
        self._characters = 0

    def __len__(self) -> int:
        return len(self._requests)

    @property
    def is_awaited(self) -> bool:
        return AWAITED in self._chains

    def holds(self, request: TakeRequest) -> bool:
        return self._requests.get(request.turn) is request

    def requests(self) -> Iterable[TakeRequest]:
        return self._requests.values()

    def under_way(self) -> list[Progress]:
        found = (one.progress for one in sorted(self.rounds, key=lambda one: one.chain != AWAITED))
        return [progress for progress in found if progress and self.holds(progress.request)]

    def next_round(self) -> Round | None:
        """Awaited lines go first, beside a render's runs. Plain ones wait for the runs' end."""
        busy = {one.chain for one in self.rounds}
        parts = sorted((self._chains.keys() | busy) - {AWAITED, PLAIN})
        ready = [chain for chain in parts if chain[0] == parts[0][0] and chain not in busy]
        if busy.isdisjoint((AWAITED, PLAIN)):
            ready = [AWAITED, *(ready if parts else [PLAIN])]
        for chain in filter(self._chains.__contains__, ready):
            most = self.most_lines if chain in (AWAITED, PLAIN) else 1
            return Round(chain, [*islice(self._chains[chain].values(), most)])
        return None

    def is_news(self, request: TakeRequest) -> bool:
        """A turn is here once. Asking for another take replaces what was asked before."""
        return request.again or request.turn not in self._requests

    def add(self, request: TakeRequest) -> None:
        if old := self._requests.get(request.turn):
            self.remove(old)
        self._requests[request.turn] = request
        self._chains.setdefault(_chain_of(request), {})[request.turn] = request
        self._characters += _characters(request)

    def remove(self, request: TakeRequest) -> None:
        if self.holds(request):
            chain = _chain_of(request)
            del self._requests[request.turn], self._chains[chain][request.turn]
            if not self._chains[chain]:
                del self._chains[chain]
            self._characters -= _characters(request)
            self.asked_twice.discard(request.turn)

    def status(self, seconds_a_character: float | None) -> QueueStatus:
        now = self.under_way()
        turns = [progress.request.turn for progress in now]
        return QueueStatus(
            turns[0] if now else None,
            now[0].stage if now else None,
            now[0].place if now else 0,
            turns[1:],
            len(self) - len(now),
            [*islice((t for t in self._chains.get(AWAITED, ()) if t not in turns), LISTED)],
            self.done,
            round(self._characters * seconds_a_character) if seconds_a_character else None,
        )


def _chain_of(request: TakeRequest) -> Chain:
    if request.part:
        return request.part.wave, request.part.run
    return AWAITED if request.awaited else PLAIN


def _characters(request: TakeRequest) -> int:
    return request.characters * (2 if request.then else 1)

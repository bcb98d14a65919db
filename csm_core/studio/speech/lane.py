"""One conversation's part of the speech queue: which turns want a take, and in what order."""

import threading
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain, islice

from csm_core.studio.conversation.schema import TakeRequest
from csm_core.studio.speech.takes import Progress, Stage
from csm_core.studio.store.workspace import Workspace

LISTED = 4  # of the lines that wait
LOOK_AHEAD = 200  # more lines than one request can hold


@dataclass(frozen=True)
class QueueStatus:
    turn: str | None  # that is being worked on
    stage: Stage | None
    place: int  # of that turn in the engine's queue
    waiting: int
    awaited: list[str]  # the first of the waiting turns that someone waits to hear
    done: int
    seconds_left: int | None


class Lane:
    """A request stays here until it is finished. It holds no lock: the queue's guards it."""

    def __init__(self, workspace: Workspace, conversation_id: str) -> None:
        self.workspace, self.conversation_id = workspace, conversation_id
        self.is_running = False
        self.progress: Progress | None = None
        self.most_lines = LOOK_AHEAD  # in a round
        self.failures: dict[str, str] = {}  # by turn
        self.asked_twice: set[str] = set()  # turns that may have changed since their line began
        self.emptied = threading.Event()
        self.done = 0
        self._awaited: dict[str, TakeRequest] = {}  # by turn; these go first
        self._rest: dict[str, TakeRequest] = {}
        self._characters = 0

    def __len__(self) -> int:
        return len(self._awaited) + len(self._rest)

    @property
    def is_awaited(self) -> bool:
        return bool(self._awaited)

    def get(self, turn: str) -> TakeRequest | None:
        return self._awaited.get(turn) or self._rest.get(turn)

    def holds(self, request: TakeRequest) -> bool:
        return self.get(request.turn) is request

    def requests(self) -> Iterable[TakeRequest]:
        return chain(self._awaited.values(), self._rest.values())

    def head(self) -> list[TakeRequest]:
        return [*islice((self._awaited or self._rest).values(), self.most_lines)]

    def is_news(self, request: TakeRequest) -> bool:
        """A turn is here once. Asking for another take replaces what was asked before."""
        return request.again or not self.get(request.turn)

    def add(self, request: TakeRequest) -> None:
        if old := self.get(request.turn):
            self.remove(old)
        (self._awaited if request.awaited else self._rest)[request.turn] = request
        self._characters += request.characters

    def remove(self, request: TakeRequest) -> None:
        if self.holds(request):
            del (self._awaited if request.awaited else self._rest)[request.turn]
            self._characters -= request.characters
            self.asked_twice.discard(request.turn)

    def status(self, seconds_a_character: float | None) -> QueueStatus:
        now = self.progress if self.progress and self.holds(self.progress.request) else None
        turn = now.request.turn if now else None
        return QueueStatus(
            turn,
            now.stage if now else None,
            now.place if now else 0,
            len(self) - bool(now),
            [*islice((other for other in self._awaited if other != turn), LISTED)],
            self.done,
            round(self._characters * seconds_a_character) if seconds_a_character else None,
        )

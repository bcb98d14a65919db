"""One conversation's part of the speech schedule: which turns want a take, and in what order.

An *awaited* line is one that someone is waiting to hear. A render's lines are placed in *sections*,
which are spoken side by side, and in *waves*, which follow one another. See render_plan.py.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from csm_core.jobs import Owner
from csm_core.studio.conversation.requests import TakeRequest
from csm_core.studio.speech.progress import Progress, Stage
from csm_core.studio.speech.render_plan import RenderPlan

LISTED = 4  # the most turns that `QueueStatus.awaited` lists
LOOK_AHEAD = 200  # the most requests in a round, which is more than one call of the model can hold


class Chain(NamedTuple):
    """The key of a group of lines that are spoken in order, since each is context for the next."""

    wave: int
    section: int


# Two special chains. A render's waves count from 0, so these can't clash with them.
AWAITED = Chain(-2, 0)  # the lines that someone is waiting to hear
UNPLACED = Chain(-1, 0)  # the lines of a render that is too short to have sections


@dataclass(frozen=True)
class QueueStatus:
    """What the page shows of a conversation's lines that aren't spoken yet."""

    turn: str | None  # the turn being worked on: an awaited one, or else the earliest begun
    stage: Stage | None
    place: int  # that turn's place in the engine's queue, or 0 if it isn't waiting there
    beside: list[str]  # the other turns that are being worked on
    waiting: int
    awaited: list[str]  # the first few awaited turns that haven't begun
    done: int
    seconds_left: int | None


@dataclass(eq=False)
class Round:
    """The work on the first request of a chain, and on those that can be spoken with it."""

    lane: "Lane"
    chain: Chain
    requests: list[TakeRequest]
    progress: Progress | None = None  # the latest


class Lane:
    """Holds each request until it is finished or stopped. A turn has at most one request."""

    def __init__(self, owner: Owner, conversation_id: str) -> None:
        self.owner = owner
        self.conversation_id = conversation_id
        self.rounds: list[Round] = []  # the rounds that are under way
        self.most_lines = LOOK_AHEAD  # per round; lowered when a GPU quota refuses a larger call
        self.done = 0
        self.failures: dict[str, str] = {}  # error messages, by turn id
        self.characters = 0  # how much text is still to be spoken
        self._requests: dict[str, TakeRequest] = {}  # by turn
        self._chains: dict[Chain, dict[str, TakeRequest]] = {}
        # Turns that were requested again while being spoken, and so may have changed meanwhile.
        self._asked_twice: set[str] = set()

    def __len__(self) -> int:
        return len(self._requests)

    @property
    def is_idle(self) -> bool:
        return not (self._requests or self.rounds)

    @property
    def has_awaited_lines(self) -> bool:
        return AWAITED in self._chains

    def holds(self, request: TakeRequest) -> bool:
        """Tell whether this very request is still wanted: not finished, stopped or replaced."""
        return self._requests.get(request.turn) is request

    def requests(self) -> list[TakeRequest]:
        return list(self._requests.values())

    def add(self, requests: Iterable[TakeRequest]) -> list[TakeRequest]:
        """Queue requests, and return those that are new.

        A request with `again` replaces its turn's request. Any other request for a turn that is
        already here is dropped. If that turn is being spoken, its request then stays queued for one
        more round, which checks whether the new take still fits the turn.
        """
        under_way = {progress.request.turn for progress in self._under_way()}
        added = []
        for request in requests:
            if request.again or request.turn not in self._requests:
                self._put(request)
                added.append(request)
            elif request.turn in under_way:
                self._asked_twice.add(request.turn)
        return added

    def replace(self, old: TakeRequest, new: TakeRequest) -> bool:
        """Replace `old` with `new` if `old` is still wanted, and return whether it was."""
        if not self.holds(old):
            return False
        self._put(new)
        return True

    def stop(self, only: Callable[[TakeRequest], bool] | None = None) -> list[TakeRequest]:
        """Remove all requests or some, and return them. Their rounds end when they notice."""
        stopped = list(filter(only, self.requests()))
        for request in stopped:
            self._remove(request)
        return stopped

    def finish(self, request: TakeRequest, failure: str = "") -> TakeRequest | None:
        """Note that a round has finished a request. Return its turn's remaining request, if any."""
        turn_id = request.turn
        if not self.holds(request):
            return self._requests.get(turn_id)
        if not failure and turn_id in self._asked_twice:
            self._asked_twice.remove(turn_id)
        elif not failure and request.final_placement:
            self._put(RenderPlan.final_request(request))
        else:
            if failure:
                self.failures[turn_id] = failure
            self.done += 1
            self._remove(request)
        return self._requests.get(turn_id)

    def next_round(self) -> Round | None:
        """Return the round that could begin now, without beginning it.

        Awaited lines go first, also beside a render's sections. Only the sections of the earliest
        wave can go, and unplaced lines wait until there are no sections left.
        """
        busy = {running.chain for running in self.rounds}
        sections = sorted((self._chains.keys() | busy) - {AWAITED, UNPLACED})
        candidates = [chain for chain in sections if chain.wave == sections[0].wave]
        if busy.isdisjoint((AWAITED, UNPLACED)):
            candidates = [AWAITED, *(candidates or [UNPLACED])]
        for chain in candidates:
            if chain in self._chains and chain not in busy:
                most = self.most_lines if chain in (AWAITED, UNPLACED) else 1
                return Round(self, chain, list(islice(self._chains[chain].values(), most)))
        return None

    def status(self, seconds_left: int | None) -> QueueStatus:
        under_way = self._under_way()
        turns = [progress.request.turn for progress in under_way]
        awaited = (turn for turn in self._chains.get(AWAITED, ()) if turn not in turns)
        first = under_way[0] if under_way else None
        return QueueStatus(
            turn=first.request.turn if first else None,
            stage=first.stage if first else None,
            place=first.place if first else 0,
            beside=turns[1:],
            waiting=len(self) - len(under_way),
            awaited=list(islice(awaited, LISTED)),
            done=self.done,
            seconds_left=seconds_left,
        )

    def _under_way(self) -> list[Progress]:
        """List the latest progress of each line that is being worked on, an awaited one first."""
        rounds = sorted(self.rounds, key=lambda running: running.chain != AWAITED)
        latest = [running.progress for running in rounds if running.progress]
        return [progress for progress in latest if self.holds(progress.request)]

    def _put(self, request: TakeRequest) -> None:
        if old := self._requests.get(request.turn):
            self._remove(old)
        self._requests[request.turn] = request
        self._chains.setdefault(_chain_of(request), {})[request.turn] = request
        self.characters += _characters_of(request)

    def _remove(self, request: TakeRequest) -> None:
        chain = _chain_of(request)
        del self._requests[request.turn]
        del self._chains[chain][request.turn]
        if not self._chains[chain]:
            del self._chains[chain]
        self.characters -= _characters_of(request)
        self._asked_twice.discard(request.turn)


def _chain_of(request: TakeRequest) -> Chain:
    if request.placement:
        return Chain(request.placement.wave, request.placement.section)
    return AWAITED if request.awaited else UNPLACED


def _characters_of(request: TakeRequest) -> int:
    """Count a line twice if it is to be spoken twice."""
    return 2 * request.characters if request.final_placement else request.characters

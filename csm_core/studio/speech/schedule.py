"""Decides which line is spoken next. It is a state machine, with no thread, lock, clock or disk.

Each conversation has a lane, which offers its next round. Among the offers, awaited lines go first,
and owners take turns, as do one owner's conversations. An owner stands for a workspace, and an
awaited line is one that someone is waiting to hear.
"""

from collections import Counter
from collections.abc import Callable

from csm_core.jobs import Owner
from csm_core.studio.speech.lane import AWAITED, Lane, Round

#: Once this many rounds of other people's awaited lines have overtaken an owner, that owner goes
#: first. So a render can't starve.
PATIENCE = 16


class SpeechSchedule:
    """Holds every conversation's lane, and remembers whose turn it is."""

    def __init__(self) -> None:
        self._lanes: dict[tuple[Owner, str], Lane] = {}  # the one that has waited longest first
        self._rounds_begun = 0
        self._last_served: dict[Owner, int] = {}  # the number of each owner's latest round
        # How many rounds of awaited lines have overtaken each owner since their latest round.
        self._overtaken: Counter[Owner] = Counter()

    def find(self, owner: Owner, conversation_id: str) -> Lane | None:
        return self._lanes.get((owner, conversation_id))

    def lane_for(self, owner: Owner, conversation_id: str) -> Lane:
        """Return a conversation's lane, which is made if it has none."""
        return self._lanes.setdefault((owner, conversation_id), Lane(owner, conversation_id))

    def running(self) -> Counter[Owner]:
        """Count each owner's rounds that are under way."""
        return Counter(lane.owner for lane in self._lanes.values() for _ in lane.rounds)

    def slots_in_use(self) -> int:
        """Count the rounds that need the engine. One that waits for a transcript doesn't."""
        rounds = [running for lane in self._lanes.values() for running in lane.rounds]
        stages = [running.progress.stage if running.progress else None for running in rounds]
        return sum(stage != "transcribing" for stage in stages)

    def begin_round(self, may_begin: Callable[[Round], bool]) -> Round | None:
        """Begin the most urgent of the rounds that are ready and allowed, if there is one."""
        offers = [lane.next_round() for lane in self._lanes.values()]
        ready = [offer for offer in offers if offer and may_begin(offer)]
        if not ready:
            return None
        chosen = min(ready, key=self._urgency)
        lane = chosen.lane
        lane.rounds.append(chosen)

        if chosen.chain == AWAITED:
            self._overtaken.update({offer.lane.owner for offer in ready})
        del self._overtaken[lane.owner]
        self._rounds_begun += 1
        self._last_served[lane.owner] = self._rounds_begun
        key = lane.owner, lane.conversation_id
        self._lanes[key] = self._lanes.pop(key)  # Move the lane to the back.
        return chosen

    def end_round(self, ended: Round) -> None:
        """Free a round's slot. The requests that it hasn't finished wait for another round."""
        ended.lane.rounds.remove(ended)

    def close_if_idle(self, lane: Lane) -> bool:
        """Forget a lane that has nothing left to do, and return whether this call has done so."""
        if not lane.is_idle or self.find(lane.owner, lane.conversation_id) is not lane:
            return False
        del self._lanes[lane.owner, lane.conversation_id]
        if all(other.owner != lane.owner for other in self._lanes.values()):
            self._last_served.pop(lane.owner, None)
            del self._overtaken[lane.owner]
        return True

    def _urgency(self, offer: Round) -> tuple[bool, bool, int]:
        """Return a key by which the most urgent offer sorts first."""
        owner = offer.lane.owner
        can_wait = self._overtaken[owner] < PATIENCE
        return can_wait, offer.chain != AWAITED, self._last_served.get(owner, 0)

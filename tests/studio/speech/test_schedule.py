"""The speech schedule under random interleavings of all that can happen to it."""

from collections import Counter
from itertools import count
from random import Random

import pytest

from csm_core.jobs import Owner
from csm_core.studio.conversation.requests import Placement, TakeRequest
from csm_core.studio.speech.lane import AWAITED, UNPLACED
from csm_core.studio.speech.progress import Progress
from csm_core.studio.speech.schedule import PATIENCE, SpeechSchedule

OWNERS = [Owner(name) for name in ("ann", "bob", "cy")]
CONVERSATIONS = [(owner, name) for owner in OWNERS for name in ("first", "second")]


class Simulation:
    """Plays the people and the rounds. A line is known by its `made`, which no other line has."""

    def __init__(self, random):
        self.random = random
        self.slots = random.choice([1, 2, 8])
        self.schedule = SpeechSchedule()
        self.numbers = count(1)
        self.rounds = []
        self.open_lines = {}  # by conversation and turn
        self.endings = Counter()  # by line
        self.accepted = set()
        self.passed_over = Counter()  # rounds that others have begun while an owner was ready

    def lanes(self):
        lanes = (self.schedule.find(*key) for key in CONVERSATIONS)
        return [lane for lane in lanes if lane is not None]

    def type_a_line(self):
        self._ask([self._request(awaited=True, again=True)])

    def render(self):
        again = self.random.random() < 0.3
        has_sections = self.random.random() < 0.5
        requests = [self._request(again=again) for _ in range(self.random.randint(1, 8))]
        if has_sections:
            requests = [self._placed(request) for request in requests]
        self._ask(list({request.turn: request for request in requests}.values()))

    def stop(self):
        if lanes := self.lanes():
            lane = self.random.choice(lanes)
            only = self.random.choice([None, lambda request: request.made % 2])
            for request in lane.stop(only):
                self._end(lane, request)
            self.schedule.close_if_idle(lane)

    def begin_a_round(self):
        if len(self.rounds) == self.slots:
            return
        offers = [offer for lane in self.lanes() if (offer := lane.next_round())]
        begun = self.schedule.begin_round(lambda _: True)
        assert bool(begun) == bool(offers)
        if not begun:
            return
        self._check_order(begun, offers)
        self.rounds.append(begun)
        begun.progress = Progress(begun.requests[0], "speaking")

    def end_a_round(self):
        """A round finishes some lines, or none, as when the engine is busy."""
        if not self.rounds:
            return
        ended = self.rounds.pop(self.random.randrange(len(self.rounds)))
        lane = ended.lane
        for request in ended.requests[: self.random.choice([0, 1, 1, 1, 3])]:
            was_held, done = lane.holds(request), lane.done
            following = lane.finish(request, self.random.choice(["", "", "", "It failed."]))
            is_over = was_held and following is None
            assert lane.done == done + is_over
            if is_over:
                self._end(lane, request)
        self.schedule.end_round(ended)
        self.schedule.close_if_idle(lane)

    def check_lanes(self):
        held = {
            (lane.owner, lane.conversation_id, request.turn): request.made
            for lane in self.lanes()
            for request in lane.requests()
        }
        assert held == self.open_lines
        for lane in self.lanes():
            chains = [running.chain for running in lane.rounds]
            assert len(set(chains)) == len(chains)
            assert not {AWAITED, UNPLACED} <= set(chains)
            assert lane.characters == sum(
                20 if request.final_placement else 10 for request in lane.requests()
            )

    def _check_order(self, begun, offers):
        owner = begun.lane.owner
        if begun.chain != AWAITED and any(offer.chain == AWAITED for offer in offers):
            assert self.passed_over[owner] >= PATIENCE, "an awaited line goes next"
        if placement := begun.requests[0].placement:
            waves = [one.placement.wave for one in begun.lane.requests() if one.placement]
            assert placement.wave == min(waves)
        self.passed_over.update({offer.lane.owner for offer in offers})
        del self.passed_over[owner]
        longest = max(self.passed_over.values(), default=0)
        assert longest <= PATIENCE + 2 * len(OWNERS), "nothing starves"

    def _request(self, **fields):
        turn = f"{self.random.randrange(30):012x}"
        return TakeRequest(turn=turn, made=next(self.numbers), characters=10, **fields)

    def _placed(self, request):
        placement = Placement(wave=self.random.randrange(2), section=self.random.randrange(3))
        final = self.random.choice([None, None, Placement(wave=2)])
        return request.replace(placement=placement, final_placement=final)

    def _ask(self, requests):
        lane = self.schedule.lane_for(*self.random.choice(CONVERSATIONS))
        for request in lane.add(requests):
            key = lane.owner, lane.conversation_id, request.turn
            if key in self.open_lines:
                assert request.again
                self.endings[self.open_lines[key]] += 1
            self.open_lines[key] = request.made
            self.accepted.add(request.made)

    def _end(self, lane, request):
        assert self.open_lines.pop((lane.owner, lane.conversation_id, request.turn)) == request.made
        self.endings[request.made] += 1
        if not any(other.owner == lane.owner and len(other) for other in self.lanes()):
            del self.passed_over[lane.owner]


@pytest.mark.parametrize("first_seed", [0, 50, 100])
def test_every_line_ends_once_nothing_starves_and_awaited_lines_go_next(first_seed):
    for seed in range(first_seed, first_seed + 50):
        random = Random(seed)
        world = Simulation(random)
        weights = {
            world.type_a_line: random.choice([1, 12]),
            world.render: 1,
            world.stop: 0.3,
            world.begin_a_round: 8,
            world.end_a_round: 8,
        }
        for happen in random.choices(list(weights), list(weights.values()), k=300):
            happen()
            world.check_lanes()
        for _ in range(5000):
            if not world.lanes():
                break
            world.begin_a_round()
            world.end_a_round()
        assert (world.lanes(), world.open_lines) == ([], {}), seed
        assert world.endings == Counter(world.accepted), seed


def test_a_render_gets_its_turn_among_endless_awaited_lines():
    schedule = SpeechSchedule()
    ann, bob = (schedule.lane_for(owner, "talk") for owner in OWNERS[:2])
    ann.add([TakeRequest(turn="a" * 12, made=0)])
    bob.add([TakeRequest(turn="b" * 12, made=0, awaited=True)])
    served = []
    for _ in range(PATIENCE + 2):  # No round finishes its line, so both keep waiting.
        begun = schedule.begin_round(lambda _: True)
        served.append(begun.lane)
        schedule.end_round(begun)
    assert served == [*[bob] * PATIENCE, ann, bob]

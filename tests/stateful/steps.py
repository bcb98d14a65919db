"""The test's own record of what each step of undo and redo must lead to."""

from dataclasses import dataclass

from tests.stateful.state import State


@dataclass
class Expectation:
    state: State  # from before the step
    touched: set  # the keys of the things that the step changed
    #: Whether all else must be as in that state too, once the steps above this one are taken.
    is_whole: bool = True


class Expectations:
    def __init__(self, world):
        self._world = world
        self._by_step = {}
        self.stacks = world.steps()

    def note(self, before, after, is_background=False):
        """Learn which steps an action has made, joined or dropped."""
        old, self.stacks = self.stacks, self._world.steps()
        for stack, steps in self.stacks.items():
            for step, size in steps.items():
                if step not in old[stack]:
                    self._by_step[step] = Expectation(before, set())
                elif size == old[stack][step]:
                    continue
                self._by_step[step].touched |= before.differences(after)
                if is_background:
                    self._loosen(self.stacks["redo"])

    def check_taken(self, stack, before, after):
        """Check the undo or redo that has just been made."""
        (step,) = self.stacks[stack].keys() - self._world.steps()[stack].keys()
        expected = self._by_step[step]
        later = [other for other in self.stacks[stack] if other > step]
        assert before.differences(after) <= expected.touched
        for key in expected.touched:
            after.check_is_as_in(expected.state, key)
        if expected.is_whole and not later:  # so n steps lead to the state of n steps ago
            assert after.order == expected.state.order
            for key in after.differences(expected.state):
                after.check_is_as_in(expected.state, key)
        self._loosen(later)

    def check_oldest_expired(self):
        """Check that a sweep has taken steps only from the bottom of each stack."""
        old, self.stacks = self.stacks, self._world.steps()
        for stack, steps in self.stacks.items():
            assert list(steps) == list(old[stack])[len(old[stack]) - len(steps) :]

    def _loosen(self, steps):
        for step in steps:
            self._by_step[step].is_whole = False

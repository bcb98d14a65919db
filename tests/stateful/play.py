"""One random history of a conversation, with every promise checked after each operation."""

import io
import json
import re
from collections import Counter
from zipfile import ZipFile

import soundfile

from csm_core import limits
from csm_core.errors import InputError
from csm_core.studio.export.exports import Export, write_export
from csm_core.studio.export.project import import_project
from csm_core.studio.store.workspace import Workspace
from tests.stateful import tones
from tests.stateful.actions import ACTIONS
from tests.stateful.state import TYPED, State
from tests.stateful.steps import Expectations
from tests.stateful.world import Tab

FULL = 14  # turns, beyond which some are deleted, so that the actions keep meeting each other


class Play:
    def __init__(self, world):
        self.world, self.random = world, world.random
        self.id = world.client.post("/studio/conversations").json()
        self.tabs = [Tab(world, self.id, page) for page in ("first", "second")]
        self.state = State(self.tabs[0])
        self.expectations = Expectations(world)
        self.log = []
        self.done = Counter()  # the operations that had an effect, by name
        self._words = self._tones = 0
        self._last_turn = None
        self._may_lose, self._agreed_to_lose = set(), set()
        self._sounds = {}  # of each take that has been seen
        self._tones_by_file = {}

    def run(self, operations):
        kinds = {
            self.act: 46,
            self.take_steps: 10,
            self.go_on_in_the_background: 24,
            self.export: 1.5,
            self.let_time_pass: 1,
            self.act_under_a_wrong_clock: 0.5,
            self.restart: 0.5,
        }
        while len(self.log) < operations:
            self.random.choices(list(kinds), list(kinds.values()))[0]()

    # The operations

    def act(self):
        tab = self._tab()
        (action,) = self.random.choices(ACTIONS, [one.weight for one in ACTIONS])
        if len(self.state.order) > FULL:
            (action,) = (one for one in ACTIONS if one.act.__name__ == "delete")
        self._may_lose = set()
        response = action.act(self, tab)
        if response is None:
            return
        name = action.act.__name__
        before, after = self._look(f"{tab.page}: {name}", response)
        if response.status_code == 200:
            self.done[name] += 1
        else:
            assert after.view == before.view
        if not action.removes_words:
            assert before.typed_words() - after.typed_words() <= self._may_lose
        if not action.adds_sound:
            self._check_no_sound_came_back(before, after)
        self.expectations.note(before, after)

    def take_steps(self):
        """Undo a few steps, or redo a few, or both, while background work may land."""
        tab, count = self._tab(), self.random.choice([1, 1, 1, 2, 3, 8])
        for stack in self.random.choice([["undo"], ["redo"], ["undo", "redo"], ["undo", "redo"]]):
            for _ in range(count):
                if self.random.random() < 0.4:
                    self.go_on_in_the_background()
                if self.expectations.stacks[stack]:
                    self._take_a_step(tab, stack)

    def _take_a_step(self, tab, stack):
        latest = max(self.expectations.stacks[stack], default=None)
        step = self.random.choice([None, latest])  # the tab's own, or whoever made the latest
        response = tab.send("POST", f"/history/{stack}", step=step)
        before, after = self._look(f"{tab.page}: {stack} {step}", response)
        if response.is_success:
            self.done[stack] += 1
            self.expectations.check_taken(stack, before, after)
        else:
            assert after.view == before.view
            assert (stack, step) != ("undo", latest), "the latest step can always be undone"
        self.expectations.note(before, after)

    def go_on_in_the_background(self):
        work = self.random.choice([self.world.listen, self.world.speak, self.world.speak])
        for _ in range(self.random.choice([1, 2, 8])):
            stamp = self.world.workspace.stamp()
            work()
            if self.world.workspace.stamp() != stamp:  # one landing is judged at a time
                break
        before, after = self._look(work.__name__)
        if before.differences(after):
            self.done[work.__name__] += 1
        assert before.typed_words() - after.typed_words() <= self._agreed_to_lose
        self._check_no_sound_came_back(before, after)
        self.expectations.note(before, after, is_background=True)

    def restart(self):
        conversations = self.world.workspace.conversations
        kept_up = conversations.snapshot(self.id).index
        jobs = self._jobs_under_way()
        self.world.start()
        assert self._jobs_under_way() <= jobs
        assert {job for job in jobs if self._is_still_wanted(job)} <= self._jobs_under_way()
        rebuilt = conversations.snapshot(self.id).index
        assert (+kept_up.lines, kept_up.best) == (+rebuilt.lines, rebuilt.best)
        before, after = self._look("restart")
        assert after.view == before.view
        self.done["restart"] += 1

    def _jobs_under_way(self):
        jobs = self.world.studio.jobs.find()
        return {(job.kind.name, job.subject) for job in jobs}

    def _is_still_wanted(self, job):
        kind, take_id = job
        return take_id in self.state.takes if kind == "listening" else False

    def let_time_pass(self):
        seconds = self.random.choice(
            [120, 1800, limits.UNDO_SECONDS - 60, limits.UNDO_SECONDS + 60]
        )
        self.world.workspace.sweep(self.world.now)
        self.expectations.check_oldest_expired()
        self.world.now += seconds
        self.world.workspace.sweep(self.world.now)
        before, after = self._look(f"{seconds} s pass")
        assert after.view == before.view
        self.expectations.check_oldest_expired()
        assert all(self.world.workspace.files.is_whole(t["audio"]) for t in after.takes.values())
        if seconds > limits.UNDO_SECONDS:  # then all that was removed has left the disk
            stored = self.world.database.read_bytes().decode("latin-1")
            assert {word for word in TYPED.findall(stored) if word not in str(after.view)} == set()
            self.done["an hour"] += 1
        self.take_steps()

    def act_under_a_wrong_clock(self):
        error = self.random.choice([-2 * limits.UNDO_SECONDS, 400 * 24 * 3600])
        self.world.now += error
        self.act()
        self.world.now -= error

    def export(self):
        """A project holds no sound of other turns, and opens elsewhere with the same words."""
        world = self.world
        staleness = world.studio.staleness(
            world.workspace, world.workspace.conversations.snapshot(self.id)
        )
        exported = [self.state.turns[one] for one in self.state.order]
        exported = [turn for turn in exported if turn["in_export"]]
        self.log.append("export")
        with world.workspace.files.scratch() as folder:
            path, _ = write_export(staleness, world.workspace.files, Export(kind="project"), folder)
            elsewhere = Workspace(folder / "elsewhere")
            copy = elsewhere.conversations.get(import_project(elsewhere, path, "It"))
            assert [copy.text_of(turn) for turn in copy.in_order()] == [t["text"] for t in exported]
            self._check_recordings_in(path, exported)
            try:
                path, _ = write_export(staleness, world.workspace.files, Export(kind="txt"), folder)
            except InputError:  # nothing has been spoken
                return
            said = [self.state.takes[turn["chosen"]]["text"] for turn in exported if turn["chosen"]]
            labels = [line.split("\t")[2] for line in path.read_text().splitlines()]
            for label, text in zip(labels, filter(None, said), strict=True):
                assert text in (label, label.partition(": ")[2])  # A label may begin with a name.
        self.done["export"] += 1

    # What the actions choose from

    def new_word(self):
        self._words += 1
        return f"zu{tones.spelt(self._words)}x"

    def new_tones(self):
        """Return up to four tones that no recording has had, or none if all are spent."""
        first, self._tones = self._tones, self._tones + 4
        return list(range(first, min(first + self.random.choice([1, 3, 4]), tones.TONES)))

    def may_lose(self, text):
        self._may_lose |= set(TYPED.findall(text))

    def agree_to_lose(self, text):
        self._agreed_to_lose |= set(TYPED.findall(text))

    def speaker(self, tab):
        return self.random.choice(tab.speakers)["id"]

    def turn(self, tab, kinds=("speech", "direction", "pause")):
        views = [tab.turns[turn_id] for turn_id in tab.order]
        return self._one_of_the_turns([view for view in views if view["turn"]["kind"] in kinds])

    def some_turns(self, tab):
        return self.random.sample(tab.order, min(self.random.choice([1, 1, 2]), len(tab.order)))

    def take(self, tab):
        views = [tab.turns[turn_id] for turn_id in tab.order]
        return self._one_of([one["take"]["id"] for view in views for one in view["takes"]])

    def recording(self, tab):
        recorded = {take["turn"] for take in State(tab).recordings()}
        view = self._one_of_the_turns([tab.turns[one] for one in tab.order if one in recorded])
        return view and view["turn"]["chosen"]

    def _one_of_the_turns(self, views):
        """Often choose the turn of the last action again, as faults lie where actions meet."""
        again = [view for view in views if view["turn"]["id"] == self._last_turn]
        view = self._one_of(again if again and self.random.random() < 0.6 else views)
        self._last_turn = view and view["turn"]["id"]
        return view

    def _one_of(self, things):
        return self.random.choice(things) if things else None

    def _tab(self):
        """Return a tab, which now and then hasn't yet heard of the latest changes."""
        tab = self.random.choices(self.tabs, [3, 1])[0]
        if self.random.random() < 0.85:
            tab.refresh()
            assert tab.view == self.state.view
        return tab

    # The checks

    def _look(self, what, response=None):
        """Open the conversation anew, check it, and return its states before and now."""
        status = response.status_code if response is not None else 200
        route = str(getattr(response, "url", "")).partition(self.id)[2]
        self.log.append(f"{what} {re.sub('cursor=[^&]*', '', route)} -> {status}")
        assert status in (200, 400, 404, 409)
        tab = Tab(self.world, self.id, "")
        before, self.state = self.state, State(tab)
        self.state.check()
        for take_id, take in self.state.takes.items():
            sound = json.dumps([take[name] for name in ("audio", "samples", "generation", "turn")])
            assert self._sounds.setdefault(take_id, sound) == sound
        return before, self.state

    def _check_no_sound_came_back(self, before, after):
        for flag in (None, "in_export", "in_context"):
            was_there = self._tones_of(before.recordings(flag), least_windows=1)
            assert self._tones_of(after.recordings(flag)) <= was_there

    def _check_recordings_in(self, project, exported):
        recorded = [self.state.takes[turn["recorded"]] for turn in exported if turn["recorded"]]
        with ZipFile(project) as archive:
            for recording in json.loads(archive.read("project.json"))["recordings"]:
                for name in (recording["audio"], recording["original"]):
                    audio = soundfile.read(io.BytesIO(archive.read(f"files/{name}")))[0]
                    found = {tone for tone, _, _ in tones.tones_in(audio)}
                    assert found <= self._tones_of(recorded, least_windows=1)

    def _tones_of(self, takes, least_windows=tones.CLEAR_WINDOWS):
        found = set()
        for key in ((take["audio"], least_windows) for take in takes):
            if key not in self._tones_by_file:
                audio = self.world.workspace.files.audio(key[0])[:]
                self._tones_by_file[key] = {one[0] for one in tones.tones_in(audio, least_windows)}
            found |= self._tones_by_file[key]
        return found

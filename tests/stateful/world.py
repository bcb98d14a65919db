"""A studio behind its real routes, whose background work and clock move only when they are told."""

import sqlite3
import time
from contextlib import ExitStack, closing

from fastapi import FastAPI
from fastapi.testclient import TestClient
from starlette.middleware import Middleware

from csm_core.jobs import one_step, registry
from csm_core.studio import studio as studio_module
from csm_core.studio.recordings import splitting
from csm_core.studio.recordings.listening import LISTENING
from csm_core.studio.speech import queue, rounds, takes
from csm_core.studio.store import snapshots
from csm_core.synthesis.loader import ModelLoader
from csm_core.synthesis.model_spec import ModelSpec
from csm_core.web.address import Address
from csm_core.web.api.routes import all_routes
from csm_core.web.middleware.access import Access
from tests.stateful import tones


class HeldWorkers:
    """Holds the jobs on recordings. Others have someone waiting for them, and run at once."""

    def __init__(self):
        self.held = []

    def run(self, task):
        if task.job.kind == LISTENING:
            self.held.append(task)
            task.job.on_cancel = lambda: self.step(task)
            return
        while not task.job.is_done:
            task.step()

    def step(self, task):
        task.step()
        if task.job.is_done:
            self.held.remove(task)


class World(ExitStack):
    def __init__(self, folder, monkeypatch, random):
        super().__init__()
        self.folder, self.random = folder, random
        self.now = time.time()
        self.synthesizer = tones.HummingSynthesizer()
        monkeypatch.setattr(time, "time", self._tick)
        monkeypatch.setattr(splitting, "diarize", tones.diarize)
        monkeypatch.setattr(studio_module, "Transcriber", self._transcriber)
        monkeypatch.setattr(studio_module.SpeakerModel, "encoder", lambda _: one_step(lambda: None))
        monkeypatch.setattr(registry, "Workers", HeldWorkers)
        monkeypatch.setattr(registry, "SHOWN_AFTER_SECONDS", 0)
        monkeypatch.setattr(queue.SpeechQueue, "dispatch", lambda _: None)
        for module in (rounds, takes):  # so that a round stops after each of its events
            monkeypatch.setattr(module, "HEARTBEAT", 0)
        self._starts = 0
        self.start()

    def start(self):
        """Start the studio, as after a kill: all that it had only in memory is gone."""
        self.close()
        snapshots._kept.clear()
        models = ModelLoader(ModelSpec("practice"), lambda **_: self.synthesizer)
        models.load()
        self.studio = studio_module.Studio(models, self.folder)
        self.workspace = self.studio.owner()
        self.rounds = []
        self.callback(self.rounds.clear)
        self._starts += 1
        self.studio.jobs.server = f"server {self._starts}"
        self.studio.resume(self.workspace, is_alive=lambda _: False)
        access = Middleware(Access, studio=self.studio, address=Address())
        app = FastAPI(routes=all_routes(), middleware=[access])
        self.client = self.enter_context(TestClient(app, base_url="http://127.0.0.1"))

    def listen(self):
        """Take one step of one job on a recording."""
        workers = self.studio.jobs._workers
        if workers.held:
            workers.step(self.random.choice(workers.held))

    def speak(self):
        """Go on to the next event of one round of the speech queue."""
        if len(self.rounds) < 2 and (
            begun := self.studio.queue._round_for(self.workspace.job_owner)
        ):
            self.rounds.append(begun)
        if self.rounds:
            chosen = self.random.choice(self.rounds)
            if next(chosen, "ended") == "ended":
                self.rounds.remove(chosen)

    @property
    def database(self):
        return self.workspace.folder / "studio.sqlite3"

    def steps(self):
        """Return each stack's steps, the oldest first, with how many reversals each holds."""
        stacks = {"undo": {}, "redo": {}}
        query = """SELECT step, stack, count(subject) FROM history LEFT JOIN reversals USING (step)
            GROUP BY step ORDER BY step"""
        with closing(sqlite3.connect(self.database)) as db:
            for step, stack, size in db.execute(query):
                stacks[stack][step] = size
        return stacks

    def _tick(self):
        self.now += 0.001
        return self.now

    def _transcriber(self, jobs, _device):
        return tones.ToneTranscriber(jobs, self.synthesizer, self.random)


class Tab:
    """Knows of the conversation only what the routes have told it, as the page's script does."""

    def __init__(self, world, conversation_id, page):
        self.world, self.page = world, page
        self.path = f"/studio/conversations/{conversation_id}"
        self.cursor, self.turns = "", {}
        self.refresh()

    def refresh(self):
        assert self.send("GET", "").status_code == 200

    def send(self, method, route, json=None, content=None, **query):
        query = {name: value for name, value in query.items() if value is not None}
        response = self.world.client.request(
            method,
            self.path + route,
            params={"cursor": self.cursor, **query},
            headers={"x-studio-page": self.page},
            json=json,
            content=content,
        )
        answer = response.json()
        if response.is_success and isinstance(answer, dict):
            self._apply(answer.get("changes", answer))
        return response

    def _apply(self, changes):
        self.cursor, self.title = changes["cursor"], changes["title"]
        self.turns |= {view["turn"]["id"]: view for view in changes["turns"]}
        if changes["speakers"] is not None:
            self.speakers = changes["speakers"]
        if changes["order"] is not None:
            self.order = changes["order"]
            self.turns = {turn_id: self.turns[turn_id] for turn_id in self.order}

    @property
    def view(self):
        return self.title, self.speakers, self.order, self.turns

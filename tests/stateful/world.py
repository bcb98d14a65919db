"""A studio behind its real routes, whose background work and clock move only when they are told."""

import sqlite3
import time
from contextlib import ExitStack, closing

from fastapi import FastAPI
from fastapi.testclient import TestClient
from starlette.middleware import Middleware

from csm_core.jobs import BackgroundJob
from csm_core.studio import studio as studio_module
from csm_core.studio.recordings import splitting
from csm_core.studio.speech import queue, takes
from csm_core.studio.store import snapshots
from csm_core.synthesis.loader import ModelLoader
from csm_core.synthesis.model_spec import ModelSpec
from csm_core.web.address import Address
from csm_core.web.api.routes import all_routes
from csm_core.web.middleware.access import Access
from tests.stateful import tones


class HeldJobs:
    """Holds the jobs on recordings. Others have someone waiting for them, and run at once."""

    def __init__(self):
        self.held = []

    def submit(self, _owner, steps):
        job = BackgroundJob(steps)
        if steps.__qualname__.startswith("Recordings."):
            self.held.append(job)
            return job
        while not job.future.done():
            job.step()
        return job


class World(ExitStack):
    def __init__(self, folder, monkeypatch, random):
        super().__init__()
        self.folder, self.random = folder, random
        self.now = time.time()
        self.synthesizer = tones.HummingSynthesizer()
        monkeypatch.setattr(time, "time", self._tick)
        monkeypatch.setattr(splitting, "diarize", tones.diarize)
        monkeypatch.setattr(studio_module, "Transcriber", self._transcriber)
        monkeypatch.setattr(studio_module.SpeakerModel, "encoder", lambda _: None)
        monkeypatch.setattr(queue.SpeechQueue, "dispatch", lambda _: None)
        for module in (queue, takes):  # so that a round stops after each of its events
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
        self.studio.queue.server = f"server {self._starts}"
        self.studio.queue.resume(self.workspace, is_alive=lambda _: False)
        access = Middleware(Access, studio=self.studio, address=Address())
        app = FastAPI(routes=all_routes(), middleware=[access])
        self.client = self.enter_context(TestClient(app, base_url="http://127.0.0.1"))

    def listen(self):
        """Take one step of one job on a recording."""
        if held := self.studio.transcriber.jobs.held:
            job = self.random.choice(held)
            job.step()
            if job.future.done():
                held.remove(job)
                job.future.result()

    def speak(self):
        """Go on to the next event of one round of the speech queue."""
        if len(self.rounds) < 2 and (begun := self.studio.queue._begin_round()):
            self.rounds.append(self.studio.queue._round(*begun))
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

    def _transcriber(self, _device):
        transcriber = tones.ToneTranscriber(self.synthesizer, self.random)
        transcriber.jobs = HeldJobs()
        return transcriber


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

"""Does over HTTP what the page's scripts do, with cookies of its own."""

import json
import secrets

import httpx


class Client(httpx.Client):
    def __init__(self, url):
        super().__init__(base_url=url, timeout=90, headers={"x-studio-page": secrets.token_hex(6)})
        self.get("/")

    def call(self, method, path, /, **fields):
        body = fields if method in ("POST", "PUT", "PATCH") else None
        return self.request(method, f"/studio/{path}", json=body).raise_for_status().json()

    def new(self):
        return self.call("POST", "conversations")

    def event(self, name, *inputs):
        """One of the page's Gradio events. Returns its outputs."""
        answer = self.post(f"/gradio_api/run/page_{name}", json={"data": inputs})
        return answer.raise_for_status().json()["data"]

    def listed(self):
        return [key for _, key in self.event("list_saved", "", "")[0]["choices"]]

    def upload(self, content, name="clip.flac"):
        return self.post("/gradio_api/upload", files={"files": (name, content)})

    def file(self, path):
        """An upload, as an event takes it."""
        return {"path": path, "meta": {"_type": "gradio.FileData"}}

    def speaker(self, conversation, number):
        """Return the id of the speaker in this place of the cast."""
        return self.call("GET", f"conversations/{conversation}")["speakers"][number]["id"]

    def record(self, conversation, content, name="clip.flac", **fields):
        path = f"/studio/conversations/{conversation}/recordings"
        return self.post(path, content=content, params={"name": name, **fields})

    def transcribe(self, content):
        return self.post("/v1/audio/transcriptions", files={"file": ("clip.flac", content)})

    def export(self, conversation, kind="wav"):
        """Presses Download on the Export tab, and returns the note that it shows."""
        return self.event("export", conversation, kind, "", "0.3", "mix", 24_000, True, False)[-1]

    def events(self, conversation):
        path = f"/studio/conversations/{conversation}/events"
        with self.stream("GET", path) as response:
            for line in filter(None, response.raise_for_status().iter_lines()):
                yield json.loads(line.removeprefix("data:"))

    def speak(self, conversation, text, **fields):
        """Types a line, and yields the events that follow until nothing is queued."""
        path, events = f"conversations/{conversation}", self.events(conversation)
        first = next(event for event in events if event["kind"] != "sound")  # an earlier line's
        assert first["kind"] == "state", first
        cursor = first["changes"]["cursor"]
        typed = self.call("POST", f"{path}/lines?cursor={cursor}", text=text, **fields)
        yield {"kind": "answer", "changes": typed}
        revision = 0
        for event in events:
            yield event
            if event["kind"] == "state":
                revision = event["changes"]["revision"] if event["changes"] else revision
                if revision > int(cursor.partition(":")[0]) + 1 and not event["queue"]:
                    return

    def turns(self, conversation):
        """Each with its text, need, failure and takes."""
        changes = self.call("GET", f"conversations/{conversation}")
        views = {view["turn"]["id"]: view for view in changes["turns"]}
        return [
            view["turn"] | view | {"takes": [take["take"] for take in view["takes"]]}
            for view in map(views.get, changes["order"])
        ]

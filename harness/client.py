"""Does over HTTP what the page's scripts do, with cookies of its own."""

import json
import secrets

import httpx


class Client(httpx.Client):
    def __init__(self, url):
        super().__init__(base_url=url, timeout=90)
        self.get("/")

    def call(self, method, path, /, **fields):
        body = fields if method in ("POST", "PUT", "PATCH") else None
        return self.request(method, f"/studio/{path}", json=body).raise_for_status().json()

    def new(self):
        return self.call("POST", "conversations")

    def listed(self):
        return [one["id"] for one in self.call("POST", "conversations/search")]

    def upload(self, kind, content, name="clip.flac"):
        return self.post(f"/studio/uploads/{kind}", content=content, params={"name": name})

    def record(self, conversation, content, name="clip.flac", **fields):
        path = f"/studio/conversations/{conversation}/recordings"
        return self.post(path, content=content, params={"name": name, **fields})

    def events(self, conversation, **query):
        path = f"/studio/conversations/{conversation}/events"
        with self.stream("GET", path, params=query) as response:
            for line in filter(None, response.raise_for_status().iter_lines()):
                yield json.loads(line.removeprefix("data:"))

    def speak(self, conversation, text, **fields):
        """Types a line, and yields the events that follow until nothing is queued."""
        page, path = secrets.token_hex(6), f"conversations/{conversation}"
        events = self.events(conversation, page=page)
        cursor = next(events)["changes"]["cursor"]
        typed = self.call("POST", f"{path}/lines?cursor={cursor}", text=text, page=page, **fields)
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

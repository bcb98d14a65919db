"""A studio on a free port, in this process or in one of its own."""

import json
import os
import secrets
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import psutil

from csm_core.web.address import Address
from csm_core.web.server import running

ROOT = Path(__file__).parents[2]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def eventually(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never came true"
        time.sleep(0.02)
    return result


class SharedAddress(Address):
    """Served as to strangers, though it listens on loopback."""

    local = False


@contextmanager
def serving(studio, address=None):
    with running(studio, address or Address(port=free_port())) as page:
        yield page.local_url


@contextmanager
def server_process(
    data_dir, port, command=(sys.executable, ROOT / "app.py"), log=None, **variables
):
    options = ["--model", "practice", "--data-dir", data_dir, "--port", str(port)]
    process = subprocess.Popen(
        [*command, *options], env=os.environ | variables, cwd=data_dir, stdout=log, stderr=log
    )

    def ready():
        assert process.poll() is None
        with suppress(httpx.TransportError):
            return httpx.get(f"http://127.0.0.1:{port}/health").json()["ready"]

    try:
        eventually(ready)
        yield process
    finally:
        with suppress(psutil.NoSuchProcess):
            for fork in psutil.Process(process.pid).children():
                fork.kill()
        process.kill()
        process.wait()


class Client(httpx.Client):
    """Does what the page's scripts do, with cookies of its own."""

    def __init__(self, url):
        super().__init__(base_url=url, timeout=90)
        self.get("/")

    def call(self, action, /, **fields):
        return self.post(f"/studio/api/{action}", json=fields).raise_for_status().json()

    def upload(self, kind, content, name="clip.flac", **fields):
        return self.post(f"/studio/upload/{kind}", content=content, params={"name": name, **fields})

    def speak(self, **order):
        """The messages of the page's Gradio event, as they come."""
        events = self.get("/config").json()["dependencies"]
        (index,) = (event["id"] for event in events if event["api_name"] == "page_speak")
        session = {"session_hash": (run := secrets.token_hex(8))}
        event = {"data": [], "fn_index": index, "event_data": {"run": run, "order": order}}
        self.post("/gradio_api/queue/join", json=event | session | {"simple_format": True})
        with self.stream("GET", "/gradio_api/queue/data", params=session) as response:
            for line in filter(None, response.iter_lines()):
                message = json.loads(line.removeprefix("data:"))
                if message["msg"] == "process_generating":
                    yield json.loads(message["output"]["data"][0])
                elif message["msg"] == "process_completed":
                    return

    def turns(self, conversation):
        changes = self.call("sync", conversation=conversation, revision=-1)["changes"]
        return [changes["turns"][turn] for turn in changes["order"]]

"""A studio or an engine on a free port, in this process or in one of its own."""

import os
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

ROOT = Path(__file__).parents[1]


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


def server_process(
    data_dir,
    port,
    command=(sys.executable, ROOT / "app.py"),
    log=None,
    model="practice",
    **variables,
):
    options = ["--data-dir", data_dir, *(["--model", model] if model else [])]
    return _process([*command, *options], port, data_dir, log, variables)


def engine_process(port, *options, python=sys.executable, log=None, **variables):
    command = [python, "-m", "csm_core", "engine", "--model", "practice", *options]
    return _process(command, port, ROOT, log, variables)


@contextmanager
def _process(command, port, folder, log, variables):
    process = subprocess.Popen(
        [*command, "--port", str(port)],
        env=os.environ | variables,
        cwd=folder,
        stdout=log,
        stderr=log,
    )

    def ready():
        assert process.poll() is None
        with suppress(httpx.TransportError):
            return httpx.get(f"http://127.0.0.1:{port}/health").json()["ready"]

    try:
        eventually(ready, 200)
        yield process
    finally:
        with suppress(psutil.NoSuchProcess):
            for fork in psutil.Process(process.pid).children(recursive=True):
                with suppress(psutil.NoSuchProcess):
                    fork.kill()
        process.kill()
        process.wait()


def replicas_of(process):
    children = psutil.Process(process.pid).children(recursive=True)
    return [
        one
        for one in children
        if one.name().startswith("ray::ServeRep") and one.status() != "zombie"
    ]

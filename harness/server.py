"""A studio on a free port, in this process or in one of its own."""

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

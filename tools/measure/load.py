"""Many clients at once on the speech API, some leaving early and some slow to read.

python -m tools.measure.load [--clients N] [--requests N]

With `--ray-python PYTHON`, under harness.isolated, the studio speaks through two replicas on Ray
Serve, and one of them is killed half-way.
"""

import argparse
import time
from collections import Counter
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import product
from statistics import median
from tempfile import TemporaryDirectory

import httpx
import numpy as np
import psutil

from harness.client import Client
from harness.server import engine_process, free_port, replicas_of, server_process

LINES = [
    {"input": text, "voice": voice, "seed": 1, "response_format": "pcm"}
    for text, voice in product(["Hello.", "Yes.", "Thank you.", "Good night."], ["John", "Cori"])
]
ROUNDING = 300  # of 32,768: a batch changes the codec's last bits, and the watermark follows them


@dataclass
class Report:
    outcomes: Counter[str] = field(default_factory=Counter)
    edits: list[float] = field(default_factory=list)  # seconds, for the page meanwhile
    usage: list[str] = field(default_factory=list)


def run(
    url: str,
    server: psutil.Process,
    clients: int,
    requests: int,
    victim: psutil.Process | None = None,
) -> Report:
    report, page = Report(), Client(url)
    conversation, title = page.new(), "Untitled"
    with httpx.Client(base_url=url, timeout=300) as api, ThreadPoolExecutor(clients) as pool:
        alone = [
            api.post("/v1/audio/speech", json=line).raise_for_status().content for line in LINES
        ]
        futures = [pool.submit(_request, api, number, alone) for number in range(requests)]
        while wait(futures, 0.5).not_done:
            started, change = time.perf_counter(), {"value": str(len(report.edits)), "was": title}
            title = page.call("PUT", f"conversations/{conversation}/fields/title", **change)[
                "value"
            ]
            report.edits.append(time.perf_counter() - started)
            if (done := sum(map(Future.done, futures))) > len(report.usage) * requests / 5:
                report.usage.append(_usage(server, done))
            if victim and done > requests / 2:
                victim.kill()
                victim = None
                print(f"A replica is killed after {done} requests.")
        report.outcomes.update(map(Future.result, futures))
    return report


def _request(api: httpx.Client, number: int, alone: list[bytes]) -> str:
    line, received = number % len(LINES), b""
    with api.stream("POST", "/v1/audio/speech", json=LINES[line]) as response:
        if response.status_code != 200:
            return f"HTTP {response.status_code}"
        for block in response.iter_bytes(3840):
            received += block
            if leaves := number % 10 == 3:
                break
            time.sleep(0.2 if number % 20 == 7 else 0)
    expected = alone[line][: len(received)] if leaves else alone[line]
    got, wanted = (np.frombuffer(sound, "<i2").astype(int) for sound in (received, expected))
    if not len(got) or len(got) != len(wanted) or np.abs(got - wanted).max() > ROUNDING:
        return "wrong"
    return "cancelled" if leaves else "right"


def _usage(server: psutil.Process, done: int) -> str:
    return (
        f"{done} requests after {time.time() - server.create_time():.0f} s: "
        f"{server.memory_info().rss / 1e6:.0f} MB, {server.num_threads()} threads, "
        f"{server.num_fds()} open files"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clients", type=int, default=32)
    parser.add_argument("--requests", type=int, default=1000)
    parser.add_argument("--ray-python")
    options, port, victim, variables = parser.parse_args(), free_port(), None, {}
    with TemporaryDirectory() as folder, ExitStack() as stack:
        if options.ray_python:
            cluster = engine_process(
                far := free_port(), "--replicas", "2", python=options.ray_python
            )
            victim = replicas_of(stack.enter_context(cluster))[0]
            variables["CSM_STUDIO_ENGINE"] = f"http://127.0.0.1:{far}"
        process = stack.enter_context(server_process(folder, port, **variables))
        server, started = psutil.Process(process.pid), time.perf_counter()
        report = run(f"http://127.0.0.1:{port}", server, options.clients, options.requests, victim)
        print(f"{dict(report.outcomes)} in {time.perf_counter() - started:.0f} s")
        report.usage.append(_usage(server, options.requests))
    print(f"edits meanwhile: median {median(report.edits):.3f} s, worst {max(report.edits):.3f} s")
    print(*report.usage, sep="\n")
    raise SystemExit(bool(report.outcomes.keys() - {"right", "cancelled"}))


if __name__ == "__main__":
    main()

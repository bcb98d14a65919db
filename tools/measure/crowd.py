"""How one visitor fares while another keeps a shared studio busy.

python -m tools.measure.crowd [--rounds N]

The busy visitor asks for 45 exports of ten minutes, 16 transcriptions of five minutes and a render.
The other one edits a title, and has a clip of two seconds transcribed.
"""

import argparse
import io
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from statistics import median
from tempfile import TemporaryDirectory
from threading import Event

import httpx
import numpy as np
import soundfile

from csm_core import load_audio
from csm_core.rates import SAMPLE_RATE, Audio
from csm_core.studio.voices.library import built_in_voices
from harness.client import Client
from harness.practice import SENTENCES
from harness.server import eventually, free_port, server_process

EXPORTS, TRANSCRIPTIONS, LINES = 45, 16, 100
SHARED_HOST = "127.1"  # a name for loopback that the studio doesn't know, so that it has visitors


def flac(audio: Audio) -> bytes:
    file = io.BytesIO()
    soundfile.write(file, audio, SAMPLE_RATE, format="FLAC")
    return file.getvalue()


def seconds_of(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def measure(visitor: Client, clip: bytes, rounds: int) -> dict[str, list[float]]:
    path = f"conversations/{visitor.new()}/fields/title"
    times: dict[str, list[float]] = {"edit": [], "clip": []}
    title = "Untitled"
    for number in range(rounds):
        started = time.perf_counter()
        title = visitor.call("PUT", path, value=f"Title {number}", was=title)["value"]
        times["edit"].append(time.perf_counter() - started)
        times["clip"].append(seconds_of(lambda: visitor.transcribe(clip).raise_for_status()))
        time.sleep(0.5)
    return times


def keep_busy(visitor: Client, speech: Audio, pool: ThreadPoolExecutor, ended: Event) -> None:
    """Ask for all the work. An export that is done is asked for again, to keep up the load."""
    long = visitor.new()
    recording = flac(np.resize(speech, 600 * SAMPLE_RATE))
    visitor.record(long, recording, transcript="Ten minutes.").raise_for_status()

    def export_until_the_end() -> None:
        with suppress(httpx.HTTPError):
            is_accepted = True
            while is_accepted and not ended.is_set():
                is_accepted = "is downloaded" in visitor.export(long, "mp3")

    script = visitor.new()
    for number in range(LINES):
        visitor.call("POST", f"conversations/{script}/lines", text=SENTENCES[number % 10])
    visitor.call("DELETE", f"conversations/{script}/queue")
    visitor.call("POST", f"conversations/{script}/render")
    five_minutes = flac(np.resize(speech, 300 * SAMPLE_RATE))
    for _ in range(TRANSCRIPTIONS):
        pool.submit(visitor.transcribe, five_minutes)
    for _ in range(EXPORTS):
        pool.submit(export_until_the_end)


def job_counts(visitor: Client) -> Counter[str]:
    return Counter(job["kind"] for job in visitor.call("GET", "jobs"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=24)
    rounds = parser.parse_args().rounds
    speech = load_audio(built_in_voices()["John"])
    clip = flac(speech[: 2 * SAMPLE_RATE])
    port = free_port()
    ended = Event()
    with (
        TemporaryDirectory() as folder,
        ThreadPoolExecutor(EXPORTS + TRANSCRIPTIONS) as pool,
        server_process(folder, port, GRADIO_SERVER_NAME=SHARED_HOST),
    ):
        busy, other = (Client(f"http://127.0.0.1:{port}") for _ in range(2))
        try:
            measure(other, clip, 2)  # which loads Whisper
            alone = measure(other, clip, rounds)
            keep_busy(busy, speech, pool, ended)
            eventually(lambda: job_counts(busy)["transcription"] == TRANSCRIPTIONS)
            crowded = measure(other, clip, rounds)
            print(f"The busy visitor's jobs at the end: {dict(job_counts(busy))}")
        finally:
            ended.set()
    for name in alone:
        quiet, busy_median = median(alone[name]), median(crowded[name])
        print(
            f"{name}: {quiet * 1000:.0f} ms alone, and {busy_median * 1000:.0f} ms beside them "
            f"({busy_median / quiet:.1f} times); at worst {max(crowded[name]) * 1000:.0f} ms"
        )


if __name__ == "__main__":
    main()

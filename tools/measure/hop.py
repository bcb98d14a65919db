"""Times what an engine elsewhere adds, over loopback, with the practice model.

python -m tools.measure.hop
python -m harness.isolated python -m tools.measure.hop --ray-python PYTHON    also through Ray Serve
"""

import argparse
import subprocess
import sys
import time
from contextlib import ExitStack
from dataclasses import replace
from statistics import median
from tempfile import TemporaryDirectory

from csm_core import load_audio
from csm_core.rates import FRAME_SAMPLES
from csm_core.studio.voices.library import built_in_voices, transcript_beside
from csm_core.synthesis.connection import Connection
from csm_core.synthesis.local import LocalSynthesizer
from csm_core.synthesis.remote import RemoteSynthesizer
from csm_core.synthesis.request import Chunk, ContextTurn, SpanRequest, SynthesisRequest
from csm_core.synthesis.synthesizer import Synthesizer
from harness.practice import SENTENCES
from harness.server import engine_process, free_port


def line_times(synthesizer: Synthesizer, request: SynthesisRequest) -> tuple[float, float]:
    """Milliseconds to the first audio, and for each frame after it."""
    started, arrivals, samples = time.perf_counter(), [], 0
    for event in synthesizer.synthesize(request):
        if isinstance(event, Chunk) and len(event.audio):
            arrivals.append(1000 * (time.perf_counter() - started))
            samples += len(event.audio)
    return arrivals[0], (arrivals[-1] - arrivals[0]) * FRAME_SAMPLES / samples


def say_seconds(url: str, folder: str) -> float:
    say = ["say", SENTENCES[0], "--speaker", "John", "--no-check", "--engine", url]
    started = time.perf_counter()
    command = [
        sys.executable,
        "-m",
        "csm_core",
        *say,
        "--data-dir",
        folder,
        "-o",
        f"{folder}/a.wav",
    ]
    subprocess.run(command, check=True, capture_output=True)
    return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ray-python")
    options, clip = parser.parse_args(), built_in_voices()["John"]
    ways = {"over HTTP": ((), sys.executable)}
    if options.ray_python:  # the same Python for both, and one replica, which has all the cores
        ways = {
            "over HTTP": ((), options.ray_python),
            "by Ray": (("--replicas", "1"), options.ray_python),
        }
    with ExitStack() as stack:
        folder = stack.enter_context(TemporaryDirectory())
        all_of, urls = {"in the process": LocalSynthesizer.load(model="practice")}, {}
        for name, (more, python) in ways.items():
            stack.enter_context(engine_process(port := free_port(), *more, python=python))
            urls[name] = f"http://127.0.0.1:{port}"
            all_of[name] = RemoteSynthesizer(link := Connection(urls[name]), link.describe())
        voice = ContextTurn(
            0, transcript_beside(clip), all_of["over HTTP"].encode(load_audio(clip), "")
        )
        request, times = SynthesisRequest((), 0.9, 50, ""), {name: [] for name in all_of}
        for line in [SENTENCES[0], *SENTENCES[:20]]:
            for name, synthesizer in all_of.items():
                asked = replace(request, turns=(voice, SpanRequest(0, line, 1)))
                times[name].append(line_times(synthesizer, asked))
        for name, (_, *rounds) in times.items():
            first, frame = map(median, zip(*rounds, strict=True))
            print(f"{name}: first audio {first:.0f} ms, then {frame:.1f} ms a frame")
        started, said = time.perf_counter(), (voice, SpanRequest(0, SENTENCES[0], 1))
        line_times(all_of["in the process"], replace(request, turns=said))
        speech = time.perf_counter() - started
        whole = median(say_seconds(urls["over HTTP"], folder) for _ in range(7))
        print(f"say --engine: {whole:.2f} s, of which the speech is {speech:.2f} s")


if __name__ == "__main__":
    main()

"""Runs the benchmark's contestants by turns, so that a busy machine slows them all alike."""

import multiprocessing
import os
import platform
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from statistics import median
from typing import Any

import torch
from huggingface_hub import try_to_load_from_cache

from csm_core.bench import floor, standin
from csm_core.bench.contestants import FirstAudio, OurEngine, Setup, Transformers
from csm_core.bundled import DEFAULT_MODEL, locate
from csm_core.engine.graphs import batch_sizes
from csm_core.limits import SHARED_SLOTS
from csm_core.model.checkpoint.reader import open_checkpoint
from csm_core.model.checkpoint.repository import Repository
from csm_core.model.config import ModelConfig, published_settings
from csm_core.model.device import choose_devices, choose_precision
from csm_core.model.mimi.codec import DEFAULT_CODEC
from csm_core.scratch import scratch_folder

OUR_NAME = "CSM Studio"
PEER_BATCH_SIZES = [1, 4]


@dataclass(frozen=True)
class BenchmarkOptions:
    """Holds the options of `csm-studio bench`."""

    model: str | None
    device: str
    precision: str
    #: The precisions to run transformers in, or None for the defaults. The suffix "+compiled"
    #: turns on its static cache.
    peers: list[str] | None
    rounds: int
    frames: int  # how many frames each measurement times
    rows: int  # the prompt's length in positions, when timing the first audio


def run_benchmark(options: BenchmarkOptions) -> dict[str, Any]:
    """Return the report, with the median of each figure over the rounds, in seconds and bytes."""
    device = choose_devices(options.device, options.precision)[0]
    precision = choose_precision(options.precision, device)
    on_cuda = device.type == "cuda"
    peers = options.peers
    if peers is None:
        peers = ["bfloat16", "bfloat16+compiled" if on_cuda else "float32"]

    with scratch_folder() as folder, ExitStack() as processes:
        scratch = str(folder)
        model, model_label = _find_or_write_model(options.model, scratch)
        codec = _find_or_write_codec(scratch)
        setup = Setup(str(locate(model)), codec, str(device), precision)
        config, _ = open_checkpoint(Repository(setup.model))

        _announce("Starting the engine for the first time")
        with _Contestant(OurEngine, setup, scratch) as first:
            first_start = first.start_seconds
        contestants = {OUR_NAME: processes.enter_context(_Contestant(OurEngine, setup, scratch))}
        for peer in peers:
            _announce(f"Starting transformers in {peer}")
            contestant = _Contestant(Transformers, replace(setup, precision=peer), scratch)
            contestants[f"transformers {peer}"] = processes.enter_context(contestant)

        measure_bandwidth = partial(floor.bandwidth, str(device), precision)
        results, bandwidth = _run_rounds(contestants, options, measure_bandwidth)
        results[OUR_NAME]["first_start"] = first_start

    frame_bytes = floor.weights_per_frame(config) * getattr(torch, precision).itemsize
    return {
        "model": model_label,
        "hardware": torch.cuda.get_device_name(device) if on_cuda else _describe_cpu(),
        "versions": {name: version(name) for name in ("torch", "transformers")},
        "rows": options.rows,
        "bandwidth": bandwidth,
        "floor": frame_bytes / bandwidth,
        "results": results,
    }


def count_cuda_step() -> list[dict[str, Any]]:
    """Count what the CUDA step would cost at CSM-1B's shape, plain and compiled."""
    from csm_core.bench.count import count

    config = ModelConfig.parse(published_settings(), "CSM-1B")
    counts = []
    with scratch_folder() as folder:
        codec = _downloaded_folder(DEFAULT_CODEC)
        if codec is None:
            codec = str(folder)
            standin.write_codec(codec)
        for lines in (1, SHARED_SLOTS):
            for compiled in (False, True):
                cost = count(config, codec, lines, compiled)
                counts.append({"lines": lines, "compiled": compiled, **vars(cost)})
    return counts


def _find_or_write_model(named: str | None, scratch: str) -> tuple[str, str]:
    """Return the name or folder of the model to measure, and what the report calls it."""
    if named:
        return named, named
    if downloaded := _downloaded_folder(DEFAULT_MODEL):
        return downloaded, DEFAULT_MODEL
    _announce("Writing a random model of CSM-1B's shape")
    folder = f"{scratch}/model"
    _in_new_process(standin.write_model, folder, published_settings())
    return folder, "random weights of CSM-1B's shape"


def _find_or_write_codec(scratch: str) -> str:
    """Return the folder of Mimi if that is downloaded, or else of a random stand-in."""
    if downloaded := _downloaded_folder(DEFAULT_CODEC):
        return downloaded
    folder = f"{scratch}/codec"
    _in_new_process(standin.write_codec, folder)
    return folder


@dataclass
class _Timings:
    """Holds one contestant's measurements, with an entry for each round."""

    #: By the number of lines that were spoken together.
    frame_seconds: dict[int, list[float]] = field(default_factory=lambda: defaultdict(list))
    first_audio: list[FirstAudio] = field(default_factory=list)


def _run_rounds(
    contestants: dict[str, "_Contestant"],
    options: BenchmarkOptions,
    measure_bandwidth: Callable[[], float],
) -> tuple[dict[str, dict[str, Any]], float]:
    """Return each contestant's figures, and the memory's bandwidth. Round 0 only warms up."""
    ours = contestants[OUR_NAME]
    our_batch_sizes = batch_sizes(ours.call("facts")["slots"])
    timings = {name: _Timings() for name in contestants}
    bandwidths: list[float] = []
    guessing_speedups: list[dict[str, float]] = []
    for number in range(options.rounds + 1):
        _announce(f"Round {number} of {options.rounds}" if number else "Warming up")
        guessing_speedups.append(ours.call("guessing_speedups", 4 * options.frames))
        bandwidths.append(_in_new_process(measure_bandwidth))
        for name, contestant in contestants.items():
            for lines in our_batch_sizes if contestant is ours else PEER_BATCH_SIZES:
                seconds = contestant.call("frame_seconds", lines, options.frames)
                timings[name].frame_seconds[lines].append(seconds)
            timings[name].first_audio.append(contestant.call("first_audio", options.rows))

    results = {
        name: _summarise(contestant, timings[name]) for name, contestant in contestants.items()
    }
    results[OUR_NAME]["guessing"] = {
        script: _median_after_warm_up([speedups[script] for speedups in guessing_speedups])
        for script in guessing_speedups[0]
    }
    return results, _median_after_warm_up(bandwidths)


def _summarise(contestant: "_Contestant", timings: _Timings) -> dict[str, Any]:
    """Return a contestant's part of the report."""
    frame_seconds = {
        lines: _median_after_warm_up(seconds) for lines, seconds in timings.frame_seconds.items()
    }
    cold = [first_audio.cold for first_audio in timings.first_audio]
    next_turn = [first_audio.next_turn for first_audio in timings.first_audio]
    return {
        **contestant.call("facts"),
        "frame": frame_seconds,
        "first_audio_cold": _median_after_warm_up(cold),
        "first_audio_next": _median_after_warm_up(next_turn),
        "start": contestant.start_seconds,
        **contestant.submit(_peak_memory).result(),
    }


def _median_after_warm_up(by_round: list[float]) -> float:
    return median(by_round[1:])


class _Contestant(ProcessPoolExecutor):
    """A process that holds one loaded contestant: an OurEngine or a Transformers."""

    def __init__(self, contestant_class: type, setup: Setup, scratch: str) -> None:
        started = time.perf_counter()
        super().__init__(max_workers=1, mp_context=multiprocessing.get_context("spawn"))
        self.submit(_load_contestant, contestant_class, setup, scratch).result()
        self.start_seconds = time.perf_counter() - started

    def call(self, method: str, *arguments: Any) -> Any:
        """Call a method of the contestant in its process, and wait for the result."""
        return self.submit(_call_contestant, method, *arguments).result()


_loaded_contestant: Any = None  # set only in a contestant's process


def _load_contestant(contestant_class: type, setup: Setup, scratch: str) -> None:
    from huggingface_hub import constants

    global _loaded_contestant
    constants.HF_ASSETS_CACHE = scratch  # a temporary cache, so the first start converts weights
    _loaded_contestant = contestant_class(setup)


def _call_contestant(method: str, *arguments: Any) -> Any:
    return getattr(_loaded_contestant, method)(*arguments)


def _in_new_process(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a function that needs much memory, in a process of its own.

    A child inherits its parent's peak memory, so the parent does nothing large itself.
    """
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(max_workers=1, mp_context=spawn) as process:
        return process.submit(function, *arguments).result()


def _peak_memory() -> dict[str, int]:
    """Return this process's peaks in bytes, as far as the system tells them."""
    peaks = {}
    if sys.platform != "win32":
        import resource

        bytes_per_unit = 1 if sys.platform == "darwin" else 1024
        peaks["peak_memory"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * bytes_per_unit
    if torch.cuda.is_initialized():
        peaks["peak_gpu_memory"] = torch.cuda.max_memory_reserved()
    return peaks


def _downloaded_folder(name: str) -> str | None:
    """Return a model's folder in the hub's cache, or None if its weights aren't there."""
    weights = try_to_load_from_cache(name, "model.safetensors")
    return str(Path(weights).parent) if isinstance(weights, str) else None


def _describe_cpu() -> str:
    instructions = torch.backends.cpu.get_cpu_capability()
    cpus = f"{torch.get_num_threads()} of {os.cpu_count()} CPUs"
    return f"{cpus}, {platform.machine()} with {instructions}"


def _announce(progress: str) -> None:
    print(f"{progress}...", file=sys.stderr, flush=True)

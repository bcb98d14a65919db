"""Runs the contestants by turns, so that a busy machine slows them all alike."""

import multiprocessing
import os
import platform
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from statistics import median
from typing import Any

import torch
from huggingface_hub import try_to_load_from_cache

from csm_core.bench import floor, standin
from csm_core.bench.contestants import OurEngine, Setup, Transformers
from csm_core.bundled import DEFAULT_MODEL, locate
from csm_core.limits import SHARED_SLOTS
from csm_core.model.checkpoint.reader import open_checkpoint
from csm_core.model.checkpoint.repository import Repository
from csm_core.model.config import ModelConfig, published_settings
from csm_core.model.device import choose_devices, choose_precision
from csm_core.model.mimi.codec import DEFAULT_CODEC
from csm_core.scratch import scratch_folder

OURS = "CSM Studio"
PEER_BATCH = 4


@dataclass(frozen=True)
class BenchmarkOptions:
    model: str | None
    device: str
    precision: str
    peers: list[str] | None  # transformers' precisions; "+compiled" adds its static cache
    rounds: int
    frames: int
    rows: int


def race(plan: BenchmarkOptions) -> dict[str, Any]:
    """The median of each figure over the rounds, in seconds and bytes."""
    device = choose_devices(plan.device, plan.precision)[0]
    precision = choose_precision(plan.precision, device)
    on_gpu = device.type == "cuda"
    peers = ["bfloat16", "bfloat16+compiled" if on_gpu else "float32"]
    with scratch_folder() as folder, ExitStack() as processes:
        scratch = str(folder)
        model, codec = plan.model or _downloaded(DEFAULT_MODEL), _downloaded(DEFAULT_CODEC)
        random = model is None
        if model is None:
            _say("Writing a random model of CSM-1B's shape")
            _apart(standin.write_model, model := f"{scratch}/model", published_settings())
        if codec is None:
            _apart(standin.write_codec, codec := f"{scratch}/codec")
        setup = Setup(str(locate(model)), codec, str(device), precision)
        config, _ = open_checkpoint(Repository(setup.model))

        _say("Starting the engine for the first time")
        with _Contestant(OurEngine, setup, scratch) as first:
            first_start = first.start_seconds
        field = {OURS: processes.enter_context(_Contestant(OurEngine, setup, scratch))}
        for peer in peers if plan.peers is None else plan.peers:
            _say(f"Starting transformers in {peer}")
            entrant = _Contestant(Transformers, replace(setup, precision=peer), scratch)
            field[f"transformers {peer}"] = processes.enter_context(entrant)
        results, speed = _rounds(field, plan, partial(floor.bandwidth, str(device), precision))
        results[OURS]["first_start"] = first_start
    frame_bytes = floor.weights_per_frame(config) * getattr(torch, precision).itemsize
    return {
        "model": "random weights of CSM-1B's shape" if random else plan.model or DEFAULT_MODEL,
        "hardware": torch.cuda.get_device_name(device) if on_gpu else _processor(),
        "versions": {name: version(name) for name in ("torch", "transformers")},
        "rows": plan.rows,
        "bandwidth": speed,
        "floor": frame_bytes / speed,
        "results": results,
    }


def counts() -> list[dict[str, Any]]:
    """What the CUDA step would cost at CSM-1B's shape."""
    from csm_core.bench.count import count

    config = ModelConfig.parse(published_settings(), "CSM-1B")
    with scratch_folder() as folder:
        if (codec := _downloaded(DEFAULT_CODEC)) is None:
            standin.write_codec(codec := str(folder))
        return [
            {"lines": lines, "compiled": compiled, **vars(count(config, codec, lines, compiled))}
            for lines in (1, SHARED_SLOTS)
            for compiled in (False, True)
        ]


def _rounds(
    field: dict[str, "_Contestant"], plan: BenchmarkOptions, bandwidth: Callable[[], float]
) -> tuple[dict[str, dict[str, Any]], float]:
    slots = field[OURS].call("facts")["slots"]
    ours = sorted({slots, *(2**n for n in range(slots.bit_length()))})
    frames: dict[str, dict[int, list[float]]] = {name: defaultdict(list) for name in field}
    firsts: dict[str, list[tuple[float, float]]] = {name: [] for name in field}
    speeds, guessing = [], []
    for number in range(plan.rounds + 1):
        _say(f"Round {number} of {plan.rounds}" if number else "Warming up")
        guessing.append(field[OURS].call("guessing_gains", 4 * plan.frames))
        speeds.append(_apart(bandwidth))
        for name, contestant in field.items():
            for streams in ours if name == OURS else (1, PEER_BATCH):
                frames[name][streams].append(contestant.call("frame_seconds", streams, plan.frames))
            firsts[name].append(contestant.call("first_audio", plan.rows))
    results = {
        name: {
            **contestant.call("facts"),
            "frame": {streams: median(times[1:]) for streams, times in frames[name].items()},
            "first_audio_cold": median(cold for cold, _ in firsts[name][1:]),
            "first_audio_next": median(warm for _, warm in firsts[name][1:]),
            "start": contestant.start_seconds,
            **contestant.submit(_peak_memory).result(),
        }
        for name, contestant in field.items()
    }
    gains = {kind: median(g[kind] for g in guessing[1:]) for kind in guessing[0]}
    results[OURS]["guessing"] = gains
    return results, median(speeds[1:])


class _Contestant(ProcessPoolExecutor):
    """A process that holds one loaded model."""

    def __init__(self, kind: type, setup: Setup, scratch: str) -> None:
        started = time.perf_counter()
        super().__init__(1, multiprocessing.get_context("spawn"))
        self.submit(_load, kind, setup, scratch).result()
        self.start_seconds = time.perf_counter() - started

    def call(self, method: str, *arguments: Any) -> Any:
        return self.submit(_call, method, *arguments).result()


_loaded: list[Any] = []  # in a contestant's process, the contestant


def _load(kind: type, setup: Setup, scratch: str) -> None:
    from huggingface_hub import constants

    constants.HF_ASSETS_CACHE = scratch  # so the first start converts, and nothing stays behind
    _loaded.append(kind(setup))


def _call(method: str, *arguments: Any) -> Any:
    return getattr(_loaded[0], method)(*arguments)


def _apart(function: Callable[..., Any], *arguments: Any) -> Any:
    """A child inherits its parent's peak memory, so the parent does nothing large itself."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def _peak_memory() -> dict[str, int]:
    peaks = {}
    if sys.platform != "win32":
        import resource

        unit = 1 if sys.platform == "darwin" else 1024
        peaks["peak_memory"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
    if torch.cuda.is_initialized():
        peaks["peak_gpu_memory"] = torch.cuda.max_memory_reserved()
    return peaks


def _downloaded(name: str) -> str | None:
    weights = try_to_load_from_cache(name, "model.safetensors")
    return str(Path(weights).parent) if isinstance(weights, str) else None


def _processor() -> str:
    kind = torch.backends.cpu.get_cpu_capability()
    return f"{torch.get_num_threads()} of {os.cpu_count()} CPUs, {platform.machine()} with {kind}"


def _say(progress: str) -> None:
    print(f"{progress}...", file=sys.stderr, flush=True)

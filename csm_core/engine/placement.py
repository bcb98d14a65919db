"""Puts a model on the best device that works: a GPU if it passes its warm-up, else the CPU."""

import hashlib
import platform
import time
from collections.abc import Callable
from contextlib import suppress

import torch

from csm_core.engine.runner import Runner
from csm_core.errors import CsmError
from csm_core.model import nvidia
from csm_core.model.checkpoint.fingerprint import cache_folder
from csm_core.model.device import exclusive_access, free_memory, is_out_of_memory

Load = Callable[[torch.device], Runner]  # which also warms it up
RIVALS = ("mps",)  # GPUs that read the CPU's own memory, and may be slower than its int8 kernels
TIMED_FRAMES = 6


def place(load: Load, devices: list[torch.device], model: object) -> tuple[Runner, str]:
    """The runner, and why it isn't on the GPU. `devices` has the one to fall back on last.

    `model` stands for all that its speed depends on.
    """
    *gpus, cpu = devices
    if not gpus:
        return load(cpu), ""
    gpu = gpus[0]
    try:
        if gpu.type not in RIVALS or _is_faster(load, gpu, cpu, model):
            return _sound(load(gpu)), ""
        reason = f"The CPU speaks, since it was faster than {gpu} when both were timed."
    except CsmError:
        raise
    except Exception as error:  # drivers and backends raise many kinds
        reason = f"{explain(gpu, error)} The CPU speaks instead."
    free_memory()
    return load(cpu), reason


def _is_faster(load: Load, gpu: torch.device, cpu: torch.device, model: object) -> bool:
    """Timed once for this machine, model and torch, and then remembered."""
    facts = repr((model, torch.__version__, platform.platform())).encode()
    note = cache_folder() / f"faster-{hashlib.sha256(facts).hexdigest()[:24]}.txt"
    if note.is_file():
        return note.read_text() == str(gpu)
    seconds = {}
    for device in (gpu, cpu):
        seconds[device] = _frame_seconds(_sound(load(device)))
        free_memory()  # both may not fit at once
    faster = min(seconds, key=seconds.__getitem__)
    with suppress(OSError):
        note.parent.mkdir(parents=True, exist_ok=True)
        note.write_text(str(faster))
    return faster == gpu


def _sound(runner: Runner) -> Runner:
    if runner.is_broken:
        raise RuntimeError(f"its output in {runner.model.precision} is not a number")
    return runner


def explain(gpu: torch.device, error: Exception) -> str:
    if is_out_of_memory(error):
        return f"The model doesn't fit in the memory of {gpu}. Close other programs that use it."
    cause = str(error).strip().partition("\n")[0].rstrip(".")
    return f"The device {gpu} failed its warm-up ({cause}). {nvidia.advice()}".strip()


def _frame_seconds(runner: Runner) -> float:
    """The best of a few, run as the worker runs them."""

    def measure() -> float:
        started = time.perf_counter()
        with exclusive_access(runner.device):
            runner.trial_frame()
        return time.perf_counter() - started

    with runner.model.backend.own_threads():
        return min(measure() for _ in range(TIMED_FRAMES))

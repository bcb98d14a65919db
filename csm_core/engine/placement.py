"""Puts a model on the best device that works: a GPU if it passes its warm-up, else the CPU."""

import platform
import time
from collections.abc import Callable
from contextlib import suppress

import torch

from csm_core.engine.runner import Runner
from csm_core.errors import CsmError
from csm_core.model import nvidia
from csm_core.model.checkpoint.fingerprint import cache_folder, short_hash
from csm_core.model.device import exclusive_access, free_memory, is_out_of_memory

LoadRunner = Callable[[torch.device], Runner]  # loads the model on a device, and warms it up
#: These GPUs read the CPU's own memory, and may be slower than its int8 kernels.
GPUS_TO_TIME = ("mps",)
TIMED_FRAMES = 6


def load_on_best_device(
    load: LoadRunner, devices: list[torch.device], model_key: object
) -> tuple[Runner, str]:
    """Return a runner and a notice: why it fell back from the GPU to the CPU, or "" if it didn't.

    `devices` is either a single device, or a GPU and then the CPU to fall back on. The repr of
    `model_key` keys the saved timing result, so it must cover all that the speed depends on.
    """
    if len(devices) == 1:
        return load(devices[0]), ""
    gpu, cpu = devices
    try:
        if gpu.type not in GPUS_TO_TIME or _gpu_is_faster(load, gpu, cpu, model_key):
            return _load_and_check(load, gpu), ""
        notice = f"The CPU speaks, since it was faster than {gpu} when both were timed."
    except CsmError:
        raise
    except Exception as error:  # drivers and backends raise many kinds
        notice = f"{explain_gpu_failure(gpu, error)} The CPU speaks instead."
    free_memory()
    return load(cpu), notice


def explain_gpu_failure(gpu: torch.device, error: Exception) -> str:
    """Return a message that says why the model didn't load or warm up on a GPU."""
    if is_out_of_memory(error):
        return f"The model doesn't fit in the memory of {gpu}. Close other programs that use it."
    first_line = str(error).strip().partition("\n")[0]
    cause = first_line.rstrip(".")
    return f"The device {gpu} failed its warm-up ({cause}). {nvidia.advice()}".strip()


def _gpu_is_faster(
    load: LoadRunner, gpu: torch.device, cpu: torch.device, model_key: object
) -> bool:
    """Time both devices once for this machine, model and torch, and keep the result on disk."""
    key = short_hash(repr((model_key, torch.__version__, platform.platform())))
    result_file = cache_folder() / f"faster-{key}.txt"
    if result_file.is_file():
        return result_file.read_text() == str(gpu)

    seconds = {}
    for device in (gpu, cpu):
        # Two copies of the model may not fit in memory, so keep no reference to the runner.
        seconds[device] = _frame_seconds(_load_and_check(load, device))
        free_memory()
    faster = min(seconds, key=lambda device: seconds[device])
    with suppress(OSError):
        result_file.parent.mkdir(parents=True, exist_ok=True)
        result_file.write_text(str(faster))
    return faster == gpu


def _load_and_check(load: LoadRunner, device: torch.device) -> Runner:
    """Load the model, and raise if its warm-up gave NaNs."""
    runner = load(device)
    if runner.is_broken:
        raise RuntimeError(f"its output in {runner.model.precision} is not a number")
    return runner


def _frame_seconds(runner: Runner) -> float:
    """Return the time of the quickest of a few frames, run as the worker runs them."""

    def time_one_frame() -> float:
        started = time.perf_counter()
        with exclusive_access(runner.device):
            runner.trial_frame()
        return time.perf_counter() - started

    with runner.model.backend.own_threads():
        return min(time_one_frame() for _ in range(TIMED_FRAMES))

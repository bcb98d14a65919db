"""Turns the `device` and `precision` options into what this machine can run, and how."""

import gc
import threading
from contextlib import AbstractContextManager, nullcontext, suppress
from importlib.util import find_spec

import torch

from csm_core.errors import LoadError
from csm_core.model import nvidia

PRECISIONS = ("auto", "float32", "bfloat16", "float16", "int8")
MIN_TORCH_FOR_MPS = "2.13"  # before this, attention with our masks is wrong on Apple's GPU
OUT_OF_MEMORY_PHRASES = ("out of memory", "can't allocate memory", "not enough memory")
_APPLE_GPU_LOCK = threading.Lock()


def choose_devices(name: str, precision: str = "auto") -> list[torch.device]:
    """Return the devices to try, in order, or raise if the options can't work on this machine.

    A device that is named is the only one. "auto" gives the GPU, if there is one, and then the CPU.
    """
    if precision not in PRECISIONS:
        choices = ", ".join(PRECISIONS)
        raise LoadError(f"There is no precision called {precision!r}. Choose {choices}.")
    needs_numba = precision == "int8" and not name.startswith("cuda")
    if needs_numba and not find_spec("numba"):
        raise LoadError("int8 needs numba. Run `pip install numba`, or choose float32.")
    if name == "auto":
        return _automatic_devices(precision)

    device = _named_device(name)
    if precision == "int8" and not _supports_int8(device):
        raise LoadError(
            f"int8 runs on the CPU, and on NVIDIA cards that have bfloat16. On {name}, "
            "choose the precision auto."
        )
    return [device]


def _automatic_devices(precision: str) -> list[torch.device]:
    counts = _device_counts()
    cpu = torch.device("cpu")
    if precision != "int8":  # int8 runs on a GPU only if the user names the device
        for kind in ("cuda", "mps"):
            if counts[kind]:
                return [torch.device(kind), cpu]
    return [cpu]


def _named_device(name: str) -> torch.device:
    """Return the device for a name such as "cuda:1", or raise if this machine lacks it."""
    counts = _device_counts()
    kind, _, index = name.partition(":")
    if kind not in counts or (index and not index.isdecimal()):
        raise LoadError(f"There is no device called {name!r}. Choose auto, cuda, mps or cpu.")
    if int(index or 0) >= counts[kind]:
        remedy = unused_gpu() or "Choose auto or cpu, or install the build of torch for your GPU."
        raise LoadError(
            f"torch {torch.__version__} finds no {name} device on this machine. {remedy}"
        )
    return torch.device(name)


def _supports_int8(device: torch.device) -> bool:
    if device.type == "cuda":
        return choose_precision("auto", device) == "bfloat16"
    return device.type == "cpu"


def _device_counts() -> dict[str, int]:
    """Count the usable devices of each kind."""
    has_mps = torch.backends.mps.is_available() and torch.__version__ >= MIN_TORCH_FOR_MPS
    return {
        "cuda": torch.cuda.device_count() if torch.cuda.is_available() else 0,
        "mps": 1 if has_mps else 0,
        "cpu": 1,
    }


def unused_gpu() -> str:
    """Say why torch can't use this machine's GPU and how to mend that, or else return ""."""
    if torch.backends.mps.is_available() and torch.__version__ < MIN_TORCH_FOR_MPS:
        return (
            f"Apple's GPU is not in use: it needs torch {MIN_TORCH_FOR_MPS} or later. "
            "Upgrade torch."
        )
    if torch.cuda.is_available():
        return ""
    return nvidia.advice()


def choose_precision(name: str, device: torch.device) -> str:
    """Return the precision that is named, or for "auto" the one that suits the device."""
    if name != "auto":
        return name
    if device.type == "cuda":
        with torch.cuda.device(device) if device.index else nullcontext():
            has_bfloat16 = torch.cuda.is_bf16_supported(including_emulation=False)
        return "bfloat16" if has_bfloat16 else "float16"
    if device.type == "mps":
        return "bfloat16"
    return "int8" if find_spec("numba") else "float32"


def free_memory() -> None:
    """Give back the memory of models that nothing refers to any longer."""
    gc.collect()
    if torch.cuda.is_initialized():
        with suppress(RuntimeError):  # a device that has failed fails every call
            torch.cuda.empty_cache()
    if torch.backends.mps.is_available():
        with _APPLE_GPU_LOCK:
            torch.mps.empty_cache()


def exclusive_access(device: torch.device) -> AbstractContextManager[object]:
    """Return a context that keeps other threads off the device, if the device needs that.

    Two threads on Apple's GPU crash the process, and one model may load while another speaks.
    """
    return _APPLE_GPU_LOCK if device.type == "mps" else nullcontext()


def is_out_of_memory(error: Exception) -> bool:
    if isinstance(error, MemoryError | torch.OutOfMemoryError):
        return True
    # Of torch's devices, only CUDA has a class for this error.
    return any(phrase in str(error) for phrase in OUT_OF_MEMORY_PHRASES)

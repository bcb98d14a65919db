"""Turns the `device` and `precision` options into what this machine can run, and how."""

import gc
import threading
from contextlib import AbstractContextManager, nullcontext, suppress
from importlib.util import find_spec

import torch

from csm_core.errors import LoadError
from csm_core.model import nvidia

PRECISIONS = ("auto", "float32", "bfloat16", "float16", "int8")
MPS_TORCH = "2.13"  # before this, attention with our masks is wrong on Apple's GPU
_APPLE_GPU = threading.Lock()


def choose_devices(name: str, precision: str = "auto") -> list[torch.device]:
    """The one that is named; or for "auto" the GPU, if there is one, and then the CPU."""
    if precision not in PRECISIONS:
        choices = ", ".join(PRECISIONS)
        raise LoadError(f"There is no precision called {precision!r}. Choose {choices}.")
    if precision == "int8" and not name.startswith("cuda") and not find_spec("numba"):
        raise LoadError("int8 needs numba. Run `pip install numba`, or choose float32.")
    present = _present()
    if name == "auto":
        gpus = [kind for kind in present if kind != "cpu" and present[kind] and precision != "int8"]
        return [torch.device(kind) for kind in (*gpus[:1], "cpu")]
    kind, _, index = name.partition(":")
    if kind not in present or (index and not index.isdecimal()):
        raise LoadError(f"There is no device called {name!r}. Choose auto, cuda, mps or cpu.")
    if int(index or 0) >= present[kind]:
        raise LoadError(
            f"torch {torch.__version__} finds no {name} device on this machine. "
            + (unused_gpu() or "Choose auto or cpu, or install the build of torch for your GPU.")
        )
    device = torch.device(name)
    if precision == "int8" and not _has_int8(device):
        raise LoadError(
            f"int8 runs on the CPU, and on NVIDIA cards that have bfloat16. On {name}, "
            "choose the precision auto."
        )
    return [device]


def _has_int8(device: torch.device) -> bool:
    if device.type == "cuda":
        return choose_precision("auto", device) == "bfloat16"
    return device.type == "cpu"


def _present() -> dict[str, int]:
    return {
        "cuda": torch.cuda.device_count() if torch.cuda.is_available() else 0,
        "mps": int(torch.backends.mps.is_available() and torch.__version__ >= MPS_TORCH),
        "cpu": 1,
    }


def unused_gpu() -> str:
    """If this machine has a GPU that torch can't use, why not and how to mend it."""
    if torch.backends.mps.is_available() and torch.__version__ < MPS_TORCH:
        return f"Apple's GPU is not in use: it needs torch {MPS_TORCH} or later. Upgrade torch."
    return "" if torch.cuda.is_available() else nvidia.advice()


def choose_precision(name: str, device: torch.device) -> str:
    if name != "auto":
        return name
    if device.type == "cuda":
        with torch.cuda.device(device) if device.index else nullcontext():
            native = torch.cuda.is_bf16_supported(including_emulation=False)
        return "bfloat16" if native else "float16"
    if device.type == "mps":
        return "bfloat16"
    return "int8" if find_spec("numba") else "float32"


def free_memory() -> None:
    """Give back what a model that is no longer referred to has taken."""
    gc.collect()
    if torch.cuda.is_initialized():
        with suppress(RuntimeError):  # a device that has failed fails every call
            torch.cuda.empty_cache()
    if torch.backends.mps.is_available():
        with _APPLE_GPU:
            torch.mps.empty_cache()


def exclusive_access(device: torch.device) -> AbstractContextManager[object]:
    """Two threads on Apple's GPU crash the process, and one model may load while another speaks."""
    return _APPLE_GPU if device.type == "mps" else nullcontext()


def is_out_of_memory(error: Exception) -> bool:
    # Only CUDA's has a class of its own.
    signs = ("out of memory", "can't allocate memory", "not enough memory")
    return isinstance(error, MemoryError | torch.OutOfMemoryError) or any(
        sign in str(error) for sign in signs
    )

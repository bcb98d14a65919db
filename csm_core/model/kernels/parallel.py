"""Shares a compiled kernel's work among threads.

Every thread runs the same kernel with the same arguments. The kernel is a series of phases, and a
phase is a number of chunks, each done by whichever thread takes it first. So nothing waits for a
thread that is late or has no core: beside other programs the work slows, where OpenMP's stalls.
"""

import ctypes
import hashlib
import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch
from llvmlite import binding
from numba import njit, types
from numba.extending import intrinsic

Array = np.ndarray[Any, Any]
T = TypeVar("T")

MOST_THREADS = 16
SMALL = 2_000_000  # multiplications that take less time than waking a thread
SPINS = 2000  # looks at an unfinished phase before the core is offered to another thread
TAKEN, DONE = 0, 8  # a phase's two counters, a cache line apart
PHASE, CHUNK = 0, 1

_here = threading.local()
_changing = threading.Lock()  # held while a new thread would take one for its number

OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": {"contract", "reassoc", "nsz"}}
# Inlined, or a kernel that has just been compiled would round otherwise than one from the disk.
compiled: Callable[[Callable[..., Any]], Any] = njit(forceinline=True, **OPTIONS)


def kernel(function: Callable[..., None]) -> Any:
    """Compile a function that Python calls, and keep the machine code on disk."""
    # numba notices a change only in the function's own file, so its name stands for all of ours.
    folder = Path(__file__).parent
    sources = map(Path.read_bytes, [*sorted(folder.glob("*.py")), folder.with_name("sampling.py")])
    function.__qualname__ += "_" + hashlib.sha256(b"".join(sources)).hexdigest()[:8]
    return njit(cache=True, **OPTIONS)(function)


@contextmanager
def own_threads() -> Iterator[None]:
    """On the calling thread, give torch's other threads to our kernels.

    After each of its small operations they would spin for milliseconds, on the cores that we need.
    """
    with _changing:
        _here.threads = threads = torch.get_num_threads()
        torch.set_num_threads(1)
        # That also set the number for threads yet to start, which any other thread can put back.
        restorer = threading.Thread(target=torch.set_num_threads, args=[threads])
        restorer.start()
        restorer.join()
    try:
        yield
    finally:
        _here.threads = 0
        torch.set_num_threads(threads)


def run(function: Any, phases: int, multiplications: int, *arguments: Any) -> None:
    """Call `function(board, *arguments)` on every thread, and return when its work is done."""
    board = np.zeros((phases, 2 * DONE), np.int64)
    if multiplications > SMALL:
        for _ in range(helpers := _threads() - 1):
            _pool(os.getpid(), helpers).submit(function, board, *arguments)
    function(board, *arguments)


def shared_map(function: Callable[..., T], *arguments: Iterable[Any]) -> list[T]:
    """For long operations of torch's, each on one thread. The kernels' helpers stay free."""

    @torch.inference_mode()
    def alone(*given: Any) -> T:
        with own_threads():
            return function(*given)

    return [*_pool(-os.getpid(), _threads()).map(alone, *arguments)]


def _threads() -> int:
    return min(getattr(_here, "threads", 0) or torch.get_num_threads(), MOST_THREADS)


@cache
def _pool(_process: int, helpers: int) -> ThreadPoolExecutor:
    """A forked process has none of its parent's threads, so each has its own."""
    return ThreadPoolExecutor(helpers, "csm-kernel")


@intrinsic
def _increment(_: Any, counters: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, values[0]).data
        return builder.atomic_rmw(
            "add", builder.gep(data, values[1:]), values[1].type(1), "acq_rel"
        )

    return types.int64(counters, types.int64), generate


@intrinsic
def _read(_: Any, counters: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, values[0]).data
        return builder.load_atomic(builder.gep(data, values[1:]), "acquire", 8)

    return types.int64(counters, types.int64), generate


if sys.platform == "win32":
    _SYSTEM_YIELD = ctypes.windll.kernel32.SwitchToThread
else:
    _SYSTEM_YIELD = ctypes.CDLL(None).sched_yield
binding.add_symbol("csm_yield", ctypes.cast(_SYSTEM_YIELD, ctypes.c_void_p).value)
_yield = types.ExternalFunction("csm_yield", types.int32())


@compiled
def member() -> Array:
    """A thread's own state: the phase that it has reached, and the chunk that it holds."""
    return np.array([0, -1], np.int64)


@compiled
def take(board: Array, me: Array, chunks: int) -> bool:
    """Finish me[CHUNK] and take the phase's next. False, once every thread's chunks are done.

    It isn't a generator because numba's never release their arguments.
    """
    counters = board[me[PHASE]]
    if me[CHUNK] >= 0:
        _increment(counters, DONE)
    me[CHUNK] = _increment(counters, TAKEN)
    if me[CHUNK] < chunks:
        return True
    me[PHASE], me[CHUNK] = me[PHASE] + 1, -1
    looks = 0
    while _read(counters, DONE) < chunks:
        looks += 1
        if looks > SPINS:
            _yield()
    return False

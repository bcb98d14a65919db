"""Compiles kernels with numba, and shares each kernel's work among threads.

Every thread runs the same kernel with the same arguments. The kernel is a series of phases, and a
phase is a number of chunks, each done by whichever thread claims it first. So nothing waits for a
thread that is late or has no core. When other programs compete for the cores, a kernel only slows
down, whereas OpenMP would stall waiting for all of its threads.

The threads share `counters`, which count the claimed and the finished chunks of each phase. Each
thread has a `cursor` of its own, which holds its phase and its chunk. A kernel looks like this:

    @kernel
    def _double(counters, x):
        cursor = new_cursor()
        while next_chunk(counters, cursor, len(x)):  # one phase, with a chunk for each element
            x[cursor[CHUNK]] *= 2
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

MAX_THREADS = 16
SINGLE_THREAD_LIMIT = 2_000_000  # this many multiplications take less time than waking a thread
MAX_SPINS = 2000  # how often a thread polls an unfinished phase before it starts to yield its core

# Indices into a phase's row of `counters`. The two counters are a cache line apart.
CLAIMED = 0
FINISHED = 8
# Indices into a `cursor`.
PHASE = 0
CHUNK = 1

#: Inside `own_threads`, `_this_thread.threads` is how many threads a kernel may use.
_this_thread = threading.local()
#: Held while torch's default thread count is briefly 1, so that another thread entering
#: `own_threads` doesn't read that 1 as its own count.
_torch_threads_lock = threading.Lock()

NUMBA_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": {"contract", "reassoc", "nsz"}}
#: Compiles a function that kernels call. Without forced inlining, a freshly compiled kernel would
#: round differently from the same kernel loaded from the disk cache.
inlined: Callable[[Callable[..., Any]], Any] = njit(forceinline=True, **NUMBA_OPTIONS)


def kernel(function: Callable[..., None]) -> Any:
    """Compile a function that Python calls, and keep the machine code on disk."""
    # numba notices a change only in the function's own file. So the name that it is cached under
    # gets a hash of every file that a kernel can inline code from.
    folder = Path(__file__).parent
    source_files = [*sorted(folder.glob("*.py")), folder.with_name("sampling.py")]
    sources = b"".join(path.read_bytes() for path in source_files)
    function.__qualname__ += "_" + hashlib.sha256(sources).hexdigest()[:8]
    return njit(cache=True, **NUMBA_OPTIONS)(function)


@contextmanager
def own_threads() -> Iterator[None]:
    """On the calling thread, limit torch to one thread, and let our kernels use the others.

    After each of torch's small operations its threads would spin for milliseconds, on the cores
    that our kernels need.
    """
    with _torch_threads_lock:
        threads = torch.get_num_threads()
        _this_thread.threads = threads
        torch.set_num_threads(1)
        # That call also set the default for threads that start later. Restore the default from
        # another thread, so that this thread's count stays 1.
        restorer = threading.Thread(target=torch.set_num_threads, args=[threads])
        restorer.start()
        restorer.join()
    try:
        yield
    finally:
        _this_thread.threads = 0
        torch.set_num_threads(threads)


def run_kernel(function: Any, *arguments: Any, phases: int, multiplications: int) -> None:
    """Call `function(counters, *arguments)` on every thread, and return when its work is done.

    The kernel must have no more than `phases` phases. `multiplications` is a rough measure of its
    work, which decides whether other threads are woken for it.
    """
    counters = np.zeros((phases, 2 * FINISHED), np.int64)
    if multiplications > SINGLE_THREAD_LIMIT:
        helpers = _thread_count() - 1
        for _ in range(helpers):
            _pool(os.getpid(), helpers).submit(function, counters, *arguments)
    function(counters, *arguments)


def shared_map(function: Callable[..., T], *arguments: Iterable[Any]) -> list[T]:
    """Map a long torch operation over its arguments in parallel, with one thread for each call."""

    @torch.inference_mode()
    def call_on_one_thread(*call_arguments: Any) -> T:
        with own_threads():
            return function(*call_arguments)

    # The negative key gives it a pool of its own, so that the kernels' helpers stay free.
    pool = _pool(-os.getpid(), _thread_count())
    return list(pool.map(call_on_one_thread, *arguments))


def _thread_count() -> int:
    threads = getattr(_this_thread, "threads", 0) or torch.get_num_threads()
    return min(threads, MAX_THREADS)


@cache
def _pool(_process_key: int, threads: int) -> ThreadPoolExecutor:
    """Return a pool for this process alone, since a fork has none of its parent's threads."""
    return ThreadPoolExecutor(threads, thread_name_prefix="csm-kernel")


@intrinsic
def _atomic_increment(_: Any, counters: Any, index: Any) -> Any:
    """Add 1 to `counters[index]`, and return what it was before."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = _element_address(context, builder, signature, values)
        one = values[1].type(1)  # an int64, as the index is
        return builder.atomic_rmw("add", address, one, "acq_rel")

    return types.int64(counters, types.int64), generate


@intrinsic
def _atomic_load(_: Any, counters: Any, index: Any) -> Any:
    """Read `counters[index]`, and see all that other threads wrote before incrementing it."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = _element_address(context, builder, signature, values)
        return builder.load_atomic(address, "acquire", align=8)

    return types.int64(counters, types.int64), generate


def _element_address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """Emit the address of `array[index]`, in an intrinsic that takes these two arguments."""
    array, index = values
    data = context.make_array(signature.args[0])(context, builder, array).data
    return builder.gep(data, [index])


# Kernels call the system's own function that offers the core to another thread.
if sys.platform == "win32":
    _SYSTEM_YIELD = ctypes.windll.kernel32.SwitchToThread
else:
    _SYSTEM_YIELD = ctypes.CDLL(None).sched_yield
binding.add_symbol("csm_yield", ctypes.cast(_SYSTEM_YIELD, ctypes.c_void_p).value)
_yield_core = types.ExternalFunction("csm_yield", types.int32())


@inlined
def new_cursor() -> Array:
    """Return the cursor of a thread that is in the first phase, and holds no chunk (-1)."""
    return np.array([0, -1], np.int64)


@inlined
def next_chunk(counters: Array, cursor: Array, chunks: int) -> bool:
    """Mark the thread's chunk as finished, and claim the phase's next one as `cursor[CHUNK]`.

    When none of the phase's `chunks` is left, wait until all threads have finished theirs, move
    the cursor on to the next phase, and return False.

    This isn't a generator because numba's generators never release their arguments.
    """
    phase_counters = counters[cursor[PHASE]]
    if cursor[CHUNK] >= 0:
        _atomic_increment(phase_counters, FINISHED)
    cursor[CHUNK] = _atomic_increment(phase_counters, CLAIMED)
    if cursor[CHUNK] < chunks:
        return True

    cursor[PHASE] = cursor[PHASE] + 1
    cursor[CHUNK] = -1
    spins = 0
    while _atomic_load(phase_counters, FINISHED) < chunks:
        spins += 1
        if spins > MAX_SPINS:
            _yield_core()
    return False

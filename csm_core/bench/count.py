"""Counts the operations that the CUDA step launches and the bytes that they move, with no GPU.

The step runs on tensors without data. A compiled region counts as the kernels that torch's
compiler has left after fusing it for the CPU, which stands in for its fusing for a GPU.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor
from torch._inductor.compile_fx import compile_fx
from torch._inductor.dependencies import MemoryDep
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from csm_core.engine.graphs import shapes_for
from csm_core.engine.step import FrameStep, StepInputs
from csm_core.model.backend import backend_for
from csm_core.model.checkpoint.reader import expected_shapes
from csm_core.model.checkpoint.repository import Repository
from csm_core.model.checkpoint.weights import arrange
from csm_core.model.config import ModelConfig
from csm_core.model.csm import Csm
from csm_core.model.mimi.codec import Codec
from csm_core.model.regions import compiled_by

CACHED_ROWS = 500  # the count assumes that each line has this many positions in its cache
LOOKUPS = ("embedding", "index", "index_select", "gather")  # these read only what they return
CPU = torch.device("cpu")


@dataclass
class Cost:
    """Counts launched operations, and the bytes that they read and write."""

    operations: int = 0
    bytes: int = 0

    def add(self, other: "Cost") -> None:
        self.operations += other.operations
        self.bytes += other.bytes


def count(config: ModelConfig, codec: str, lines: int, compiled: bool) -> Cost:
    """Count the cost of one frame in bfloat16, in the CUDA graph for a batch of `lines` lines."""
    mimi = Codec(Repository(codec), config.codebooks)
    with FakeTensorMode(allow_non_fake_inputs=True) as fake_mode:
        stored = {name: torch.empty(shape) for name, shape in expected_shapes(config).items()}
        weights = backend_for("bfloat16", CPU).convert(arrange(config, stored, CPU))
        model = Csm(config, weights, mimi.codebook_size)
    step = FrameStep(model, mimi)
    step_shape = next(
        shape
        for shape in shapes_for(step, lines)
        if shape.lines == lines and shape.visible_rows > CACHED_ROWS
    )
    inputs = StepInputs._make(fake_mode.from_tensor(real) for real in step.trial_inputs(lines))
    with fake_mode:
        states = step.new_slot_states(lines)

    total = Cost()
    eager_counter = _EagerCounter(total)

    @cache
    def compiler(function: Callable[..., Any]) -> Callable[..., Any]:
        backend = partial(_counting_backend, total)
        compiled_function = torch.compile(function, fullgraph=True, dynamic=False, backend=backend)
        return eager_counter.paused_during(compiled_function)

    torch.compiler.reset()
    with torch.inference_mode(), compiled_by(compiler if compiled else None), eager_counter:
        step(states, inputs, step_shape)
    return total


class _EagerCounter(TorchDispatchMode):
    """While it is entered, adds the cost of every eager torch operation to a total."""

    def __init__(self, total: Cost) -> None:
        super().__init__()
        self._total = total

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = op(*args, **(kwargs or {}))
        inputs = _tensors_in((args, kwargs))
        outputs = _tensors_in(result)
        # An operation that only makes views of its inputs launches nothing.
        input_storages = [tensor.untyped_storage() for tensor in inputs]
        allocates = any(tensor.untyped_storage() not in input_storages for tensor in outputs)
        if op._schema.is_mutable or allocates:
            moved = _eager_bytes(op.overloadpacket.__name__, inputs, outputs)
            self._total.add(Cost(operations=1, bytes=moved))
        return result

    def paused_during(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """Wrap a function so that this counter doesn't see what it does."""

        def call(*arguments: Any) -> Any:
            self.__exit__(None, None, None)
            try:
                return function(*arguments)
            finally:
                self.__enter__()

        return call


def _eager_bytes(operation: str, inputs: list[Tensor], outputs: list[Tensor]) -> int:
    """Estimate the bytes that an eager operation reads and writes."""
    if operation == "index_put_":
        # It doesn't read its target, and writes only as much as the values that it is given.
        return _bytes_of(inputs[1:]) + _bytes_of(inputs[-1:])
    read = outputs if operation in LOOKUPS else inputs
    return _bytes_of(read) + _bytes_of(outputs)


def _tensors_in(tree: Any) -> list[Tensor]:
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, Tensor)]


def _bytes_of(tensors: Iterable[Tensor]) -> int:
    """Add up the tensors' sizes. One that is broadcast counts only as much as its storage."""
    return sum(
        min(tensor.numel() * tensor.itemsize, tensor.untyped_storage().nbytes())
        for tensor in tensors
    )


class _FusedError(Exception):
    """Ends a compilation once it has fused its kernels, before it needs a C++ compiler."""


def _counting_backend(total: Cost, graph: Any, example_inputs: Any) -> Callable[..., Any]:
    """Act as a backend of `torch.compile`, which adds a region's fused cost on each of its calls.

    The region itself then runs as it was traced, unfused.
    """
    region_cost = Cost()

    def count_and_stop(kernels: list[Any]) -> list[Any]:
        launched = [kernel for kernel in kernels if _is_launched(kernel)]
        moved = sum(_kernel_bytes(kernel) for kernel in launched)
        region_cost.add(Cost(operations=len(launched), bytes=moved))
        raise _FusedError

    patches = {"_post_fusion_custom_pass": count_and_stop, "fx_graph_cache": False}
    try:
        with torch._functorch.config.patch(enable_autograd_cache=False):
            compile_fx(graph, example_inputs, config_patches=patches)
    except Exception:  # the compiler may wrap the _FusedError in an error of its own
        if not region_cost.operations:
            raise

    def run(*arguments: Any) -> Any:
        total.add(region_cost)
        return graph(*arguments)

    return run


def _is_launched(kernel: Any) -> bool:
    """Tell whether a node of the compiler's schedule does any work on the device."""
    class_names = (type(kernel).__name__, type(kernel.node).__name__)
    return {"NopKernelSchedulerNode", "MultiOutput"}.isdisjoint(class_names)


def _kernel_bytes(kernel: Any) -> int:
    """Estimate the bytes that a compiled kernel reads and writes.

    The compiler's own estimate charges for all of a buffer that is sliced or indexed.
    """
    if kernel.is_extern():  # a call of a library, such as a matrix product
        outputs = getattr(kernel.node, "outputs", None) or [kernel.node]
        operands = [*kernel.node.inputs, *outputs]
        return sum(int(operand.get_numel()) * operand.get_dtype().itemsize for operand in operands)

    moved = 0
    for access in kernel.read_writes.reads_and_writes():
        if isinstance(access, MemoryDep):
            elements = min(access.get_numel(), math.prod(access.size))
            element_bytes = access.numbytes_hint() // access.get_numel()
            moved += elements * element_bytes
    return int(moved)

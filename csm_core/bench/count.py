"""Counts the operations that the CUDA step launches and the bytes that they move, with no GPU.

The step runs on tensors without data. A compiled region counts as the kernels that torch's
compiler has left after fusing it for the CPU, which stands in for its fusing for a GPU.
"""

import math
import operator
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

ROWS = 500  # that each line has read
LOOKUPS = ("embedding", "index", "index_select", "gather")  # which read only what they give
CPU = torch.device("cpu")


@dataclass
class Cost:
    operations: int = 0
    bytes: int = 0

    def add(self, other: "Cost") -> None:
        self.operations += other.operations
        self.bytes += other.bytes


def count(config: ModelConfig, codec: str, lines: int, compiled: bool) -> Cost:
    """Of one frame in bfloat16, by the graph that so many lines would replay."""
    mimi, total = Codec(Repository(codec), config.codebooks), Cost()
    with FakeTensorMode(allow_non_fake_inputs=True) as no_data:
        stored = {name: torch.empty(shape) for name, shape in expected_shapes(config).items()}
        weights = backend_for("bfloat16", CPU).convert(arrange(config, stored, CPU))
        model = Csm(config, weights, mimi.codebook_size)
    step = FrameStep(model, mimi)
    shape = next(s for s in shapes_for(step, lines) if s.lines == lines and s.visible_rows > ROWS)
    inputs, counter = (
        StepInputs(*map(no_data.from_tensor, step.trial_inputs(lines))),
        _Counter(total),
    )
    with no_data:
        seats = step.new_slot_states(lines)

    @cache
    def compiler(function: Callable[..., Any]) -> Callable[..., Any]:
        backend = partial(_counting, total)
        return counter.without(
            torch.compile(function, fullgraph=True, dynamic=False, backend=backend)
        )

    torch.compiler.reset()
    with torch.inference_mode(), compiled_by(compiler if compiled else None), counter:
        step(seats, inputs, shape)
    return total


class _Counter(TorchDispatchMode):
    def __init__(self, total: Cost) -> None:
        super().__init__()
        self._total = total

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = op(*args, **kwargs or {})
        given, made = _tensors((args, kwargs)), _tensors(result)
        name, homes = op.overloadpacket.__name__, [t.untyped_storage() for t in given]
        if op._schema.is_mutable or any(t.untyped_storage() not in homes for t in made):
            if name == "index_put_":
                given, made = given[1:], given[-1:]
            self._total.add(Cost(1, _bytes([*(made if name in LOOKUPS else given), *made])))
        return result

    def without(self, function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any) -> Any:
            self.__exit__(None, None, None)
            try:
                return function(*arguments)
            finally:
                self.__enter__()

        return call


class _FusedError(Exception):
    """Ends a compilation before it needs a C++ compiler."""


def _counting(total: Cost, graph: Any, inputs: Any) -> Callable[..., Any]:
    def note(kernels: list[Any]) -> list[Any]:
        launched = [k for k in kernels if _is_launched(k)]
        cost.add(Cost(len(launched), sum(map(_moved, launched))))
        raise _FusedError

    def run(*arguments: Any) -> Any:
        total.add(cost)
        return graph(*arguments)

    cost = Cost()
    patches = {"_post_fusion_custom_pass": note, "fx_graph_cache": False}
    try:
        with torch._functorch.config.patch(enable_autograd_cache=False):
            compile_fx(graph, inputs, config_patches=patches)
    except Exception:
        if not cost.operations:
            raise
    return run


def _is_launched(kernel: Any) -> bool:
    kinds = type(kernel).__name__, type(kernel.node).__name__
    return not {"NopKernelSchedulerNode", "MultiOutput"}.intersection(kinds)


def _moved(kernel: Any) -> int:
    """The compiler's own estimate charges for all of a buffer that is sliced or indexed."""
    if not kernel.is_extern():
        uses = [use for use in kernel.read_writes.reads_and_writes() if isinstance(use, MemoryDep)]
        counts = (min(use.get_numel(), math.prod(use.size)) for use in uses)
        sizes = (use.numbytes_hint() // use.get_numel() for use in uses)
        return int(sum(map(operator.mul, counts, sizes)))
    operands = [*kernel.node.inputs, *(getattr(kernel.node, "outputs", None) or [kernel.node])]
    return sum(int(x.get_numel()) * x.get_dtype().itemsize for x in operands)


def _tensors(tree: Any) -> list[Tensor]:
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, Tensor)]


def _bytes(tensors: Iterable[Tensor]) -> int:
    return sum(min(t.numel() * t.itemsize, t.untyped_storage().nbytes()) for t in tensors)

"""Decides which kernels run: torch's own, or our compiled ones for int8 on the CPU."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor

from csm_core.model.depth import DepthDecoder
from csm_core.model.streams import TORCH_OPERATIONS, StreamOperations
from csm_core.model.transformer import Transformer, to_int8

NamedWeights = Iterable[tuple[str, Tensor]]  # as `checkpoint.weights.arrange` yields them
KERNEL_DEVICES = ("cpu",)  # where int8 runs on our kernels, and not through torch


@dataclass(frozen=True)
class Backend:
    """Holds the classes and functions that run the networks in one precision on one device."""

    dtype: torch.dtype  # of activations
    #: Turns the weights into the form that `transformer` and `depth` read.
    convert: Callable[[NamedWeights], dict[str, Tensor]]
    #: Whether `convert` is slow enough that its result is cached on disk.
    converts_slowly: bool = False
    transformer: Any = Transformer  # or a class with the same methods
    depth: Any = DepthDecoder  # or a class with the same methods
    #: The operations that the codec and the watermark are built from.
    streams: StreamOperations = TORCH_OPERATIONS
    #: A parallel `map` for long torch operations, which have only one thread under `own_threads`.
    shared_map: Callable[..., list[Any]] | None = None
    #: The context that a thread enters while it runs this backend.
    own_threads: Callable[[], AbstractContextManager[None]] = nullcontext


def backend_for(precision: str, device: torch.device) -> Backend:
    """Return the backend for a precision, which is "int8" or the name of a torch dtype."""
    if precision != "int8":
        dtype = getattr(torch, precision)
        return Backend(dtype, convert=partial(_cast, dtype=dtype))
    if device.type not in KERNEL_DEVICES:
        return Backend(torch.bfloat16, convert=_quantise)

    # numba is imported only where it is used.
    from csm_core.model.kernels.convert import convert
    from csm_core.model.kernels.depth import Int8DepthDecoder
    from csm_core.model.kernels.parallel import own_threads, shared_map
    from csm_core.model.kernels.streams import KERNEL_OPERATIONS
    from csm_core.model.kernels.transformer import Int8Transformer

    return Backend(
        torch.float32,
        convert=convert,
        converts_slowly=True,
        transformer=Int8Transformer,
        depth=Int8DepthDecoder,
        streams=KERNEL_OPERATIONS,
        shared_map=shared_map,
        own_threads=own_threads,
    )


def _cast(arranged: NamedWeights, dtype: torch.dtype) -> dict[str, Tensor]:
    """Cast the weights to a floating-point dtype."""
    # A stack keeps its residual stream in its norms' dtype, and float16's range is too small.
    norm_dtype = torch.float32 if dtype == torch.float16 else dtype
    weights = {}
    for name, tensor in arranged:
        weights[name] = tensor.to(norm_dtype if name.endswith("norm") else dtype)
    return weights


def _quantise(arranged: NamedWeights) -> dict[str, Tensor]:
    """Quantise the matrices to int8 for torch's kernels, and cast the rest to bfloat16."""
    weights = {}
    for name, tensor in arranged:
        if "table" in name or name.endswith("norm"):
            weights[name] = tensor.bfloat16()
        else:
            quantised, scales = to_int8(tensor)
            weights[name] = quantised
            weights[f"{name}.scales"] = scales.bfloat16()
    return weights

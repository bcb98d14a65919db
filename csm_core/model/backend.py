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

Arranged = Iterable[tuple[str, Tensor]]
KERNEL_DEVICES = ("cpu",)


@dataclass(frozen=True)
class Backend:
    dtype: torch.dtype  # of activations
    convert: Callable[[Arranged], dict[str, Tensor]]
    converts_slowly: bool = False  # so that the result is worth keeping on disk
    transformer: Any = Transformer
    depth: Any = DepthDecoder
    streams: StreamOperations = TORCH_OPERATIONS
    shared_map: Callable[..., list[Any]] | None = None  # for long operations, under `own_threads`
    own_threads: Callable[[], AbstractContextManager[None]] = nullcontext  # around its running


def backend_for(precision: str, device: torch.device) -> Backend:
    if precision != "int8":
        dtype = getattr(torch, precision)
        return Backend(dtype, partial(_cast, dtype=dtype))
    if device.type not in KERNEL_DEVICES:
        return Backend(torch.bfloat16, _quantised)
    # numba is imported only where it is used.
    from csm_core.model.kernels.convert import convert
    from csm_core.model.kernels.depth import Int8DepthDecoder
    from csm_core.model.kernels.parallel import own_threads, shared_map
    from csm_core.model.kernels.streams import KERNEL_OPERATIONS
    from csm_core.model.kernels.transformer import Int8Transformer

    return Backend(
        torch.float32,
        convert,
        converts_slowly=True,
        transformer=Int8Transformer,
        depth=Int8DepthDecoder,
        streams=KERNEL_OPERATIONS,
        shared_map=shared_map,
        own_threads=own_threads,
    )


def _cast(arranged: Arranged, dtype: torch.dtype) -> dict[str, Tensor]:
    """A stack keeps its residual stream in its norms' dtype, and float16's range is too small."""
    of_norms = torch.float32 if dtype == torch.float16 else dtype
    return {name: t.to(of_norms if name.endswith("norm") else dtype) for name, t in arranged}


def _quantised(arranged: Arranged) -> dict[str, Tensor]:
    weights = {}
    for name, tensor in arranged:
        if "table" in name or name.endswith("norm"):
            weights[name] = tensor.bfloat16()
        else:
            weights[name], scales = to_int8(tensor)
            weights[f"{name}.scales"] = scales.bfloat16()
    return weights

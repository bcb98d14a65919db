"""Decides which kernels run: torch's own, or our compiled ones for int8 on the CPU."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor

from csm_core.model.mimi.decoder import Prepare, torch_product
from csm_core.model.sampling import Sampler
from csm_core.model.transformer import Matrix, Transformer

Arranged = Iterable[tuple[str, Tensor]]


@dataclass(frozen=True)
class Backend:
    precision: str
    dtype: torch.dtype  # of activations
    convert: Callable[[Arranged], dict[str, Tensor]]
    converts_slowly: bool = False  # so that the result is worth keeping on disk
    transformer: Any = Transformer
    matrix: Any = Matrix
    sampler: type[Sampler] = Sampler
    codec_product: Prepare = torch_product
    enter_thread: Callable[[], None] | None = None  # for the thread that does all of the running


def backend_for(precision: str) -> Backend:
    if precision != "int8":
        dtype = getattr(torch, precision)
        return Backend(precision, dtype, partial(_cast, dtype=dtype))
    # numba is imported only where it is used.
    from csm_core.model.kernels.convert import convert
    from csm_core.model.kernels.matrix import FloatMatrix, Int8Matrix
    from csm_core.model.kernels.parallel import take_over_threads
    from csm_core.model.kernels.sampling import CompiledSampler
    from csm_core.model.kernels.transformer import Int8Transformer

    return Backend(
        precision,
        torch.float32,
        convert,
        converts_slowly=True,
        transformer=Int8Transformer,
        matrix=Int8Matrix,
        sampler=CompiledSampler,
        codec_product=FloatMatrix,
        enter_thread=take_over_threads,
    )


def _cast(arranged: Arranged, dtype: torch.dtype) -> dict[str, Tensor]:
    """A stack keeps its residual stream in its norms' dtype, and float16's range is too small."""
    of_norms = torch.float32 if dtype == torch.float16 else dtype
    return {name: t.to(of_norms if name.endswith("norm") else dtype) for name, t in arranged}

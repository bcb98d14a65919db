"""What the networks that run on streams of sound share: products, and causal convolutions.

Signals are (B, T, channels), so that every convolution is one matrix product. A network holds no
state of its own: it is handed that of the B lines that it runs on.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import elu, linear

from csm_core.model.attention import AttentionMetadata, attend

Product = Callable[[Tensor], Tensor]
PrepareProduct = Callable[
    [Tensor, Tensor | None], Product
]  # from an (outputs, inputs) matrix and a bias
StreamState = list[Tensor]  # each has lines as its first axis, and is zero when a clip begins


def _product(matrix: Tensor, bias: Tensor | None) -> Product:
    return partial(_linear, weight=matrix.contiguous(), bias=bias)


def _linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    # On overlapping windows torch would read the weights again for each line.
    return linear(x.contiguous(), weight, bias)


class StreamOperations(NamedTuple):
    """Those that the CPU has kernels for."""

    prepare: PrepareProduct
    elu: Callable[[Tensor], Tensor]
    attend: Callable[[Tensor, Tensor, AttentionMetadata], Tensor]


TORCH_OPERATIONS = StreamOperations(_product, elu, attend)


class StateLayout:
    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._parts: list[tuple[tuple[int, ...], torch.dtype]] = []

    def add(self, *shape: int, dtype: torch.dtype = torch.float32) -> int:
        """Reserve a tensor for each line, and give its index in the state."""
        self._parts.append((shape, dtype))
        return len(self._parts) - 1

    def new(self, lines: int) -> StreamState:
        return [torch.zeros(lines, *s, dtype=kind).to(self._device) for s, kind in self._parts]


def prepend_history(history: Tensor, x: Tensor) -> Tensor:
    """A signal after its history, which then moves on to the signal's end."""
    whole = torch.cat([history, x], dim=1)
    history.copy_(whole[:, x.shape[1] :])
    return whole


def windows(x: Tensor, taps: int) -> Tensor:
    """(B, T, C) to (B, T - taps + 1, taps * C), with no copy."""
    return x.flatten(1).unfold(1, taps * x.shape[2], x.shape[2])


class Convolution:
    def __init__(
        self, kernel: Tensor, bias: Tensor | None, layout: StateLayout, prepare: PrepareProduct
    ) -> None:
        """`kernel` is (out, taps, in), with the earliest tap first."""
        _, self.taps, channels = kernel.shape
        self.history = layout.add(self.taps - 1, channels) if self.taps > 1 else None
        self.product = prepare(kernel.flatten(1), bias)

    def __call__(self, x: Tensor, state: StreamState) -> Tensor:
        if self.history is not None:
            x = windows(prepend_history(state[self.history], x), self.taps)
        return self.product(x)

"""Matrix products and causal convolutions, for the networks that run on streams of sound.

Signals are (B, T, channels), so that every convolution is one matrix product. A network holds no
state of its own: each call is handed the state of the B lines that it runs on.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import elu, linear

from csm_core.model.attention import AttentionMetadata, attend

#: A linear layer that is bound to its weights: it maps (B, T, inputs) to (B, T, outputs).
Product = Callable[[Tensor], Tensor]
#: Makes a Product from an (outputs, inputs) matrix and an optional bias.
PrepareProduct = Callable[[Tensor, Tensor | None], Product]
#: What a network keeps between calls. Each tensor is (B, ...), and is zero when a clip begins.
StreamState = list[Tensor]


class StreamOperations(NamedTuple):
    """Holds the operations that come in two forms: torch's, and our kernels for the CPU."""

    prepare: PrepareProduct
    elu: Callable[[Tensor], Tensor]
    attend: Callable[[Tensor, Tensor, AttentionMetadata], Tensor]


def _prepare_torch_product(matrix: Tensor, bias: Tensor | None) -> Product:
    return partial(_linear, weight=matrix.contiguous(), bias=bias)


def _linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    # Without `contiguous`, a view of overlapping windows makes torch reread the weights per line.
    return linear(x.contiguous(), weight, bias)


TORCH_OPERATIONS = StreamOperations(prepare=_prepare_torch_product, elu=elu, attend=attend)


class StateLayout:
    """Collects the tensors that a network's parts keep for each line, and makes new states."""

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._reserved: list[tuple[tuple[int, ...], torch.dtype]] = []

    def reserve(self, *shape: int, dtype: torch.dtype = torch.float32) -> int:
        """Reserve a tensor of this shape for each line, and return its index in the state."""
        self._reserved.append((shape, dtype))
        return len(self._reserved) - 1

    def new_state(self, lines: int) -> StreamState:
        """Return the state of `lines` lines at the start of their clips."""
        return [
            torch.zeros(lines, *shape, dtype=dtype).to(self._device)
            for shape, dtype in self._reserved
        ]


def prepend_history(history: Tensor, x: Tensor) -> Tensor:
    """Return `history` followed by `x`, and overwrite `history` with the result's last steps."""
    joined = torch.cat([history, x], dim=1)
    history.copy_(joined[:, x.shape[1] :])
    return joined


def windows(x: Tensor, taps: int) -> Tensor:
    """View (B, T, C) as its overlapping windows, (B, T - taps + 1, taps * C), with no copy."""
    channels = x.shape[2]
    return x.flatten(1).unfold(1, taps * channels, channels)


class Convolution:
    """A causal convolution, which keeps the last steps of its input in the state."""

    def __init__(
        self, kernel: Tensor, bias: Tensor | None, layout: StateLayout, prepare: PrepareProduct
    ) -> None:
        """`kernel` is (outputs, taps, inputs), with the earliest tap first."""
        _, taps, inputs = kernel.shape
        self.taps = taps
        self.history_index = layout.reserve(taps - 1, inputs) if taps > 1 else None
        self.product = prepare(kernel.flatten(1), bias)

    def __call__(self, x: Tensor, state: StreamState) -> Tensor:
        """Map the next (B, T, inputs) steps of the signal to (B, T, outputs)."""
        if self.history_index is not None:
            x = prepend_history(state[self.history_index], x)
            x = windows(x, self.taps)
        return self.product(x)

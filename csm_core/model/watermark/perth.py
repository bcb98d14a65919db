"""Perth's weights, and the spectrum that its networks work on.

Only the weights come from its package, whose own code needs torchaudio and librosa. It works at
32 kHz with windows of 2048; 1536 at our 24 kHz have the same bins and times, with no resampling.
"""

from functools import cache
from importlib.metadata import PackageNotFoundError, distribution
from pathlib import Path

import torch
from torch import Tensor

from csm_core.errors import LoadError

WEIGHTS = "perth/perth_net/pretrained/implicit/perth_net_250000.pth.tar"
NOT_INSTALLED = "The watermark needs its weights. Run `pip install resemble-perth`."
FFT, HOP, BINS = 1536, 240, 128
FLOOR_DB, RANGE_DB = -180, 195  # of the levels that a network takes as 0 to 1


def installed() -> bool:
    return _weights_file() is not None


def layers(network: str) -> list[tuple[Tensor, Tensor]]:
    """The (out, in, taps) kernel and the bias of each, with a leaky ReLU between them."""
    weights = _weights()
    return [
        (weights[f"{network}.{n}.conv.weight"], weights[f"{network}.{n}.conv.bias"])
        for n in range(7)
    ]


def levels(magnitudes: Tensor) -> Tensor:
    return (20 * (magnitudes * (2048 / FFT)).clamp(min=1e-9).log10() - FLOOR_DB) / RANGE_DB


def _weights_file() -> Path | None:
    try:
        return Path(str(distribution("resemble-perth").locate_file(WEIGHTS)))
    except PackageNotFoundError:
        return None


@cache
def _weights() -> dict[str, Tensor]:
    if (path := _weights_file()) is None:
        raise LoadError(NOT_INSTALLED)
    return torch.load(path, "cpu", weights_only=True, mmap=True)["model"]

"""Loads the weights of the Perth watermark, and defines the spectrum that its networks work on.

Only the weights come from Perth's package, whose own code needs torchaudio and librosa. Perth works
at 32 kHz with windows of 2048 samples. Windows of 1536 at our 24 kHz have the same bins and times,
with no resampling.
"""

from functools import cache
from importlib.metadata import PackageNotFoundError, distribution
from pathlib import Path

import torch
from torch import Tensor

from csm_core.errors import LoadError

WEIGHTS_IN_PACKAGE = "perth/perth_net/pretrained/implicit/perth_net_250000.pth.tar"
NOT_INSTALLED = "The watermark needs its weights. Run `pip install resemble-perth`."
LAYERS_PER_NETWORK = 7

PERTH_FFT = 2048  # samples in a window of Perth's own, at 32 kHz
FFT = 1536  # samples in a window of ours
HOP = 240  # samples from one column of the spectrum to the next
BINS = 128  # the lowest bins, which reach 2 kHz; the watermark leaves the rest alone
# The networks' input is scaled so that FLOOR_DB is 0, and FLOOR_DB + RANGE_DB is 1.
FLOOR_DB = -180
RANGE_DB = 195


def installed() -> bool:
    """Tell whether the package with Perth's weights is installed."""
    return _weights_file() is not None


def layers(network: str) -> list[tuple[Tensor, Tensor]]:
    """Return the (outputs, inputs, taps) kernel and the bias of each convolution of a network.

    The caller must apply a leaky ReLU between consecutive convolutions.
    """
    weights = _weights()
    return [
        (weights[f"{network}.{index}.conv.weight"], weights[f"{network}.{index}.conv.bias"])
        for index in range(LAYERS_PER_NETWORK)
    ]


def levels(magnitudes: Tensor) -> Tensor:
    """Turn the magnitudes of a spectrum into the scaled decibels that the networks take."""
    as_in_perth = magnitudes * (PERTH_FFT / FFT)  # a longer window sums more samples
    decibels = 20 * as_in_perth.clamp(min=1e-9).log10()
    return (decibels - FLOOR_DB) / RANGE_DB


def _weights_file() -> Path | None:
    try:
        return Path(str(distribution("resemble-perth").locate_file(WEIGHTS_IN_PACKAGE)))
    except PackageNotFoundError:
        return None


@cache
def _weights() -> dict[str, Tensor]:
    path = _weights_file()
    if path is None:
        raise LoadError(NOT_INSTALLED)
    return torch.load(path, map_location="cpu", weights_only=True, mmap=True)["model"]

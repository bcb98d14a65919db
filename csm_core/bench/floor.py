"""Finds the floor under a frame's time: how long it takes to read its weights from memory."""

import math
import time
from collections.abc import Callable
from functools import partial
from statistics import median

import torch

from csm_core.model.checkpoint.reader import (
    BACKBONE,
    DEPTH,
    DEPTH_HEADS,
    FIRST_HEAD,
    expected_shapes,
)
from csm_core.model.config import ModelConfig

PROBE_BYTES = 2**30  # far more than any cache holds
PROBE_READS = 15
PROBE_INPUTS = 2048  # the int8 kernel reads the probe as a matrix with this many inputs


def weights_per_frame(config: ModelConfig) -> int:
    """Count the weights that a frame multiplies by, each as often as it is read."""
    reads_by_prefix = {
        BACKBONE + "layers": 1,
        DEPTH + "layers": config.codebooks - 1,
        FIRST_HEAD: 1,
        DEPTH_HEADS: 1,
    }
    total = 0
    for name, shape in expected_shapes(config).items():
        for prefix, reads in reads_by_prefix.items():
            if name.startswith(prefix):
                total += reads * math.prod(shape)
    return total


def bandwidth(device: str, precision: str) -> float:
    """Measure how many bytes a second the device reads, by the fastest way that we have."""
    probe = torch.ones(PROBE_BYTES // 4, device=device)
    readers: list[Callable[[], object]] = [lambda: probe.sum().item()]
    if precision == "int8" and device == "cpu":
        readers.append(_int8_reader(probe))
    return PROBE_BYTES / min(_median_seconds(reader) for reader in readers)


def _int8_reader(probe: torch.Tensor) -> Callable[[], object]:
    """Return a function that reads the probe as an int8 matrix, and multiplies a row by that."""
    from csm_core.model.kernels.matrix import Int8Matrix
    from csm_core.model.kernels.tile import PANEL_OUTPUTS

    # The kernels store inputs in pairs: (panels, pairs of inputs, outputs, 2).
    panels = probe.view(torch.int8).view(-1, PROBE_INPUTS // 2, PANEL_OUTPUTS, 2)
    scales = torch.ones(PANEL_OUTPUTS * len(panels))
    matrix = Int8Matrix({"probe": panels, "probe.scales": scales}, "probe", outputs=len(scales))
    return partial(matrix, torch.ones(1, PROBE_INPUTS))


def _median_seconds(reader: Callable[[], object]) -> float:
    seconds = []
    for _ in range(PROBE_READS):
        started = time.perf_counter()
        reader()
        seconds.append(time.perf_counter() - started)
    return median(seconds)

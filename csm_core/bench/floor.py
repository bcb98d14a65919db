"""The least that a frame can take: the time to read its weights from memory once."""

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


def weights_per_frame(config: ModelConfig) -> int:
    passes = {
        BACKBONE + "layers": 1,
        DEPTH + "layers": config.codebooks - 1,
        FIRST_HEAD: 1,
        DEPTH_HEADS: 1,
    }
    return sum(
        count * math.prod(shape)
        for name, shape in expected_shapes(config).items()
        for start, count in passes.items()
        if name.startswith(start)
    )


def bandwidth(device: str, precision: str) -> float:
    """Bytes a second, by the fastest way of reading that we have: the median of several reads."""
    block = torch.ones(PROBE_BYTES // 4, device=device)
    readers: list[Callable[[], object]] = [lambda: block.sum().item()]
    if precision == "int8" and device == "cpu":
        from csm_core.model.kernels.matrix import Int8Matrix

        panels = block.view(torch.int8).view(-1, 1024, 16, 2)
        scales = torch.ones(16 * len(panels))
        matrix = Int8Matrix({"m": panels, "m.scales": scales}, "m", len(scales))
        readers.append(partial(matrix, torch.ones(1, 2048)))
    return PROBE_BYTES / min(median(_seconds(reader) for _ in range(15)) for reader in readers)


def _seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started

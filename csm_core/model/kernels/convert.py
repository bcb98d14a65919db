"""Turns arranged weights into what the int8 kernels read."""

import re
from collections.abc import Iterable

import torch
from torch import Tensor

from csm_core.model.kernels.matrix import pack

NUMBER = re.compile(r"\d+")


def convert(arranged: Iterable[tuple[str, Tensor]]) -> dict[str, Tensor]:
    """Weights that differ only in their number become one tensor, with "n" in its name."""
    weights: dict[str, Tensor] = {}
    stacked: dict[str, list[Tensor]] = {}
    for name, tensor in arranged:
        if name.endswith("norm"):
            stacked.setdefault(f"{name.partition('.')[0]}.norms", []).append(tensor.float())
            continue
        if "table" in name:  # only looked up, so their size costs no time
            parts = {name: tensor.to(torch.bfloat16)}
        else:
            parts = dict(zip((name, f"{name}.scales"), pack(tensor), strict=True))
        for key, part in parts.items():
            if NUMBER.search(key):
                stacked.setdefault(NUMBER.sub("n", key), []).append(part)
            else:
                weights[key] = part
    return weights | {name: torch.stack(stacked.pop(name)) for name in list(stacked)}

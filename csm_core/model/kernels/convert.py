"""Turns arranged weights into what the int8 kernels read."""

import re
from collections import defaultdict
from collections.abc import Iterable

import torch
from torch import Tensor

from csm_core.model.kernels.matrix import pack

NUMBER = re.compile(r"\d+")  # matches the layer or codebook number in a weight's name


def convert(arranged: Iterable[tuple[str, Tensor]]) -> dict[str, Tensor]:
    """Pack the matrices as int8, and stack the weights that a kernel loops over.

    Weights whose names differ only in a number become one tensor, with "n" in that place:
    "depth.0.qkv" and "depth.1.qkv" become "depth.n.qkv". All norms of a stack become one tensor,
    such as "depth.norms", in the order in which they come.
    """
    weights: dict[str, Tensor] = {}
    to_stack: dict[str, list[Tensor]] = defaultdict(list)
    for name, tensor in arranged:
        if name.endswith("norm"):
            stack_name = name.partition(".")[0]
            to_stack[f"{stack_name}.norms"].append(tensor.float())
            continue
        for converted_name, converted in _convert_matrix(name, tensor).items():
            if NUMBER.search(converted_name):
                to_stack[NUMBER.sub("n", converted_name)].append(converted)
            else:
                weights[converted_name] = converted

    for name in list(to_stack):
        weights[name] = torch.stack(to_stack.pop(name))  # pop frees the parts after each copy
    return weights


def _convert_matrix(name: str, matrix: Tensor) -> dict[str, Tensor]:
    if "table" in name:  # embeddings are only looked up, so their size costs no time
        return {name: matrix.to(torch.bfloat16)}
    panels, scales = pack(matrix)
    return {name: panels, f"{name}.scales": scales}

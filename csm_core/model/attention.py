"""Rotary positions, and attention over a static cache of keys and values.

A layer's cache is (slots, 2 * kv heads, rows, head size): the key heads, then the value heads.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention


def rope_frequencies(head_dim: int, rope: dict[str, Any]) -> Tensor:
    frequencies = 1.0 / rope["rope_theta"] ** (torch.arange(0, head_dim, 2).float() / head_dim)
    if rope["rope_type"] == "default":
        return frequencies
    # Llama 3 slows the long waves, keeps the short ones, and blends those between.
    turns = rope["original_max_position_embeddings"] * frequencies / (2 * math.pi)
    low, high = rope["low_freq_factor"], rope["high_freq_factor"]
    kept = ((turns - low) / (high - low)).clamp(0, 1)
    return (1 - kept) * frequencies / rope["factor"] + kept * frequencies


def rotations_at(positions: Tensor, frequencies: Tensor) -> Tensor:
    """(..., 2, head size): the cosines and the signed sines for `rotate`."""
    angles = positions[..., None].float() * frequencies
    cos, sin = angles.cos(), angles.sin()
    return torch.stack([torch.cat([cos, cos], -1), torch.cat([-sin, sin], -1)], -2)


def rotate(heads: Tensor, rotation: Tensor) -> None:
    """Rotate the halves of (B, T, H, head size) in place, by a `rotations_at` of (B or none, T)."""
    swapped = heads.unflatten(-1, (2, -1)).flip(-2).flatten(-2)
    heads.mul_(rotation[..., :1, :]).addcmul_(swapped, rotation[..., 1:, :])


def attend(query: Tensor, past: Tensor, visible: Tensor | None) -> Tensor:
    """(B, T, H, head size) queries over a cache's rows, to (B, T, H * head size)."""
    batch, rows, heads, size = query.shape
    keys, values = past.chunk(2, dim=1)
    if rows == 1:
        # Heads that share keys become the rows of one query, which every fast kernel accepts.
        grouped = query.reshape(batch, keys.shape[1], -1, size)
        return scaled_dot_product_attention(grouped, keys, values, visible).reshape(batch, 1, -1)
    mixed = scaled_dot_product_attention(
        query.transpose(1, 2), keys, values, visible, enable_gqa=heads != keys.shape[1]
    )
    return mixed.transpose(1, 2).flatten(2)


@dataclass
class ContiguousRows:
    """Consecutive rows of consecutive slots, at a place that the host knows."""

    slots: slice
    start: int
    stop: int
    device: torch.device

    @property
    def positions(self) -> slice:
        return slice(self.start, self.stop)

    @cached_property
    def visible(self) -> Tensor | None:
        if self.stop - self.start == 1:
            return None
        places = torch.arange(self.stop, device=self.device)
        return places <= places[self.start :, None]

    def write(self, cache: Tensor, new: Tensor) -> None:
        cache[self.slots, :, self.positions] = new.transpose(1, 2)

    def read(self, cache: Tensor) -> Tensor:
        return cache[self.slots, :, : self.stop]


@dataclass
class IndexedRows:
    """One row in each of any slots, at places that only the device knows."""

    slots: Tensor  # (B,)
    positions: Tensor  # (B, 1)
    span: int  # more than every position

    @cached_property
    def visible(self) -> Tensor:
        return (torch.arange(self.span, device=self.slots.device) <= self.positions)[:, None, None]

    def write(self, cache: Tensor, new: Tensor) -> None:
        cache[self.slots[:, None], :, self.positions] = new

    def read(self, cache: Tensor) -> Tensor:
        return cache[:, :, : self.span].index_select(0, self.slots)


Place = ContiguousRows | IndexedRows

"""Rotary positions, and attention over a static cache of keys and values.

A layer's cache is (lines, 2 * kv heads, rows, head size): the key heads, then the value heads.
"""

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention


class AttentionMetadata(NamedTuple):
    """Where the T new rows of each of B lines go, and what they see. Every layer shares it."""

    rows: Tensor  # in the cache: (B, T), or (T,) if they are the same in every line
    rotation: Tensor  # the `rotations_at` of their positions
    mask: Tensor  # a `additive_mask`, over as many of the cache's first rows as any of them sees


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


def additive_mask(visible: Tensor, group: int, dtype: torch.dtype) -> Tensor:
    """(B or none, T, rows) booleans, as `attend` takes them for `group` heads to a head of keys."""
    if visible.shape[-2] > 1:
        visible = visible.repeat_interleave(group, dim=-2)
    mask = torch.where(visible, 0.0, -math.inf).to(dtype)
    return mask.view(-1, 1, *mask.shape[-2:])


def rotate_and_cache(qkv: Tensor, cache: Tensor, place: AttentionMetadata) -> Tensor:
    """Write the keys and values of (B, T, all heads * head size) to the cache; give the queries."""
    stored, size = cache.shape[1], cache.shape[3]
    heads = qkv.unflatten(-1, (-1, size))
    turning = heads[:, :, : -stored // 2]
    swapped = turning.unflatten(-1, (2, -1)).flip(-2).flatten(-2)
    turning.mul_(place.rotation[..., :1, :]).addcmul_(swapped, place.rotation[..., 1:, :])
    if place.rows.ndim == 1:
        cache[:, :, place.rows] = heads[:, :, -stored:].transpose(1, 2)
    else:
        lines = torch.arange(len(cache), device=cache.device)
        cache[lines[:, None], :, place.rows] = heads[:, :, -stored:]
    return heads[:, :, :-stored]


def attend(query: Tensor, cache: Tensor, place: AttentionMetadata) -> Tensor:
    """(B, T, H, head size) queries over the cache, which is read in place, to (B, T, H * size)."""
    keys, values = cache[:, :, : place.mask.shape[-1]].chunk(2, dim=1)
    # Heads that share keys become the rows of one query, which every fast kernel accepts.
    grouped = query.unflatten(2, (keys.shape[1], -1)).transpose(1, 2)
    mixed = scaled_dot_product_attention(grouped.flatten(2, 3), keys, values, place.mask)
    return mixed.unflatten(2, grouped.shape[2:4]).transpose(1, 2).flatten(2)

"""Rotary positions, and attention over a static cache of keys and values.

A layer's cache is (B, 2 * kv heads, rows, head_dim): the key heads, then the value heads.
A row is one position in a sequence. B counts the lines, T their new rows, and H the query heads.
"""

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention


class AttentionMetadata(NamedTuple):
    """Says where the T new rows of each of B lines go, and what they see. All layers share it."""

    cache_rows: Tensor  # (B, T), or (T,) if they are the same in every line
    rotations: Tensor  # what `rotations_at` gives for their positions
    mask: Tensor  # an `additive_mask` over the cache, up to the last row that any new row sees


def rope_frequencies(head_dim: int, rope: dict[str, Any]) -> Tensor:
    """Return the (head_dim / 2,) rotary frequencies, in radians per position."""
    exponents = torch.arange(0, head_dim, 2).float() / head_dim
    frequencies = 1.0 / rope["rope_theta"] ** exponents
    if rope["rope_type"] == "default":
        return frequencies

    # Llama 3 slows the long waves, keeps the short ones, and blends those between.
    cycles = rope["original_max_position_embeddings"] * frequencies / (2 * math.pi)
    low = rope["low_freq_factor"]
    high = rope["high_freq_factor"]
    unscaled_share = ((cycles - low) / (high - low)).clamp(0, 1)
    return (1 - unscaled_share) * frequencies / rope["factor"] + unscaled_share * frequencies


def rotations_at(positions: Tensor, frequencies: Tensor) -> Tensor:
    """Return the cosines and the signed sines for these positions, as (..., 2, head_dim).

    A head is rotated as `head * cosines + head with its halves swapped * signed sines`.
    """
    angles = positions[..., None].float() * frequencies
    cos = angles.cos()
    sin = angles.sin()
    cosines = torch.cat([cos, cos], -1)
    signed_sines = torch.cat([-sin, sin], -1)
    return torch.stack([cosines, signed_sines], -2)


def additive_mask(visible: Tensor, group_size: int, dtype: torch.dtype) -> Tensor:
    """Turn (B, T, rows) or (T, rows) booleans into the mask of 0 and -inf that `attend` takes.

    `group_size` query heads share each key head. `attend` makes them rows of one query, so each
    row of the mask is repeated for them, unless there is a single row, which broadcasts.
    """
    if visible.shape[-2] > 1:
        visible = visible.repeat_interleave(group_size, dim=-2)
    mask = torch.where(visible, 0.0, -math.inf).to(dtype)
    return mask.view(-1, 1, *mask.shape[-2:])


def rotate_and_cache(qkv: Tensor, cache: Tensor, metadata: AttentionMetadata) -> Tensor:
    """Rotate queries and keys in place, write keys and values to the cache, and return the queries.

    `qkv` is (B, T, (H + 2 * kv heads) * head_dim), and the result is (B, T, H, head_dim).
    """
    cached_heads = cache.shape[1]  # 2 * kv heads
    head_dim = cache.shape[3]
    heads = qkv.unflatten(-1, (-1, head_dim))  # (B, T, H + 2 * kv heads, head_dim)

    queries_and_keys = heads[:, :, : -cached_heads // 2]
    swapped_halves = queries_and_keys.unflatten(-1, (2, -1)).flip(-2).flatten(-2)
    cosines = metadata.rotations[..., :1, :]
    signed_sines = metadata.rotations[..., 1:, :]
    queries_and_keys.mul_(cosines).addcmul_(swapped_halves, signed_sines)

    keys_and_values = heads[:, :, -cached_heads:]
    if metadata.cache_rows.ndim == 1:
        cache[:, :, metadata.cache_rows] = keys_and_values.transpose(1, 2)
    else:
        lines = torch.arange(len(cache), device=cache.device)
        cache[lines[:, None], :, metadata.cache_rows] = keys_and_values
    return heads[:, :, :-cached_heads]


def attend(query: Tensor, cache: Tensor, metadata: AttentionMetadata) -> Tensor:
    """Attend with (B, T, H, head_dim) queries over the cache, and return (B, T, H * head_dim).

    The cache is read in place.
    """
    visible_rows = metadata.mask.shape[-1]
    keys, values = cache[:, :, :visible_rows].chunk(2, dim=1)  # (B, kv heads, rows, head_dim)
    kv_heads = keys.shape[1]
    # Heads that share keys become the rows of one query, which every fast kernel accepts.
    grouped = query.unflatten(2, (kv_heads, -1)).transpose(1, 2)  # (B, kv heads, T, group, dim)
    attended = scaled_dot_product_attention(grouped.flatten(2, 3), keys, values, metadata.mask)
    return attended.unflatten(2, grouped.shape[2:4]).transpose(1, 2).flatten(2)

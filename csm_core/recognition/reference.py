"""Rates a stretch of speech as the reference for a voice."""

import numpy as np

from csm_core.rates import SAMPLE_RATE

# A longer reference is better up to a point, and beyond that it only takes up room in the context.
# The factor for a length is interpolated between these points.
LENGTH_SECONDS = (0, 4, 8, 16, 60)
LENGTH_FACTORS = (0, 0.8, 1, 1, 0.5)


def merit(clarity: float, samples: int) -> float:
    """Rate a reference from 0 to 1, by how clearly it is one person and by its length."""
    length_factor = float(np.interp(samples / SAMPLE_RATE, LENGTH_SECONDS, LENGTH_FACTORS))
    return clarity * length_factor

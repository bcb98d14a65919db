"""How good a stretch of speech is as a voice's reference."""

import numpy as np

from csm_core.rates import SAMPLE_RATE


def merit(clarity: float, samples: int) -> float:
    """A longer one is better, up to a point, and then takes up room."""
    return clarity * float(np.interp(samples / SAMPLE_RATE, [0, 4, 8, 16, 60], [0, 0.8, 1, 1, 0.5]))

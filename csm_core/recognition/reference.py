"""How good a stretch of speech is as a voice's reference."""

from functools import lru_cache

import numpy as np

from csm_core.rates import SAMPLE_RATE


@lru_cache(maxsize=10_000)  # each line that is planned asks it of every recorded turn
def merit(clarity: float, samples: int) -> float:
    """A longer one is better, up to a point, and then takes up room."""
    return clarity * float(np.interp(samples / SAMPLE_RATE, [0, 4, 8, 16, 60], [0, 0.8, 1, 1, 0.5]))

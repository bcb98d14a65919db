"""Voiceprints: unit vectors that lie close together for one person.

The encoder's releases differ in how close, so vectors are only ever compared with each other.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

WINDOW, STRIDE = 50, 8  # in steps of voice activity: 1.6 seconds, every quarter


class Windows(NamedTuple):
    """Stretches of speech that overlap, in the order of time."""

    spans: np.ndarray  # (N, 2), in steps of voice activity
    prints: np.ndarray  # (N, 256)

    @classmethod
    def joined(cls, parts: Sequence["Windows"]) -> "Windows":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def where(self, chosen: np.ndarray) -> "Windows":
        return Windows(self.spans[chosen], self.prints[chosen])

    @property
    def mean(self) -> np.ndarray:
        """One print for all of it."""
        total = self.steps @ self.prints
        return total / max(float(np.linalg.norm(total)), 1e-9)

    @property
    def steps(self) -> np.ndarray:
        return self.spans[:, 1] - self.spans[:, 0]

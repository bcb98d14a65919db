"""Holds speaker embeddings: unit vectors that lie close together when they are of one person.

How close differs among the encoder's releases, so embeddings are only ever compared with each
other, and never with a fixed distance.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

# In steps of voice activity: a window of 1.6 seconds begins every quarter of a second.
WINDOW_STEPS = 50
STRIDE_STEPS = 8


class SpeechWindows(NamedTuple):
    """Overlapping windows of speech in the order of time, each with its embedding."""

    spans: np.ndarray  # (windows, 2): the start and the stop, in steps of voice activity
    embeddings: np.ndarray  # (windows, 256)

    @classmethod
    def joined(cls, parts: Sequence["SpeechWindows"]) -> "SpeechWindows":
        return cls(
            spans=np.concatenate([part.spans for part in parts]),
            embeddings=np.concatenate([part.embeddings for part in parts]),
        )

    def where(self, mask: np.ndarray) -> "SpeechWindows":
        """Return the windows for which the mask is true."""
        return SpeechWindows(self.spans[mask], self.embeddings[mask])

    @property
    def mean(self) -> np.ndarray:
        """One unit embedding for all the windows, in which each weighs by its length."""
        total = self.steps @ self.embeddings
        return total / max(float(np.linalg.norm(total)), 1e-9)

    @property
    def steps(self) -> np.ndarray:
        """The length of each window, in steps."""
        return self.spans[:, 1] - self.spans[:, 0]

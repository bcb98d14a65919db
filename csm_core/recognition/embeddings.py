"""Holds speaker embeddings: unit vectors that lie close together when they are of one person."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

#: A unit vector that stands for one voice. The product of two is their cosine similarity.
Embedding = np.ndarray

#: Two voices are one person's if their similarity is above this.
SAME_PERSON_SIMILARITY = 0.5


class SpeechWindows(NamedTuple):
    """Windows of speech in the order of time, each with its embedding. They may overlap."""

    spans: np.ndarray  # (windows, 2): the start and the stop, in steps of voice activity
    embeddings: np.ndarray  # (windows, embedding size)

    @classmethod
    def joined(cls, parts: Sequence["SpeechWindows"]) -> "SpeechWindows":
        return cls(
            spans=np.concatenate([part.spans for part in parts]),
            embeddings=np.concatenate([part.embeddings for part in parts]),
        )

    @property
    def steps(self) -> np.ndarray:
        """The length of each window, in steps."""
        return self.spans[:, 1] - self.spans[:, 0]

    @property
    def own_steps(self) -> np.ndarray:
        """The length of each window, when it shares each overlap equally with its neighbour."""
        starts, stops = self.spans.T
        overlaps = (stops[:-1] - starts[1:]).clip(min=0)
        return self.steps - np.append(0, overlaps) / 2 - np.append(overlaps, 0) / 2


def mean_embedding(embeddings: np.ndarray, weights: np.ndarray) -> Embedding:
    """Return one embedding for the voice in several windows, each of which has a weight."""
    total = weights @ embeddings
    return total / np.linalg.norm(total)


def are_one_person(first: Embedding, second: Embedding) -> bool:
    """Tell whether two voices are so alike that they are taken for one person's."""
    return bool(first @ second > SAME_PERSON_SIMILARITY)

"""What a round of the speech queue tells of its lines."""

from collections.abc import Generator
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from csm_core.rates import Audio
from csm_core.studio.conversation.requests import TakeRequest

Stage = Literal["transcribing", "waiting", "speaking", "checking", "retaking"]


@dataclass(frozen=True, eq=False)
class Progress:
    request: TakeRequest
    stage: Stage
    audio: Audio = field(default_factory=lambda: np.zeros(0, np.float32))  # of a first take only
    place: int = 0  # in the engine's queue
    expected: float = 0.0  # seconds of speech in all, roughly


@dataclass(frozen=True)
class Finished:
    request: TakeRequest
    failure: str = ""


Events = Generator[Progress | Finished, None, None]

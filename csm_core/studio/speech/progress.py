"""The events by which a round of the speech queue reports on its lines."""

from collections.abc import Generator
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from csm_core.rates import Audio
from csm_core.studio.conversation.requests import TakeRequest

Stage = Literal["transcribing", "waiting", "speaking", "checking", "retaking"]


@dataclass(frozen=True, eq=False)
class Progress:
    """Says that work on a request goes on, and at which stage."""

    request: TakeRequest
    stage: Stage
    #: What has been spoken since the previous event. Retakes aren't played, and so have none.
    audio: Audio = field(default_factory=lambda: np.zeros(0, np.float32))
    place: int = 0  # in the engine's queue, or 0 if the line isn't waiting there
    expected_seconds: float = 0.0  # a rough length of the whole line


@dataclass(frozen=True)
class Finished:
    """Says that the round is through with a request."""

    request: TakeRequest
    failure: str = ""  # the message for the person, if it couldn't be spoken


Events = Generator[Progress | Finished, None, None]

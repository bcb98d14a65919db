"""The rates that Mimi fixes, and the array types that carry sound between the layers."""

import numpy as np
from numpy.typing import NDArray

SAMPLE_RATE = 24_000
FRAME_SAMPLES = 1920
FRAME_RATE = SAMPLE_RATE / FRAME_SAMPLES

Audio = NDArray[np.float32]  # (samples,), mono at SAMPLE_RATE
Codes = NDArray[np.int64]  # (frames, codebooks)

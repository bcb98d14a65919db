"""The rates that the Mimi codec fixes, and the array types that carry sound between the layers."""

import numpy as np
from numpy.typing import NDArray

SAMPLE_RATE = 24_000  # Hz
FRAME_SAMPLES = 1920  # 80 ms, for which the model makes one set of codes
FRAME_RATE = SAMPLE_RATE / FRAME_SAMPLES  # frames a second

Audio = NDArray[np.float32]  # (samples,), mono at SAMPLE_RATE
Codes = NDArray[np.int64]  # (frames, codebooks)

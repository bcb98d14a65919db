"""Voice activity: its steps, and the stretches of speech among them."""

import numpy as np

from csm_core.rates import Audio

RATE, STEP = 16_000, 512  # samples
BEGINS, ENDS = 0.5, 0.25  # the chances at which speech does
SHORTEST_PAUSE, SHORTEST_SPEECH = 6, 4  # steps


def speech_regions(chances: Audio, shortest_pause: int = SHORTEST_PAUSE) -> list[tuple[int, int]]:
    """Each one's first step, and the step after its last."""
    edges = np.flatnonzero(np.diff(chances > ENDS, prepend=False, append=False)).reshape(-1, 2)
    regions: list[tuple[int, int]] = []
    for start, stop in edges.tolist():
        if chances[start:stop].max() < BEGINS:
            continue
        if regions and start - regions[-1][1] < shortest_pause:
            start = regions.pop()[0]
        regions.append((start, stop))
    return [(start, stop) for start, stop in regions if stop - start >= SHORTEST_SPEECH]

"""Voice activity by Silero's network, of whose package only the weights are used.

Importing that package would set torch to one thread for the whole process.
"""

from functools import cache
from importlib.metadata import distribution

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor
from torch.nn.functional import conv1d, linear, pad

from csm_core.rates import Audio

WEIGHTS = "silero_vad/data/silero_vad_16k.safetensors"
RATE, STEP, BEFORE = 16_000, 512, 64  # samples: each step also hears so many of the last
BEGINS, ENDS = 0.5, 0.25  # the chances at which speech does
SHORTEST_PAUSE, SHORTEST_SPEECH = 6, 4  # steps


@cache
def _network() -> tuple[dict[str, Tensor], torch.nn.LSTM]:
    weights = load_file(str(distribution("silero-vad").locate_file(WEIGHTS)))
    memory = torch.nn.LSTM(128, 128)
    memory.load_state_dict(
        {name: weights[f"lstm_cell.{name[:-3]}"] for name in memory.state_dict()}
    )
    return weights, memory


class VoiceActivity:
    """Follows a stream of audio at RATE, which comes in whole STEPs until its end."""

    def __init__(self) -> None:
        self._before = torch.zeros(BEFORE)
        self._state: tuple[Tensor, Tensor] | None = None

    @torch.inference_mode()
    def chances(self, sound: Audio) -> Audio:
        """Of speech, for each STEP."""
        if not len(sound):
            return sound
        weights, memory = _network()
        padded = torch.cat([self._before, pad(torch.from_numpy(sound), (0, -len(sound) % STEP))])
        self._before = padded[-BEFORE:].clone()
        x = pad(padded.unfold(0, BEFORE + STEP, STEP)[:, None], (0, BEFORE), mode="reflect")
        x = torch.hypot(*conv1d(x, weights["stft_conv.weight"], stride=128).chunk(2, dim=1))
        for number, stride in enumerate((1, 2, 2, 1), start=1):
            kernel, bias = weights[f"conv{number}.weight"], weights[f"conv{number}.bias"]
            x = conv1d(x, kernel, bias, stride, 1).relu()
        x, self._state = memory(x[..., 0], self._state)
        x = linear(x.relu(), weights["final_conv.weight"][..., 0], weights["final_conv.bias"])
        return x.sigmoid()[:, 0].numpy()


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

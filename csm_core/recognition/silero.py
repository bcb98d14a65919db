"""Voice activity by Silero's network, of whose package only the weights are used.

Importing that package would set torch to one thread for the whole process.
"""

from functools import cache
from importlib.metadata import distribution

import torch
from safetensors.torch import load_file
from torch import Tensor
from torch.nn.functional import conv1d, linear, pad

from csm_core.rates import Audio
from csm_core.recognition.activity import STEP

WEIGHTS = "silero_vad/data/silero_vad_16k.safetensors"
BEFORE = 64  # samples of the step before, which each step also hears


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

"""Detects voice activity with Silero's network.

Only the weights come from Silero's package. Importing that would set torch to one thread for the
whole process.
"""

from functools import cache
from importlib.metadata import distribution

import torch
from safetensors.torch import load_file
from torch import Tensor
from torch.nn.functional import conv1d, linear, pad

from csm_core.rates import Audio
from csm_core.recognition.activity import STEP

WEIGHTS_FILE = "silero_vad/data/silero_vad_16k.safetensors"
CONTEXT_SAMPLES = 64  # each step's input begins with this much of the previous step's end
STFT_HOP = 128
CONVOLUTION_STRIDES = (1, 2, 2, 1)
LSTM_WIDTH = 128


@cache
def _load_network() -> tuple[dict[str, Tensor], torch.nn.LSTM]:
    """Return all the weights by name, and the LSTM with its own weights loaded."""
    weights = load_file(str(distribution("silero-vad").locate_file(WEIGHTS_FILE)))
    lstm = torch.nn.LSTM(LSTM_WIDTH, LSTM_WIDTH)
    # The file holds an LSTMCell, whose weights' names lack the layer suffix "_l0".
    lstm.load_state_dict(
        {name: weights[f"lstm_cell.{name.removesuffix('_l0')}"] for name in lstm.state_dict()}
    )
    return weights, lstm


class VoiceActivity:
    """Follows one stream of audio at 16 kHz. Every piece but the last must be whole steps."""

    def __init__(self) -> None:
        self._context = torch.zeros(CONTEXT_SAMPLES)
        self._lstm_state: tuple[Tensor, Tensor] | None = None

    @torch.inference_mode()
    def probabilities(self, sound: Audio) -> Audio:
        """Return the probability of speech in each step of the stream's next piece."""
        if not len(sound):
            return sound
        weights, lstm = _load_network()
        whole_steps = pad(torch.from_numpy(sound), (0, -len(sound) % STEP))
        signal = torch.cat([self._context, whole_steps])
        self._context = signal[-CONTEXT_SAMPLES:].clone()

        x = signal.unfold(0, CONTEXT_SAMPLES + STEP, STEP)[:, None]  # (steps, 1, samples)
        x = pad(x, (0, CONTEXT_SAMPLES), mode="reflect")
        real, imaginary = conv1d(x, weights["stft_conv.weight"], stride=STFT_HOP).chunk(2, dim=1)
        x = torch.hypot(real, imaginary)  # (steps, frequencies, frames)
        for number, stride in enumerate(CONVOLUTION_STRIDES, start=1):
            kernel = weights[f"conv{number}.weight"]
            bias = weights[f"conv{number}.bias"]
            x = conv1d(x, kernel, bias, stride=stride, padding=1).relu()
        x, self._lstm_state = lstm(x[..., 0], self._lstm_state)  # (steps, LSTM_WIDTH)
        logits = linear(x.relu(), weights["final_conv.weight"][..., 0], weights["final_conv.bias"])
        return logits.sigmoid()[:, 0].numpy()

"""Resemble's voice encoder: speech to voiceprints."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor
from torch.nn.functional import normalize
from torch.nn.utils.rnn import pad_sequence

from csm_core.audio.files import resampled
from csm_core.rates import Audio
from csm_core.recognition.activity import RATE, STEP, speech_regions
from csm_core.recognition.silero import VoiceActivity
from csm_core.recognition.voiceprints import STRIDE, WINDOW, Windows

FILE = "ve.safetensors"
FFT, HOP, BANDS = 400, 160, 40
POWER = 0.3  # of a frame of speech at the level at which it was trained
RUMBLE = 3  # the lowest bands, which say nothing of how loud a person is
BRIDGED = 32  # steps of pause that a window may span
BATCH = 64


class VoiceEncoder:
    def __init__(self, path: Path) -> None:
        from transformers.audio_utils import mel_filter_bank

        parts = {
            "lstm": torch.nn.LSTM(BANDS, 256, 3, batch_first=True),
            "proj": torch.nn.Linear(256, 256),
        }
        self._network = torch.nn.ModuleDict(parts)
        weights = load_file(path)
        self._network.load_state_dict({name: weights[name] for name in self._network.state_dict()})
        bands = mel_filter_bank(FFT // 2 + 1, BANDS, 0, RATE // 2, RATE, "slaney", "slaney")
        self._bands = torch.from_numpy(bands).float()

    def of_clip(self, audio: Audio) -> Windows:
        sound = resampled(audio, RATE)
        return self.windows(sound, VoiceActivity().chances(sound))

    @torch.inference_mode()
    def windows(self, sound: Audio, chances: Audio) -> Windows:
        """Of audio at RATE."""
        spans = [span for region in speech_regions(chances, BRIDGED) for span in _spans(*region)]
        prints = [torch.zeros(0, 256)]
        for start in range(0, len(spans), BATCH):
            mels = [self._mel(sound[a * STEP : b * STEP]) for a, b in spans[start : start + BATCH]]
            states = self._network["lstm"](pad_sequence(mels, batch_first=True))[0]
            last = states[range(len(mels)), [len(mel) - 1 for mel in mels]]
            prints.append(normalize(self._network["proj"](last).relu()))
        return Windows(np.array(spans, np.int64).reshape(-1, 2), torch.cat(prints).numpy())

    def _mel(self, sound: Audio) -> Tensor:
        spectrum = torch.stft(
            torch.from_numpy(sound), FFT, HOP, window=torch.hann_window(FFT), return_complex=True
        )
        mel = spectrum.abs().square().T @ self._bands
        return mel * (POWER / mel[:, RUMBLE:].sum(1).mean().clamp(min=1e-12))


def _spans(start: int, stop: int) -> Iterator[tuple[int, int]]:
    last = max(stop - WINDOW, start)
    for first in (
        np.linspace(start, last, 1 + round((last - start) / STRIDE)).round().astype(int).tolist()
    ):
        yield first, min(first + WINDOW, stop)

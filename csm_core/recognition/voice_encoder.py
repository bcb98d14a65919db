"""Runs Resemble's voice encoder, which turns windows of speech into speaker embeddings."""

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
from csm_core.recognition.embeddings import STRIDE_STEPS, WINDOW_STEPS, SpeechWindows
from csm_core.recognition.mel import mel_filters, mel_power, stft
from csm_core.recognition.silero import VoiceActivity

MEL_BANDS = 40
WIDTH = 256  # of the LSTM and of an embedding
LAYERS = 3
TRAINING_POWER = 0.3  # the mean power of a frame of speech in the encoder's training data
RUMBLE_BANDS = 3  # the lowest bands say nothing of a person's loudness, so the power omits them
BRIDGED_PAUSE_STEPS = 32  # a window may span a pause that is shorter than this
BATCH_WINDOWS = 64


class VoiceEncoder:
    """Finds the speech in audio, and gives an embedding for each window of it."""

    def __init__(self, path: Path) -> None:
        self._network = torch.nn.ModuleDict(
            {
                "lstm": torch.nn.LSTM(MEL_BANDS, WIDTH, num_layers=LAYERS, batch_first=True),
                "proj": torch.nn.Linear(WIDTH, WIDTH),
            }
        )
        weights = load_file(path)
        self._network.load_state_dict({name: weights[name] for name in self._network.state_dict()})
        self._mel_filters = mel_filters(MEL_BANDS)

    def of_clip(self, audio: Audio) -> SpeechWindows:
        """Embed the speech in a clip at the studio's own sample rate."""
        sound = resampled(audio, RATE)
        return self.embed_speech(sound, VoiceActivity().probabilities(sound))

    @torch.inference_mode()
    def embed_speech(self, sound: Audio, speech_probabilities: Audio) -> SpeechWindows:
        """Embed the speech in audio at RATE, given the probability of speech in each step."""
        spans: list[tuple[int, int]] = []
        for start, stop in speech_regions(speech_probabilities, BRIDGED_PAUSE_STEPS):
            spans.extend(_window_spans(start, stop))

        embeddings = [torch.zeros(0, WIDTH)]
        for first in range(0, len(spans), BATCH_WINDOWS):
            batch = spans[first : first + BATCH_WINDOWS]
            mels = [self._mel(sound[start * STEP : stop * STEP]) for start, stop in batch]
            embeddings.append(self._embed(mels))
        return SpeechWindows(
            spans=np.array(spans, np.int64).reshape(-1, 2),
            embeddings=torch.cat(embeddings).numpy(),
        )

    def _embed(self, mels: list[Tensor]) -> Tensor:
        """Return a unit vector for each spectrogram, from the LSTM's output at its last frame."""
        outputs, _ = self._network["lstm"](pad_sequence(mels, batch_first=True))
        last_frames = [len(mel) - 1 for mel in mels]
        last_outputs = outputs[range(len(mels)), last_frames]
        return normalize(self._network["proj"](last_outputs).relu())

    def _mel(self, sound: Audio) -> Tensor:
        """Return the (frames, bands) mel spectrogram, scaled to the level of the training data."""
        mel = mel_power(stft(sound), self._mel_filters)
        power = mel[:, RUMBLE_BANDS:].sum(1).mean().clamp(min=1e-12)
        return mel * (TRAINING_POWER / power)


def _window_spans(start: int, stop: int) -> Iterator[tuple[int, int]]:
    """Cover a region of speech with evenly spaced windows, about STRIDE_STEPS apart."""
    last_start = max(stop - WINDOW_STEPS, start)
    count = 1 + round((last_start - start) / STRIDE_STEPS)
    window_starts = np.linspace(start, last_start, count).round().astype(int)
    for window_start in window_starts.tolist():
        yield window_start, min(window_start + WINDOW_STEPS, stop)

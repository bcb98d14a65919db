"""Computes the mel spectrograms that Whisper takes as input."""

import torch
from torch import Tensor

from csm_core.rates import Audio
from csm_core.recognition.activity import RATE

FFT_SAMPLES = 400  # 25 ms at RATE
HOP_SAMPLES = 160  # 10 ms


def mel_filters(bands: int) -> Tensor:
    """Return the (frequencies, bands) matrix that takes a power spectrum to the mel scale."""
    from transformers.audio_utils import mel_filter_bank

    filters = mel_filter_bank(
        num_frequency_bins=FFT_SAMPLES // 2 + 1,
        num_mel_filters=bands,
        min_frequency=0,
        max_frequency=RATE // 2,
        sampling_rate=RATE,
        norm="slaney",
        mel_scale="slaney",
    )
    return torch.from_numpy(filters).float()


def stft(sound: Audio) -> Tensor:
    """Return the complex (frequencies, frames) spectrum of audio at RATE."""
    window = torch.hann_window(FFT_SAMPLES)
    return torch.stft(
        torch.from_numpy(sound), FFT_SAMPLES, HOP_SAMPLES, window=window, return_complex=True
    )


def mel_power(spectrum: Tensor, filters: Tensor) -> Tensor:
    """Return the (frames, bands) power of a complex spectrum."""
    return spectrum.abs().square().T @ filters

"""Judges speech without the model that made it: its words by Whisper, its voice by its spectrum."""

import re
from functools import cache

import jiwer
import numpy as np
import soxr
import torch
from transformers import WhisperForConditionalGeneration, WhisperProcessor
from transformers.audio_utils import mel_filter_bank

from csm_core import load_audio
from csm_core.studio.voices.library import built_in_voices

WHISPER = "openai/whisper-base"


@cache
def _whisper() -> tuple[WhisperProcessor, WhisperForConditionalGeneration]:
    return WhisperProcessor.from_pretrained(WHISPER), (
        WhisperForConditionalGeneration.from_pretrained(WHISPER)
    )


def hear(clips: list[np.ndarray]) -> list[str]:
    processor, model = _whisper()
    resampled = [soxr.resample(clip, 24_000, 16_000) for clip in clips]
    inputs = processor(
        resampled, sampling_rate=16_000, return_tensors="pt", return_attention_mask=True
    )
    ids = model.generate(**inputs, language="en", task="transcribe", max_length=100)
    return processor.batch_decode(ids, skip_special_tokens=True)


def word_error(said: list[str], heard: list[str]) -> float:
    """After Whisper's own normaliser, so that "2" is "two". Commas mark only the pauses."""
    normalise = _whisper()[0].tokenizer.normalize
    return jiwer.wer(*([normalise(re.sub("[,.] ", " ", t)) for t in ts] for ts in (said, heard)))


def whose_voice(clip: np.ndarray) -> str:
    """The built-in voice whose clip has the nearest match for each moment's spectrum."""
    spectra = _spectra(clip)

    def distance(name: str) -> float:
        return ((spectra[:, None] - _references()[name]) ** 2).sum(2).min(1).mean()

    return min(_references(), key=distance)


@cache
def _references() -> dict[str, np.ndarray]:
    return {name: _spectra(load_audio(clip)) for name, clip in built_in_voices().items()}


def _spectra(clip: np.ndarray) -> np.ndarray:
    window = torch.hann_window(1024)
    power = torch.stft(torch.from_numpy(clip), 1024, window=window, return_complex=True).abs() ** 2
    bands = power.numpy().T @ mel_filter_bank(513, 60, 50, 11_000, 24_000)
    levels = np.log(bands[bands.sum(1) > 0.01 * bands.sum(1).max()] + 1e-9)
    return levels - levels.mean(1, keepdims=True)

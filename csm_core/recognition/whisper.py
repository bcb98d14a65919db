"""Whisper, for transcripts and for checking takes. It runs on the CPU, in the caller's thread."""

import threading
from pathlib import Path
from typing import Any

import numpy as np
import torch

from csm_core.audio.files import resampled
from csm_core.audio.level import SILENT_DB, envelope
from csm_core.errors import InputError
from csm_core.rates import SAMPLE_RATE, Audio

RATE = 16_000
LONGEST = 28.0  # seconds; Whisper hears 30 at once
TOKENS_A_SECOND = 12  # more than anyone says; it bounds a Whisper that repeats itself
NO_SPEECH = 0.6  # Whisper's own threshold


class Whisper:
    def __init__(self, folder: Path) -> None:
        from transformers import WhisperForConditionalGeneration, WhisperProcessor

        self._processor: Any = WhisperProcessor.from_pretrained(folder)
        self._model: Any = WhisperForConditionalGeneration.from_pretrained(
            folder, dtype=torch.float32
        )
        self._lock = threading.Lock()

    @torch.inference_mode()
    def transcribe(
        self, audio: Audio, language: str | None = None, task: str = "transcribe"
    ) -> str:
        """Of at most LONGEST seconds. Silence and noise give nothing, not made-up words."""
        if not len(audio) or not _varies_like_speech(audio):
            return ""
        if language and f"<|{language}|>" not in self._model.generation_config.lang_to_id:
            raise InputError(f"Whisper knows no language {language!r}. Give a code such as en.")
        features = self._processor(resampled(audio, RATE), sampling_rate=RATE, return_tensors="pt")
        with self._lock:
            heard = self._model.get_encoder()(features.input_features)
            if self._doubt(heard) > NO_SPEECH:
                return ""
            ids = self._model.generate(
                encoder_outputs=heard,
                language=language,
                task=task,
                max_length=20 + int(TOKENS_A_SECOND * len(audio) / SAMPLE_RATE),
            )
        return str(self._processor.decode(ids[0], skip_special_tokens=True)).strip()

    def _doubt(self, heard: Any) -> float:
        """The chance, by Whisper's reckoning, that nothing is said."""
        config = self._model.generation_config
        start = torch.tensor([[config.decoder_start_token_id]])
        logits = self._model(encoder_outputs=heard, decoder_input_ids=start).logits[0, 0]
        return float(logits.softmax(0)[config.no_timestamps_token_id - 1])


def _varies_like_speech(audio: Audio) -> bool:
    quiet, loud = np.percentile(envelope(audio), [10, 98])
    return bool(loud > SILENT_DB and loud - quiet > 6)

"""Whisper, for transcripts and for checking takes. It runs in the caller's thread.

Whisper pads every clip to 30 seconds, and its encoder then spends most of its time on silence. So
a short clip is first heard in a shorter window, and in the whole one only if that leaves doubt.
"""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from statistics import fmean

import numpy as np
import torch
from tokenizers import Tokenizer
from torch import Tensor

from csm_core.audio.files import resampled
from csm_core.audio.level import SILENT_DB, envelope
from csm_core.errors import InputError
from csm_core.model.backend import backend_for
from csm_core.model.checkpoint.tensors import TensorFiles
from csm_core.model.device import choose_precision
from csm_core.rates import SAMPLE_RATE, Audio
from csm_core.recognition.alignment import starts_by_focus
from csm_core.recognition.network import Decoder, Encoder, Weights
from csm_core.recognition.options import WINDOWS, Clip, WhisperOptions

RATE, FFT, HOP = 16_000, 400, 160
MARGIN = 3  # seconds of silence after a clip, without which Whisper may not notice its end
# More than anyone says, to bound a Whisper that repeats itself. Some scripts take a token a byte.
ENGLISH_TOKENS_A_SECOND, TOKENS_A_SECOND, MOST_TOKENS = 12, 40, 440
NO_SPEECH = 0.6  # Whisper's own threshold
# Log-probabilities, of the average token and of the least likely. Below them, the window matters.
SURE, SURE_OF_EACH = -0.3, -1.0


@dataclass
class Reading:
    most_tokens: int
    silence: float  # the chance, by Whisper's reckoning, that nothing is said
    tokens: list[int] = field(default_factory=list)
    scores: list[float] = field(default_factory=list)
    has_ended: bool = False

    @property
    def goes_on(self) -> bool:
        return (
            not self.has_ended and len(self.tokens) < self.most_tokens and self.silence <= NO_SPEECH
        )

    @property
    def is_sure(self) -> bool:
        phrases = [*zip(self.tokens, self.tokens[1:], self.tokens[2:], strict=False)]
        repeats = len(set(phrases)) < len(phrases)
        if not self.has_ended or repeats or self.silence > NO_SPEECH / 2:
            return False
        return fmean(self.scores) > SURE and min(self.scores) > SURE_OF_EACH


class Whisper:
    def __init__(self, folder: Path, device: torch.device) -> None:
        from transformers.audio_utils import mel_filter_bank

        self.device = device
        config, self._ids = (
            json.loads((folder / f"{stem}.json").read_bytes())
            for stem in ("config", "generation_config")
        )
        self._dtype = dtype = torch.float16 if device.type == "cuda" else torch.float32
        self._backend = backend_for(choose_precision("auto", device), device)
        stored = TensorFiles([folder / "model.safetensors"])
        weights = Weights(stored, lambda t: t.to(device, dtype), self._backend)
        self._encoder, self._decoder = Encoder(config, weights), Decoder(config, weights)
        self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        bands = FFT // 2 + 1, config["num_mel_bins"], 0, RATE // 2, RATE, "slaney", "slaney"
        self._bands = torch.from_numpy(mel_filter_bank(*bands)).float()

    @torch.inference_mode()
    def transcribe(self, clips: Sequence[Clip], options: WhisperOptions) -> list[str]:
        """Silence and noise give nothing, not made-up words."""
        if options.language and f"<|{options.language}|>" not in self._ids["lang_to_id"]:
            raise InputError(
                f"Whisper knows no language {options.language!r}. Give a code such as en."
            )
        texts, whole = [""] * len(clips), WINDOWS[-1]
        windows = {
            index: _window(clip)
            for index, (clip, _) in enumerate(clips)
            if len(clip) and _varies_like_speech(clip)
        }
        with self._backend.own_threads():
            for window in WINDOWS:
                if not (batch := [index for index in windows if windows[index] == window]):
                    continue
                readings = self._read([clips[index].audio for index in batch], window, options)
                for index, reading in zip(batch, readings, strict=True):
                    texts[index] = self._tokenizer.decode(reading.tokens).strip()
                    if not (reading.is_sure or clips[index].will_do(texts[index])):
                        windows[index] = whole
        return texts

    @torch.inference_mode()
    def word_starts(self, clip: Audio, words: Sequence[str], language: str) -> list[int]:
        """The sample at which each of these words begins; nothing, if there are too many."""
        ids, encode = self._ids, self._tokenizer.encode
        spelt = [encode(f" {word}", add_special_tokens=False).ids for word in words]
        if sum(map(len, spelt)) > MOST_TOKENS or len(clip) > WINDOWS[-1] * SAMPLE_RATE:
            return []
        spoken = ids["lang_to_id"].get(f"<|{language}|>", ids["lang_to_id"]["<|en|>"])
        task = [ids["decoder_start_token_id"], spoken, ids["task_to_id"]["transcribe"]]
        tokens = torch.tensor([*task, ids["no_timestamps_token_id"], *chain(*spelt)])
        features = self._features(clip, _window(clip))[None].to(self.device, self._dtype)
        with self._backend.own_threads():
            focus = self._decoder.focus(self._encoder(features), tokens.to(self.device))
        heads = torch.stack([focus[layer, head] for layer, head in ids["alignment_heads"]])
        return starts_by_focus(heads[:, len(task) :].cpu().numpy(), [*map(len, spelt)], clip)

    def _read(self, clips: list[Audio], window: int, options: WhisperOptions) -> list[Reading]:
        ids, end = self._ids, self._ids["eos_token_id"]
        features = torch.stack([self._features(clip, window) for clip in clips])
        read = self._decoder.reader(self._encoder(features.to(self.device, self._dtype)))

        def each(token: int) -> Tensor:
            return torch.full([len(clips)], token, device=self.device)

        logits = read(each(ids["decoder_start_token_id"]))
        silences = logits.softmax(1)[:, ids["no_timestamps_token_id"] - 1].tolist()
        if not all(map(math.isfinite, silences)):
            raise RuntimeError(f"its output in {self._dtype} is not a number")
        pace = ENGLISH_TOKENS_A_SECOND if options.language == "en" else TOKENS_A_SECOND
        readings = [
            Reading(min(16 + int(pace * len(clip) / SAMPLE_RATE), MOST_TOKENS), silence)
            for clip, silence in zip(clips, silences, strict=True)
        ]
        named = f"<|{options.language}|>"
        languages = [
            i for code, i in ids["lang_to_id"].items() if code == named or not options.language
        ]
        read(torch.tensor(languages, device=self.device)[logits[:, languages].argmax(1)])
        read(each(ids["task_to_id"][options.task]))
        tokens, barred = each(ids["no_timestamps_token_id"]), ids["begin_suppress_tokens"]
        while any(reading.goes_on for reading in readings):
            logits = read(tokens)[:, : end + 1]  # those above it aren't text
            logits[:, [i for i in ids["suppress_tokens"] + barred if i <= end]] = -math.inf
            (scores, tokens), barred = logits.log_softmax(1).max(1), []
            for reading, token, score in zip(
                readings, tokens.tolist(), scores.tolist(), strict=True
            ):
                if reading.goes_on:
                    reading.tokens.append(token)
                    reading.scores.append(score)
                    reading.has_ended = token == end
        return readings

    def _features(self, clip: Audio, window: int) -> Tensor:
        """(T, bands) of the log-mel spectrum."""
        sound = resampled(clip, RATE)[: window * RATE]
        padded = torch.from_numpy(np.pad(sound, (0, window * RATE - len(sound))))
        spectrum = torch.stft(padded, FFT, HOP, window=torch.hann_window(FFT), return_complex=True)
        levels = (spectrum[:, :-1].abs().square().T @ self._bands).clamp(min=1e-10).log10()
        return (levels.clamp(min=float(levels.max()) - 8) + 4) / 4


def _window(clip: Audio) -> int:
    return next((w for w in WINDOWS if len(clip) / SAMPLE_RATE + MARGIN <= w), WINDOWS[-1])


def _varies_like_speech(audio: Audio) -> bool:
    levels = np.sort(envelope(audio))
    quiet, loud = levels[len(levels) // 10], levels[-1 - min(len(levels) // 50, 5)]
    return bool(loud > SILENT_DB and loud - quiet > 6)

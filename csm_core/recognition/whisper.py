"""Transcribes clips with Whisper, and times their words. It runs in the caller's thread.

Whisper pads every clip to 30 seconds, and its encoder then spends most of its time on silence. So
a short clip is first decoded in a shorter window, and in the whole one only if that leaves doubt.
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
from csm_core.jobs import report_progress
from csm_core.model.backend import backend_for
from csm_core.model.checkpoint.tensors import TensorFiles
from csm_core.model.device import choose_precision
from csm_core.rates import SAMPLE_RATE, Audio
from csm_core.recognition.activity import RATE
from csm_core.recognition.alignment import align_words
from csm_core.recognition.languages import ENGLISH, language_of
from csm_core.recognition.mel import mel_filters, mel_power, stft
from csm_core.recognition.network import DecodeStep, WhisperDecoder, WhisperEncoder, WhisperWeights
from csm_core.recognition.options import WINDOW_SECONDS, Clip, WhisperOptions
from csm_core.recognition.passage import Passage

MARGIN_SECONDS = 3  # of silence after a clip, without which Whisper may not notice its end
MAX_BATCH_SECONDS = 120  # of the windows that are decoded at once
MIN_SPEECH_VARIATION_DB = 6  # a clip whose level varies less than this is silence or steady noise

# Limits on a transcript's length. Real speech stays below them: they only stop Whisper when it
# repeats itself endlessly.
ENGLISH_TOKENS_PER_SECOND = 12
TOKENS_PER_SECOND = 40  # in other languages, since some scripts take a token for each byte
SPARE_TOKENS = 16
MAX_TOKENS = 440

NO_SPEECH_THRESHOLD = 0.6  # Whisper's default: above this probability, a clip has no speech
# Below either of these, a transcript may depend on the window's length.
SURE_MEAN_LOGPROB = -0.3
SURE_MIN_LOGPROB = -1.0


@dataclass
class Hypothesis:
    """One clip's transcript as it is being decoded, with Whisper's confidence in it."""

    language: str
    sounds_like: str  # the language that it would have been given, had any been allowed
    max_tokens: int
    no_speech_probability: float
    tokens: list[int] = field(default_factory=list)
    logprobs: list[float] = field(default_factory=list)
    has_ended: bool = False

    @property
    def wants_more(self) -> bool:
        if self.has_ended or len(self.tokens) >= self.max_tokens:
            return False
        return self.no_speech_probability <= NO_SPEECH_THRESHOLD

    @property
    def is_sure(self) -> bool:
        """Whether the transcript is so likely that a longer window wouldn't change it."""
        trigrams = list(zip(self.tokens, self.tokens[1:], self.tokens[2:], strict=False))
        repeats_itself = len(set(trigrams)) < len(trigrams)
        may_be_silence = self.no_speech_probability > NO_SPEECH_THRESHOLD / 2
        if not self.has_ended or repeats_itself or may_be_silence:
            return False
        return fmean(self.logprobs) > SURE_MEAN_LOGPROB and min(self.logprobs) > SURE_MIN_LOGPROB


class Whisper:
    """A Whisper model on one device, loaded from a folder of transformers' files."""

    def __init__(self, folder: Path, device: torch.device) -> None:
        self.device = device
        config = json.loads((folder / "config.json").read_bytes())
        # This file has the special tokens' ids, and lists the attention heads that time the words.
        self._generation = json.loads((folder / "generation_config.json").read_bytes())
        dtype = torch.float16 if device.type == "cuda" else torch.float32
        self._dtype = dtype
        self._backend = backend_for(choose_precision("auto", device), device)
        stored = TensorFiles([folder / "model.safetensors"])
        weights = WhisperWeights(stored, lambda tensor: tensor.to(device, dtype), self._backend)
        self._encoder = WhisperEncoder(config, weights)
        self._decoder = WhisperDecoder(config, weights)
        self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self._mel_filters = mel_filters(config["num_mel_bins"])
        self._language_ids: dict[str, int] = {
            name.strip("<|>"): token for name, token in self._generation["lang_to_id"].items()
        }

    @torch.inference_mode()
    def transcribe(self, clips: Sequence[Clip], options: WhisperOptions) -> list[Passage]:
        """Return a passage for each clip. Silence and noise give no text, and not made-up words."""
        for language in options.languages:
            if language not in self._language_ids:
                raise InputError(f"Whisper knows no language {language!r}. Give a code such as en.")
        passages = [Passage(0, len(clip.audio)) for clip in clips]
        window_by_clip = {
            index: _shortest_window(clip.audio)
            for index, clip in enumerate(clips)
            if len(clip.audio) and _varies_like_speech(clip.audio)
        }
        with self._backend.own_threads():
            for window in WINDOW_SECONDS:
                indices = [index for index in window_by_clip if window_by_clip[index] == window]
                sounds = [clips[index].audio for index in indices]
                hypotheses = self._decode_in_batches(sounds, window, options)
                for index, hypothesis in zip(indices, hypotheses, strict=True):
                    passages[index] = self._passage(clips[index].audio, hypothesis)
                    if not (hypothesis.is_sure or clips[index].accepts(passages[index].text)):
                        window_by_clip[index] = WINDOW_SECONDS[-1]  # so it joins the last batch
        return passages

    def tokens_of(self, text: str) -> list[int]:
        """Return the tokens with which Whisper writes a word or a sentence after a space."""
        return self._tokenizer.encode(f" {text}", add_special_tokens=False).ids

    @torch.inference_mode()
    def word_starts(self, clip: Audio, words: Sequence[str], language: str) -> list[int]:
        """Return the sample at which each word begins, or [] if the clip or text is too long."""
        word_tokens = [self.tokens_of(word) for word in words]
        token_counts = [len(tokens) for tokens in word_tokens]
        if sum(token_counts) > MAX_TOKENS or len(clip) > WINDOW_SECONDS[-1] * SAMPLE_RATE:
            return []

        generation = self._generation
        prompt = [
            generation["decoder_start_token_id"],
            self._language_ids.get(language, self._language_ids[ENGLISH]),
            generation["task_to_id"]["transcribe"],
            generation["no_timestamps_token_id"],
        ]
        tokens = torch.tensor([*prompt, *chain(*word_tokens)])
        features = self._log_mel(clip, _shortest_window(clip))[None].to(self.device, self._dtype)
        with self._backend.own_threads():
            encoded = self._encoder(features)
            attention = self._decoder.cross_attention(encoded, tokens.to(self.device))

        by_head = [attention[layer, head] for layer, head in generation["alignment_heads"]]
        # Each position attends to the sound of the next token, so start at the prompt's last one.
        cross_attention = torch.stack(by_head)[:, len(prompt) - 1 :]
        return align_words(cross_attention.cpu().numpy(), token_counts, clip)

    def _passage(self, clip: Audio, hypothesis: Hypothesis) -> Passage:
        return Passage(
            start=0,
            stop=len(clip),
            text=self._tokenizer.decode(hypothesis.tokens).strip(),
            language=hypothesis.language,
            sounds_like=hypothesis.sounds_like,
            mean_logprob=fmean(hypothesis.logprobs or [0]),
            no_speech_probability=hypothesis.no_speech_probability,
            is_cut_off=bool(hypothesis.tokens) and not hypothesis.has_ended,
        )

    def _decode_in_batches(
        self, clips: list[Audio], window: int, options: WhisperOptions
    ) -> list[Hypothesis]:
        """Decode any number of clips, in batches that keep the decoder's memory small."""
        size = MAX_BATCH_SECONDS // window
        hypotheses = []
        for first in range(0, len(clips), size):
            hypotheses += self._decode(clips[first : first + size], window, options)
        return hypotheses

    def _decode(self, clips: list[Audio], window: int, options: WhisperOptions) -> list[Hypothesis]:
        """Decode a batch of clips, each padded to `window` seconds."""
        generation = self._generation
        features = torch.stack([self._log_mel(clip, window) for clip in clips])
        features = features.to(self.device, self._dtype)
        # The CPU encodes one clip as fast as several, and then needs less memory.
        encoder_batches = features.split(1 if self.device.type == "cpu" else len(clips))
        encoded = torch.cat([self._encoder(batch) for batch in encoder_batches])
        step = self._decoder.start_decoding(encoded)

        # The first logits tell whether anything is said, and in which language.
        logits = step(self._repeated(generation["decoder_start_token_id"], len(clips)))
        no_speech_id = generation["no_timestamps_token_id"] - 1
        no_speech_probabilities = logits.softmax(1)[:, no_speech_id].tolist()
        if not all(map(math.isfinite, no_speech_probabilities)):
            raise RuntimeError(f"its output in {self._dtype} is not a number")
        hypotheses = []
        for index, clip in enumerate(clips):
            language, sounds_like = self._languages_of(clip, logits[index], options)
            max_tokens = _max_tokens(clip, language)
            no_speech = no_speech_probabilities[index]
            hypotheses.append(Hypothesis(language, sounds_like, max_tokens, no_speech))
        language_tokens = [self._language_ids[hypothesis.language] for hypothesis in hypotheses]
        step(torch.tensor(language_tokens, device=self.device))
        step(self._repeated(generation["task_to_id"][options.task], len(clips)))
        self._extend_greedily(hypotheses, step)
        return hypotheses

    def _languages_of(
        self, clip: Audio, logits: Tensor, options: WhisperOptions
    ) -> tuple[str, str]:
        """Choose a clip's language among those that the options allow, and then among all."""
        probabilities = logits[list(self._language_ids.values())].softmax(0).tolist()
        of_all = dict(zip(self._language_ids, probabilities, strict=True))
        of_allowed = {language: of_all[language] for language in options.languages or of_all}
        seconds = len(clip) / SAMPLE_RATE
        language = language_of(of_allowed, seconds, options.usual_language)
        return language, language_of(of_all, seconds, usual=language)

    def _extend_greedily(self, hypotheses: list[Hypothesis], step: DecodeStep) -> None:
        """Feed the prompt's last token, and then add the likeliest tokens until all have ended."""
        generation = self._generation
        end_id = generation["eos_token_id"]  # the ids above it aren't text
        always_suppressed = generation["suppress_tokens"]
        suppressed = always_suppressed + generation["begin_suppress_tokens"]
        tokens = self._repeated(generation["no_timestamps_token_id"], len(hypotheses))
        while any(hypothesis.wants_more for hypothesis in hypotheses):
            report_progress()
            logits = step(tokens)[:, : end_id + 1]
            logits[:, [token for token in suppressed if token <= end_id]] = -math.inf
            suppressed = always_suppressed
            logprobs, tokens = logits.log_softmax(1).max(1)
            chosen = zip(hypotheses, tokens.tolist(), logprobs.tolist(), strict=True)
            for hypothesis, token, logprob in chosen:
                if hypothesis.wants_more:
                    hypothesis.tokens.append(token)
                    hypothesis.logprobs.append(logprob)
                    hypothesis.has_ended = token == end_id

    def _repeated(self, token: int, count: int) -> Tensor:
        return torch.full([count], token, device=self.device)

    def _log_mel(self, clip: Audio, window: int) -> Tensor:
        """Return the (frames, bands) log-mel spectrogram of a clip padded to `window` seconds."""
        samples = window * RATE
        sound = resampled(clip, RATE)[:samples]
        padded = np.pad(sound, (0, samples - len(sound)))
        # As Whisper was trained: no last frame, a range of 80 dB, and values of about -1 to 1.
        spectrum = stft(padded)[:, :-1]
        log_mel = mel_power(spectrum, self._mel_filters).clamp(min=1e-10).log10()
        log_mel = log_mel.clamp(min=float(log_mel.max()) - 8)
        return (log_mel + 4) / 4


def _shortest_window(clip: Audio) -> int:
    """Return the shortest window that holds the clip and its margin, or else the longest."""
    needed_seconds = len(clip) / SAMPLE_RATE + MARGIN_SECONDS
    return next(
        (window for window in WINDOW_SECONDS if needed_seconds <= window), WINDOW_SECONDS[-1]
    )


def _max_tokens(clip: Audio, language: str) -> int:
    per_second = ENGLISH_TOKENS_PER_SECOND if language == ENGLISH else TOKENS_PER_SECOND
    return min(SPARE_TOKENS + int(per_second * len(clip) / SAMPLE_RATE), MAX_TOKENS)


def _varies_like_speech(audio: Audio) -> bool:
    """Return whether the audio's level rises and falls, unlike that of silence or steady noise."""
    levels = np.sort(envelope(audio))
    quiet = levels[len(levels) // 10]
    outliers = min(len(levels) // 50, 5)  # the very loudest windows, which may be a click
    loud = levels[-1 - outliers]
    return bool(loud > SILENT_DB and loud - quiet > MIN_SPEECH_VARIATION_DB)

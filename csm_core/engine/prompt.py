"""Turns a conversation into the rows that the model reads.

A row is one position in the model's context: a text token, or the codes of one frame of audio.
A turn is a row for each token of "[SPEAKER]TEXT", then a row for each frame of its audio, and then
an end frame of zeros. The turn that is to be spoken has no end frame, so the model continues it.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from numbers import Integral

import numpy as np
import torch
from torch import Tensor

from csm_core.engine.code_cache import CodeCache
from csm_core.engine.request import Row
from csm_core.engine.tokenizer import Tokenizer
from csm_core.errors import InputError
from csm_core.model.csm import UNUSED
from csm_core.model.mimi.codec import Codec
from csm_core.rates import FRAME_SAMPLES, Audio, Codes


@dataclass(frozen=True, eq=False)
class Segment:
    """One turn of a conversation: who speaks, the text, and the sound if there is any.

    `codes` is the sound as the model made it. If they are given, `audio` needn't be encoded.
    """

    speaker: int
    text: str
    audio: Audio | None = field(default=None, repr=False)
    codes: Codes | None = field(default=None, repr=False, kw_only=True)

    def __post_init__(self) -> None:
        if not isinstance(self.speaker, Integral) or self.speaker < 0:
            raise InputError(f"A speaker is a whole number from 0 up, not {self.speaker!r}.")
        if not isinstance(self.text, str):
            raise InputError(f"A turn's text must be a string, not {type(self.text).__name__}.")
        if self.audio is not None:
            object.__setattr__(self, "audio", _checked_audio(self.audio))  # a frozen dataclass


def _checked_audio(given: Audio) -> Audio:
    """Return the audio as contiguous float32, or raise if it isn't one channel of finite floats."""
    audio = np.asarray(given)
    if audio.ndim != 1 or audio.dtype.kind != "f" or not np.isfinite(audio).all():
        raise InputError(
            "A turn's audio must be one channel of finite floats at 24 kHz, as load_audio(path) "
            f"returns. This is {audio.dtype} of shape {audio.shape}."
        )
    return np.ascontiguousarray(audio, np.float32)


@dataclass(frozen=True)
class Prompt:
    """Holds the rows that the model reads before it speaks a line."""

    rows: tuple[Row, ...] = field(repr=False)

    @property
    def tokens(self) -> Tensor:
        """The rows as (1, rows, codebooks + 1), with text in the last column and 0 where unused."""
        return torch.tensor([self.rows]).clamp(min=0)

    @property
    def mask(self) -> Tensor:
        """Booleans in the shape of `tokens`, which say which of those are used."""
        return torch.tensor([self.rows]) != UNUSED


class PromptBuilder:
    """Tokenizes and encodes turns for one model, and keeps the codes of recent recordings."""

    def __init__(self, tokenizer: Tokenizer, codec: Codec, max_rows: int) -> None:
        self._tokenizer = tokenizer
        self._codec = codec
        self._max_rows = max_rows
        self._cache = CodeCache()

    def build(self, context: Sequence[Segment], current: Segment, cache_key: str) -> Prompt:
        """Build the prompt for speaking `current` after the context, or raise if it is too long."""
        needed = sum(self.count_rows(segment) for segment in (*context, current))
        if needed > self._max_rows:  # this is known before any audio is encoded
            raise InputError(
                f"The context and the line take {needed} rows, and the model reads at most "
                f"{self._max_rows}, its own speech included (12.5 rows a second). "
                "Leave out old turns, or shorten them."
            )
        end_frame = (0,) * self._codec.codebooks + (UNUSED,)
        rows: list[Row] = []
        for segment in context:
            audio_rows = self._audio_rows(segment, cache_key)
            rows += self._text_rows(segment)
            if audio_rows:
                rows += audio_rows
                rows.append(end_frame)
        rows += self._text_rows(current)
        rows += self._audio_rows(current, cache_key)
        return Prompt(tuple(rows))

    def count_rows(self, segment: Segment) -> int:
        """Count the rows that a turn takes as context, without encoding its audio."""
        frames = self._count_frames(segment)
        rows = len(self._text_rows(segment))
        if frames:
            rows += frames + 1  # with the end frame
        return rows

    def codes(self, segment: Segment, cache_key: str) -> Codes | None:
        """Return the turn's own codes, or else its encoded audio, or None if it has no sound."""
        codes = self._given_codes(segment)
        if codes is not None:
            return codes
        if segment.audio is None or not len(segment.audio):
            return None
        return self._cache.codes(segment.audio, cache_key, self._codec.encode)

    def _count_frames(self, segment: Segment) -> int:
        codes = self._given_codes(segment)
        if codes is not None:
            return len(codes)
        if segment.audio is None:
            return 0
        return math.ceil(len(segment.audio) / FRAME_SAMPLES)

    def _text_rows(self, segment: Segment) -> list[Row]:
        # As one string, since `]` can merge with the text's first character.
        tokens = self._tokenizer.encode(f"[{int(segment.speaker)}]{segment.text}")
        no_codes = (UNUSED,) * self._codec.codebooks
        return [(*no_codes, token) for token in tokens]

    def _audio_rows(self, segment: Segment, cache_key: str) -> list[Row]:
        codes = self.codes(segment, cache_key)
        if codes is None:
            return []
        return [(*frame, UNUSED) for frame in codes.tolist()]

    def _given_codes(self, segment: Segment) -> Codes | None:
        """Return the turn's codes for this model, or None if its audio has to be encoded."""
        if segment.codes is None:
            return None
        codes = np.asarray(segment.codes)
        codebooks = self._codec.codebooks
        codebook_size = self._codec.codebook_size
        is_table_of_integers = codes.ndim == 2 and codes.dtype.kind in "iu"
        if is_table_of_integers:
            has_every_codebook = codes.shape[1] >= codebooks
            if not has_every_codebook and segment.audio is not None:
                return None  # made by a model with fewer codebooks, so encode the audio instead
            if has_every_codebook and ((codes >= 0) & (codes < codebook_size)).all():
                return codes[:, :codebooks]
        raise InputError(
            f"A turn's codes must be frames of {codebooks} integers from 0 to "
            f"{codebook_size - 1}. Pass take.segment as it is, or give the audio alone."
        )

"""Turns of a conversation, and the rows that the model reads them as."""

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
    """One turn. `codes` is the audio as the model made it, which is used in its place."""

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
            object.__setattr__(self, "audio", _samples(self.audio))


def _samples(given: Audio) -> Audio:
    audio = np.asarray(given)
    if audio.ndim != 1 or audio.dtype.kind != "f" or not np.isfinite(audio).all():
        raise InputError(
            "A turn's audio must be one channel of finite floats at 24 kHz, as load_audio(path) "
            f"returns. This is {audio.dtype} of shape {audio.shape}."
        )
    return np.ascontiguousarray(audio, np.float32)


@dataclass(frozen=True)
class Prompt:
    rows: tuple[Row, ...] = field(repr=False)

    @property
    def tokens(self) -> Tensor:
        """(1, rows, codebooks + 1), with text in the last column."""
        return torch.tensor([self.rows]).clamp(min=0)

    @property
    def mask(self) -> Tensor:
        """Which of `tokens` are used."""
        return torch.tensor([self.rows]) != UNUSED


class PromptBuilder:
    def __init__(self, tokenizer: Tokenizer, codec: Codec, max_rows: int) -> None:
        self._tokenizer = tokenizer
        self._codec = codec
        self._max_rows = max_rows
        self._cache = CodeCache()

    def build(self, context: Sequence[Segment], current: Segment, cache_key: str) -> Prompt:
        needed = sum(map(self.count_rows, [*context, current]))
        if needed > self._max_rows:  # before any audio is encoded
            raise InputError(
                f"The context and the line take {needed} rows, and the model reads at most "
                f"{self._max_rows}, its own speech included (12.5 rows a second). "
                "Leave out old turns, or shorten them."
            )
        end_frame = (*[0] * self._codec.codebooks, UNUSED)
        rows: list[Row] = []
        for segment in context:
            frames = self._audio_rows(segment, cache_key)
            rows += self._text_rows(segment) + frames + [end_frame] * bool(frames)
        return Prompt((*rows, *self._text_rows(current), *self._audio_rows(current, cache_key)))

    def count_rows(self, segment: Segment) -> int:
        """The rows that a turn takes as context."""
        if (codes := self._own_codes(segment)) is not None:
            frames = len(codes)
        else:
            frames = 0 if segment.audio is None else -(-len(segment.audio) // FRAME_SAMPLES)
        return len(self._text_rows(segment)) + frames + bool(frames)

    def _text_rows(self, segment: Segment) -> list[Row]:
        # As one string, since `]` can merge with the text's first character.
        ids = self._tokenizer.encode(f"[{int(segment.speaker)}]{segment.text}")
        return [(*[UNUSED] * self._codec.codebooks, token) for token in ids]

    def codes(self, segment: Segment, cache_key: str) -> Codes | None:
        codes = self._own_codes(segment)
        if codes is None and segment.audio is not None and len(segment.audio):
            return self._cache.codes(segment.audio, cache_key, self._codec.encode)
        return codes

    def _audio_rows(self, segment: Segment, cache_key: str) -> list[Row]:
        codes = self.codes(segment, cache_key)
        return [] if codes is None else [(*frame, UNUSED) for frame in codes.tolist()]

    def _own_codes(self, segment: Segment) -> Codes | None:
        if segment.codes is None:
            return None
        codes, codec = np.asarray(segment.codes), self._codec
        if codes.ndim == 2 and codes.dtype.kind in "iu":
            if codes.shape[1] < codec.codebooks and segment.audio is not None:
                return None  # a smaller model's take: its audio gives the missing codebooks
            if (
                codes.shape[1] >= codec.codebooks
                and ((codes >= 0) & (codes < codec.codebook_size)).all()
            ):
                return codes[:, : codec.codebooks]
        raise InputError(
            f"A turn's codes must be frames of {codec.codebooks} integers from 0 to "
            f"{codec.codebook_size - 1}. Pass take.segment as it is, or give the audio alone."
        )

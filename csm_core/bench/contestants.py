"""The two sides, each with the same two measurements. Each runs in a process of its own."""

import time
from dataclasses import dataclass
from statistics import fmean
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from torch import Tensor

from csm_core.engine.engine import Engine
from csm_core.engine.prompt import Segment
from csm_core.model.sampling import Sampler
from csm_core.rates import FRAME_RATE

# Long enough that real weights don't finish it while they are timed.
LINE = "Well, that is a longer story than you might think, so let me start at the beginning."
LINE_ROWS = 24  # what it takes with CSM-1B's tokenizer
RIGHT_GUESSES = 0.49  # which gives 1.7 codes for a pass of three positions


@dataclass(frozen=True)
class Setup:
    model: str
    codec: str
    device: str
    precision: str


class Ours:
    def __init__(self, setup: Setup) -> None:
        self.engine = Engine.load(
            setup.model,
            device=setup.device,
            precision=setup.precision,
            codec=setup.codec,
            shared=True,
            speculate=False,  # what it gains depends on the weights: `check` tells
        )
        self._random = np.random.default_rng(0)

    def facts(self) -> dict[str, Any]:
        engine = self.engine
        return {
            "precision": engine.precision,
            "slots": engine.limits.slots,
            "graphs": engine.tune(),
        }

    def frame_seconds(self, streams: int, frames: int) -> float:
        """From one frame to the next, while so many lines are being spoken together."""
        lines = [self.engine.stream(LINE, seed=seed) for seed in range(streams)]
        for line in lines:
            next(line)
        # The last to begin is timed; whatever it made while we waited for the others is skipped.
        last = lines[-1]
        while (chunk := last.read(0)) is not None and len(chunk):
            pass
        next(last)
        started = time.perf_counter()
        made = sum(1 for _ in zip(range(frames), last, strict=False))
        elapsed = time.perf_counter() - started
        for line in lines:
            line.close()
        self.engine.generate(LINE, max_seconds=1 / FRAME_RATE)  # lets the worker come to rest
        return elapsed / made

    def guessing_seconds(self, frames: int) -> dict[str, float]:
        """A frame of one line: plainly, with scripted guesses, and with the model's own."""
        depth = self.engine.model.depth
        if not (speculation := depth.speculation):
            return {}
        decode, seconds = depth.decode, {"plain": self.frame_seconds(1, frames)}
        unguessed: list[float] = []

        def scripted(state: Tensor, sampler: Sampler, width: int) -> Any:
            """The right codes come of decoding plainly first, which isn't counted."""
            started = time.perf_counter()
            codes = decode(state, sampler, 1)[0].codes
            unguessed.append(time.perf_counter() - started)
            is_right = torch.from_numpy(self._random.random(codes.shape) < RIGHT_GUESSES)
            return decode(state, sampler, 3, codes.where(is_right, codes ^ 1))

        with patch.object(speculation, "enabled", True):
            seconds["own"] = self.frame_seconds(1, frames)
        with patch.object(depth, "decode", scripted), patch.object(speculation, "note"):
            seconds["scripted"] = self.frame_seconds(1, frames) - fmean(unguessed[-frames - 1 :])
        return seconds

    def first_audio(self, rows: int) -> tuple[float, float]:
        """Seconds with a new conversation of so many rows, and then on its next turn."""
        shape = rows - self.engine.count_rows(Segment(0, LINE)) - 6, self.engine.config.codebooks
        context = [Segment(0, "Hi", codes=self._random.integers(2048, size=shape))]
        seconds = []
        for speaker in (1, 0):
            started = time.perf_counter()
            take = self.engine.generate(
                LINE, speaker=speaker, context=context, max_seconds=1 / FRAME_RATE
            )
            seconds.append(time.perf_counter() - started)
            context.append(take.segment)
        return seconds[0], seconds[1]


class Transformers:
    """Its prompt is text alone, which costs the backbone the same and spares it Mimi's encoder."""

    def __init__(self, setup: Setup) -> None:
        from transformers import CsmForConditionalGeneration, MimiModel, logging

        logging.set_verbosity_error()
        self.precision, _, compiled = setup.precision.partition("+")
        self.device = setup.device
        model: Any = CsmForConditionalGeneration.from_pretrained(setup.model, dtype=self.precision)
        model.codec_model = MimiModel.from_pretrained(setup.codec, dtype=self.precision)
        self.model = model.to(setup.device)
        if compiled:  # a static cache makes `generate` compile the forward passes
            for part in (model, model.depth_decoder):
                part.generation_config.cache_implementation = "static"

    def facts(self) -> dict[str, Any]:
        return {"precision": self.precision}

    def frame_seconds(self, streams: int, frames: int) -> float:
        longer, shorter = (self._speak(streams, LINE_ROWS, count) for count in (frames + 1, 1))
        return (longer - shorter) / frames

    def first_audio(self, rows: int) -> tuple[float, float]:
        seconds = self._speak(1, rows, 1)
        return seconds, seconds  # it reads the whole conversation on every turn

    @torch.inference_mode()
    def _speak(self, streams: int, rows: int, frames: int) -> float:
        ids = torch.randint(100, (streams, rows), device=self.device)
        started = time.perf_counter()
        codes = self.model.generate(
            input_ids=ids,
            attention_mask=torch.ones_like(ids),
            max_new_tokens=frames,
            do_sample=True,
            temperature=0.9,
            top_k=50,
            depth_decoder_do_sample=True,
            depth_decoder_temperature=0.9,
            depth_decoder_top_k=50,
        )
        self.model.codec_model.decode(codes.clamp(max=2047).mT).audio_values.cpu()
        # Real weights may end a line early, and are then charged at the same rate for the rest.
        return (time.perf_counter() - started) * frames / codes.shape[1]

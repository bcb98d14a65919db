"""The two sides, each with the same two measurements. Each runs in a process of its own."""

import time
from copy import copy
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


class OurEngine:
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

    def guessing_gains(self, frames: int) -> dict[str, float]:
        """The speed of one line's frames with scripted guesses, over their speed with none."""
        model = self.engine.model
        if not model.depth.speculation:
            return {}
        scripts = {"plain": None, "right": RIGHT_GUESSES, "wrong": 0.0}
        depths = {kind: _ScriptedDepth(model.depth, right) for kind, right in scripts.items()}
        seconds = dict.fromkeys(scripts, 0.0)
        for _ in range(frames // 4):  # by turns, since the machine's speed drifts
            for kind, depth in depths.items():
                with patch.object(model, "depth", depth):
                    seconds[kind] += self.frame_seconds(1, 4) - fmean(depth.uncounted[-4:])
        return {kind: seconds["plain"] / seconds[kind] for kind in ("right", "wrong")}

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


class _ScriptedDepth:
    """The depth decoder, with a share of its guesses right. It chooses its own width."""

    def __init__(self, depth: Any, right: float | None) -> None:
        self._depth, self._right = copy(depth), right
        self._depth.speculation = type(depth.speculation)(depth.codebooks)
        self._depth.speculation.enabled = right is not None
        self._random = np.random.default_rng(0)
        self.uncounted: list[float] = []  # the seconds that it took to learn each frame's codes

    def __call__(self, state: Tensor, sampler: Sampler) -> Any:
        started = time.perf_counter()
        codes = self._depth.decode(state, sampler, 1)[0].codes
        is_right = torch.from_numpy(self._random.random(codes.shape) < (self._right or 0))
        self.uncounted.append(time.perf_counter() - started)
        return self._depth(state, sampler, codes.where(is_right, codes ^ 1))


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

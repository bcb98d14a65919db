"""The two sides of the benchmark: our engine, and transformers' `generate`.

Both have the methods `facts`, `frame_seconds` and `first_audio`. Each runs in a process of its own.
"""

import time
from copy import copy
from dataclasses import dataclass
from itertools import islice
from statistics import fmean
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np
import torch
from torch import Tensor

from csm_core.engine.engine import Engine
from csm_core.engine.prompt import Segment
from csm_core.engine.request import DEFAULT_TEMPERATURE, DEFAULT_TOP_K
from csm_core.model.sampling import Sampler
from csm_core.rates import FRAME_RATE

# Long enough that real weights don't finish it while they are timed.
LINE = "Well, that is a longer story than you might think, so let me start at the beginning."
LINE_ROWS = 24  # the prompt positions ("rows") that LINE takes with CSM-1B's tokenizer
CODEBOOK_SIZE = 2048
ONE_FRAME_SECONDS = 1 / FRAME_RATE
SHARE_OF_RIGHT_GUESSES = 0.49  # a depth pass of three positions then yields 1.7 codes on average
FRAMES_PER_GUESSING_TURN = 4


@dataclass(frozen=True)
class Setup:
    """Says which model a contestant loads, and how."""

    model: str
    codec: str
    device: str
    precision: str  # for transformers, it may end in "+compiled"


class FirstAudio(NamedTuple):
    """Holds the seconds from a request to its first frame of audio."""

    cold: float  # in a new conversation
    next_turn: float  # on the next turn of that conversation


class OurEngine:
    """Measures our engine."""

    def __init__(self, setup: Setup) -> None:
        self.engine = Engine.load(
            setup.model,
            device=setup.device,
            precision=setup.precision,
            codec=setup.codec,
            shared=True,
            speculate=False,  # its gain depends on the weights; `csm-studio check` measures it
        )
        self._random = np.random.default_rng(0)

    def facts(self) -> dict[str, Any]:
        """Describe how the engine runs. On CUDA, this waits until its step has been compiled."""
        return {
            "precision": self.engine.precision,
            "slots": self.engine.limits.slots,
            "graphs": self.engine.tune(),
        }

    def frame_seconds(self, lines: int, frames: int) -> float:
        """Measure the time from one frame to the next, while `lines` lines are spoken together."""
        streams = [self.engine.stream(LINE, seed=seed) for seed in range(lines)]
        for stream in streams:
            next(stream)
        # The last to begin is timed; whatever it made while we waited for the others is skipped.
        timed_stream = streams[-1]
        while (chunk := timed_stream.read(timeout=0)) is not None and len(chunk):
            pass
        next(timed_stream)

        started = time.perf_counter()
        frames_made = sum(1 for _ in islice(timed_stream, frames))
        elapsed = time.perf_counter() - started

        for stream in streams:
            stream.close()
        self.engine.generate(LINE, max_seconds=ONE_FRAME_SECONDS)  # lets the worker come to rest
        return elapsed / frames_made

    def guessing_speedups(self, frames: int) -> dict[str, float]:
        """Measure one line's speed with scripted guesses, over its speed without guessing.

        Guessing is the speculative decoding of model/kernels/depth.py. The result has a figure for
        partly "right" guesses and one for all "wrong" ones. It is empty if this backend doesn't
        guess ahead.
        """
        model = self.engine.model
        if not model.depth.speculation:
            return {}
        depths = {
            "plain": _ScriptedDepth(model.depth, share_right=None),
            "right": _ScriptedDepth(model.depth, share_right=SHARE_OF_RIGHT_GUESSES),
            "wrong": _ScriptedDepth(model.depth, share_right=0.0),
        }
        seconds = dict.fromkeys(depths, 0.0)
        # The scripts take turns, since the machine's speed drifts.
        for _ in range(frames // FRAMES_PER_GUESSING_TURN):
            for script, depth in depths.items():
                with patch.object(model, "depth", depth):
                    frame_seconds = self.frame_seconds(lines=1, frames=FRAMES_PER_GUESSING_TURN)
                    overhead = fmean(depth.scripting_seconds[-FRAMES_PER_GUESSING_TURN:])
                    seconds[script] += frame_seconds - overhead
        return {script: seconds["plain"] / seconds[script] for script in ("right", "wrong")}

    def first_audio(self, rows: int) -> FirstAudio:
        """Time the first frame in a new conversation of `rows` rows, and then on its next turn."""
        # Six rows are left for the context's own text and its end frame.
        context_frames = rows - self.engine.count_rows(Segment(0, LINE)) - 6
        shape = (context_frames, self.engine.config.codebooks)
        context = [Segment(0, "Hi", codes=self._random.integers(CODEBOOK_SIZE, size=shape))]
        seconds = []
        for speaker in (1, 0):
            started = time.perf_counter()
            take = self.engine.generate(
                LINE, speaker=speaker, context=context, max_seconds=ONE_FRAME_SECONDS
            )
            seconds.append(time.perf_counter() - started)
            context.append(take.segment)
        return FirstAudio(cold=seconds[0], next_turn=seconds[1])


class _ScriptedDepth:
    """Wraps the int8 depth decoder so that a share of its guesses is right, even on random weights.

    It still chooses for itself how far to guess. With a share of None it doesn't guess at all.
    """

    def __init__(self, depth: Any, share_right: float | None) -> None:
        self._depth = copy(depth)
        self._depth.speculation = type(depth.speculation)(depth.codebooks)  # with no timings yet
        self._depth.speculation.enabled = share_right is not None
        self._share_right = share_right or 0.0
        self._random = np.random.default_rng(0)
        #: For each frame, the time that it took to script the guesses, which isn't to be counted.
        self.scripting_seconds: list[float] = []

    def __call__(self, state: Tensor, sampler: Sampler) -> Any:
        started = time.perf_counter()
        plain_frames, _ = self._depth.decode(state, sampler, pass_width=1)
        right_codes = plain_frames.codes
        is_right = torch.from_numpy(self._random.random(right_codes.shape) < self._share_right)
        self.scripting_seconds.append(time.perf_counter() - started)
        guesses = right_codes.where(is_right, right_codes ^ 1)
        return self._depth(state, sampler, guesses)


class Transformers:
    """Measures transformers' `generate`, followed by its Mimi decoder.

    Its prompt is text alone, which costs the backbone the same and spares it Mimi's encoder.
    """

    def __init__(self, setup: Setup) -> None:
        from transformers import CsmForConditionalGeneration, MimiModel, logging

        logging.set_verbosity_error()
        precision, _, compiled = setup.precision.partition("+")
        self.precision = precision
        self.device = setup.device
        model: Any = CsmForConditionalGeneration.from_pretrained(setup.model, dtype=precision)
        model.codec_model = MimiModel.from_pretrained(setup.codec, dtype=precision)
        self.model = model.to(setup.device)
        if compiled:  # a static cache makes `generate` compile the forward passes
            for stack in (model, model.depth_decoder):
                stack.generation_config.cache_implementation = "static"

    def facts(self) -> dict[str, Any]:
        return {"precision": self.precision}

    def frame_seconds(self, lines: int, frames: int) -> float:
        """Measure a frame's time as the difference between a long call and a short one."""
        long_call = self._time_generate(lines, LINE_ROWS, frames=frames + 1)
        short_call = self._time_generate(lines, LINE_ROWS, frames=1)
        return (long_call - short_call) / frames

    def first_audio(self, rows: int) -> FirstAudio:
        """Time the first frame once, since `generate` reads all rows again on every turn."""
        seconds = self._time_generate(lines=1, rows=rows, frames=1)
        return FirstAudio(cold=seconds, next_turn=seconds)

    @torch.inference_mode()
    def _time_generate(self, lines: int, rows: int, frames: int) -> float:
        """Time the reading of random prompts, and the making and decoding of their frames."""
        token_ids = torch.randint(100, (lines, rows), device=self.device)
        started = time.perf_counter()
        codes = self.model.generate(  # (lines, frames, K)
            input_ids=token_ids,
            attention_mask=torch.ones_like(token_ids),
            max_new_tokens=frames,
            do_sample=True,
            temperature=DEFAULT_TEMPERATURE,
            top_k=DEFAULT_TOP_K,
            depth_decoder_do_sample=True,
            depth_decoder_temperature=DEFAULT_TEMPERATURE,
            depth_decoder_top_k=DEFAULT_TOP_K,
        )
        decodable = codes.clamp(max=CODEBOOK_SIZE - 1)
        self.model.codec_model.decode(decodable.mT).audio_values.cpu()
        elapsed = time.perf_counter() - started
        # Real weights may end a line early, and are then charged at the same rate for the rest.
        return elapsed * frames / codes.shape[1]

"""Replays the whole frame step as one CUDA graph, instead of thousands of launches from Python."""

import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import torch

from csm_core.engine.step import FrameStep, SlotStates, StepInputs, StepOutputs, StepShape
from csm_core.model.regions import Compiler, compiled_by

Work = Callable[[], StepOutputs]
Capture = Callable[[Work], Work]  # to a replay, whose results last until the next of any replay
NARROW = 64  # logits ranked for the usual top-k
SPANS = (4, 2, 1)  # attention reads a quarter of the cache's rows, a half, or all
TIMED_REPLAYS = 3


def cuda_capture(device: torch.device) -> Capture:
    pool = torch.cuda.graph_pool_handle()
    side = torch.cuda.Stream(device)

    def capture(work: Work) -> Work:
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.device(device):
            side.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(side):
                work()  # libraries choose their kernels and take their memory on first use
            # Another engine's worker, or Whisper, may be using the device meanwhile.
            with torch.cuda.graph(graph, pool, side, capture_error_mode="thread_local"):
                results = work()

        def replay() -> StepOutputs:
            with torch.cuda.device(device):
                graph.replay()
            return results

        return replay

    return capture


def shapes_for(step: FrameStep, slots: int) -> list[StepShape]:
    """In rising order. A batch is padded to the first that holds it."""
    rows, codes = step.model.config.backbone.max_rows, step.model.codebook_size
    kinds = [*((rows // part, NARROW) for part in SPANS), (rows, codes)]
    sizes = sorted({slots, *(2**n for n in range(slots.bit_length()))})
    return [StepShape(lines, *kind) for lines in sizes for kind in kinds]


class Graph(NamedTuple):
    form: str
    replay: Work
    seconds: float


class Graphs:
    """The fastest graph that has been offered for each shape."""

    def __init__(self, step: FrameStep, seats: SlotStates, slots: int, capture: Capture) -> None:
        self.shapes = shapes_for(step, slots)
        self.kept: dict[StepShape, Graph] = {}
        self._step, self._seats, self._capture = step, seats, capture
        self._padding = step.trial_inputs(slots)
        self._inputs = StepInputs(
            *(part.to(step.model.device, copy=True) for part in self._padding)
        )
        for shape in reversed(self.shapes):  # so that the others fit in the memory of the largest
            self.offer(shape, "plain", None)

    def __call__(self, inputs: StepInputs) -> StepOutputs:
        least = inputs.least_shape()
        shape = next(s for s in self.shapes if all(a >= b for a, b in zip(s, least, strict=True)))
        self._load(inputs)
        return StepOutputs(*(part[: least.lines] for part in self.kept[shape].replay()))

    def offer(self, shape: StepShape, form: str, compiler: Compiler | None) -> None:
        """Raises if the graph disagrees with the step itself. No line may be speaking."""
        inputs = StepInputs(*(part[: shape.lines] for part in self._inputs))
        work = partial(self._step, self._seats, inputs, shape)
        self._load(self._padding)
        with compiled_by(compiler):
            replay = self._capture(work)
            self._load(self._step.trial_inputs(shape.lines, first=100))
            codes, audio = self._from_rest(replay)
            true_codes, true_audio = self._from_rest(work)
        if not (codes.equal(true_codes) and audio.allclose(true_audio, atol=1e-3)):
            raise RuntimeError(f"the graph for {shape.lines} lines disagrees with the eager step")
        graph = Graph(form, replay, min(_seconds(replay) for _ in range(TIMED_REPLAYS)))
        if shape not in self.kept or graph.seconds < self.kept[shape].seconds:
            self.kept[shape] = graph

    def _load(self, inputs: StepInputs) -> None:
        for fixed, lines, padding in zip(self._inputs, inputs, self._padding, strict=True):
            fixed.copy_(torch.cat([lines, padding[len(lines) :]]))

    def _from_rest(self, work: Work) -> tuple[torch.Tensor, torch.Tensor]:
        self._seats.begin_clips()
        codes, audio, _ = work()
        return codes.clone(), audio.clone()


def _seconds(replay: Work) -> float:
    started = time.perf_counter()
    replay().codes.tolist()
    return time.perf_counter() - started

"""Replays the whole frame step as one CUDA graph, instead of thousands of launches from Python.

A graph has fixed shapes, and reads its inputs from fixed tensors. So there is a graph for each of
a few shapes, and a batch is padded to the smallest one that holds it.
"""

import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import torch

from csm_core.engine.step import FrameStep, SlotStates, StepInputs, StepOutputs, StepShape
from csm_core.model.regions import Compiler, compiled_by

#: Runs a frame step on fixed tensors, either eagerly or as a replay.
BoundStep = Callable[[], StepOutputs]
#: Records a step, and returns its replay. A replay's results last until any graph's next replay.
Capture = Callable[[BoundStep], BoundStep]

USUAL_MAX_TOP_K = 64  # a larger top_k takes the graph that ranks all logits
CACHE_DIVISORS = (4, 2, 1)  # attention reads a quarter of the cache's rows, a half, or all
TIMED_REPLAYS = 3
AUDIO_TOLERANCE = 1e-3  # between a replay and the eager step


def cuda_capture(device: torch.device) -> Capture:
    """Return a function that captures CUDA graphs, all of which share one pool of memory."""
    pool = torch.cuda.graph_pool_handle()
    side_stream = torch.cuda.Stream(device)

    def capture(step: BoundStep) -> BoundStep:
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.device(device):
            side_stream.wait_stream(torch.cuda.current_stream())
            # This block also puts the thread back on its own stream after a capture that fails.
            with torch.cuda.stream(side_stream):
                step()  # libraries choose their kernels and take their memory on first use
                # Another engine's worker, or Whisper, may be using the device meanwhile.
                with torch.cuda.graph(graph, pool, side_stream, capture_error_mode="thread_local"):
                    outputs = step()

        def replay() -> StepOutputs:
            with torch.cuda.device(device):
                graph.replay()
            return outputs

        return replay

    return capture


def batch_sizes(slots: int) -> list[int]:
    """Return the powers of two below `slots`, and then `slots` itself."""
    powers_of_two = [2**exponent for exponent in range(slots.bit_length())]
    return sorted({*powers_of_two, slots})


def shapes_for(step: FrameStep, slots: int) -> list[StepShape]:
    """Return the shapes that get a graph, in rising order."""
    max_rows = step.model.config.backbone.max_rows
    shapes = []
    for lines in batch_sizes(slots):
        for divisor in CACHE_DIVISORS:
            shapes.append(StepShape(lines, max_rows // divisor, USUAL_MAX_TOP_K))
        shapes.append(StepShape(lines, max_rows, step.model.codebook_size))
    return shapes


class Graph(NamedTuple):
    """Holds a captured step, and how long its replay takes."""

    form: str  # "plain", or the key in `tuning.FORMS` that it was compiled with
    replay: BoundStep
    seconds: float


class Graphs:
    """Runs the frame step by the fastest graph that has been offered for each shape."""

    def __init__(self, step: FrameStep, states: SlotStates, slots: int, capture: Capture) -> None:
        self.shapes = shapes_for(step, slots)
        self.fastest: dict[StepShape, Graph] = {}
        self._step = step
        self._states = states
        self._capture = capture
        self._padding = step.trial_inputs(slots)  # on the host
        device = step.model.device
        self._fixed_inputs = StepInputs._make(
            tensor.to(device, copy=True) for tensor in self._padding
        )
        for shape in reversed(self.shapes):  # so that the others fit in the memory of the largest
            self.offer(shape, "plain", compiler=None)

    def __call__(self, inputs: StepInputs) -> StepOutputs:
        """Run a step on inputs from the host. The outputs last until the next replay."""
        needed = inputs.smallest_shape()
        shape = next(shape for shape in self.shapes if _holds(shape, needed))
        self._load_inputs(inputs)
        padded_outputs = self.fastest[shape].replay()
        return StepOutputs._make(tensor[: needed.lines] for tensor in padded_outputs)

    def offer(self, shape: StepShape, form: str, compiler: Compiler | None) -> None:
        """Capture the step as the compiler makes it, and keep the graph if it is the fastest yet.

        It raises if the graph disagrees with the step itself. No line may be speaking meanwhile,
        since the check resets the codec and the watermark in every slot.
        """
        inputs = StepInputs._make(tensor[: shape.lines] for tensor in self._fixed_inputs)
        eager = partial(self._step, self._states, inputs, shape)
        self._load_inputs(self._padding)
        with compiled_by(compiler):
            replay = self._capture(eager)
            # Any codes but those of the capture will do: a graph that ignores its inputs must fail.
            self._load_inputs(self._step.trial_inputs(shape.lines, first_code=100))
            codes, audio = self._first_frame(replay)
            true_codes, true_audio = self._first_frame(eager)
        if not (codes.equal(true_codes) and audio.allclose(true_audio, atol=AUDIO_TOLERANCE)):
            raise RuntimeError(f"the graph for {shape.lines} lines disagrees with the eager step")

        seconds = min(_time_replay(replay) for _ in range(TIMED_REPLAYS))
        if shape not in self.fastest or seconds < self.fastest[shape].seconds:
            self.fastest[shape] = Graph(form, replay, seconds)

    def _load_inputs(self, inputs: StepInputs) -> None:
        """Copy the inputs to the tensors that the graphs read, and fill those up with padding."""
        for fixed, given, padding in zip(self._fixed_inputs, inputs, self._padding, strict=True):
            fixed.copy_(torch.cat([given, padding[len(given) :]]))

    def _first_frame(self, step: BoundStep) -> tuple[torch.Tensor, torch.Tensor]:
        """Run a step at the start of a clip, and return copies of its codes and its audio."""
        self._states.reset_audio_state()
        codes, audio, _ = step()
        return codes.clone(), audio.clone()


def _holds(shape: StepShape, needed: StepShape) -> bool:
    return (
        shape.lines >= needed.lines
        and shape.visible_rows >= needed.visible_rows
        and shape.max_top_k >= needed.max_top_k
    )


def _time_replay(replay: BoundStep) -> float:
    started = time.perf_counter()
    replay().codes.tolist()  # reading a result waits for the device
    return time.perf_counter() - started

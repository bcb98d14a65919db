"""Compiles the frame step in the background, once for each set of compiler options ("form").

Each form that agrees with the uncompiled step is offered to `Graphs`, which keeps the fastest.
"""

import logging
import threading
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import torch

from csm_core.engine.graphs import Graphs
from csm_core.engine.step import POSITION, FrameStep, SlotStates, StepShape
from csm_core.model.regions import Compiler, compiled_by
from csm_core.model.sampling import kl_divergence

log = logging.getLogger(__name__)

#: The options of `torch.compile` for each form of the step, in the order in which they are tried.
#: "tuned" turns a single line's matrix products into reductions, which fuse.
FORMS: dict[str, dict[str, Any]] = {
    "compiled": {},
    "tuned": {"options": {"coordinate_descent_tuning": True}},
}
#: Tuning starts late so that short programs skip it: a program can't exit during a compilation.
START_DELAY_SECONDS = 20
RECOMPILE_LIMIT = 64  # each @region function is compiled again for each kind of shape

# How far a compiled step may be from the plain one.
MAX_KL = 0.02  # rounding in another order gives a tenth of this
MIN_SHARE_OF_SAME_CODES = 0.8  # rounding can change a close call
AUDIO_TOLERANCE = 2e-3

#: Runs a function on the worker's thread while no line speaks, and waits for it.
RunWhenIdle = Callable[[Callable[[], None]], None]


class StoppedError(Exception):
    """Ends the tuning early, when the engine closes."""


class Tuner:
    """Tries each of the FORMS for each shape of graph, on a thread that it starts at once."""

    def __init__(self, step: FrameStep, graphs: Graphs, run_when_idle: RunWhenIdle) -> None:
        self._skip_delay = threading.Event()
        self._stopped = False
        tune = partial(self._tune, step, graphs, run_when_idle)
        self._thread = threading.Thread(target=tune, name="csm-tuner", daemon=True)
        self._thread.start()

    def finish(self) -> None:
        """Begin now, if it hasn't yet, and wait until every form has been tried."""
        self._skip_delay.set()
        self._thread.join()

    def stop(self) -> None:
        """Give up before the next region, and wait for the thread to end."""
        self._stopped = True
        self.finish()

    @torch.inference_mode()
    def _tune(self, step: FrameStep, graphs: Graphs, run_when_idle: RunWhenIdle) -> None:
        self._skip_delay.wait(START_DELAY_SECONDS)
        # The scratch states are allocated on first use. They are laid out like the worker's states,
        # so that what is compiled here needn't be compiled again for the worker.
        scratch_states = cache(partial(step.new_slot_states, graphs.shapes[-1].lines))
        for form, options in FORMS.items():
            if self._stopped:
                return
            compiler = self._make_compiler(options)
            try:
                for shape in graphs.shapes:
                    # The check compiles, on this thread. Only the capture holds the worker up.
                    _allowing_recompiles(_check_compiled, step, scratch_states(), shape, compiler)
                    offer = partial(_allowing_recompiles, graphs.offer, shape, form, compiler)
                    run_when_idle(offer)
            except Exception as error:  # a lack of compiler, Triton or memory raises varied types
                cause = " ".join(str(error).strip().splitlines()[:2])
                if not self._stopped:
                    log.info("Speaking without the %s step: %s", form, cause)

    def _make_compiler(self, options: dict[str, Any]) -> Compiler:
        compile_once = cache(partial(torch.compile, fullgraph=True, **options))

        def compiler(function: Callable[..., Any]) -> Callable[..., Any]:
            if self._stopped:
                raise StoppedError
            return compile_once(function)

        return compiler


def _allowing_recompiles(function: Callable[..., None], *arguments: object) -> None:
    """Call a function under RECOMPILE_LIMIT, which has to be set on the thread that it runs on."""
    with torch._dynamo.config.patch(recompile_limit=RECOMPILE_LIMIT):
        function(*arguments)


def _check_compiled(
    step: FrameStep, scratch: SlotStates, shape: StepShape, compiler: Compiler
) -> None:
    """Raise unless two frames of the compiled step agree with those of the plain one."""
    device = step.model.device
    frame_inputs = [step.trial_inputs(shape.lines, code).to(device) for code in (1, 200)]
    for position, inputs in enumerate(frame_inputs):
        inputs.integers[:, POSITION] = position

    scratch.reset_audio_state()
    with compiled_by(compiler):
        compiled_outputs = [step(scratch, inputs, shape) for inputs in frame_inputs]

    scratch.reset_audio_state()
    for tensor in scratch.cache:
        tensor[..., : len(frame_inputs), :] = 0
    for inputs, compiled in zip(frame_inputs, compiled_outputs, strict=True):
        # The plain step is made to take the same codes, so that logits and audio can be compared.
        plain = step(scratch, inputs, shape, forced=compiled.codes)
        resampled_codes = step.sampler(inputs, shape).codes_for(compiled.logits)
        agrees = (
            kl_divergence(plain.logits, compiled.logits) < MAX_KL
            and (resampled_codes == compiled.codes).float().mean() > MIN_SHARE_OF_SAME_CODES
            and compiled.audio.allclose(plain.audio, atol=AUDIO_TOLERANCE)
        )
        if not agrees:
            raise RuntimeError(f"it disagrees with the plain step for {shape.lines} lines")

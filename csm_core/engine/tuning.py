"""Compiles faster forms of the frame step in the background, and offers the right ones."""

import logging
import threading
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import torch

from csm_core.engine.graphs import Graphs
from csm_core.engine.step import FrameStep, SlotStates, StepShape
from csm_core.model.regions import Compiler, compiled_by
from csm_core.model.sampling import kl_divergence

log = logging.getLogger(__name__)

#: `torch.compile`'s options for each. The second makes one line's products reductions, which fuse.
FORMS: dict[str, dict[str, Any]] = {
    "compiled": {},
    "tuned": {"options": {"coordinate_descent_tuning": True}},
}
PATIENCE = 20  # seconds before it begins: a program can't end in the middle of a compilation
MOST_KL = 0.02  # rounding in another order gives a tenth of this

WhenIdle = Callable[[Callable[[], None]], None]  # runs it on the worker, between lines, and waits


class StoppedError(Exception):
    pass


class Tuner:
    def __init__(self, step: FrameStep, graphs: Graphs, when_idle: WhenIdle) -> None:
        self._begin, self._stopped = threading.Event(), False
        work = partial(self._tune, step, graphs, when_idle)
        self._thread = threading.Thread(target=work, name="csm-tuner", daemon=True)
        self._thread.start()

    def finish(self) -> None:
        self._begin.set()
        self._thread.join()

    def stop(self) -> None:
        self._stopped = True
        self.finish()

    @torch.inference_mode()
    def _tune(self, step: FrameStep, graphs: Graphs, when_idle: WhenIdle) -> None:
        self._begin.wait(PATIENCE)
        # Laid out as the worker's, so that it finds every region compiled.
        scratch = cache(partial(step.new_slot_states, graphs.shapes[-1].lines))
        for form, options in FORMS.items():
            if self._stopped:
                return
            compiler = self._compiler(options)
            try:
                for shape in graphs.shapes:
                    _patiently(check, step, scratch(), shape, compiler)
                    when_idle(partial(_patiently, graphs.offer, shape, form, compiler))
            except Exception as error:  # no compiler, no Triton, no memory: each of its own kind
                cause = " ".join(str(error).strip().splitlines()[:2])
                if not self._stopped:
                    log.info("Speaking without the %s step: %s", form, cause)

    def _compiler(self, options: dict[str, Any]) -> Compiler:
        compiled = cache(partial(torch.compile, fullgraph=True, **options))

        def compiler(function: Callable[..., Any]) -> Callable[..., Any]:
            if self._stopped:
                raise StoppedError
            return compiled(function)

        return compiler


def _patiently(work: Callable[..., None], *arguments: object) -> None:
    """A region has a compilation for each kind of shape, and the limit on them is each thread's."""
    with torch._dynamo.config.patch(recompile_limit=64):
        work(*arguments)


def check(step: FrameStep, scratch: SlotStates, shape: StepShape, compiler: Compiler) -> None:
    """Raises unless two frames of the compiled step are those of the plain one."""
    device = step.model.device
    frames = [step.trial_inputs(shape.lines, first).to(device) for first in (1, 200)]
    for position, inputs in enumerate(frames):
        inputs.integers[:, 0] = position
    scratch.begin_clips()
    with compiled_by(compiler):
        results = [step(scratch, inputs, shape) for inputs in frames]
    scratch.begin_clips()
    for tensor in scratch.cache:
        tensor[..., : len(frames), :] = 0
    for inputs, found in zip(frames, results, strict=True):
        plain = step(scratch, inputs, shape, forced=found.codes)
        drawn = step.sampler(inputs, shape).codes_for(found.logits)
        if not (
            kl_divergence(plain.logits, found.logits) < MOST_KL
            and (drawn == found.codes).float().mean() > 0.8  # rounding can change a close call
            and found.audio.allclose(plain.audio, atol=2e-3)
        ):
            raise RuntimeError(f"it disagrees with the plain step for {shape.lines} lines")

"""The Synthesizer on Hugging Face's ZeroGPU, which lends a forked process a GPU for each call."""

import math
import re
from collections.abc import Generator
from contextlib import closing
from dataclasses import replace
from typing import Any, Self

import gradio as gr
import spaces

from csm_core.errors import CsmError, InputError, QuotaError
from csm_core.rates import Audio, Codes
from csm_core.synthesis.local import LocalSynthesizer
from csm_core.synthesis.request import Event, SynthesisRequest
from csm_core.synthesis.synthesizer import Capabilities, Synthesizer

START_SECONDS = 8  # the time allowed for a call to start up, before it speaks
SECONDS_PER_CHARACTER = 0.08  # without CUDA graphs a GPU speaks about as fast as a person does
# ZeroGPU may multiply the requested time by 1.5, and the result must fit into an anonymous
# visitor's quota of two minutes a day.
MAX_CALL_SECONDS = 75
CAPABILITIES = Capabilities(
    may_retake=False,
    may_work_ahead=False,
    speaks_side_by_side=False,
    shares_its_device=False,
    needs_visitors_request=True,
    characters_per_call=int((MAX_CALL_SECONDS - START_SECONDS) / SECONDS_PER_CHARACTER),
)


class ZeroGpuSynthesizer:
    """Runs a local Synthesizer's requests in ZeroGPU's forks.

    `synthesize` must be called within the visitor's own request, which carries their quota.
    """

    def __init__(self, local: Synthesizer) -> None:
        self._local = local
        self.info = replace(local.info, capabilities=CAPABILITIES)

        @spaces.GPU(duration=_gpu_seconds)
        def in_the_fork(request: SynthesisRequest) -> Generator[Event | CsmError, None, None]:
            try:
                yield from local.synthesize(request)
            except CsmError as error:  # If raised in the fork, it would lose its message.
                yield error

        self._in_the_fork = in_the_fork

    @classmethod
    def load(cls, **options: Any) -> Self:
        """Load a model, with the arguments of `Engine.load`.

        Call this on the main thread at the start: only there does ZeroGPU track new tensors.
        """
        options.update(slots=1, warm_up=False)
        return cls(LocalSynthesizer.load(**options))

    def encode(self, audio: Audio, cache_key: str) -> Codes:
        return self._local.encode(audio, cache_key)  # on the CPU

    def synthesize(self, request: SynthesisRequest) -> Generator[Event, None, None]:
        if _gpu_seconds(request) > MAX_CALL_SECONDS:  # it would be cut off, with the quota spent
            raise InputError("This line is too long for a shared GPU. Split it into several turns.")
        try:
            with closing(self._in_the_fork(request)) as events:
                for event in events:
                    if isinstance(event, CsmError):
                        raise event
                    yield event
        except gr.Error as error:  # no quota is left, or no GPU is free
            without_html = re.sub("<[^>]*>", "", str(error.message))
            raise QuotaError(without_html) from error

    def close(self) -> None:
        self._local.close()


def _gpu_seconds(request: SynthesisRequest) -> int:
    """Estimate for how long to ask for a GPU, in order to speak this request."""
    characters = sum(len(span.text) for span in request.spans)
    return math.ceil(START_SECONDS + SECONDS_PER_CHARACTER * characters)

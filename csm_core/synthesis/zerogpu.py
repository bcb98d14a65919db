"""The Synthesizer on Hugging Face's ZeroGPU, which lends a GPU to a fork for one call at a time."""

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

START_SECONDS = 8
SECONDS_A_CHARACTER = 0.08  # without graphs a GPU speaks about as fast as a person does
MOST_SECONDS = 75  # half as much again must fit an anonymous visitor's two minutes a day
CAPABILITIES = Capabilities(
    may_retake=False,
    may_work_ahead=False,
    speaks_side_by_side=False,
    shares_its_device=False,
    needs_visitors_request=True,
    characters_per_call=int((MOST_SECONDS - START_SECONDS) / SECONDS_A_CHARACTER),
)


class ZeroGpuSynthesizer:
    """`synthesize` must run in the visitor's own request, which carries their quota."""

    def __init__(self, local: Synthesizer) -> None:
        self._local = local
        self.info = replace(local.info, capabilities=CAPABILITIES)

        @spaces.GPU(duration=_duration)
        def in_the_fork(request: SynthesisRequest) -> Generator[Event | CsmError, None, None]:
            try:
                yield from local.synthesize(request)
            except CsmError as error:  # raised here, it would lose its message on the way back
                yield error

        self._in_the_fork = in_the_fork

    @classmethod
    def load(cls, **options: Any) -> Self:
        """On the main thread, at the start, where ZeroGPU can follow the tensors."""
        return cls(LocalSynthesizer.load(**options | {"slots": 1, "warm_up": False}))

    def encode(self, audio: Audio, cache_key: str) -> Codes:
        return self._local.encode(audio, cache_key)  # on the CPU

    def synthesize(self, request: SynthesisRequest) -> Generator[Event, None, None]:
        if _duration(request) > MOST_SECONDS:  # it would be cut off, with the quota spent
            raise InputError("This line is too long for a shared GPU. Split it into several turns.")
        try:
            with closing(self._in_the_fork(request)) as events:
                for event in events:
                    if isinstance(event, CsmError):
                        raise event
                    yield event
        except gr.Error as error:  # no quota is left, or no GPU is free
            raise QuotaError(re.sub("<[^>]*>", "", str(error.message))) from error

    def close(self) -> None:
        self._local.close()


def _duration(request: SynthesisRequest) -> int:
    characters = sum(len(span.text) for span in request.spans)
    return math.ceil(START_SECONDS + SECONDS_A_CHARACTER * characters)

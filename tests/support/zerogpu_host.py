"""app.py as ZeroGPU runs it. The line "Bad." fails in the fork, and "Wait." never ends."""

import runpy
import time
from pathlib import Path

import tests.support.zerogpu_stubs  # noqa: F401

# isort: split
from csm_core.errors import GenerationError
from csm_core.synthesis.local import LocalSynthesizer
from csm_core.synthesis.request import Chunk, SpanResult

synthesize = LocalSynthesizer.synthesize


def with_faults(synthesizer, request):
    for event in synthesize(synthesizer, request):
        text = isinstance(event, SpanResult) and event.span.text
        if text == "Bad.":
            raise GenerationError("A message from the fork.")
        while text == "Wait.":
            time.sleep(0.05)
            yield Chunk()
        yield event


LocalSynthesizer.synthesize = with_faults
runpy.run_path(str(Path(__file__).parents[2] / "app.py"), run_name="__main__")

"""Times a render of 60 lines, and three takes, at CSM-1B's shape with the default settings.

python -m tools.measure.render

Random weights never end a line, and say nothing that a check could pass. So the model does all of
its work, but each line's codes are forced to be those of the practice model's reading of it.
"""

import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch

from csm_core import Engine, Segment, load_audio
from csm_core.bench.contestants import Setup, Transformers
from csm_core.bench.standin import write_model
from csm_core.engine.request import LineState
from csm_core.model.config import published_settings
from csm_core.rates import FRAME_RATE, SAMPLE_RATE, Codes
from csm_core.studio.studio import Studio
from csm_core.studio.voices.library import built_in_voices, transcript_beside
from csm_core.synthesis.loader import ModelLoader
from csm_core.synthesis.model_spec import ModelSpec
from csm_core.text.script.cues import Cue
from csm_core.text.script.summary import Script
from harness.desk import Desk
from harness.practice import SENTENCES

LINES = SENTENCES[:60]
CAST = {"Ann": "Linda", "Bob": "John"}


def readings(big: Engine) -> dict[str, Codes]:
    clip = built_in_voices()["John"]
    context = [Segment(0, transcript_beside(clip), load_audio(clip))]
    with Engine.load("practice", device="cpu") as practice:
        takes = (practice.generate(line, context=context, seed=0) for line in LINES)
        return {take.text: big.encoded(Segment(0, "", take.audio)).codes for take in takes}


def force(engine: Engine, codes: dict[str, Codes]) -> None:
    """A line is known by the `max_frames` that it is given: 1000 and its number."""
    step, scripts = engine._worker.runner.frame_step, [*codes.values()]
    numbers = {" ".join(text.split()[:6]): number for number, text in enumerate(codes)}
    inputs, forced = step.inputs, []

    def noting(lines: list[LineState]) -> Any:
        spoken = [(scripts[max(line.request.max_frames - 1000, 0)], line.frames) for line in lines]
        forced[:] = [script[n] if n < len(script) else 0 * script[0] for script, n in spoken]
        return inputs(lines)

    engine.frame_cap = lambda text: 1000 + numbers.get(" ".join(text.split()[:6]), 0)
    step.inputs = noting
    call = type(step).__call__
    type(step).__call__ = lambda *a: call(*a, forced=torch.from_numpy(np.stack(forced)))


def timed(work: Any) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def frame_seconds(engine: Engine) -> float:
    with engine.stream(LINES[1]) as stream:
        next(stream)
        return timed(lambda: [next(stream) for _ in range(30)]) / 30


def main() -> None:
    with TemporaryDirectory() as name:
        folder = Path(name)
        write_model(model := f"{name}/model", published_settings())
        peer = Transformers(Setup(model, "kyutai/mimi", "cpu", "float32"))
        theirs = min(peer.frame_seconds(1, 6) for _ in range(2))
        del peer
        studio = Studio(ModelLoader(ModelSpec(model, "cpu")), folder / "data")
        studio.models.load()
        engine = studio.models.synthesizer().engine
        engine.model.depth.speculation.enabled = False
        force(engine, readings(engine))

        cues = [Cue("speech", line, [*CAST][n % 2]) for n, line in enumerate(LINES)]
        script, output = Script("named", cues, []), folder / "out.wav"
        workspace, before = studio.render_workspace(output), frame_seconds(engine)
        seconds = timed(
            lambda: studio.render(script, voices=CAST, seed=1, keep_for=output).save(output)
        )
        frame = (before + frame_seconds(engine)) / 2
        done = workspace.conversations.get(workspace.conversations.search()[0].id)
        speech = sum(done.chosen(turn).samples for turn in done.in_order()) / SAMPLE_RATE
        rate = speech / seconds
        print(
            f"{speech:.0f} s of speech in {seconds:.0f} s, from {len(done.takes)} takes: "
            f"{rate:.2f} times real time, {rate * frame * FRAME_RATE:.2f} times one line's rate "
            f"({frame * 1000:.0f} ms a frame), {rate * theirs * FRAME_RATE:.1f} times "
            f"transformers' in float32 ({theirs * 1000:.0f} ms)"
        )

        desk = Desk(studio, studio.owner())
        desk.workspace.change_settings(check=True)
        desk.cast(0, "John")
        turn = desk.speak(LINES[1]).turn
        times = [
            [timed(lambda n=n: desk.orders().again(turn, takes=n).wait()) for n in (1, 3)]
            for _ in range(5)
        ]
        print(f"three takes: {median(three / one for one, three in times):.2f} times one")
        studio.close()


if __name__ == "__main__":
    main()

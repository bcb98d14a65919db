"""Renders a script of 100 lines for three speakers, with and without checking, and scores it.

python -m tools.measure.script
"""

import time
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

import psutil

from csm_core.studio.speech.render import RenderProgress
from csm_core.studio.studio import Studio
from csm_core.synthesis.loader import ModelLoader
from csm_core.synthesis.model_spec import ModelSpec
from csm_core.text.script.cues import Cue
from csm_core.text.script.summary import Script
from harness.listen import hear, whose_voice, word_error
from harness.practice import SENTENCES

CAST = {"Ann": "Linda", "Bob": "John", "Cat": "Cori"}


class Timer(RenderProgress):
    def __init__(self) -> None:
        self._started = time.perf_counter()
        self._marks = [10, 50, 100]

    def report(self, done: int, total: int) -> None:
        if self._marks and done >= self._marks[0]:
            seconds = time.perf_counter() - self._started
            memory = psutil.Process().memory_info().rss
            print(f"  {self._marks.pop(0)} lines: {seconds:.0f} s, {memory / 1e6:.0f} MB")


def measure(studio: Studio, cues: list[Cue], check: bool) -> str:
    output = studio.folder / f"{check}.wav"
    script = Script("named", cues, [])
    speech = studio.render(
        script, voices=CAST, seed=1, check=check, keep_for=output, progress=Timer()
    )
    conversation, workspace = speech.conversation, studio.render_workspace(output)
    takes = [conversation.takes[turn.chosen] for turn in conversation.in_order()]
    clips = [workspace.files.audio(take.audio)[:] for take in takes]
    heard = [text for at in range(0, len(clips), 20) for text in hear(clips[at : at + 20])]
    right = sum(whose_voice(c) == CAST[cue.speaker] for c, cue in zip(clips, cues, strict=True))
    return (
        f"word error {word_error([cue.text for cue in cues], heard):.1%}; {right} lines in the "
        f"right voice; {len(conversation.takes)} takes"
    )


def main() -> None:
    random = Random(0)
    cues = [Cue("speech", line, random.choice([*CAST])) for line in (2 * SENTENCES)[:100]]
    with TemporaryDirectory() as folder:
        studio = Studio(ModelLoader(ModelSpec("practice")), Path(folder))
        for check in (False, True):
            print("checked:" if check else "unchecked:", measure(studio, cues, check), flush=True)
        studio.close()


if __name__ == "__main__":
    main()

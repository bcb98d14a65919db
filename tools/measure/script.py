"""Renders a script of 100 lines for three speakers, with and without checking, and scores it.

python -m tools.measure.script
"""

import time
from collections.abc import Callable
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

import psutil

from csm_core.studio.export.outputs import Outputs
from csm_core.studio.speech.render import Render, render_to_files
from csm_core.studio.studio import Studio
from csm_core.synthesis.loader import ModelLoader
from csm_core.synthesis.model_spec import ModelSpec
from csm_core.text.script.cues import Cue
from harness.listen import hear, whose_voice, word_error
from harness.practice import SENTENCES

CAST = {"Ann": "Linda", "Bob": "John", "Cat": "Cori"}


def timer() -> Callable[[int, int], None]:
    started, marks = time.perf_counter(), [10, 50, 100]

    def report(done: int, _: int) -> None:
        if marks and done >= marks[0]:
            seconds, memory = time.perf_counter() - started, psutil.Process().memory_info().rss
            print(f"  {marks.pop(0)} lines: {seconds:.0f} s, {memory / 1e6:.0f} MB")

    return report


def measure(studio: Studio, cues: list[Cue], check: bool) -> str:
    render = Render(
        cues, CAST, Outputs(output := studio.folder / f"{check}.wav"), seed=1, check=check
    )
    workspace = studio.render_workspace(output)
    render_to_files(studio, workspace, render, timer())
    conversation = workspace.conversations.get(workspace.conversations.search()[0].id)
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

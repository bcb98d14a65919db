"""Renders a script of 100 lines for three speakers, with and without checking, and scores it.

python -m tools.measure.script
"""

import time
from collections.abc import Iterator
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

import psutil

from csm_core.studio.models import Choice, Models
from csm_core.studio.records import Turn
from csm_core.studio.render import Job, render_to_files
from csm_core.studio.studio import Studio
from csm_core.text.script import Cue
from tools.practice.evaluate import SENTENCES
from tools.practice.listen import hear, whose_voice, word_error

CAST = {"Ann": "Linda", "Bob": "John", "Cat": "Cori"}


def timed(turns: list[Turn]) -> Iterator[Turn]:
    started = time.perf_counter()
    for number, turn in enumerate(turns, start=1):
        yield turn
        if number in (10, 50, 100):
            memory = psutil.Process().memory_info().rss / 1e6
            print(f"  {number} lines: {time.perf_counter() - started:.0f} s, {memory:.0f} MB")


def measure(studio: Studio, cues: list[Cue], check: bool) -> str:
    job = Job(cues, CAST, studio.folder / f"{check}.wav", seed=1, check=check)
    workspace = studio.render_workspace(job.output)
    render_to_files(studio, workspace, job, timed)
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
        studio = Studio(Models(Choice("practice")), Path(folder))
        for check in (False, True):
            print("checked:" if check else "unchecked:", measure(studio, cues, check), flush=True)
        studio.close()


if __name__ == "__main__":
    main()

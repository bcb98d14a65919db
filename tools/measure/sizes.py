"""Time and memory for input of the usual size, and of ten times that.

python -m tools.measure.sizes
"""

import time
import tracemalloc
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile

import numpy as np
import soundfile

from csm_core import load_audio, spoken_form
from csm_core.audio.level import as_context
from csm_core.studio.conversation import edits
from csm_core.studio.conversation.conversation import Conversation
from csm_core.studio.conversation.records import Turn
from csm_core.studio.conversation.timeline import Timeline
from csm_core.studio.export.mix import Mix
from csm_core.studio.export.project import import_project, write_project
from csm_core.studio.recordings.recorded import store_recording
from csm_core.studio.store.workspace import Workspace
from csm_core.studio.voices.library import built_in_voices
from csm_core.text.script.reader import read_script

Work = Callable[[], object]
SENTENCE = "Dr. Lee paid $3.50 for 2.5 km on March 4, 2025. "


def line(characters: int, _: Path) -> Work:
    return lambda: spoken_form((SENTENCE * characters)[:characters])


def script(lines: int, _: Path) -> Work:
    return lambda: read_script(f"Ann: {SENTENCE}\nBob: {SENTENCE}\n" * (lines // 2))


def recording(minutes: int, folder: Path) -> Work:
    speech = np.resize(load_audio(built_in_voices()["John"]), minutes * 60 * 48_000)
    soundfile.write(path := folder / "stereo.wav", np.stack([speech, speech], 1), 48_000)
    return lambda: as_context(load_audio(path), path.name)


def scene(turns: int, folder: Path) -> tuple[Conversation, Workspace]:
    conversation, workspace = Conversation.blank(), Workspace(folder)
    speech = load_audio(built_in_voices()["John"])
    for number in range(turns):
        turn = Turn(speaker=conversation.speakers[0].id)
        recording, take = store_recording(workspace.files, turn.id, np.roll(speech, number))
        edits.insert(conversation, turn)
        conversation.put(recording)
        edits.add_take(conversation, take.replace(text=SENTENCE))
    return conversation, workspace


def export(turns: int, folder: Path) -> Work:
    conversation, workspace = scene(turns, folder)

    def write() -> None:
        with TemporaryFile() as file:
            Mix(Timeline(conversation), workspace.files).write(file, "wav")

    return write


def project(turns: int, folder: Path) -> Work:
    conversation, workspace = scene(turns, folder)
    with (path := folder / "project").open("wb") as file:
        write_project(conversation, workspace.files, file)
    return lambda: import_project(Workspace(folder / "elsewhere"), path, path.name)


def cost(work: Work) -> str:
    work()
    started = time.perf_counter()
    work()
    seconds = time.perf_counter() - started
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return f"{1000 * seconds:,.0f} ms, {peak / 1e6:,.1f} MB"


def main() -> None:
    for prepare, usual in [(line, 200), (script, 100), (recording, 1), (export, 50), (project, 50)]:
        for size in (usual, 10 * usual):
            with TemporaryDirectory() as folder:
                print(f"{prepare.__name__} of {size}: {cost(prepare(size, Path(folder)))}")


if __name__ == "__main__":
    main()

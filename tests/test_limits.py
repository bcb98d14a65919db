"""Input far past a limit is refused by a process that has little memory and little time."""

import subprocess
import sys
import tracemalloc
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np
import pytest
import soundfile

from csm_core.audio.level import levelled
from csm_core.recognition.passage import Passage
from csm_core.recognition.voice_encoder import VoiceEncoder
from csm_core.studio.conversation.timeline import Timeline
from csm_core.studio.export.mix import Mix
from harness.desk import run_job
from harness.server import ROOT, eventually

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's resource limits")
CAPPED = """
import os, resource, sys
os.environ["OPENBLAS_NUM_THREADS"] = "1"
resource.setrlimit(resource.RLIMIT_DATA, (800_000_000,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (60,) * 2)
from pathlib import Path
from csm_core import CsmError, load_audio
from csm_core.studio.export.project import import_project
from csm_core.studio.store.workspace import Workspace
from csm_core.text.script.files import read_text
from csm_core.text.script.reader import read_script
path = Path(sys.argv[1])
try:
    {}
except CsmError as error:
    print(error)
"""


def refusal(call, path):
    command = [sys.executable, "-c", CAPPED.format(call), path]
    return subprocess.check_output(command, cwd=ROOT, text=True)


def test_ten_hours_in_a_tiny_file(tmp_path):
    soundfile.write(path := tmp_path / "long.flac", np.zeros(36_000_000, np.int16), 1000)
    assert path.stat().st_size < 200_000
    assert "long.flac is longer than 3 hours" in refusal("load_audio(path)", path)


def test_a_project_that_unpacks_to_a_gigabyte_of_text(tmp_path):
    with (
        ZipFile(path := tmp_path / "big", "w", ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("project.json", "w") as entry,
    ):
        entry.writelines([b" " * 10**7] * 100)
    call = "import_project(Workspace(path.parent), path, 'It')"
    assert "It unpacks to more than" in refusal(call, path)


def test_a_script_of_ten_gigabytes(tmp_path):
    with (path := tmp_path / "script.txt").open("wb") as file:
        file.truncate(10**10)
    assert "script.txt is larger than 2 MB" in refusal(
        "read_script(read_text(path, path.name))", path
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Ann: Hi.\nBob: No.\n" * 100_000, "Line 5001 of the script: a script may have 5,000"),
        ("(" * 1_900_000, "The script has no lines to speak"),
    ],
    ids=["lines", "brackets"],
)
def test_a_script_that_is_too_much_in_other_ways(tmp_path, text, message):
    (path := tmp_path / "script.txt").write_text(text)
    assert message in refusal("read_script(read_text(path, path.name))", path)


def test_an_hour_is_stored_split_and_exported_in_little_memory(desk, context, tmp_path):
    """As float32 it has 346 MB."""
    talk = np.resize(context[1].audio[::3], 60 * 8000)
    with soundfile.SoundFile(path := tmp_path / "hour.wav", "w", 8000, 1) as file:
        for _ in range(60):
            file.write(talk)
    heard = []
    noise = np.random.default_rng(0)

    def hear(clips, _options):
        heard.extend(len(clip.audio) for clip in clips)
        return [Passage(0, len(clip.audio), "Hi") for clip in clips]

    def embed(_encoder, _sound):
        embedding = noise.normal(1, 0.3, 192)
        return embedding / np.linalg.norm(embedding)

    run_job(desk.studio, desk.workspace, desk.studio.speakers.encoder())  # which tests itself
    # Both networks would take minutes, and tracemalloc can't see their memory.
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(desk.studio.transcriber, "_hear", hear)
        patch.setattr(VoiceEncoder, "_embed", embed)
        patch.setattr("csm_core.recognition.transcriber.may_have_skipped", lambda *_: False)
        levelled(context[0].audio)  # imports scipy
        tracemalloc.start()
        desk.record(0, path)
        eventually(lambda: not desk.transcribing, 300)
        with (tmp_path / "out.wav").open("wb") as file:
            Mix(Timeline(desk.now), desk.workspace.files).write(file, "wav")
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert sum(heard) == sum(take.samples for take in desk.chosen)
    assert sum(heard) / 24_000 == pytest.approx(3600, abs=30)
    assert soundfile.info(tmp_path / "out.wav").duration > 3600
    assert peak < 120e6

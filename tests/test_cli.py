import json
import shutil
import subprocess
import sys
import time

import pytest
from safetensors.torch import load_file, save_file

from csm_core import load_audio
from csm_core.bundled import asset
from csm_core.studio import render
from csm_core.studio.store.workspace import Workspace
from tools.practice.listen import whose_voice

SCRIPT = "# Scene\nAnn: I have 2 children.\n[pause]\nJohn: How old are they?\nann: Very little.\n"


def test_say_and_detect(run, voices, tmp_path):
    shutil.copy(voices["Cori"], "ann.flac")  # with no transcript beside it
    options = ["--voice", "Ann=ann.flac", "--seed", 1, "--no-check", "-o", "out.MP3"]
    assert run("say", "Good morning my friend.", *options)[0] == 0
    assert whose_voice(load_audio("out.MP3")) == "Cori"
    assert [run("detect", name)[0] for name in ("out.MP3", "ann.flac", "absent.wav")] == [0, 1, 2]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["ann.flac", "out.MP3"]


def test_a_render_resumes_and_speaks_only_what_changed(run, tmp_path, monkeypatch):
    (script := tmp_path / "scene.md").write_text(SCRIPT)
    (output := tmp_path / "scene.wav").write_bytes(b"an earlier render")
    command = ["render", script, "--voice", "ANN=cori", "--no-check", "--seed", 1, "-o", output]
    spoken, speaking = [], render.Speaking

    def interrupted_once(studio, workspace, order):
        spoken.append(workspace.conversations.get(order.conversation).turns[order.turn].text)
        if len(spoken) == 2:
            raise KeyboardInterrupt
        return speaking(studio, workspace, order)

    monkeypatch.setattr(render, "Speaking", interrupted_once)
    assert run(*command)[0] == 130
    assert output.read_bytes() == b"an earlier render"
    assert run(*command, "--captions", "scene.srt")[0] == 0
    script.write_text(SCRIPT.replace("How old", "Where"))
    assert run(*command)[0] == 0

    again = "How old are they?"
    assert spoken == ["I have 2 children.", again, again, "Very little.", "Where are they?"]
    assert "Ann: I have 2 children." in (tmp_path / "scene.srt").read_text()
    assert whose_voice(load_audio(output)[:48_000]) == "Cori"

    command[3] = "JOHN=John"  # the same as before, and now Ann has no voice
    assert run(*command)[0] == 0
    assert spoken[5:] == ["I have 2 children.", "Very little."]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["say", "", "-o", "out.wav"], "Give a text"),
        (["say", "😀", "-o", "out.wav"], "text of words"),
        (["say", "a\udcff", "-o", "out.wav"], "valid Unicode"),
        (["say", "Hi", "-o", "out.doc"], "must end in .wav"),
        (["say", "Hi", "-o", "no/folder/out.wav"], "can't be written"),
        (["say", "Hi", "--speaker", "Nobody", "-o", "out.wav"], "Nobody is neither a file nor"),
        (["say", "Hi", "--voice", "ann.wav", "-o", "out.wav"], "NAME=CLIP"),
        (["say", "Hi", "--voice", "A=out.wav", "-o", "out.wav"], "out.wav is damaged"),
        (["say", "Hi", "--model", "./nowhere/at/all", "-o", "out.wav"], "neither a folder"),
        (["say", "Hi"], "Name the file"),
        (["render", "absent.txt", "--dry-run"], "absent.txt can't be read"),
        (["render", "out.wav", "--voice", "Al=John", "-o", "out.wav"], "the speakers are: Ann"),
        (["serve", "--auth", "ann"], "USER:PASSWORD"),
        (["serve", "--device", "gpu"], "no device called"),
    ],
    ids=range(14),
)
def test_bad_input_is_named_and_the_old_file_left_alone(run, tmp_path, arguments, message):
    (tmp_path / "out.wav").write_text("Ann: Hi.")
    code, _, error = run(*arguments)
    assert (code, (tmp_path / "out.wav").read_text()) == (2, "Ann: Hi.")
    assert message in error


def test_a_dry_run_loads_no_model(tmp_path):
    (script := tmp_path / "scene.md").write_text(SCRIPT)
    program = "import sys; sys.modules['torch'] = None; from csm_core.cli import main; main()"
    command = [sys.executable, "-c", program, "render", script, "--dry-run", "--data-dir", tmp_path]
    lines = [json.loads(line) for line in subprocess.check_output(command).splitlines()]
    assert [line["speaker"] for line in lines] == ["Ann", "John", "Ann"]
    assert lines[0] == {
        "speaker": "Ann",
        "text": "I have 2 children.",
        "spoken": "I have two children.",
    }


def test_check_passes_a_sound_model_and_fails_a_broken_one(run, tmp_path):
    code, report, _ = run("check")
    assert (code, report.count(" ok "), "torch " in report) == (0, 4, True)

    path = shutil.copytree(asset("practice"), tmp_path / "broken") / "model.safetensors"
    tensors = {name: tensor.clone() for name, tensor in load_file(path).items()}
    name = "backbone_model.layers.2.self_attn.q_proj.weight"
    save_file(tensors | {name: tensors[name].flip(0)}, path)
    code, report, _ = run("check", "--model", path.parent)
    assert code == 1
    assert "words                   FAILED" in report


def test_a_short_render_keeps_the_long_ones_takes_for_a_week(run, studio, tmp_path, monkeypatch):
    spoken, speaking, now = [], render.Speaking, time.time()
    monkeypatch.setattr(render, "Speaking", lambda *order: spoken.append(1) or speaking(*order))

    def newly_spoken(script, days=0, output="out.wav"):
        monkeypatch.setattr(time, "time", lambda: now + days * 86_400)
        (tmp_path / "s.txt").write_text(script)
        spoken.clear()
        assert run("render", "s.txt", "--no-check", "-o", output)[0] == 0
        return len(spoken)

    def takes():
        kept = map(Workspace, studio.folder.glob("renders/*"))
        runs = [w.conversations.get(run.id) for w in kept for run in w.conversations.search()]
        assert len([*studio.folder.glob("renders/*/files/*.codes")]) == len(
            {take.generation.codes for run in runs for take in run.takes.values()}
        )
        return len({take for run in runs for take in run.takes})

    long = "Cori: Yes.\nJohn: No.\nCori: Yes.\nJohn: Hello."
    assert newly_spoken(long) == 4
    assert (newly_spoken("Cori: Yes.", 1), newly_spoken("John: Come in.", 2)) == (0, 1)
    assert newly_spoken(f"John: Come in.\n{long}", 6) == 0
    assert (newly_spoken("John: No.", 12), takes()) == (0, 5)
    assert (newly_spoken("John: Hi.", 14, "other.wav"), takes()) == (1, 2)
    assert (newly_spoken("John: Hi.", 20, "other.wav"), takes()) == (0, 1)
    assert len([*studio.folder.glob("renders/*")]) == 1


def test_a_command_says_which_device_speaks(run):
    error = run(
        "say", "Yes.", "--precision", "float32", "--device", "cpu", "--no-check", "-o", "a.wav"
    )[2]
    assert "practice speaks on cpu in float32." in error

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from safetensors.torch import load_file, save_file

from csm_core import load_audio
from csm_core.bundled import asset
from csm_core.studio.speech.planning import Planner
from csm_core.studio.speech.takes import TakeMaker
from csm_core.studio.store.workspace import Workspace
from harness.listen import whose_voice
from harness.server import eventually
from tests.support.misreading import misread

SCRIPT = "# Scene\nAnn: I have 2 children.\n[pause]\nJohn: How old are they?\nann: Very little.\n"


def lines_spoken(monkeypatch):
    spoken, request = [], Planner.request

    def noting(planner, lines):
        spoken.extend(line.text for line in lines)
        return request(planner, lines)

    monkeypatch.setattr(Planner, "request", noting)
    return spoken


def interrupt_at(patch, stage, times=1):
    """Ctrl-C, once so many lines have reached the stage. The last stays there meanwhile."""
    reached, work = set(), TakeMaker.work

    def held(maker, requests):
        for event in work(maker, requests):
            if getattr(event, "stage", "") == stage:
                reached.add(event.request.turn)
            if len(reached) == times:
                os.kill(os.getpid(), signal.SIGINT)
                while not time.sleep(0.01):
                    yield event
            yield event

    patch.setattr(TakeMaker, "work", held)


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
    spoken = lines_spoken(monkeypatch)

    with monkeypatch.context() as patch:
        interrupt_at(patch, "speaking", times=2)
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
        (["say", "Hi", "--voice", "A=out.wav", "-o", "o.wav"], "out.wav is damaged"),
        (["say", "Hi", "--model", "./nowhere/at/all", "-o", "out.wav"], "neither a folder"),
        (["say", "Hi"], "Name the file"),
        (["render", "absent.txt", "--dry-run"], "absent.txt can't be read"),
        (["render", "out.wav", "--voice", "Al=John", "-o", "o.wav"], "the speakers are: Ann"),
        (["say", "[laughs] [pause]", "-o", "out.wav"], "text of words"),
        (["say", "Hi [pause 2 min]", "-o", "out.wav"], "60 seconds"),
        (["say", "Hi", "--speed", "70%", "-o", "out.wav"], "from 0.25 to 4"),
        (["say", "Hi", "--rate", "8000", "-o", "out.wav"], "44100"),
        (["render", "out.wav", "-o", "out.wav"], "out.wav is read by this command"),
        (["render", "out.wav", "--each", "out.wav/lines"], "can't be a folder"),
        (["render", "out.wav", "--redo", "1,7", "-o", "o.wav"], "No line has the id 7"),
        (["render", "out.wav", "--format", "json", "--dry-run"], "isn't valid JSON"),
        (["serve", "--auth", "ann"], "USER:PASSWORD"),
        (["serve", "--device", "gpu"], "no device called"),
    ],
    ids=range(22),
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
    assert (code, report.count(" ok "), "torch " in report) == (0, 5, True)

    path = shutil.copytree(asset("practice"), tmp_path / "broken") / "model.safetensors"
    tensors = {name: tensor.clone() for name, tensor in load_file(path).items()}
    name = "backbone_model.layers.2.self_attn.q_proj.weight"
    save_file(tensors | {name: tensors[name].flip(0)}, path)
    code, report, _ = run("check", "--model", path.parent)
    assert code == 1
    assert "words                   FAILED" in report


def test_a_short_render_keeps_the_long_ones_takes_for_a_week(run, studio, tmp_path, monkeypatch):
    spoken, now = lines_spoken(monkeypatch), time.time()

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


def test_a_take_whose_check_was_interrupted_is_checked_and_retaken(run, studio, monkeypatch):
    command = ["render", "s.txt", "--seed", 1, "-o", "out.wav"]
    Path("s.txt").write_text("John: We can talk about it tomorrow.")
    with monkeypatch.context() as patch:
        misread(patch, studio, lambda span: "No." if span.seed == 1 else span.text)
        interrupt_at(patch, "checking")
        assert run(*command)[0] == 130
    assert run(*command)[0] == 0
    assert "tomorrow" in studio.transcriber.transcribe(load_audio("out.wav")).result()
    assert "has its take already" in run(*command)[2]


def test_a_bad_line_is_named_and_the_others_are_kept(run, monkeypatch):
    spoken, command = lines_spoken(monkeypatch), ["render", "s.txt", "--no-check", "-o", "out.wav"]
    Path("s.txt").write_text("John: Okay.\nJohn: 你好\nJohn: Yes.", "utf-8")
    code, _, error = run(*command)
    assert (code, "Turn 2 (你好): The line has no words" in error) == (2, True)
    Path("s.txt").write_text("John: Okay.\nJohn: Hello.\nJohn: Yes.")
    assert (run(*command)[0], spoken) == (0, ["Okay.", "Yes.", "Hello."])


def test_a_model_trained_again_into_the_same_folder_speaks_anew(run, monkeypatch):
    folder, spoken = shutil.copytree(asset("practice"), Path("tuned")), lines_spoken(monkeypatch)
    Path("s.txt").write_text("John: Yes.")
    command = ["render", "s.txt", "--model", "tuned", "--no-check", "-o", "out.wav"]
    run(*command)
    (folder / "model.safetensors").touch()
    run(*command)
    assert len(spoken) == 1
    tensors = {name: t.clone() for name, t in load_file(folder / "model.safetensors").items()}
    tensors["backbone_model.norm.weight"] *= 1.1
    save_file(tensors, folder / "model.safetensors")
    assert (run(*command)[0], len(spoken)) == (0, 2)


def test_serve_keeps_the_model_that_was_switched_to(run, studio, monkeypatch):
    served = []
    monkeypatch.setattr("csm_core.web.server.serve", lambda one, _: served.append(one.models))
    monkeypatch.delenv("CSM_STUDIO_MODEL")
    run("serve", "--precision", "float32")
    served[0].switch(str(shutil.copytree(asset("practice"), "tuned")), None)
    eventually(studio.owner().chosen_model)
    served[0].close()
    run("serve")
    run("serve", "--model", "an/other")
    assert [one.spec.model for one in served[1:]] == [str(Path("tuned").absolute()), "an/other"]

"""`Studio` as a program uses it."""

import gc
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile

from csm_core import CsmError, SpeakerCorrections, load_audio
from csm_core.audio.samples import to_16_bits
from csm_core.studio.export.rendered import IncompleteError
from csm_core.studio.speech.render import RenderProgress
from harness.listen import whose_voice
from harness.server import ROOT

PROGRAM = """
import sys
from csm_core import Studio

with Studio.open(model="practice", data_dir="data") as studio:
    studio.add_voice("Ann", sys.argv[1])
    line = studio.say("Good morning.", voice="Ann", check=False)
    studio.render("scene.txt", voices={"Bob": "John"}, check=False).save("scene.wav")
line.save("one.wav")
"""


class Counting(RenderProgress):
    def report(self, done, total):
        self.total = total


def test_a_program_adds_a_voice_says_a_line_and_renders_a_script(tmp_path, voices, monkeypatch):
    (tmp_path / "scene.txt").write_text("Bob: Good morning, how are you?")
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setenv("TMPDIR", str(scratch))
    subprocess.run([sys.executable, "-c", PROGRAM, voices["Cori"]], cwd=tmp_path, check=True)
    assert [whose_voice(load_audio(tmp_path / name)) for name in ("one.wav", "scene.wav")] == [
        "Cori",
        "John",
    ]
    assert list(scratch.glob(".csm-*")) == []


def test_a_line_is_the_commands_and_is_saved_in_any_format(studio, run):
    speech = studio.say("Good morning.", voice="John", seed=3, speed=0.8)
    run("say", "Good morning.", "--speaker", "John", "--seed", 3, "--speed", 0.8, "-o", "said.wav")
    assert (speech.save("line.wav"), speech.doubts) == ([], [])
    assert Path("line.wav").read_bytes() == Path("said.wav").read_bytes()
    assert abs(to_16_bits(speech.audio) - load_audio("line.wav")).max() < 1e-4
    speech.save("line.srt")
    speech.save("line.flac", rate=48_000)
    assert "Good morning." in Path("line.srt").read_text()
    assert soundfile.info("line.flac").samplerate == 48_000

    folder = speech._files.folder
    del speech
    gc.collect()
    assert not folder.exists()


def test_a_second_render_speaks_only_what_changed_and_a_failure_keeps_the_rest(studio, tmp_path):
    script, progress = tmp_path / "scene.txt", Counting()
    script.write_text("John: Yes.\nJohn: No.")
    first = studio.render(script, check=False)
    with pytest.raises(CsmError, match="would be written over"):
        first.save(script)
    script.write_text("John: Yes.\nJohn: 你好\nJohn: No.")
    with pytest.raises(IncompleteError, match=r"Turn 2 \(你好\): The line has no words") as caught:
        studio.render(script, check=False, progress=progress)
    notices = caught.value.speech.save_each(tmp_path / "lines")
    assert (progress.total, notices) == (1, ["It lacks the turns that aren't spoken yet: 2."])
    assert sorted(path.name for path in tmp_path.glob("lines/*.wav")) == ["1.wav", "3.wav"]


def test_voices_are_added_with_the_words_given_and_removed(studio, voices, context, tmp_path):
    added = studio.add_voice(" Ann\n", voices["John"], text="Typed.")
    assert (added.name, added.transcript, added.notice) == ("Ann", "Typed.", "")
    soundfile.write(path := tmp_path / "long.wav", np.tile(context[1].audio, 9), 24_000)
    long = studio.add_voice("Long", path, text="All of it.")
    assert long.transcript.startswith("Hello there")
    assert "are used. The given words don't begin as that part does" in long.notice
    studio.remove_voice("ANN")
    assert studio.voices() == ["Cori", "John", "Linda", "Long"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda studio, _: studio.say(" "), "text of words"),
        (lambda studio, _: studio.say("Hi.", voice="Nobody"), "neither a file nor a voice"),
        (lambda studio, _: studio.say("Hi.", speed=9), "from 0.25 to 4"),
        (lambda studio, _: studio.say("Hi.", seed=-1), "A seed is a whole number"),
        (lambda studio, _: studio.render("absent.txt"), "can't be read"),
        (lambda studio, _: studio.say("Hi.", speed="fast"), "A speed is a number"),
        (lambda studio, clip: studio.add_voice("john", clip), "a name that no other voice has"),
        (lambda studio, _: studio.add_voice("Ann", "absent.wav"), "There is no file"),
        (lambda studio, _: studio.remove_voice("John"), "can't be removed"),
        (lambda studio, _: studio.remove_voice("Nobody"), "no voice called"),
    ],
    ids=range(10),
)
def test_bad_input_is_an_error_of_ours_in_words(studio, voices, call, message):
    with pytest.raises(CsmError, match=message):
        call(studio, voices["John"])


def test_a_doubt_is_logged_and_a_correction_overrules_it(studio, tmp_path, caplog):
    (script := tmp_path / "scene.txt").write_text("VIDEO\nA kettle steams.\n\nVOICE\nYes.")
    corrections = SpeakerCorrections(leave_out=["VIDEO"])
    studio.render(script, corrections=corrections, check=False).save(tmp_path / "scene.srt")
    assert (tmp_path / "scene.srt").read_text().splitlines()[2:] == ["VOICE: Yes."]
    assert "VOICE (it stands only once)" in caplog.text


def test_a_voice_for_no_speaker_is_refused(studio, tmp_path):
    (script := tmp_path / "scene.txt").write_text("Ann: Hello.")
    with pytest.raises(CsmError, match="A voice is for one speaker"):
        studio.render(script, voices={"": "John"})

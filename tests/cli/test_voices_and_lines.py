"""`voices add`, `voices remove` and `say - --lines`."""

import io
import os
import subprocess
import sys

from csm_core import load_audio
from csm_core.audio.samples import from_pcm16
from harness.listen import whose_voice
from harness.server import ROOT


def test_a_voice_is_added_used_and_removed(run, voices):
    code, _, told = run("voices", "add", "Ann", voices["Cori"], "--text", "As typed.")
    assert (code, told.strip()) == (0, "Ann is added. It says: As typed.")
    assert run("voices")[1].split() == ["Cori", "John", "Linda", "Ann"]
    assert run("voices", "add", "ann", voices["John"])[0] == 2
    assert run("voices", "remove", "ann")[0] == 0
    assert "Ann" not in run("voices")[1]
    assert run("say", "Yes.", "--speaker", "Ann", "-o", "out.wav")[0] == 2


def test_the_data_folder_may_be_named_before_or_after_add(voices, tmp_path):
    def command(*arguments):
        words = [sys.executable, "-m", "csm_core", "voices", *arguments]
        return subprocess.check_output(words, cwd=ROOT, text=True)

    command("--data-dir", tmp_path, "add", "Ann", voices["Cori"])
    command("add", "Bob", voices["John"], "--data-dir", tmp_path)
    assert command("--data-dir", tmp_path).split()[-2:] == ["Ann", "Bob"]


def test_each_line_is_spoken_before_the_next_has_arrived(studio, tmp_path):
    options = [
        "--speaker",
        "John",
        "--no-check",
        "--seed",
        "1",
        "--model",
        "practice",
        "--data-dir",
        tmp_path,
    ]
    command = [sys.executable, "-m", "csm_core", "say", "-", "--lines", "-o", "-", *options]
    pipes = dict.fromkeys(["stdin", "stdout"], subprocess.PIPE)
    with subprocess.Popen(command, cwd=ROOT, bufsize=0, **pipes) as process:
        process.stdin.write(b"\xef\xbb\xbfGood morning, how are you?\r\n\r\n")
        first = b""
        while len(first) < 48_000:  # a second of sound, while standard input is still open
            block = os.read(process.stdout.fileno(), 65_536)
            assert block
            first += block
        rest, _ = process.communicate(b"Good night.")
    assert (process.returncode, first[:4]) == (0, b"RIFF")
    sound = from_pcm16((first + rest).partition(b"data")[2][4:])
    assert whose_voice(sound) == "John"
    assert studio.transcriber.transcribe(sound).result().lower().endswith("night.")


def test_a_line_that_cannot_be_spoken_is_named_and_the_others_are_saved(run, studio, monkeypatch):
    typed = b"Thank you.\n---\n\xff\xfe\n" + b"word " * 9000 + b"\nGood night.\n"
    typed += b"<think>\nCoffee.\n</think>\n```\ncoffee\n```\n"
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(typed)))
    code, _, told = run("say", "-", "--lines", "--no-check", "--seed", 1, "-o", "all.flac")
    named = [line.split()[1] for line in told.splitlines() if "isn't spoken" in line]
    assert (code, named) == (2, ["2", "3", "4"])
    heard = studio.transcriber.transcribe(load_audio("all.flac")).result().lower()
    assert ("thank you" in heard, "night" in heard, "coffee" in heard) == (True, True, False)
    assert "Give - as the text" in run("say", "Yes.", "--lines", "-o", "a.wav")[2]

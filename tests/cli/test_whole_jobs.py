"""Whole jobs: a game's lines, a slow lesson, and speech in a pipeline."""

import io
import json
import subprocess
import sys
import tomllib

import openpyxl
import pytest
import soundfile

from csm_core import load_audio
from csm_core.audio.level import envelope
from csm_core.cli import progress
from csm_core.model.watermark.detector import detect
from csm_core.studio.speech.planning import Planner
from harness.listen import whose_voice
from harness.server import ROOT, eventually

WORDS = ["Yes.", "No.", "Good.", "Wait.", "Stop."]


@pytest.fixture
def lines(monkeypatch):
    """Each line as it begins."""
    planned, request = [], Planner.request
    monkeypatch.setattr(Planner, "request", lambda p, ls: planned.extend(ls) or request(p, ls))
    return planned


def test_a_sheet_becomes_named_files_of_which_three_are_redone(run, tmp_path, lines):
    book = openpyxl.Workbook()
    book.active.append(["ID", "Character", "Line", "Direction"])
    for n in range(40):
        book.active.append([f"vo_{n:02}", ["Cori", "John"][n % 2], WORDS[n % 5], "calm"])
    book.save("sheet.xlsx")
    command = [
        "render",
        "sheet.xlsx",
        "--each",
        "out/vo",
        "--independent",
        "--no-check",
        "--seed",
        1,
    ]

    def files():
        return {
            p.name: (p.stat().st_mtime_ns, p.read_bytes()) for p in tmp_path.glob("out/vo/*.wav")
        }

    code, _, told = run(*command)
    assert (code, sorted(before := files())) == (0, [f"vo_{n:02}.wav" for n in range(40)])
    assert told.startswith("Read as a table (speaker=Character, text=Line, id=ID, note=Direction)")
    assert [len(line.context) for line in lines] == [1] * 40
    assert whose_voice(load_audio("out/vo/vo_02.wav")) == "Cori"

    seeds = {line.turn.line_id: line.spans[0].seed for line in lines}
    lines.clear()
    assert run(*command, "--redo", "vo_03, vo_10", "--redo", "vo_39")[0] == 0
    redone = {line.turn.line_id for line in lines if line.spans[0].seed != seeds[line.turn.line_id]}
    after = files()
    assert (redone, len(lines)) == ({"vo_03", "vo_10", "vo_39"}, 3)
    assert {name[:-4] for name, file in after.items() if file != before[name]} <= redone

    book.active.delete_rows(2)  # whose words others have too
    book.save("sheet.xlsx")
    _, removed = after.pop("vo_00.wav")
    assert (run(*command)[0], files(), len(lines)) == (0, after, 3)
    assert (tmp_path / "out/vo/removed/vo_00.wav").read_bytes() == removed
    first = json.loads(run("render", "sheet.xlsx", "--dry-run")[1].splitlines()[0])
    assert first == {"id": "vo_01", "speaker": "John", "text": "No.", "spoken": "No."}


def test_a_lesson_is_slowed_without_speaking_again(run, tmp_path, lines):
    (tmp_path / "lesson.txt").write_text("Cori: Good morning.\n[pause 1x]\nJohn: Thank you.")
    command = ["render", "lesson.txt", "--no-check", "-o", "lesson.wav", "--captions", "labels.txt"]

    def times():
        rows = (tmp_path / "labels.txt").read_text().splitlines()
        return [float(cell) for row in rows for cell in row.split("\t")[:2]]

    assert run(*command, "--so-far")[0] == 2
    assert run(*command)[0] == 0
    _, first, start, stop = times()
    assert run(*command, "--speed", "0.5", "--speed", "john=1", "--rate", 48_000)[0] == 0
    assert times() == pytest.approx([0, 2 * first, 4 * first, 4 * first + stop - start], abs=0.001)
    assert (soundfile.info("lesson.wav").duration, len(lines)) == (pytest.approx(times()[-1]), 2)
    (tmp_path / "lesson.txt").write_text("Cori: Good morning.\nCori: Later.")
    code, _, told = run(*command, "--so-far")
    assert (code, "aren't spoken yet: 2" in told, len(lines)) == (0, True, 2)


def test_speech_in_a_pipeline(tmp_path):
    command = [sys.executable, "-m", "csm_core", "say", "-", "-o", "-", "--model", "practice"]
    command += ["--no-check", "--data-dir", tmp_path]
    typed = b"<think>Shall I?</think>\r\n[laughs] Yes. [pause 2s] No.\r\n"
    done = subprocess.run(command, input=typed, capture_output=True, cwd=ROOT, check=True)
    audio, _ = soundfile.read(io.BytesIO(done.stdout), dtype="float32")
    assert int.from_bytes(done.stdout[4:8], "little") == len(done.stdout) - 8
    assert 2 <= (envelope(audio) < -80).sum() / 50 < 2.5 < len(audio) / 24_000 < 5
    assert (detect(audio).marked, done.stderr.startswith(b"Loading practice")) == (True, True)


def test_a_script_on_standard_input(run, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO("Zoë: Hi.".encode("utf-16"))))
    assert json.loads(run("render", "-", "--dry-run")[1])["speaker"] == "Zoë"


def test_doubtful_speakers_are_named_and_corrected_by_options(run, tmp_path):
    def dry_run(*options):
        code, printed, told = run("render", "ad.txt", "--dry-run", *options)
        return code, [json.loads(line)["speaker"] for line in printed.splitlines()], told

    (tmp_path / "ad.txt").write_text("VIDEO\nA kettle steams.\n\nVOICE\nTea starts with water.")
    _, speakers, told = dry_run()
    assert speakers == ["VIDEO", "VOICE"]
    assert "VOICE (it stands only once)" in told
    assert "--leave-out NAME" in told
    _, speakers, told = dry_run("--leave-out", "video", "--merge", "VOICE=Ann")
    assert (speakers, "Doubtful" in told) == (["Ann"], False)
    assert dry_run("--no-speaker", "VIDEO", "--is-speaker", "VOICE")[1] == ["VOICE"]
    code, _, told = dry_run("--leave-out", "AUDIO")
    assert (code, "but the script has: VIDEO, VOICE" in told) == (2, True)
    assert dry_run("--merge", "VOICE")[0] == 2

    (tmp_path / "ad.txt").write_text("Hello.\nGood day.")
    _, speakers, told = dry_run()
    assert (speakers, "--format bare" in told) == (["Narrator"] * 2, True)
    assert dry_run("--format", "bare")[1] == ["Speaker 1", "Speaker 2"]
    assert dry_run("--voice", "Ann=Cori", "--voice", "Bob=John")[1] == ["Ann", "Bob"]


def test_the_version_the_voices_and_the_help(run):
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert run("--version")[:2] == (0, f"csm-studio {version}\n")
    assert sorted(run("voices")[1].splitlines()) == ["Cori", "John", "Linda"]
    assert "CSM_STUDIO" not in run("render", "--help")[1]


def test_a_slow_load_shows_signs_of_life(monkeypatch):
    told = []
    monkeypatch.setattr(progress, "REMINDER_SECONDS", 0.01)
    monkeypatch.setattr(progress, "tell", told.append)
    with progress.loading("big"):
        eventually(lambda: told[2:])
    assert (told[0], told[2][:13]) == ("Loading big...", "Still loading")


def test_a_folder_of_lines_holds_no_file_that_its_manifest_does_not_list(run, tmp_path):
    def files(folder):
        return sorted(path.name for path in (tmp_path / folder).glob("*.wav"))

    script, render = tmp_path / "s.txt", ["render", "s.txt", "--each", "each", "--no-check"]
    script.write_text("John: Yes.\nJohn: No.\nJohn: Wait.")
    run(*render)
    (tmp_path / "each/mine.wav").write_bytes(b"not the studio's")
    script.write_text("John: Yes.\nJohn: Thank you.")
    code, _, told = run(*render, "--so-far")
    assert (code, files("each"), files("each/removed")) == (
        0,
        ["1.wav", "mine.wav"],
        ["2.wav", "3.wav"],
    )
    assert "aren't spoken yet: 2." in told
    assert "removed: 2.wav, 3.wav." in told


def test_no_removed_file_replaces_another(run, tmp_path):
    for version in (b"first", b"second"):
        (tmp_path / "s.txt").write_text("John: Yes.\nJohn: No.")
        run("render", "s.txt", "--each", "each", "--no-check")
        (tmp_path / "each/2.wav").write_bytes(version)
        (tmp_path / "s.txt").write_text("John: Yes.")
        run("render", "s.txt", "--each", "each", "--no-check")
    removed = {path.name: path.read_bytes() for path in (tmp_path / "each/removed").iterdir()}
    assert removed == {"2.wav": b"first", "2 (2).wav": b"second"}


def test_a_refused_render_moves_no_file(run, tmp_path):
    render = ["render", "s.txt", "--each", "each", "--no-check"]
    (tmp_path / "s.txt").write_text("John: Yes.")
    run(*render)
    (tmp_path / "s.txt").write_text("John: No.")
    assert "nothing to export" in run(*render, "--so-far", "--captions", "c.srt")[2]
    assert sorted(path.name for path in (tmp_path / "each").iterdir()) == ["1.wav", "manifest.csv"]


def test_a_take_that_has_gone_stale_is_named(run, studio, tmp_path):
    (tmp_path / "s.txt").write_text("John: Yes.\nJohn: SQL.")
    render = ["render", "s.txt", "-o", "out.wav", "--no-check"]
    assert "stale" not in run(*render)[2]
    studio.owner().change_settings(pronunciations={"SQL": "good"})
    assert "It has stale takes of turn 2" in run(*render, "--so-far")[2]


def test_no_command_writes_over_a_file_that_it_reads(run, voices, tmp_path):
    (tmp_path / "s.txt").write_text("John: Yes.")
    run("render", "s.txt", "--each", "each", "--no-check")
    (tmp_path / "link").symlink_to("each")
    soundfile.write(tmp_path / "ann.wav", load_audio(voices["Linda"]), 24_000)
    before = {path: path.read_bytes() for path in tmp_path.glob("[ase]*/*.*")}
    before |= {path: path.read_bytes() for path in (tmp_path / "s.txt", tmp_path / "ann.wav")}
    for command in (
        ["render", "each/manifest.csv", "--each", "each"],
        ["render", "link/manifest.csv", "--each", "each"],
        ["render", "s.txt", "-o", "out.wav", "--captions", "link/../s.txt"],
        ["render", "s.txt", "--voice", "John=each/1.wav", "--each", "each"],
        ["say", "Yes.", "--voice", "Ann=ann.wav", "-o", "ann.wav"],
        ["split", "each/1.wav", "--each", "each"],
    ):
        code, _, told = run(*command)
        assert (code, "would be written over" in " ".join(told.split())) == (2, True)
    assert {path: path.read_bytes() for path in before} == before

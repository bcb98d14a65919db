"""Installs, as users and Spaces get them."""

import os
import re
import shutil
import subprocess
import sys
import warnings
from pathlib import Path

import pytest
from packaging.requirements import Requirement

import install as environment
from csm_core import load_audio
from harness.client import Client
from harness.listen import whose_voice
from harness.server import ROOT, free_port, server_process
from tests.support.media import write_media


def requirements(name):
    lines = (ROOT / name).read_text().splitlines()
    return [Requirement(line) for line in lines if not line.startswith("#")]


def test_every_requirement_is_bounded_and_pinned():
    pins = requirements("constraints.txt")  # so it has no option, and names no index
    for wanted in requirements("requirements.txt") + requirements("tests/requirements.txt"):
        name = wanted.name.replace("_", "-")
        versions = [next(iter(pin.specifier)).version for pin in pins if pin.name == name]
        assert versions, f"{name} isn't pinned: run `make constraints`"
        assert all(version in wanted.specifier for version in versions)
    for wanted in requirements("requirements.txt"):
        assert re.search("<|==", str(wanted.specifier)), f"{wanted.name} has no upper bound"


def test_a_deprecated_call_of_ours_fails_the_tests():
    def deprecated():
        warnings.warn("Going away", DeprecationWarning, stacklevel=2)

    with pytest.raises(DeprecationWarning):
        exec("deprecated()", {"__name__": "csm_core.audio.files", "deprecated": deprecated})


@pytest.mark.skipif(os.name == "nt", reason="its Pythons are shell scripts")
def test_the_newest_python_that_works_is_chosen(tmp_path, monkeypatch):
    scripts = {"3.99": "echo 3.99", "3.15": "exit 127", "3.13": "echo 3.13", "3.12": "echo 3.12"}
    for version, script in scripts.items():
        (tmp_path / f"python{version}").write_text(f"#!/bin/sh\n{script}")
        (tmp_path / f"python{version}").chmod(0o700)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(sys, "executable", "absent")
    assert environment.choose_python(None) == str(tmp_path / "python3.13")
    with pytest.raises(SystemExit, match=r"Python 3.11 to 3.15.*python3.99 isn't one"):
        environment.choose_python("python3.99")


@pytest.mark.parametrize(
    ("system", "machine", "release", "message"),
    [("Darwin", "x86_64", "15.0", "Intel Macs"), ("Darwin", "arm64", "13.6", "macOS 14")],
)
def test_a_platform_without_torch_is_named(monkeypatch, system, machine, release, message):
    for name, value in {"system": system, "machine": machine, "mac_ver": [release]}.items():
        monkeypatch.setattr(environment.platform, name, lambda value=value: value)
    with pytest.raises(SystemExit, match=message):
        environment.check_platform()


def test_an_environment_that_went_wrong_is_made_again(tmp_path, monkeypatch, capsys):
    venv, installs = tmp_path / "venv", []
    monkeypatch.setattr(environment, "install", lambda *arguments: installs.append(arguments))
    monkeypatch.setattr(environment, "choose_python", lambda named: named or sys.executable)

    def prepared(python=None):
        installs.clear()
        environment.prepare(venv, python, tests=False)
        return "Making" in capsys.readouterr().out, bool(installs)

    (venv / "bin").mkdir(parents=True)  # as an interrupted or an older install leaves it
    assert prepared() == (True, True)
    assert prepared() == (False, False)
    next(venv.rglob("pip-*.dist-info")).rename(tmp_path / "removed")
    assert prepared() == (False, True)
    environment.python_in(venv).unlink()  # its Python has been uninstalled
    assert prepared() == (True, True)
    assert "--torch-backend" not in installs[0]
    monkeypatch.setattr(environment.platform, "system", lambda: "Windows")
    monkeypatch.setattr(environment.shutil, "which", lambda name: name)
    (venv / "installed.txt").unlink()
    assert prepared() == (True, True)
    assert installs[0][-2:] == ("--torch-backend", "auto")


@pytest.mark.skipif(Path(sys.prefix) != ROOT / ".venv", reason="install.py didn't make this Python")
def test_the_environment_has_the_command(tmp_path):
    command = shutil.which("csm-studio", path=Path(sys.executable).parent)
    asked = [command, "voices", "--model", "practice", "--data-dir", tmp_path]
    assert subprocess.check_output(asked, cwd=tmp_path, text=True).split() == [
        "Cori",
        "John",
        "Linda",
    ]


@pytest.mark.parametrize("python", os.environ.get("FRESH_PYTHONS", "").split())
def test_the_main_job_on_a_fresh_install(python, tmp_path, context):
    """From requirements.txt alone, with the newest releases that it admits."""
    environment.create(venv := tmp_path / "venv", python)
    environment.install(venv, "--quiet", "-r", "requirements.txt")
    command, port = (environment.python_in(venv), ROOT / "app.py"), free_port()
    memo = write_media(tmp_path / "memo.m4a", context[1].audio, "aac", gains=(1, 1))
    with server_process(tmp_path, port, command):
        client = Client(f"http://127.0.0.1:{port}")
        conversation = client.new()
        client.record(conversation, memo.read_bytes(), memo.name).raise_for_status()
        events = [
            *client.speak(
                conversation, "Good morning my friend.", speaker=client.speaker(conversation, 0)
            )
        ]
        assert any(event.get("pcm") for event in events)
        recorded, spoken = client.turns(conversation)
        exported = client.get(
            client.event("export", conversation, "mp3", "", "0.3", "mix", 24_000, True, False)[0][
                "url"
            ]
        )
    assert recorded["text"].lower().startswith("hello there")
    assert "morning" in spoken["takes"][-1]["pieces"][0]["check"]["heard"].lower()
    (tmp_path / "both.mp3").write_bytes(exported.raise_for_status().content)
    assert whose_voice(load_audio(tmp_path / "both.mp3")[-36_000:]) == "John"

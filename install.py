"""Makes .venv, with the pinned dependencies, on the newest supported Python that is installed.

python3 install.py [--tests] [--python PYTHON]

It runs before anything is installed, so it uses only the standard library of Python 3.8.
"""

from __future__ import annotations

import argparse
import hashlib
import os
import platform
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent
SUPPORTED = ("3.15", "3.14", "3.13", "3.12", "3.11")
# Fails on a Python that lacks a part that we need, or that is free-threaded: it has no wheels.
PROBE = """
import ctypes, ensurepip, sqlite3, ssl, sys, sysconfig
assert not sysconfig.get_config_var("Py_GIL_DISABLED") and sys.maxsize > 2**32
print("%d.%d" % sys.version_info[:2])
"""


def output_of(*command: str | Path) -> str:
    """Nothing if the command can't be run, or fails."""
    try:
        done = subprocess.run([*map(str, command)], capture_output=True, text=True, check=True)
    except (OSError, subprocess.CalledProcessError):
        return ""
    return done.stdout.strip()


def version_of(python: str | Path) -> str:
    return output_of(python, "-c", PROBE)


def find_python(version: str) -> str | None:
    def candidates() -> Iterator[str]:
        yield shutil.which(f"python{version}") or ""
        yield output_of("py", f"-{version}", "-c", "import sys; print(sys.executable)")
        if pyenv := output_of("pyenv", "root"):  # its shims run only the version that is selected
            yield from map(str, Path(pyenv).glob(f"versions/{version}.*/bin/python"))
        yield sys.executable

    return next((python for python in candidates() if version_of(python) == version), None)


def choose_python(named: str | None) -> str:
    needed = f"CSM Studio needs Python {SUPPORTED[-1]} to {SUPPORTED[0]}, with its venv module"
    if named and version_of(named) not in SUPPORTED:
        sys.exit(f"{needed}, and {named} isn't one. Name another, or none.")
    if python := named or next(filter(None, map(find_python, SUPPORTED)), None):
        return python
    sys.exit(f"{needed} (on Debian, python3-venv), and there is none here. Install one.")


def check_platform() -> None:
    system, machine = platform.system(), platform.machine().lower()
    if system == "Darwin" and machine != "arm64":
        sys.exit("torch has no build for Intel Macs. On Apple silicon, use a Python for arm64.")
    if system == "Darwin" and int(platform.mac_ver()[0].split(".")[0]) < 14:
        sys.exit("torch needs macOS 14 or later. Upgrade macOS.")
    if system == "Windows" and "ARM64" in sys.version:
        sys.exit("torch has no build for Windows on Arm. Use a Python for x64, or Linux in WSL.")


def python_in(venv: Path) -> Path:
    return venv / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def create(venv: Path, python: str) -> None:
    """An empty environment with uv in it, which installs in seconds what takes pip minutes."""
    subprocess.run([python, "-m", "venv", "--clear", str(venv)], check=True)
    pip = [str(python_in(venv)), "-m", "pip", "--quiet", "--disable-pip-version-check"]
    subprocess.run([*pip, "install", "-c", "constraints.txt", "uv"], check=True, cwd=ROOT)


def install(venv: Path, *arguments: str) -> None:
    python = str(python_in(venv))
    uv = [python, "-m", "uv", "pip", "install", "--python", python, "--only-binary", ":all:"]
    subprocess.run([*uv, *arguments], check=True, cwd=ROOT)


def fingerprint(venv: Path) -> str:
    """Changes with the pins, and when a package is added or removed."""
    lists = ["constraints.txt", "requirements.txt", "tests/requirements.txt"]
    lists += ["tests/references.txt", "pyproject.toml"]
    site = next(venv.glob("Lib/site-packages" if os.name == "nt" else "lib/*/site-packages"))
    packages = sorted(path.name for path in site.glob("*.dist-info"))
    facts = [[(ROOT / name).read_bytes() for name in lists], packages]
    return hashlib.sha256(repr(facts).encode()).hexdigest()


def prepare(venv: Path, named: str | None, tests: bool) -> None:
    note = venv / "installed.txt"  # written last, so an interrupted install has none
    place, state, parts = note.read_text("utf-8").split("\n") if note.exists() else ("", "", "")
    version = version_of(python_in(venv))
    usable = place == str(venv) and version in SUPPORTED
    # On 3.11 the tests would never meet the newest releases of the libraries.
    if named or (tests and version == SUPPORTED[-1]):
        usable = usable and version == version_of(choose_python(named))
    tests = tests or (usable and parts == "tests")
    if usable and state == fingerprint(venv) and (parts == "tests" or not tests):
        return
    if not (usable and output_of(python_in(venv), "-m", "uv", "--version")):
        python = choose_python(named)
        print(f"Making {venv.name} with Python {version_of(python)}.", flush=True)
        create(venv, python)
    note.unlink(missing_ok=True)
    pinned = ["-c", "constraints.txt", "-r", "requirements.txt"]
    if platform.system() == "Windows" and shutil.which("nvidia-smi"):  # its usual torch has no CUDA
        pinned += ["--torch-backend", "auto"]
    install(venv, *pinned, *["-r", "tests/requirements.txt"] * tests)
    if tests:
        install(venv, "--no-deps", "-r", "tests/references.txt")
    # This gives .venv the csm-studio command, which runs the code of this folder.
    own_build = ["--no-binary", "csm-studio", "--build-constraints", "constraints.txt"]
    install(venv, "--no-deps", *own_build, "--editable", ".")
    note.write_text(f"{venv}\n{fingerprint(venv)}\n{'tests' if tests else 'app'}", "utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tests", action="store_true", help="also install what the tests need")
    parser.add_argument("--python", help="use this Python, not the newest")
    options = parser.parse_args()
    check_platform()
    try:
        prepare(ROOT / ".venv", options.python or None, options.tests)
    except subprocess.CalledProcessError:
        sys.exit("The install failed, for the reason above. Run this again to start it afresh.")


if __name__ == "__main__":
    main()

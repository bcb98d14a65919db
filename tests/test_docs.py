"""The manual's examples, with the practice model in the place of CSM-1B."""

import json
import re
import shlex
import shutil
import subprocess
import sys
from itertools import takewhile
from pathlib import Path

import pytest
import torch
from safetensors.torch import save_file

from csm_core import limits
from csm_core.bundled import DEFAULT_MODEL, asset
from harness.server import ROOT, serving

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
WITH_EXAMPLES = [page for page in PAGES if re.search("```(sh|python)", page.read_text("utf-8"))]


@pytest.fixture
def files(run, voices):
    """What the examples take for granted, in the folder where `run` runs."""
    shutil.copy(voices["Linda"], "ann.m4a")
    shutil.copy(voices["Linda"].with_suffix(".txt"), "ann.txt")
    shutil.copytree(asset("practice"), "my-finetune")
    (adapter := Path("my-adapter")).mkdir()
    (adapter / "adapter_config.json").write_text('{"peft_type": "LORA", "lora_alpha": 1}')
    module = "base_model.model.backbone_model.layers.0.mlp.up_proj"
    shapes = {f"{module}.lora_A.weight": (1, 128), f"{module}.lora_B.weight": (384, 1)}
    tensors = {name: torch.full(shape, 0.01) for name, shape in shapes.items()}
    save_file(tensors, adapter / "adapter_model.safetensors")


def shell(command, run):
    program, *arguments = shlex.split(command, comments=True)
    if program == "csm-studio":
        code, printed, error = run(*arguments)
        assert code == 0, error
        return printed
    if program == "make":
        assert f"\n{arguments[0]}:" in (ROOT / "Makefile").read_text()
    else:  # it would reach the real hub, so only its help is asked
        words = [Path(sys.executable).with_name(program), *takewhile(str.isalpha, arguments)]
        described = subprocess.check_output([*words, "--help"], text=True)
        assert all(option in described for option in arguments if option.startswith("--"))
    return ""


@pytest.mark.parametrize("page", WITH_EXAMPLES, ids=lambda page: page.name)
def test_the_examples_run(page, run, files, studio, monkeypatch):
    monkeypatch.setattr("csm_core.web.server.serve", lambda *_: None)  # it would never return
    monkeypatch.setenv("CSM_STUDIO_CHECK", "false")
    text, names, printed = page.read_text("utf-8").replace(DEFAULT_MODEL, "practice"), {}, ""
    with serving(studio) as url:
        for kind, name, body in re.findall(r"(?ms)^```(\w+) ?(\S*)\n(.*?)^```", text):
            if name:
                Path(name).write_text(body)
            elif kind == "python":
                exec(body.replace("http://127.0.0.1:7860", url.rstrip("/")), names)
            elif kind == "sh":
                printed = "".join(shell(command, run) for command in body.splitlines())
            elif kind == "json":
                assert [*map(json.loads, printed.splitlines())] == [
                    *map(json.loads, body.splitlines())
                ]


def test_the_architecture_page_lists_every_thread_and_lock():
    page = (ROOT / "docs/architecture.md").read_text("utf-8")
    listed = set(re.findall(r"(?m)^\| `([\w/]+\.py)`", page.partition("## Threads and locks")[2]))
    makes_one = re.compile(
        r"threading\.(Thread|R?Lock|Condition|Semaphore)\(|ThreadPoolExecutor\(|CapacityLimiter\("
        r"|asyncio\.Lock\("
    )
    package = ROOT / "csm_core"
    sources = [path for path in package.rglob("*.py") if makes_one.search(path.read_text("utf-8"))]
    assert listed == {path.relative_to(package).as_posix() for path in sources}


def test_every_link_leads_somewhere():
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name}: {path}"
            if anchor:
                assert f"#-{anchor}\n" in target.read_text("utf-8").lower().replace(" ", "-")


def test_the_limits_are_those_of_the_code():
    page = (ROOT / "docs" / "limits.md").read_text("utf-8")
    for phrase in [
        f"{limits.LINE_CHARACTERS:,} characters",
        f"{limits.SPEAKERS} speakers, {limits.TURNS:,} turns, {limits.TAKES} takes",
        f"{limits.UPLOAD_BYTES / 1e9:g} GB, {limits.RECORDING_SECONDS / 3600:g} hours",
        f"{limits.PEOPLE} people",
        f"{limits.PROJECT_BYTES / 1e9:g} GB packed",
        f"{limits.VISITOR_BYTES / 1e9:g} GB, a tenth of it text",
        f"{limits.VISITOR_LINES} lines, {limits.VISITOR_UPLOADS} uploads, "
        f"{limits.VISITOR_EXPORTS} exports and {limits.VISITOR_TRANSCRIPTIONS} transcriptions, "
        f"with {limits.VISITOR_WORK_BYTES / 1e9:g} GB",
        f"{limits.ENGINE_BODY_BYTES / 1e6:g} MB for all",
    ]:
        assert phrase in page

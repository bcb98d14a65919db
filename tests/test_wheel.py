"""The wheel alone, away from the checkout, offline, and with no other program on the path."""

import os
import subprocess
import sys

import httpx

from csm_core import load_audio
from harness.listen import whose_voice
from harness.server import ROOT, free_port, server_process


def test_it_serves_and_says(tmp_path, mimi_folder):
    pip, site = [sys.executable, "-m", "pip", "--quiet"], tmp_path / "site"
    subprocess.check_call(
        [*pip, "wheel", "--no-deps", "--no-build-isolation", "-w", tmp_path, ROOT]
    )
    subprocess.check_call([*pip, "install", "--no-deps", "-t", site, *tmp_path.glob("*.whl")])
    command, port = site / "bin" / "csm-studio", free_port()
    bare = {"PYTHONPATH": str(site), "PATH": "", "HF_HUB_OFFLINE": "1"}
    bare["CSM_STUDIO_PRECISION"] = "float32"  # compiling the kernels again would only take time

    with (
        server_process(tmp_path, port, (command, "serve"), **bare),
        httpx.Client(base_url=f"http://127.0.0.1:{port}") as client,
    ):
        assert (
            "mount"
            in client.get(
                f"/gradio_api/file={site}/csm_core/web/components/conversation/main.js"
            ).text
        )
        assert "Morning coffee" in client.post("/studio/start", json={}).json()["examples"]
    say = [command, "say", "Good morning.", "--speaker", "John", "--no-check", "-o", "out.wav"]
    say += ["--model", "practice", "--data-dir", tmp_path]
    subprocess.check_call(say, env=os.environ | bare, cwd=tmp_path)
    assert whose_voice(load_audio(tmp_path / "out.wav")) == "John"

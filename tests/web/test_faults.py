"""Real server processes that are killed, interrupted, crowded, or made to share a folder."""

import signal
import socket
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor

import gradio_client
import pytest

from harness.client import Client
from harness.server import ROOT, eventually, free_port, server_process

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs fork and signals")


def test_kill_9_loses_nothing_that_was_acknowledged():
    command = [sys.executable, "-m", "tools.measure.crashes", "--kills", "3"]
    assert "3 kills: none of" in subprocess.check_output(command, cwd=ROOT, text=True)


def test_a_crowd_gets_each_its_own_audio():
    command = [sys.executable, "-m", "tools.measure.load", "--clients", "12", "--requests", "20"]
    assert "'right': 18" in subprocess.check_output(command, cwd=ROOT, text=True)


def test_two_servers_share_a_folder_and_ctrl_c_ends_one_cleanly(url, desk, voices, tmp_path):
    port, private = free_port(), "Marzipan and quince"
    with (
        (tmp_path / "log").open("w") as log,
        server_process(desk.studio.folder, port, log=log) as server,
    ):
        clients = [Client(url), Client(f"http://127.0.0.1:{port}")]

        def record(number):
            fields = {"speaker": desk.speaker(0), "transcript": f"{private} {number}"}
            clients[number % 2].record(desk.id, voices["John"].read_bytes(), **fields)

        with ThreadPoolExecutor(4) as pool:
            list(pool.map(record, range(4)))
        assert clients[0].turns(desk.id) == clients[1].turns(desk.id)
        assert clients[1].record(desk.id, b"", private).is_error

        messages = clients[1].speak(desk.id, f"{private}. " * 100)
        assert any(message.get("pcm") for message in messages)
        desk.studio.resume(desk.workspace, lambda name: (desk.studio.folder / name).is_dir())
        assert (desk.queue.waiting, desk.studio.jobs.find()) == (1, [])  # It stays the other's.
        server.send_signal(signal.SIGINT)
        assert server.wait(60) == 0

    assert sorted(text[-1] for text in desk.texts) == [".", "0", "1", "2", "3"]
    said = (tmp_path / "log").read_text()
    assert "Running on" in said
    assert "Traceback" not in said
    assert "marzipan" not in said.lower()


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL], ids=["terminated", "killed"])
def test_what_a_stopped_server_leaves_is_private_and_soon_gone(studio, tmp_path, how, monkeypatch):
    port, (temporary, data) = free_port(), (tmp_path / name for name in ("tmp", "data"))
    temporary.mkdir(), data.mkdir()

    def left():
        return [*tmp_path.glob("**/.csm-*/**/speech.wav"), *tmp_path.glob("**/.csm-*/upload")]

    with (
        server_process(data, port, TMPDIR=str(temporary), GRADIO_TEMP_DIR="") as server,
        socket.create_connection(("127.0.0.1", port)) as upload,
    ):
        client = gradio_client.Client(f"http://127.0.0.1:{port}", verbose=False)
        client.predict("Yes.", api_name="/speak")
        client.close()
        route = "/studio/conversations/x/recordings?name=x"
        head = f"POST {route} HTTP/1.1\r\nhost: localhost\r\ncontent-length: 99999"
        upload.sendall(f"{head}\r\n\r\nthe first bytes".encode())
        eventually(lambda: len(left()) == 2)
        assert {
            path.stat().st_mode & 0o77 for path in tmp_path.glob("**/.csm-*") if path.is_dir()
        } == {0}
        monkeypatch.setattr(tempfile, "tempdir", str(temporary))
        studio.sweep(time.time())  # as another server would
        assert len(left()) == 2
        server.send_signal(how)
        assert server.wait(60) == (0 if how == signal.SIGTERM else -how)
    studio.sweep(time.time())
    assert [*tmp_path.glob("**/.csm-*"), *temporary.rglob("*.wav")] == []


def test_a_killed_renders_unfinished_file_is_gone_after_the_next_command(
    run, tmp_path, monkeypatch
):
    program = "import os, pathlib, csm_core.scratch as s\n"
    program += f"with s.replacing(pathlib.Path({str(tmp_path / 'out' / 'a.wav')!r})): os._exit(0)"
    (tmp_path / "out").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    subprocess.check_call([sys.executable, "-c", program], cwd=ROOT, env={"TMPDIR": tmp_path})
    assert len([*tmp_path.glob("out/.csm-*/unfinished")]) == 1
    assert run("say", "Yes.", "--no-check", "-o", "elsewhere.wav")[0] == 0
    assert [*tmp_path.glob("**/.csm-*")] == []

import json
import subprocess
import sys

import httpx
import pytest
import yaml
from packaging.requirements import Requirement
from playwright.sync_api import expect

from harness.chat import chat_server
from harness.server import ROOT, eventually, free_port, server_process
from tests.support.page import begin_render, click, go, ready, speak, turns, until_quiet


def test_the_repository_is_a_space():
    front = yaml.safe_load((ROOT / "README.md").read_text("utf-8").split("---")[1])
    lines = (ROOT / "requirements.txt").read_text().splitlines()
    listed = [Requirement(line) for line in lines if not line.startswith("#")]
    needs = {requirement.name: requirement for requirement in listed}
    assert not any(requirement.marker for requirement in listed)  # the hub may not honour them
    assert (front["sdk"], front["app_file"]) == ("gradio", "app.py")
    assert front["sdk_version"] in needs["gradio"].specifier
    assert "2.8.0" in needs["torch"].specifier  # ZeroGPU has none above 2.11
    assert len(front["short_description"]) <= 60


def test_the_page_asks_a_spaces_iframe_for_room(tab, url, desk):
    page = tab(url, viewport={"width": 1000, "height": 150})  # an iframe's height at first
    page.add_init_script(
        "window.parentIFrame = { autoResize() {}, size(height) { window.asked = height; } }"
    )
    page.reload()
    ready(page).wait_for_function("window.asked >= 600")
    height = page.evaluate("asked")
    page.set_viewport_size({"width": 1000, "height": round(height)})
    go(page, "Settings")
    expect(page.get_by_label("Pronunciations")).to_be_visible()
    assert page.evaluate("asked") == height


@pytest.mark.skipif(sys.platform != "linux", reason="ZeroGPU forks")
def test_two_visitors_on_zerogpu(tab, tmp_path):
    port, command = free_port(), (sys.executable, ROOT / "tests/support/zerogpu_host.py")
    url = f"http://127.0.0.1:{port}/"

    def noted(key):
        entries = map(json.loads, (tmp_path / "scheduler.jsonl").read_text().splitlines())
        return [entry[key] for entry in entries if key in entry]

    def call(caller, text):
        fields, headers = {"input": text}, {"x-ip-token": caller}
        return httpx.post(url + "v1/audio/speech", json=fields, headers=headers, timeout=60)

    # A name for loopback that the studio doesn't know as such, so that it has visitors.
    variables = {"PYTHONPATH": str(ROOT), "GRADIO_SERVER_NAME": "127.1"}
    with (
        chat_server(lambda _: "Yes. No.") as chat,
        server_process(
            tmp_path, port, command, CSM_STUDIO_CHAT_URL=chat.url, **variables
        ) as server,
    ):
        ann, bob = (tab(url, extra_http_headers={"x-ip-token": name}) for name in ("ann", "bob"))
        for page in (ann, bob):
            expect(page.get_by_text("Only this browser can see your work")).to_be_visible()
            go(page, "Settings")
            page.get_by_label("Listen to each take").uncheck()
            expect(page.get_by_text("Saved", exact=True)).to_be_visible()
            go(page, "Conversation")
        speak(ann, "Good morning.")
        until_quiet(ann, 1)

        speak(ann, "Wait.")
        speak(bob, "Hello.")
        until_quiet(bob, 1)
        expect(turns(bob)).to_contain_text("Hello.")
        expect(ann.get_by_text("real time")).to_be_visible()  # her audio came before its end
        click(ann, "Stop")
        until_quiet(ann, 2, all_spoken=False)
        speak(bob, "Bad.")
        expect(turns(bob).get_by_role("alert")).to_contain_text("A message from the fork.")
        assert call("cy", "Yes.").status_code == 200
        assert "too long for a shared GPU" in call("cy", "Yes. " * 300).text
        refused = call("spent", "Yes.")
        assert refused.status_code == 429
        assert refused.json()["error"]["message"] == "Your quota is spent. Get more"
        eventually(lambda: noted("released") == [True] * 5)
        ann.close(), bob.close()
        assert sorted(noted("token")) == ["ann", "ann", "bob", "bob", "cy"]
        assert max(noted("seconds")) <= 12

        page = tab(url, extra_http_headers={"x-ip-token": "talker"})
        go(ready(page), "Talk")
        expect(page.get_by_text("each answer spends some of your quota")).to_be_visible()
        page.get_by_label("Say it in writing").fill("Hello.")
        page.keyboard.press("Enter")
        expect(page.get_by_role("log").locator("p:not(.live)").nth(1)).to_have_text("LindaYes. No.")
        assert noted("token").count("talker") == 1
        page.close()

        # A render is one call, or as few as the quota allows; and no bad take is retaken.
        script = "John: Good day.\nCori: 你好\nCori: Hello.\nJohn: Thank you.\nJohn: Yes."
        for name in ("rich", "poor", "spent"):
            page = tab(url, extra_http_headers={"x-ip-token": name})
            go(ready(page), "Settings")
            click(page, "Sampling ▼")
            page.get_by_label("number input for Variety").fill("5" if name == "rich" else "0.8")
            page.keyboard.press("Tab")
            expect(page.get_by_text("Saved", exact=True)).to_be_visible()
            begin_render(page, script)
            if name == "spent":
                expect(turns(page).first).to_contain_text("Your quota is spent.")
            else:
                expect(page.locator(".turn .wave")).to_have_count(4, timeout=60_000)
            until_quiet(page, 5, all_spoken=False)
            expect(page.get_by_text("take 1 of")).to_have_count(0)
            page.close()

    assert (noted("token").count("rich"), noted("token").count("poor")) == (1, 4)
    assert len(set(noted("event of poor"))) == 4  # Each event brings a token that hasn't expired.
    assert noted("started") == [server.pid]
    assert noted("forked")
    assert server.pid not in noted("forked")


@pytest.mark.skipif(sys.platform != "linux", reason="ZeroGPU runs on Linux")
def test_zerogpu_knows_of_every_tensor_that_a_line_needs():
    command = [sys.executable, "-m", "tests.support.zerogpu_tensors"]
    found = json.loads(subprocess.check_output(command, cwd=ROOT))
    assert found["runner.slot_states.cache.0"] is found["runner.slot_states.decoder.0"] is True
    assert len(found) > 100
    assert [name for name, will_move in found.items() if not will_move] == []
